#include "tools/check/divergence.h"

#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "base/text.h"
#include "frontends/common/wiring.h"
#include "io/atomic_folder.h"
#include "io/file.h"
#include "session/open.h"
#include "tools/check/case_folder.h"
#include "tools/check/job.h"

namespace thaw::tools {
namespace {

using frontend::SourceNode;

// All of a large net's activations together would not fit in memory.
constexpr size_t kTensorsPerRun = 128;

class Search {
 public:
  Search(Engine& thaw, const Job& job, const Oracle& oracle, const Tolerance& tolerance)
      : thaw_(thaw),
        job_(job),
        oracle_(oracle),
        tolerance_(tolerance),
        file_(session::open_model(job.model.path, job.model.options)),
        wiring_(file_->wiring(job.model.options.signature, oracle.tensors)),
        known_(oracle.tensors.begin(), oracle.tensors.end()) {
    for (const std::string& tensor : known_) known_results_[wiring_->producer_of(tensor)].push_back(tensor);
    const Model model = load_to_describe(job.model);
    for (const auto& [name, value] : job.feeds) feeds_[input_tensor(model, name)] = value;
    for (const std::string& name : job.outputs) put_in_order(output_tensor(model, name));
  }

  std::optional<Divergence> run() {
    for (size_t first = 0; first < order_.size(); first += kTensorsPerRun) {
      const size_t end = std::min(first + kTensorsPerRun, order_.size());
      if (auto found = first_among({order_.begin() + first, order_.begin() + end})) return found;
    }
    // Fetching a tensor stops it from being fused away. So fetch one at a time, and bisect.
    std::optional<Divergence> found;
    for (size_t right = 0, wrong = order_.size(); right < wrong;) {
      const size_t middle = found ? (right + wrong) / 2 : wrong - 1;
      if (auto here = first_among({order_[middle]})) {
        found = here;
        found->only_when_fused = true;
        wrong = middle;
      } else {
        right = middle + 1;
      }
    }
    return found;
  }

  void describe_inputs(Divergence& found) {
    std::vector<std::string> types;
    for (const std::string& input : data_inputs(found.tensor)) {
      const Tensor value = value_of(input);
      types.push_back(value.defined() ? type_text(value) : "?");
    }
    found.inputs = join(types, ", ");
  }

  // Its inputs are within rounding of the oracle's. If it is right on those, that rounding is all there is.
  bool is_right_on_exact_inputs(const std::string& tensor) {
    Job exact = job_;
    for (const std::string& input : data_inputs(tensor)) {
      const Tensor value = feeds_.contains(input) || constant_behind(input) ? Tensor() : value_of(input);
      if (value.defined()) exact.feeds[input] = value;
    }
    if (exact.feeds.size() == job_.feeds.size()) return false;
    thaw_.load(exact);
    const Tensor got = thaw_.run({tensor}).outputs.at(tensor);
    return compare(got, oracle_.fetch({tensor}).at(tensor), tolerance_of(got.dtype())).matches();
  }

  void save(const Divergence& found, const std::string& folder) {
    Recording recording{
        .model = {.path = "model.pb"}, .recorded_with = oracle_.name, .tolerance = tolerance_of(DType::F32)};
    const SourceNode& node = *wiring_->producer_of(found.tensor);
    std::vector<frontend::Wiring::Operand> inputs;
    for (const std::string& tensor : data_inputs(found.tensor)) {
      // Weights stay constants, or the case would not reach the kernel that packs them.
      if (const SourceNode* constant = constant_behind(tensor)) {
        inputs.push_back({.name = constant->name});
        continue;
      }
      const Tensor value = value_of(tensor);
      if (!value.defined()) fail("the value of its input {} is not known", quote(tensor));
      inputs.push_back({fmt::format("{}/fed_{}", node.name, inputs.size()), value.dtype()});
      recording.feeds[inputs.back().name + ":0"] = value;
    }
    recording.expected[found.tensor] = value_of(found.tensor);
    io::AtomicFolder target(folder);
    io::write_file(target.temporary_path() + "/model.pb", wiring_->graph_of(node, inputs));
    write_case(target.temporary_path(), recording);
    target.commit();
  }

