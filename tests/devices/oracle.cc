#include "devices/oracle.h"

#include "passes/passes.h"
#include "reference/interpreter.h"
#include "support/errors.h"
#include "tools/engines/compare.h"

namespace thaw::test {
namespace {

using Tensors = std::vector<Tensor>;

std::vector<ir::Type> types_of(const Tensors& tensors) {
  std::vector<ir::Type> types;
  for (const Tensor& tensor : tensors) types.push_back(ir::type_of(tensor));
  return types;
}

ir::GraphPtr trace(const DeviceCase& subject) {
  return ir::trace(types_of(subject.arguments), reference::folding(), subject.body);
}

// Other values, so that a device cannot pass by repeating itself.
Tensors with_floats_reversed(Tensors tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.dtype() == DType::F32) std::ranges::reverse((tensor = tensor.clone()).values<float>());
  }
  return tensors;
}

void expect_match(const Tensors& got, const Tensors& expected, double tolerance) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_EQ(
        tools::compare(got[i], expected[i], {.rtol = 0, .scaled_atol = tolerance, .outliers_count = true})
            .mismatch,
        "")
        << "result " << i;
}

void try_plan(runtime::Device& device, const DeviceCase& subject) {
  const ir::GraphPtr oracle = trace(subject);
  const auto plan = device.compile(specialized(subject));
  if (!subject.error.empty()) {
    EXPECT_ERROR(reference::run(*oracle, subject.arguments), subject.error);
    EXPECT_ERROR(plan->run(subject.arguments, nullptr), subject.error);
    return;
  }
  const Tensors others = with_floats_reversed(subject.arguments);
  Profile profile;
  const Tensors first = plan->run(subject.arguments, nullptr), second = plan->run(others, &profile);
  expect_match(first, reference::run(*oracle, subject.arguments), subject.tolerance);
  expect_match(second, reference::run(*oracle, others), subject.tolerance);
}

void try_iteration(runtime::Device& device, const DeviceCase& subject) {
  const ir::GraphPtr oracle = trace(subject);
  const auto split = subject.arguments.begin() + subject.state_size;
  Tensors state(subject.arguments.begin(), split), inputs(split, subject.arguments.end());
  Tensors own_state;
  for (const Tensor& part : state) own_state.push_back(part.clone());
  const auto iteration = device.compile_stateful(specialized(subject), std::move(own_state));
  for (int step = 0; step < 4; ++step) {
    if (step == 2) iteration->write(0, state[0] = subject.arguments[0]);
    inputs = with_floats_reversed(inputs);
    Profile profile;
    iteration->step(inputs, step == 3 ? &profile : nullptr);
    state.insert(state.end(), inputs.begin(), inputs.end());
    state = reference::run(*oracle, state);
    if (step == 0) continue;  // Steps need no read between them.
    Tensors got;
    for (size_t part = 0; part < state.size(); ++part) got.push_back(iteration->read(part));
    expect_match(got, state, subject.tolerance);
  }
}

}  // namespace

ir::GraphPtr specialized(const DeviceCase& subject) {
  return passes::specialize(*trace(subject), types_of(subject.arguments), reference::folding());
}

void expect_parity(runtime::Device& device, const DeviceCase& subject) {
  subject.state_size > 0 ? try_iteration(device, subject) : try_plan(device, subject);
}

}  // namespace thaw::test
