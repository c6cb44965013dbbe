#pragma once

// What Thaw takes from ConfigProto and RunOptions, and a session that follows it.

#include <string_view>

#include "frontends/tensorflow/files/model_file.h"
#include "session/session.h"
#include "tensorflow/c/tf_status.h"

namespace thaw::tensorflow_c {

struct Config {
  int threads = 0;  // By default all.
  double timeout_seconds = 0;

  // As in TensorFlow, only a failure sets the status.
  void read(std::string_view config_proto, TF_Status* status);

  double timeout_of(std::string_view run_options) const;
};

// Its tensors go by their own names alone, and take any shape that the ops do.
std::unique_ptr<session::Session> open_session(tf::ModelFile file, const Config& config);

}  // namespace thaw::tensorflow_c
