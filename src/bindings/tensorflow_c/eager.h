#pragma once

// An eager op runs as a graph of one node, in a session that its context keeps for the next such op.

#include <mutex>

#include "bindings/tensorflow_c/config.h"
#include "bindings/tensorflow_c/handle.h"
#include "bindings/tensorflow_c/op_signatures.h"

struct TFE_ContextOptions {
  thaw::tensorflow_c::Config config;
};

struct TFE_Context {
  std::shared_ptr<thaw::session::Session> session_for(thaw::tf::GraphDef graph);

  const thaw::tensorflow_c::Config config;
  std::mutex mutex;
  struct Entry {
    std::shared_ptr<thaw::session::Session> session;
    uint64_t last_use;
  };
  std::map<std::string, Entry> sessions;  // By the encoded graph.
  uint64_t uses = 0;
};

struct TFE_Op {
  TFE_Context& context;
  thaw::tensorflow_c::OpSignature signature;
  thaw::tf::NodeDef node;
  std::vector<TF_Tensor> inputs;
  size_t next_argument = 0;  // Of the signature's inputs.
};
