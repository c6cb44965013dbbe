#pragma once

// What follows from a declared function's list of nodes: its names, its cuts and its core graphs.

#include <mutex>
#include <set>

#include "frontends/common/declared.h"
#include "frontends/common/report.h"

namespace thaw::frontend {

// Thread-safe.
class DeclaredGraph {
 public:
  // What lies between some feeds and some fetches.
  struct Path {
    std::vector<size_t> nodes;   // Ascending.
    std::set<std::string> read;  // The tensors that those and the fetches need.
  };

  // A description may be asked for while a call is lowered, so all of a model's graphs lower under one mutex.
  DeclaredGraph(DeclaredFunction declared, std::mutex& lowering_mutex);

  // A key or a tensor's name. One key may be an input's and an output's, so these differ in which is first.
  TensorSpec find_feed(const std::string& name) const;
  TensorSpec find_fetch(const std::string& name) const;

  // find_feed(), with the type of an inner tensor if lowering can tell it.
  TensorSpec describe(const std::string& name) const;

  const DeclaredNode* producer_of(const std::string& tensor) const;
  Path path_between(const std::set<std::string>& fed_tensors, const std::vector<std::string>& fetches) const;

  // All the inputs for the default fetches, and for others those that they need.
  std::vector<TensorSpec> inputs_for(const std::vector<std::string>& fetches) const;

  // One for each op and refusal.
  std::vector<Report::Blocker> blockers_on(const Path& path) const;

  Lowered lower(const Request& request) const;

  // From the inputs as they are declared, computing next to nothing.
  ir::GraphPtr preview(const std::vector<std::string>& fetches) const;

  // With the types that are not declared, where a preview finds them.
  std::vector<TensorSpec> outputs_for(const std::vector<std::string>& fetches) const;

  const DeclaredFunction function;
  const std::vector<std::string> default_fetches;

 private:
  TensorSpec find(const std::string& name, const std::vector<TensorSpec>& first,
                  const std::vector<TensorSpec>& second) const;

  std::map<std::string, size_t> producers_;  // By tensor.
  std::mutex& lowering_mutex_;
};

// Throws unless it has a dtype and a rank.
ir::Type declared_type(const TensorSpec& input);

}  // namespace thaw::frontend
