#pragma once

// The programs of one model, each for one way of calling it.

#include <list>
#include <mutex>

#include "runtime/program.h"
#include "session/interface.h"

namespace thaw::session {

// How much of the feeds a program takes for granted. Each level includes those before it.
enum class Specialization : uint8_t {
  Declared,  // Dtypes, ranks, declared sizes, and one or two flags such as is_training.
  Shapes,
  SmallIntegers,
  Everything,  // The last resort, as when a rank depends on the contents of a file.
};

// A program, with the calls that it can serve.
struct Compiled {
  struct Feed {
    std::string name;
    ir::Type type;
    Tensor value;  // If this is defined, the program holds it and takes no argument for it.
  };

  std::vector<Feed> feeds;  // Sorted by name.
  std::vector<std::string> fetches;
  Specialization level;
  std::vector<bool> has_value;  // For each fetch.
  bool writes_variables;
  std::unique_ptr<runtime::Program> program;
};

// Thread-safe. Imports happen one at a time, but do not hold up calls that find their program.
class ProgramCache {
 public:
  ProgramCache(tf::Importer& importer, const Interface& interface, runtime::Device& device,
               const ir::Folding& folding)
      : importer_(importer), interface_(interface), device_(device), folding_(folding) {}

  // A program of at least the given level.
  std::shared_ptr<const Compiled> get(const NamedTensors& feeds, const std::vector<std::string>& fetches,
                                      Specialization least);

 private:
  std::shared_ptr<const Compiled> find(const NamedTensors& feeds, const std::vector<std::string>& fetches,
                                       Specialization least);
  std::shared_ptr<const Compiled> compile(const NamedTensors& feeds, const std::vector<std::string>& fetches,
                                          Specialization least);
  void import_into(Compiled& compiled, tf::Request request);
  void drop_outdated();

  tf::Importer& importer_;
  const Interface& interface_;
  runtime::Device& device_;
  ir::Folding folding_;

  std::timed_mutex import_mutex_;
  int generation_ = 0;
  std::mutex mutex_;
  std::list<std::shared_ptr<const Compiled>> entries_;  // The most recently used first.
};

}  // namespace thaw::session
