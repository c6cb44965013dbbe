#include "tools/serve/greeting.h"

#include "base/text.h"
#include "tools/serve/json_replies.h"

namespace thaw::serve {
namespace {

constexpr int64_t kMostShownElements = 16;

std::string url_word(std::string_view text) {
  std::string word;
  for (const unsigned char byte : text) {
    const bool is_plain = std::isalnum(byte) || byte == '-' || byte == '_' || byte == '.';
    is_plain ? word += static_cast<char>(byte) : word += fmt::format("%{:02X}", byte);
  }
  return word;
}

// A request of zeros, if one is short enough to show.
std::optional<std::string> sample_body(const Servable& servable) {
  if (!servable.signatures().contains(kDefaultSignature)) return {};
  const std::optional<NamedTensors> feeds =
      zeros_for(servable.signature(kDefaultSignature).inputs, kMostShownElements);
  if (!feeds || std::ranges::any_of(*feeds, [](const auto& feed) { return is_complex(feed.second.dtype()); }))
    return {};
  return R"({"inputs": )" + columns_as_json(*feeds) + "}";
}

std::string line_to_try(const Servable& servable, const std::string& address) {
  const std::string url = fmt::format("http://{}/v1/models/{}", address, url_word(servable.name));
  const std::optional<std::string> body = sample_body(servable);
  if (!body) return fmt::format("curl '{}/metadata'", url);
  return fmt::format("curl '{}:predict' -d '{}'", url, replace_all(printable(*body), "'", R"('\'')"));
}

}  // namespace

std::string greeting(const transport::RpcSettings& rpc, const transport::HttpSettings& http,
                     const Catalog& catalog) {
  const std::string host = rpc.host.find(':') == std::string::npos ? rpc.host : "[" + rpc.host + "]";
  // Scripts wait for the words that TensorFlow Serving begins these with.
  std::vector<std::string> lines;
  if (rpc.port != 0) lines.push_back(fmt::format("Running gRPC ModelServer at {}:{} ...", host, rpc.port));
  if (!rpc.socket_path.empty())
    lines.push_back(
        fmt::format("Running gRPC ModelServer at UNIX socket {} ...", printable(rpc.socket_path)));
  if (http.port != 0) lines.push_back(fmt::format("Exporting HTTP/REST API at:{}:{} ...", host, http.port));
  const bool is_loopback = host.starts_with("127.") || host == "localhost" || host == "[::1]";
  lines.emplace_back(
      is_loopback ? "It listens on loopback, so only this machine can connect. --host 0.0.0.0 lets others in."
                  : "Any machine that can reach this address can use the models.");
  const std::vector<Catalog::Listed> models = catalog.listing();
  if (http.port == 0 || models.empty() || models[0].versions.empty()) return join(lines, "\n");
  const std::string reachable = host == "0.0.0.0" || host == "[::]" ? "localhost" : host;
  lines.push_back("Try: " + line_to_try(*catalog.find({models[0].config.name}),
                                        fmt::format("{}:{}", reachable, http.port)));
  return join(lines, "\n");
}

}  // namespace thaw::serve
