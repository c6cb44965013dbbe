#include "tools/serve/server.h"

#include <malloc.h>
#include <sys/resource.h>

#include "base/module.h"
#include "base/processor.h"
#include "base/text.h"
#include "runtime/thread_pool.h"
#include "tools/serve/greeting.h"
#include "tools/serve/rest.h"
#include "tools/serve/rpc.h"
#include "tools/serve/signals.h"
#include "tools/serve/watcher.h"

namespace thaw::serve {
namespace {

// glibc keeps what an old version or a burst of requests has freed until it is told to give it back.
constexpr double kTrimmingSeconds = 5;
constexpr int kIdleConnectionSeconds =
    900;  // Longer than load balancers keep theirs, so that they close first.

void say(const std::string& line) { std::fputs((line + "\n").c_str(), stderr); }

const transport::Module& transport_module() {
  const ModuleEntry entry = load_module("libthaw_transport.so", "thaw_transport_v1");
  if (!entry.address) {
    unsupported("serving needs a module that cannot be loaded: {}\n{}", entry.failure,
                entry.is_installed
                    ? "install the library that is missing; on Debian, libgrpc++-dev brings them all"
                    : "install the wheel's extra, thaw-engine[serve], or from source run `make serve`");
  }
  return *reinterpret_cast<decltype(&thaw_transport_v1)>(entry.address)();
}

int rest_port_of(const Flags& flags) { return flags.rest_api_port.value_or(flags.model.empty() ? 0 : 8501); }

void validate(const Flags& flags) {
  if (flags.model.empty() && flags.model_base_path.empty() && flags.model_config_file.empty())
    fail("there is nothing to serve\ngive MODEL, --model_base_path or --model_config_file");
  if (!flags.model.empty() && !(flags.model_base_path.empty() && flags.model_config_file.empty()))
    fail("both MODEL and a base path or config file are given\ngive one of them");
  if (flags.model_name.empty()) fail("--model_name is empty");
  if (flags.host.empty()) fail("--host is empty\ngive 0.0.0.0 for every address of this machine");
  if (std::max(flags.port, rest_port_of(flags)) > 65535) fail("a port's number is at most 65535");
  if (flags.port == 0 && rest_port_of(flags) == 0 && flags.grpc_socket_path.empty())
    fail("every port is off\ngive --port, --rest_api_port or --grpc_socket_path");
  if (flags.port != 0 && flags.port == rest_port_of(flags))
    fail("gRPC and REST cannot share port {}\nchange --port or --rest_api_port", flags.port);
  if (!flags.enable_batching &&
      (!flags.batching_parameters_file.empty() || flags.enable_per_model_batching_parameters))
    fail("batching parameters are given, but batching is off\nadd --enable_batching");
  if (std::min({flags.max_request_bytes, flags.max_pending_requests, flags.max_connections,
                flags.rest_api_transfer_seconds}) == 0)
    fail("a limit of 0 would refuse every request");
}

CatalogSettings catalog_settings(const Flags& flags, const LoadOptions& options, Metrics& metrics) {
  Loader loader{options, flags.enable_model_warmup, flags.num_request_iterations_for_warmup};
  loader.options.stop.cancelled = is_stop_requested;
  if (flags.enable_batching)
    loader.batching = flags.batching_parameters_file.empty()
                          ? BatchingParameters()
                          : read_batching_parameters(flags.batching_parameters_file);
  loader.reads_batching_from_folders = flags.enable_per_model_batching_parameters;
  loader.metrics = &metrics;
  return {.loader = loader,
          .retries = flags.max_num_load_retries,
          .retry_interval = std::chrono::duration<double>(flags.load_retry_interval_micros / 1e6),
          .allows_labels_of_absent_versions = flags.allow_version_labels_for_unavailable_models,
          .report = say};
}

DispatcherSettings dispatcher_settings(const Flags& flags, const Loader& loader) {
  // More workers than cores, so that a few slow requests do not hold up the quick ones.
  const int asked = std::max(flags.rest_api_num_threads, flags.grpc_max_threads);
  return {.context = {.max_bytes = static_cast<size_t>(flags.max_request_bytes),
                      .checks_method_names = flags.enable_signature_method_name_check,
                      .replies_with_tensor_content = flags.enable_serialization_as_tensor_content},
          .workers = std::min(asked > 0 ? asked : 4 * available_threads(), kMaxThreads),
          .batch_threads = loader.batching ? loader.batching->threads : 0,
          .reading_threads = loader.options.device.threads,
          .max_pending_requests = flags.max_pending_requests,
          .request_log = flags.request_log};
}

transport::HttpSettings http_settings(const Flags& flags) {
  return {.host = flags.host,
          .port = rest_port_of(flags),
          .threads = 1 + available_threads() / 4,
          .allows_any_origin = flags.rest_api_enable_cors_support,
          .max_body_bytes = static_cast<size_t>(flags.max_request_bytes),
          .max_arriving_bytes = static_cast<size_t>(DispatcherSettings().max_pending_bytes),
          .max_connections = flags.max_connections,
          .transfer_seconds = flags.rest_api_transfer_seconds,
          .idle_seconds = kIdleConnectionSeconds};
}

transport::RpcSettings rpc_settings(const Flags& flags) {
  transport::RpcSettings settings{
      .host = flags.host,
      .port = flags.port,
      .socket_path = flags.grpc_socket_path,
      .max_message_bytes = flags.max_request_bytes,
      .healthy_services = {"ModelService", "PredictionService", "tensorflow.serving.ModelService",
                           "tensorflow.serving.PredictionService"},
      .streaming_methods = kReflectionMethods};
  if (!flags.ssl_config_file.empty()) settings.tls = read_tls(flags.ssl_config_file);
  for (const std::string& argument : split(flags.grpc_channel_arguments, ',')) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos)
      fail("--grpc_channel_arguments takes KEY=VALUE, not {}", quote(argument));
    settings.channel_arguments.emplace_back(argument.substr(0, equals), argument.substr(equals + 1));
  }
  return settings;
}