 private:
  // Appends the oracle's tensors among those that `root` needs, each after the ones that it reads.
  void put_in_order(const std::string& root) {
    std::vector<std::pair<const SourceNode*, bool>> stack = {{wiring_->producer_of(root), false}};
    while (!stack.empty()) {
      const auto [node, ready] = stack.back();
      stack.pop_back();
      if (ready) {
        for (const std::string& tensor : known_results_[node]) {
          if (!feeds_.contains(tensor)) order_.push_back(tensor);
        }
      } else if (node && visited_.insert(node).second) {
        stack.emplace_back(node, true);
        for (const std::vector<std::string>* tensors : {&node->awaited, &node->inputs}) {
          for (auto input = tensors->rbegin(); input != tensors->rend(); ++input) {
            if (!feeds_.contains(*input)) stack.emplace_back(wiring_->producer_of(*input), false);
          }
        }
      }
    }
  }

  // A case's own tolerance suits its outputs. Inner tensors have other scales, and errors grow on the way.
  Tolerance tolerance_of(DType dtype) const {
    const double relative = dtype == DType::F16 || dtype == DType::BF16 ? 1e-2 : 1e-4;
    return {.rtol = relative,
            .atol = oracle_.untyped ? tolerance_.atol : 0,
            .scaled_atol = relative,
            .outliers_count = tolerance_.outliers_count,
            .untyped = oracle_.untyped};
  }

  NamedTensors compute(const std::vector<std::string>& tensors) {
    thaw_.load(job_);  // Resets a model that has state.
    return thaw_.run(tensors).outputs;
  }

  std::optional<Divergence> first_among(const std::vector<std::string>& tensors) {
    const NamedTensors got = compute(tensors), expected = oracle_.fetch(tensors);
    for (const std::string& tensor : tensors) {
      const Comparison comparison =
          compare(got.at(tensor), expected.at(tensor), tolerance_of(got.at(tensor).dtype()));
      if (!comparison.matches())
        return Divergence{.tensor = tensor, .op = wiring_->producer_of(tensor)->op, .comparison = comparison};
    }
    return std::nullopt;
  }

  const std::vector<std::string>& data_inputs(const std::string& tensor) const {
    return wiring_->producer_of(tensor)->inputs;
  }

  const SourceNode* constant_behind(std::string tensor) const {
    for (std::set<const SourceNode*> passed; !feeds_.contains(tensor);) {
      const SourceNode* node = wiring_->producer_of(tensor);
      if (node && node->role == SourceNode::Role::Constant) return node;
      if (!node || node->role != SourceNode::Role::Identity || !passed.insert(node).second) break;
      tensor = node->inputs[0];
    }
    return nullptr;
  }

  // Not defined if the oracle lacks it.
  Tensor value_of(const std::string& tensor) {
    if (feeds_.contains(tensor)) return feeds_.at(tensor);
    if (!known_.contains(tensor)) return {};
    const Tensor value = oracle_.fetch({tensor}).at(tensor);
    return oracle_.untyped ? convert(value, compute({tensor}).at(tensor).dtype()) : value;
  }

  Engine& thaw_;
  const Job& job_;
  const Oracle& oracle_;
  Tolerance tolerance_;
  std::unique_ptr<frontend::Frontend> file_;
  std::unique_ptr<frontend::Wiring> wiring_;
  std::set<std::string> known_;
  std::map<const SourceNode*, std::vector<std::string>> known_results_;
  NamedTensors feeds_;  // By tensor.
  std::set<const SourceNode*> visited_;
  std::vector<std::string> order_;
};

}  // namespace

std::optional<Divergence> find_divergence(Engine& thaw, const Job& job, const Oracle& oracle,
                                          const Tolerance& tolerance, const std::string& save_to) {
  Search search(thaw, job, oracle, tolerance);
  std::optional<Divergence> found = search.run();
  if (!found) return found;
  search.describe_inputs(*found);
  found->only_a_tie = !found->only_when_fused && search.is_right_on_exact_inputs(found->tensor);
  if (save_to.empty()) return found;
  try {
    search.save(*found, save_to);
    found->saved = "that node alone is now the case " + quote(save_to);
  } catch (const Error& error) {
    found->saved = fmt::format("that node could not be saved: {}", error.what());
  }
  return found;
}

}  // namespace thaw::tools
