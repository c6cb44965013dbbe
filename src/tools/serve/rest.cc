#include "tools/serve/rest.h"

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tools/serve/json_replies.h"
#include "tools/serve/json_requests.h"
#include "tools/serve/rpc_messages.h"
#include "tools/serve/schema.h"

namespace thaw::serve {
namespace {

using Document = nlohmann::ordered_json;

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

// /v1/models/NAME[/versions/N | /labels/L]ACTION
struct Route {
  ModelSpec spec;
  std::string_view action;  // "", "/metadata" or ":predict", say.
};

std::optional<Route> parse_route(std::string_view path) {
  const auto skip = [&](std::string_view prefix) {
    const bool is_there = path.starts_with(prefix);
    if (is_there) path.remove_prefix(prefix.size());
    return is_there;
  };
  const auto take_word = [&] {
    const std::string_view word = path.substr(0, path.find_first_of("/:"));
    path.remove_prefix(word.size());
    return word;
  };
  if (!skip("/v1/models/")) return {};
  Route route{{percent_decoded(take_word())}};
  if (skip("/versions/")) {
    const std::string_view digits = take_word();
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), route.spec.version.emplace());
    if (error != std::errc() || end != digits.end()) return {};
  } else if (skip("/labels/")) {
    route.spec.label = percent_decoded(take_word());
    if (route.spec.label.empty()) return {};
  }
  route.action = path;
  return route.spec.name.empty() ? std::nullopt : std::optional(route);
}

std::string inflated(std::string_view packed, size_t max_bytes) {
  google::protobuf::io::ArrayInputStream bytes(packed.data(), static_cast<int>(packed.size()));
  google::protobuf::io::GzipInputStream stream(&bytes);
  std::string body;
  const void* piece = nullptr;
  for (int size = 0; stream.Next(&piece, &size);) {
    if (body.size() + size > max_bytes)
      refuse(Code::ResourceExhausted, "the body inflates to over the limit of {} bytes", max_bytes);
    body.append(static_cast<const char*>(piece), size);
  }
  if (stream.ZlibErrorCode() < Z_OK) fail("the body is not valid gzip");
  return body;
}

Work read_predict(const ModelSpec& spec, std::string body, const Context& context) {
  Work work{context.find(spec)};
  PredictRequest request = parse_predict_request(
      std::move(body),
      [&](std::string_view key) -> const Signature& { return work.servable->signature(key); });
  work.queries.push_back(std::move(request.query));
  work.reply = [is_in_rows = request.is_in_rows](const auto& results) {
    return predict_reply(results[0], is_in_rows);
  };
  return work;
}

template <ExampleMethod kMethod>
Work read_examples(const ModelSpec& spec, std::string body, const Context& context) {
  Work work{context.find(spec)};
  const ExamplesRequest request = parse_examples_request(std::move(body));
  const Tensor examples = examples_with_context({request.examples.begin(), request.examples.end()},
                                                request.context, context.max_bytes);
  work.queries.push_back(
      example_query(kMethod, work.servable->signature(request.signature), examples, context));
  work.reply = [count = examples.size()](const auto& results) {
    return examples_reply(kMethod, results[0], count);
  };
  return work;
}

struct Action {
  std::string_view suffix;
  std::string_view api;
  Work (*read)(const ModelSpec&, std::string body, const Context&);
};

constexpr Action kActions[] = {
    {":predict", "predict", read_predict},
    {":classify", "classify", read_examples<ExampleMethod::Classify>},
    {":regress", "regress", read_examples<ExampleMethod::Regress>},
};

Document status_document(const Catalog& catalog, const ModelSpec& spec) {
  return Document::parse(
      message_as_json(rpc::status_response(catalog.statuses(spec)), "GetModelStatusResponse"));
}

