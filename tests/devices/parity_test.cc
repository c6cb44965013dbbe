// Every usable device against the reference interpreter. It reads no file, so that it can be carried to
// another machine, with the modules beside it.

#include <map>
#include <set>

#include "devices/boards.h"
#include "devices/oracle.h"
#include "session/devices.h"
#include "support/errors.h"
#include "thaw/devices.h"

namespace thaw::test {
namespace {

struct Trial {
  DeviceInfo device;
  const DeviceCase* subject;  // Null if the device cannot be used.

  bool must_take() const {
    return device.name == "cpu" || (subject->takers & (device.name == "cuda" ? kCuda : kFpga)) != 0;
  }
};

// NOLINTNEXTLINE: GoogleTest's name.
void PrintTo(const Trial& trial, std::ostream* out) { *out << trial.device.name; }

std::vector<Trial> all_trials() {
  std::vector<Trial> trials;
  for (DeviceInfo device : list_devices()) {
    if (device.name == "fpga") device = {"fpga", SimulatedBoard::is_built(), SimulatedBoard::kNotBuilt};
    if (device.name != "cpu" && device.name != "cuda" && device.name != "fpga") continue;
    if (!device.usable) {
      trials.push_back({device, nullptr});
      continue;
    }
    for (const DeviceCase& subject : device_cases()) {
      // The rest run with the CPU's help, but would take a simulated board thousands of jobs.
      if (const Trial trial{device, &subject}; trial.must_take() || device.name != "fpga")
        trials.push_back(trial);
    }
  }
  return trials;
}

class Parity : public testing::TestWithParam<Trial> {
 protected:
  static void TearDownTestSuite() {
    devices_.clear();
    board_.reset();
  }

  // Cases share a device, as a model's plans do.
  static runtime::Device& device_for(const Trial& trial) {
    const bool strict = trial.must_take();
    auto& device = devices_[{trial.device.name, strict}];
    if (device) return *device;
    DeviceOptions options{.name = trial.device.name, .strict = strict, .report = [](const std::string&) {}};
    if (options.name == "fpga") options.boards = {board_.emplace().address()};
    device = session::make_device(options);
    return *device;
  }

 private:
  static inline std::optional<SimulatedBoard> board_;
  static inline std::map<std::pair<std::string, bool>, std::shared_ptr<runtime::Device>> devices_;
};

TEST_P(Parity, Holds) {
  const Trial& trial = GetParam();
  if (!trial.subject) GTEST_SKIP() << trial.device.description;
  expect_parity(device_for(trial), *trial.subject);
}

INSTANTIATE_TEST_SUITE_P(Devices, Parity, testing::ValuesIn(all_trials()), [](const auto& trial) {
  return trial.param.device.name + (trial.param.subject ? "_" + trial.param.subject->name : "");
});

void collect_kinds(const ir::Graph& graph, std::set<ir::Kind>& kinds) {
  for (const auto& node : graph.nodes) {
    kinds.insert(node->kind());
    for (const ir::GraphPtr& region : node->regions) collect_kinds(*region, kinds);
  }
}

TEST(DeviceCases, CoverEveryKind) {
  std::set<ir::Kind> kinds;
  for (const DeviceCase& subject : device_cases()) collect_kinds(*specialized(subject), kinds);
  for (int i = 0; i <= static_cast<int>(ir::Kind::Host); ++i)
    EXPECT_TRUE(kinds.contains(static_cast<ir::Kind>(i))) << name_of(static_cast<ir::Kind>(i));
}

}  // namespace
}  // namespace thaw::test
