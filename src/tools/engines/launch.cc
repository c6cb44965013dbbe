#include "tools/engines/launch.h"

#include <utility>

#include "base/error.h"
#include "thaw/devices.h"
#include "tools/engines/embedded.h"

namespace thaw::tools {

// peers/*.py as a zip archive, which Python runs as it is.
THAW_EMBED(kPeerAdapters, THAW_PEER_ADAPTERS);

namespace {

std::vector<std::vector<std::string>> commands_for(const std::string& name, const EngineOptions& options) {
  if (name == kThaw) return {{options.thaw, kServeCommand}};
  std::vector<std::vector<std::string>> commands;
  for (const std::string& python : pythons_for(name, options.python, options.usual_python, options.cache))
    commands.push_back({python, kAttachmentPath, name});
  return commands;
}

// In Thaw's own process. They go out with the next reply.
std::vector<std::string> unsent_reports;

}  // namespace

Message Launched::call(const Message& request) const {
  Message reply = process->call(request);
  if (report && reply.fields.contains("reports")) {
    for (const std::string& text : reply.texts("reports")) report(text);
  }
  if (reply.kind != "ok") fail("{}", reply.fields.empty() ? "the process has ended" : reply.text("message"));
  return reply;
}

Launched launch(const std::string& name, const EngineOptions& options,
                const std::vector<std::string>& arguments) {
  std::string reason;
  for (std::vector<std::string>& command : commands_for(name, options)) {
    command.insert(command.end(), arguments.begin(), arguments.end());
    const double start = monotonic_seconds();
    auto process = std::make_unique<Process>(ProcessOptions{.command = command,
                                                            .attachment = kPeerAdapters,
                                                            .cores = options.cores,
                                                            .timeout_seconds = options.timeout_seconds,
                                                            .show_output = options.verbose});
    const Message reply = process->call({.kind = "hello"});
    if (reply.kind == "ok") return {std::move(process), reply.text("version"), start};
    reason = fmt::format("{} {}", quote(command[0]),
                         reply.fields.empty() ? "cannot be run, or has no NumPy" : reply.text("message"));
  }
  fail("missing: {}\nname a Python that has it with --python, or run: thaw install-peers {}", reason, name);
}

void add_device(const DeviceOptions& device, Message& request) {
  request.fields["device"] = Tensor::scalar(device.name);
  request.fields["threads"] = Tensor::scalar<double>(device.threads);
  request.fields["precision"] = Tensor::scalar(std::string(name_of(device.precision)));
  request.fields["boards"] = Tensor::vector(device.boards);
  request.fields["strict"] = Tensor::scalar<double>(device.strict);
}

DeviceOptions device_in(const Message& request) {
  return {.name = request.text("device"),
          .threads = static_cast<int>(request.number("threads")),
          .precision = parse_precision(request.text("precision")),
          .boards = request.texts("boards"),
          .strict = request.number("strict") != 0,
          .report = [](const std::string& text) { unsent_reports.push_back(text); }};
}

void serve(FunctionRef<Message(const Message&)> answer) {
  try {
    for (;;) {
      const Message request = receive_message(kChannelDescriptor);
      Message reply = {"ok", {{"version", Tensor::scalar<std::string>(THAW_VERSION)}}};
      try {
        if (request.kind != "hello") reply = answer(request);
      } catch (const std::exception& error) {
        reply = {"error", {{"message", Tensor::scalar<std::string>(error.what())}}};
      }
      reply.fields["reports"] = Tensor::vector(std::exchange(unsent_reports, {}));
      send_message(kChannelDescriptor, reply);
    }
  } catch (const ChannelBroken&) {
    return;
  }
}

}  // namespace thaw::tools