// Unlike protobuf's JSON for the response, it does not say which type the Any holds.
Document metadata_document(const Servable& servable) {
  return {{"model_spec", Document::parse(message_as_json(rpc::model_spec_of(servable), "ModelSpec"))},
          {"metadata",
           {{"signature_def",
             Document::parse(message_as_json(rpc::signature_map_of(servable), "SignatureDefMap"))}}}};
}

Document model_list(const Catalog& catalog) {
  Document models = Document::array();
  for (const auto& [config, versions] : catalog.listing()) {
    Document& model = models.emplace_back(
        Document{{"name", config.name}, {"versions", Document::array()}, {"labels", Document::object()}});
    for (const int64_t version : versions) model["versions"].push_back(std::to_string(version));
    for (const auto& [label, version] : config.labels) model["labels"][label] = std::to_string(version);
  }
  return {{"models", models}};
}

Work reply_with(const Document& document) {
  return Work::done(document.dump(1, ' ', false, Document::error_handler_t::replace) + "\n");
}

// Fills in how to read the request.
void route(const Catalog& catalog, const transport::HttpRequest& http, std::string_view path,
           Request& request) {
  const std::optional<Route> route = parse_route(path);
  const bool is_get = http.method == "GET" || http.method == "HEAD";
  const Action* action = std::ranges::find(kActions, route ? route->action : "", &Action::suffix);
  request.is_quick = action == std::end(kActions) || http.method != "POST";
  if (route) request.record.model = route->spec.name;
  if (!request.is_quick) {
    request.record.api = action->api;
    request.is_cheap_to_read = !http.is_gzipped && request.body.size() <= kSmallMessageBytes;
    request.read = [action, spec = route->spec, is_gzipped = http.is_gzipped](std::string body,
                                                                              const Context& context) {
      return action->read(spec, is_gzipped ? inflated(body, context.max_bytes) : std::move(body), context);
    };
  } else if (is_get && route && route->action.empty()) {
    request.record.api = "status";
    request.read = [&catalog, spec = route->spec](const auto&, const auto&) {
      return reply_with(status_document(catalog, spec));
    };
  } else if (is_get && route && route->action == "/metadata") {
    request.record.api = "metadata";
    request.read = [spec = route->spec](const auto&, const Context& context) {
      return reply_with(metadata_document(*context.find(spec)));
    };
  } else if (is_get && (path == "/v1/models" || path == "/v1/models/")) {
    request.record.api = "models";
    request.read = [&catalog](const auto&, const auto&) { return reply_with(model_list(catalog)); };
  } else {
    const Code code = path.starts_with("/v1/") ? Code::InvalidArgument : Code::NotFound;
    request.read = [code, line = printable(http.method + " " + http.target)](
                       const auto&, const auto&) -> Work { refuse(code, "Malformed request: {}", line); };
  }
}

}  // namespace

void RestApi::operator()(transport::HttpRequest http, Respond respond) const {
  const std::string_view path = std::string_view(http.target).substr(0, http.target.find('?'));
  if (!metrics_path.empty() && path == metrics_path)
    return respond({200, metrics.text(), "text/plain; version=0.0.4; charset=utf-8"});
  if (http.method == "OPTIONS" && http.has_web_origin) return respond({200});
  if (path == "/health") {
    const bool is_ready = catalog.shortfall().status.ok();
    return respond({is_ready ? 200 : 503,
                    fmt::format("{{\"status\": \"{}\"}}\n", is_ready ? "SERVING" : "NOT_SERVING")});
  }
  Request request{.record = {.entry_point = "REST", .peer = std::move(http.peer)},
                  .body = std::move(http.body),
                  .seconds_to_run = timeout_seconds,
                  .is_cancelled = std::move(http.is_cancelled)};
  route(catalog, http, path, request);
  request.respond = [respond = std::move(respond)](const Status& status, std::string reply) {
    respond({http_status_of(status.code), status.ok() ? std::move(reply) : error_reply(status)});
  };
  dispatcher.submit(std::move(request));
}

}  // namespace thaw::serve
