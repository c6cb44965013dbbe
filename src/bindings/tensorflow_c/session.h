#pragma once

// A TF_Session has one of Thaw's sessions for each part of its graph.

#include <atomic>

#include "bindings/tensorflow_c/config.h"
#include "bindings/tensorflow_c/graph.h"

struct TF_SessionOptions {
  thaw::tensorflow_c::Config config;
  std::string target;
};

struct TF_Session {
  // Throws if the options name a target.
  TF_Session(const TF_Graph& graph, const TF_SessionOptions& options);

  // Opened on first use, since the graph may grow.
  thaw::session::Session& engine_for(const thaw::tensorflow_c::Part& part);

  const std::shared_ptr<thaw::tensorflow_c::Graph> graph;
  const thaw::tensorflow_c::Config config;
  std::atomic<bool> is_closed = false;
  std::mutex mutex;
  std::map<const thaw::tensorflow_c::Part*, std::unique_ptr<thaw::session::Session>> engines;
};
