#include "backends/fpga/device.h"

#include "backends/fpga/convolution.h"
#include "backends/fpga/pool.h"
#include "base/error.h"

namespace thaw::fpga {
namespace {

using ir::Kind;

struct Done {
  Tensor result;
  int64_t jobs;
  int64_t resent;
};

Done run_convolution(Pool& pool, const ir::Node& node, const Tensor& images, const Tensor& filter) {
  Convolution convolution(node, images, filter);
  const int64_t resent = pool.run(convolution.job_count(), [&](int64_t i) { return convolution.job(i); });
  return {convolution.take_result(), convolution.job_count(), resent};
}

Done run_echo(Pool& pool, const Tensor& x) {
  Tensor result(DType::I32, x.shape());
  const auto values = x.values<int32_t>();
  const int64_t resent = pool.run(1, [&](int64_t) {
    return echo_job(values.size() == kEcho.request_words ? kEcho : kLargeEcho, {values.begin(), values.end()},
                    [&](const Words& reply) { std::ranges::copy(reply, result.data<int32_t>()); });
  });
  return {result, 1, resent};
}

StepProfile describe(const ir::Node& node, const Done& done) {
  const ir::Origin origin = node.origin ? *node.origin : ir::Origin{};
  StepProfile step{origin.name, origin.op,
                   fmt::format("fpga, {} {}", done.jobs, done.jobs == 1 ? "job" : "jobs"),
                   to_string(node.types[0])};
  if (done.resent > 0) step.algorithm += fmt::format(", {} sent again", done.resent);
  if (node.kind() == Kind::Conv) {
    const ir::Value filter = node.inputs[1];
    step.flops =
        2.0 * static_cast<double>(done.result.size() * filter.dim(0) * filter.dim(1) * filter.dim(2));
  }
  return step;
}

class Plan final : public runtime::Plan {
 public:
  Plan(Pool& pool, ir::GraphPtr graph) : pool_(pool), graph_(std::move(graph)) {}

  std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile) const override {
    const auto seconds = [start = Clock::now()] {
      return std::chrono::duration<double>(Clock::now() - start).count();
    };
    std::vector<Tensor> values(arguments.begin(), arguments.end());
    values.resize(graph_->value_count);
    for (const auto& node : std::span(graph_->nodes).subspan(arguments.size())) {
      if (node->kind() == Kind::Const) {
        values[node->first_value_id] = *node->result().constant();
        continue;
      }
      const double start = seconds();
      const Tensor& first = values[node->inputs[0].id()];
      const Done done = node->kind() == Kind::Conv
                            ? run_convolution(pool_, *node, first, values[node->inputs[1].id()])
                            : run_echo(pool_, first);
      values[node->first_value_id] = done.result;
      if (!profile) continue;
      StepProfile& step = profile->emplace_back(describe(*node, done));
      step.start_seconds = start;
      step.seconds = seconds() - start;
    }
    std::vector<Tensor> results;
    for (ir::Value result : graph_->results) results.push_back(values[result.id()]);
    return results;
  }

 private:
  Pool& pool_;
  ir::GraphPtr graph_;
};

class Device final : public runtime::Accelerator {
 public:
  explicit Device(const DeviceOptions& options) : pool_(options.boards, options.report) {}

  std::string objection(const ir::Node& node) const override {
    if (node.kind() == Kind::Conv) return convolution_objection(node);
    return is_host(node, ir::HostFn::Echo) ? "" : "it runs only convolutions";
  }

  std::unique_ptr<runtime::Plan> compile(ir::GraphPtr graph) override {
    return std::make_unique<Plan>(pool_, std::move(graph));
  }

 private:
  Pool pool_;
};

}  // namespace

std::shared_ptr<runtime::Accelerator> make_device(const DeviceOptions& options) {
  return std::make_shared<Device>(options);
}

void expect_answer(const std::string& address) {
  Pool pool({address}, nullptr, {.greetings = 3, .jobs = 3});
  run_echo(pool, Tensor::vector<int32_t>({1, 2, 3, 4}));
}

}  // namespace thaw::fpga
