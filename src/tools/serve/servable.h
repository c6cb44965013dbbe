#pragma once

// One loaded version of a model, as its clients see it.

#include <mutex>

#include "session/session.h"
#include "tools/serve/config.h"
#include "tools/serve/pace.h"
#include "tools/serve/status.h"

namespace thaw::serve {

inline constexpr const char* kDefaultSignature = "serving_default";

// The signature's input with this key, or null. A graph's "x:0" is also "x".
const TensorSpec* find_input(const Signature& signature, std::string_view key);

// The same, but throws, naming the inputs that there are.
const TensorSpec& input_of(const Signature& signature, std::string_view key);

size_t bytes_in(const NamedTensors& tensors);

struct Query {
  const Signature* signature;
  NamedTensors feeds;
  std::vector<std::string> outputs;  // By default all.
};

class RecentQueries;

// Thread-safe.
class Servable {
 public:
  // Throws if the model cannot be loaded, or any of its weights are missing or damaged.
  Servable(std::string name, int64_t version, const std::string& path, const LoadOptions& options);

  // A model that names none has the default one, with its evident inputs and results.
  const std::map<std::string, Signature, std::less<>>& signatures() const { return signatures_; }

  // With no key, the default.
  const Signature& signature(std::string_view key, Code if_absent = Code::InvalidArgument) const;

  NamedTensors run(const Query& query, const StopCondition& stop);

  // Gives nothing if the query could change a variable or a table.
  std::optional<NamedTensors> run_read_only(const Query& query, const StopCondition& stop);

  Pace& pace_of(const Signature& signature) { return knowledge_.at(&signature).pace; }

  // Whether it is proved that the query's answer is the same among the rows of others like it. Throws if the
  // signature cannot be lowered.
  bool has_independent_rows(const Signature& signature);

  // Those that the graph takes, whose shapes may differ from the signature's.
  const std::vector<TensorSpec>& declared_inputs(const Signature& signature);

  const std::string name;
  const int64_t version;
  std::optional<BatchingParameters> batching;
  std::shared_ptr<RecentQueries> recent;  // Of all the model's versions.

 private:
  struct Knowledge {
    std::once_flag proving;
    bool has_independent_rows = false;
    Pace pace;
  };

  std::string session_key(const Signature& signature) const;
  void expect_complete(const Query& query) const;

  session::Session session_;
  std::map<std::string, Signature, std::less<>> signatures_;
  bool has_own_default_;
  std::map<const Signature*, Knowledge> knowledge_;
};

}  // namespace thaw::serve
