#include "bindings/tensorflow_c/config.h"

#include <cstdlib>

#include "bindings/tensorflow_c/status.h"
#include "frontends/tensorflow/frontend.h"
#include "io/wire.h"

namespace thaw::tensorflow_c {
namespace {

constexpr int kIntraOpThreadsField = 2;     // In ConfigProto,
constexpr int kOperationTimeoutField = 11;  // as is this.
constexpr int kRunTimeoutField = 2;         // In RunOptions.

// Zero if it is absent or negative.
int64_t setting(std::string_view message, std::string_view type, int field) try {
  return std::max<int64_t>(io::integer_field(message, field), 0);
} catch (const Error& error) {
  fail("the bytes are not a binary {}: {}", type, error.what());
}

double seconds_of(int64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

int threads_in_environment() {
  const char* const count = std::getenv("TF_NUM_INTRAOP_THREADS");
  return count ? std::max(std::atoi(count), 0) : 0;
}

}  // namespace

void Config::read(std::string_view config_proto, TF_Status* status) try {
  *this = {static_cast<int>(setting(config_proto, "ConfigProto", kIntraOpThreadsField)),
           seconds_of(setting(config_proto, "ConfigProto", kOperationTimeoutField))};
} catch (...) {
  report_exception(*status);
}

double Config::timeout_of(std::string_view run_options) const {
  const int64_t milliseconds = setting(run_options, "RunOptions", kRunTimeoutField);
  return milliseconds > 0 ? seconds_of(milliseconds) : timeout_seconds;
}

std::unique_ptr<session::Session> open_session(tf::ModelFile file, const Config& config) {
  file.signatures.clear();
  const LoadOptions options{
      .device = {.threads = config.threads > 0 ? config.threads : threads_in_environment()}};
  return std::make_unique<session::Session>(tf::open_model(std::move(file), options), options,
                                            session::FeedShapes::Computable);
}

}  // namespace thaw::tensorflow_c
