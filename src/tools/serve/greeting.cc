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
    word += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return word;
}

// A request of zeros, if one is short enough to show, and is answered without changing the model.
std::optional<std::string> sample_body(Servable& servable) {
  std::optional<std::string> body;
  status_of([&] {
    const Signature& signature = servable.signature(kDefaultSignature);
    const std::optional<NamedTensors> feeds = zeros_for(signature.inputs, kMostShownElements);
    if (feeds && servable.run_read_only({&signature, *feeds}, {.timeout_seconds = 1}))
      body = R"({"inputs": )" + columns_as_json(*feeds) + "}";
  });
  return body;
}

std::string line_to_try(Servable& servable, const std::string& address) {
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
