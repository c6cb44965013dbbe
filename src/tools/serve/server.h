#pragma once

// The whole server.

#include "thaw/options.h"
#include "tools/serve/config.h"

namespace thaw::serve {

// By the names of the flags, whose help says more. Paths that are empty are not used.
struct Flags {
  std::string model;
  std::string model_name = "default";
  std::string model_base_path;
  std::string model_config_file;
  double model_config_file_poll_wait_seconds = 0;
  double file_system_poll_wait_seconds = 1;
  double max_num_load_retries = 5;
  double load_retry_interval_micros = 60e6;
  bool allow_version_labels_for_unavailable_models = false;
  bool enable_model_warmup = true;
  int num_request_iterations_for_warmup = 0;

  std::string host = "127.0.0.1";
  int port = 8500;
  std::optional<int> rest_api_port;
  std::string grpc_socket_path;
  std::string grpc_channel_arguments;
  std::string ssl_config_file;
  bool allow_remote_reload = false;
  bool rest_api_enable_cors_support = false;
  bool enable_serialization_as_tensor_content = false;
  bool enable_signature_method_name_check = false;

  bool enable_batching = false;
  std::string batching_parameters_file;
  bool enable_per_model_batching_parameters = false;

  int rest_api_num_threads = 0;
  int grpc_max_threads = 0;
  int rest_api_timeout_in_ms = 30'000;
  int max_request_bytes = 256 << 20;
  int max_pending_requests = 4096;
  int max_connections = 10'000;
  int rest_api_transfer_seconds = 60;

  std::string monitoring_config_file;
  std::string request_log;
};

// Serves until SIGTERM or SIGINT, and then answers what it has accepted. Throws if it cannot start.
void run_server(const Flags& flags, const LoadOptions& options);

}  // namespace thaw::serve
