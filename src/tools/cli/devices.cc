// `thaw devices`.

#include "thaw/devices.h"

#include "base/error.h"
#include "tools/cli/options.h"

namespace thaw::cli {
namespace {

class DevicesCommand final : public Command {
 public:
  DevicesCommand() : Command("devices", "List the devices that can be used, and why the rest cannot") {}

  void declare(Options& options) override {
    options.push_back({"--board", "HOST:PORT", "Ask this FPGA board to answer", &boards_});
  }

  ExitStatus run() override {
    for (const DeviceInfo& device : list_devices(split_at_commas(boards_)))
      fmt::print("{:<11}{:<10}{}\n", device.name, device.usable ? "usable" : "unusable",
                 printable(device.description));
    return kDone;
  }

 private:
  std::vector<std::string> boards_;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<DevicesCommand>(); }

}  // namespace thaw::cli
