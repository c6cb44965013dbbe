#include "tools/serve/request_log.h"

#include <fmt/chrono.h>

#include <cerrno>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

namespace thaw::serve {

RequestLog::RequestLog(const std::string& path)
    : file_(path == "-" ? stdout : std::fopen(path.c_str(), "ae"), path == "-" ? std::fflush : std::fclose) {
  if (!file_) fail("cannot write the request log {}: {}", quote(path), std::strerror(errno));
}

void RequestLog::write(const RequestRecord& record) const {
  using Json = nlohmann::ordered_json;
  constexpr size_t kLongestName = 256;
  const auto now = std::chrono::duration_cast<std::chrono::milliseconds>(
                       std::chrono::system_clock::now().time_since_epoch())
                       .count();
  const Json line = {
      {"time", fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(now / 1000), now % 1000)},
      {"peer", record.peer},
      {"entrypoint", record.entry_point},
      {"api", record.api},
      {"model", record.model.substr(0, kLongestName)},
      {"version", record.version ? Json(*record.version) : Json()},
      {"signature", record.signature},
      {"examples", record.examples},
      {"request_bytes", record.request_bytes},
      {"reply_bytes", record.reply_bytes},
      {"status", name_of(record.code)},
      {"microseconds", std::llround(record.microseconds)},
  };
  const std::string text = line.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
  std::fputs(text.c_str(), file_.get());
  std::fflush(file_.get());
}

}  // namespace thaw::serve
