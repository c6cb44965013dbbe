#include "session/open.h"

#include "frontends/tensorflow/frontend.h"
#include "frontends/tflite/frontend.h"

namespace thaw::session {

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options) {
  if (tflite::is_model(path)) return tflite::open_model(path, options);
  // Last, since its files have no mark, and it says what is wrong with a path that holds no model.
  return tf::open_model(path, options);
}

}  // namespace thaw::session
