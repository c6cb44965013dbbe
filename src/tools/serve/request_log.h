#pragma once

// A line of JSON for each request. It holds no tensor, and no error's text, since that may quote one.

#include <cstdio>
#include <memory>

#include "tools/serve/status.h"

namespace thaw::serve {

struct RequestRecord {
  std::string_view entry_point;  // "REST" or "GRPC".
  std::string_view api;
  std::string peer;
  std::string model;  // As the client spelled it.
  std::optional<int64_t> version;
  std::string signature;
  int64_t examples = 0;
  size_t request_bytes = 0, reply_bytes = 0;
  Code code = Code::Ok;
  double microseconds = 0;
};

class RequestLog {
 public:
  // Appends to the file. "-" is standard output.
  explicit RequestLog(const std::string& path);

  // Thread-safe.
  void write(const RequestRecord& record) const;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace thaw::serve
