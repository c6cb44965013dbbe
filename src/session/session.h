#pragma once

// A loaded model: one set of variables, tables and packed weights, for all its signatures and callers.

#include <atomic>
#include <map>
#include <mutex>

#include "frontends/common/frontend.h"
#include "session/program_cache.h"

namespace thaw::session {

// Thread-safe. Wherever a signature's key is empty, the one that the model was loaded with is meant.
class Session {
 public:
  // `shapes` counts only for a format that tolerates other shapes.
  Session(std::unique_ptr<frontend::Frontend> frontend, const LoadOptions& options,
          FeedShapes shapes = FeedShapes::Declared);

  const frontend::Frontend& frontend() const { return *frontend_; }
  void read_all_weights() { frontend_->read_all_weights(); }  // Before the first call.
  frontend::EntryPoint& entry_point(const std::string& signature);

  NamedTensors run(const NamedTensors& feeds, const std::vector<std::string>& fetches,
                   const RunOptions& options);

  // Gives nothing if the call could change a variable or a table. So it may be stopped, or made for no one.
  std::optional<NamedTensors> run_read_only(const NamedTensors& feeds,
                                            const std::vector<std::string>& fetches,
                                            const std::string& signature);

  bool has_independent_rows(const std::string& signature);

  // For an analysis of the signature that the model was loaded with. Nothing if it cannot be lowered so.
  std::optional<frontend::Lowered> try_lowering(std::vector<frontend::Feed> feeds,
                                                const std::vector<std::string>& fetches);

  // Whether a call may have changed a variable or a table, so that the model is no longer what its files say.
  bool has_changed() const { return has_changed_; }

 private:
  Call call_of(const NamedTensors& feeds, const std::vector<std::string>& fetches,
               const std::string& signature);
  std::optional<NamedTensors> run(const Call& call, Profile* profile, bool may_write);
  NamedTensors execute(const Compiled& compiled, const NamedTensors& feeds, Profile* profile);

  std::shared_ptr<runtime::Device> device_;
  std::unique_ptr<frontend::Frontend> frontend_;
  std::unique_ptr<frontend::EntryPoint> default_entry_point_;
  std::mutex entry_points_mutex_;
  std::map<std::string, std::unique_ptr<frontend::EntryPoint>> entry_points_;
  FeedShapes shapes_;
  ProgramCache programs_;
  std::timed_mutex write_mutex_;
  std::atomic<bool> has_changed_ = false;
};

}  // namespace thaw::session
