#include "tools/serve/warmup.h"

#include "io/records.h"
#include "io/wire.h"
#include "tools/serve/rpc_messages.h"

namespace thaw::serve {
namespace {

constexpr size_t kMostKept = 8;
constexpr size_t kLargestKept = 8 << 20;  // In bytes.
constexpr int64_t kMostMadeUpElements = 1 << 28;
constexpr int kMostRecords = 1000;
constexpr double kRehearsalSeconds = 30;  // Made-up feeds may send a loop round for ever.

bool have_equal_shapes(const NamedTensors& a, const NamedTensors& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.shape() == y.second.shape();
  });
}

// By the fields of a PredictionLog.
Reader reader_of_log(int field) {
  switch (field) {
    case 2: return rpc::read_classify;
    case 3: return rpc::read_regress;
    case 4: return rpc::read_multi_inference;
    case 6: return rpc::read_predict;
    case 5:
    case 7: unsupported("only predict, classify, regress and multi-inference requests can warm a model up");
    default: return nullptr;
  }
}

}  // namespace

void RecentQueries::note(const Query& query) {
  const std::lock_guard lock(mutex_);
  const auto is_alike = [&](const Kept& kept) {
    return kept.signature == query.signature->key && kept.outputs == query.outputs &&
           have_equal_shapes(kept.feeds, query.feeds);
  };
  if (std::ranges::any_of(kept_, is_alike) || bytes_in(query.feeds) > kLargestKept) return;
  if (kept_.size() == kMostKept) kept_.pop_front();
  kept_.push_back({query.signature->key, query.feeds, query.outputs});
}

std::vector<Query> RecentQueries::for_version(const Servable& servable) const {
  const std::lock_guard lock(mutex_);
  std::vector<Query> queries;
  for (const auto& [signature, feeds, outputs] : kept_) {
    if (servable.signatures().contains(signature))
      queries.push_back({&servable.signature(signature), feeds, outputs});
  }
  return queries;
}

std::optional<NamedTensors> zeros_for(const std::vector<TensorSpec>& inputs, int64_t most_elements) {
  NamedTensors feeds;
  for (const TensorSpec& input : inputs) {
    if (input.optional) continue;
    if (!input.dtype || !input.shape) return {};
    Shape shape = *input.shape;
    std::ranges::replace(shape, kUnknown, 1);
    if ((most_elements -= element_count(shape)) < 0) return {};
    feeds[input.name] = Tensor::zeros(*input.dtype, shape);
  }
  return feeds;
}

void replay_recorded_requests(const std::shared_ptr<Servable>& servable, const std::string& folder,
                              int iterations) {
  const std::string path = folder + "/assets.extra/tf_serving_warmup_requests";
  if (!io::stamp_of(path)) return;
  const Context context{[&](const ModelSpec&) { return servable; }};
  io::RecordStream records(path);
  for (int number = 1; const std::optional<io::Record> record = records.next(); ++number) {
    if (number > kMostRecords) fail("{} has over {} requests", quote(path), kMostRecords);
    const Status status = status_of([&] {
      for (io::Fields log(record->contents()); log.next();) {
        const Reader read = reader_of_log(log.number());
        if (!read) continue;
        const Work work = read(std::string(io::bytes_field(log.bytes(), 1)), context);
        for (int turn = 0; turn < std::max(iterations, 1); ++turn) {
          for (const Query& query : work.queries) servable->run(query, {});
        }
      }
    });
    if (!status.ok()) refuse(status.code, "warm-up request {} fails: {}", number, status.message);
  }
}

// Other signatures wait for a client: to lower one that trains would keep the weights from being folded.
void rehearse(Servable& servable, const StopCondition& stop) {
  const auto attempt = [&](const Query& query, bool must_be_supported) {
    try {
      servable.run_read_only(query, {kRehearsalSeconds, stop.cancelled});
    } catch (const Error& error) {
      // The feeds may not suit this version, so other failures say nothing of it.
      if (must_be_supported && error.kind() == Error::Kind::Unsupported) throw;
    }
  };
  if (servable.signatures().contains(kDefaultSignature)) {
    const Signature& signature = servable.signature(kDefaultSignature);
    servable.has_independent_rows(signature);
    if (const auto feeds = zeros_for(servable.declared_inputs(signature), kMostMadeUpElements))
      attempt({&signature, *feeds}, true);
  }
  for (const Query& query : servable.recent->for_version(servable)) attempt(query, false);
}

}  // namespace thaw::serve