// The usual soft limit is 1024 files, and each connection is one.
void allow_all_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void run_server(const Flags& flags, const LoadOptions& options) {
  validate(flags);
  const transport::Module& transport = transport_module();
  const transport::RpcSettings rpc = rpc_settings(flags);
  const transport::HttpSettings http = http_settings(flags);
  allow_all_files();
  runtime::make_idle_workers_give_way();
  catch_stop_signals();

  Metrics metrics;
  const CatalogSettings settings = catalog_settings(flags, options, metrics);
  Catalog catalog(settings);
  Dispatcher dispatcher(dispatcher_settings(flags, settings.loader), catalog, metrics);
  const RpcApi rpc_api{dispatcher, catalog, flags.allow_remote_reload};
  RestApi rest_api{dispatcher, catalog, metrics};
  if (!flags.monitoring_config_file.empty())
    rest_api.metrics_path = read_metrics_path(flags.monitoring_config_file);
  if (flags.rest_api_timeout_in_ms > 0) rest_api.timeout_seconds = flags.rest_api_timeout_in_ms / 1e3;

  // The ports open only after this, so an open port means that the server is ready.
  Watcher watcher(flags, catalog, say);
  if (!watcher.wait_for_every_model()) return;

  std::vector<std::unique_ptr<transport::Listener>> listeners;
  if (rpc.port != 0 || !rpc.socket_path.empty())
    listeners.push_back(transport.listen_for_rpc(rpc, std::cref(rpc_api)));
  if (http.port != 0) listeners.push_back(transport.listen_for_http(http, std::cref(rest_api)));
  say(greeting(rpc, http, catalog));

  for (Interval trimming{kTrimmingSeconds}; !wait_for_stop(Watcher::kTick);) {
    watcher.tick();
    if (trimming.is_due()) malloc_trim(0);
  }
  for (const auto& listener : listeners) listener->close();
  say("Stopping, once the accepted requests are answered. Another signal stops at once.");
}

}  // namespace thaw::serve
