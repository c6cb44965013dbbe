// `thaw serve`, with the flags of tensorflow_model_server.

#include "base/error.h"
#include "tools/cli/options.h"
#include "tools/serve/server.h"

namespace thaw::cli {
namespace {

class ServeCommand final : public Command {
 public:
  ServeCommand() : Command("serve", "Answer requests over gRPC and REST, in place of TensorFlow Serving") {}

  void declare(Options& options) override {
    model_.declare(options, "A model of any format, or a folder of its numbered versions");
    model_.declare_engine(options);
    declare_models(options);
    declare_network(options);
    declare_limits(options);
    declare_unlisted(options);
  }

  ExitStatus run() override {
    if (shows_version_) {
      fmt::print("thaw {}\n", THAW_VERSION);
      return kDone;
    }
    if (uses_alts_) unsupported("ALTS credentials are not supported\nuse TLS, with --ssl_config_file");
    if (model_.threads == 0) model_.threads = intra_op_threads_ != 0 ? intra_op_threads_ : session_threads_;
    flags_.model = model_.path;
    serve::run_server(flags_, model_.load_options());
    return kDone;
  }

 private:
  void declare_models(Options& options) {
    serve::Flags& f = flags_;
    options.insert(
        options.end(),
        {
            {"--model_name", "NAME", "The name in URLs and requests; by default \"default\"", &f.model_name},
            {"--model_base_path", "DIR", "A folder of numbered versions", &f.model_base_path},
            {"--model_config_file", "FILE", "Several models, with their policies and labels",
             &f.model_config_file},
            {"--model_config_file_poll_wait_seconds", "N", "How often to read it again; by default never",
             &f.model_config_file_poll_wait_seconds},
            {"--file_system_poll_wait_seconds", "N",
             "How often to look for versions; by default 1, and 0 is never",
             &f.file_system_poll_wait_seconds},
            {"--max_num_load_retries", "N", "Of a version that has not changed; by default 5",
             &f.max_num_load_retries},
            {"--load_retry_interval_micros", "N", "By default a minute", &f.load_retry_interval_micros},
            {"--allow_version_labels_for_unavailable_models", "",
             "Let a new label name a version that is yet to come",
             &f.allow_version_labels_for_unavailable_models},
            {"--enable_model_warmup", "", "On by default; =false serves a version without running it first",
             &f.enable_model_warmup},
            {"--num_request_iterations_for_warmup", "N", "Of each recorded request",
             &f.num_request_iterations_for_warmup},
            {"--enable_batching", "", "Join requests, where their rows are proved to be independent",
             &f.enable_batching},
            {"--batching_parameters_file", "FILE", "The size of batches, and how long to wait for one",
             &f.batching_parameters_file},
            {"--enable_per_model_batching_parameters", "",
             "Take those from each version's batching_params.pbtxt", &f.enable_per_model_batching_parameters},
        });
  }

  void declare_network(Options& options) {
    serve::Flags& f = flags_;
    options.insert(
        options.end(),
        {
            {"--host", "ADDRESS", "By default 127.0.0.1; 0.0.0.0 lets other machines in", &f.host},
            {"--port", "N", "For gRPC; by default 8500, and 0 is off", &f.port},
            {"--rest_api_port", "N", "For REST; by default 8501 with MODEL, and otherwise off",
             &f.rest_api_port},
            {"--grpc_socket_path", "PATH", "Also serve gRPC on this UNIX socket", &f.grpc_socket_path},
            {"--grpc_channel_arguments", "KEY=VALUE,...", "Settings of gRPC's own",
             &f.grpc_channel_arguments},
            {"--ssl_config_file", "FILE", "The key and certificates for gRPC over TLS", &f.ssl_config_file},
            {"--allow_remote_reload", "", "Take a new config over gRPC from other machines too",
             &f.allow_remote_reload},
            {"--rest_api_enable_cors_support", "", "Let any web page call the REST port",
             &f.rest_api_enable_cors_support},
            {"--enable_serialization_as_tensor_content", "",
             "Reply over gRPC in tensor_content, not the typed fields",
             &f.enable_serialization_as_tensor_content},
            {"--enable_signature_method_name_check", "",
             "Refuse to classify or regress with a signature of another method",
             &f.enable_signature_method_name_check},
            {"--monitoring_config_file", "FILE", "Move the Prometheus metrics, or turn them off",
             &f.monitoring_config_file},
            {"--request_log", "FILE", "Append a line of JSON for each request; - is standard output",
             &f.request_log},
        });
  }

  void declare_limits(Options& options) {
    serve::Flags& f = flags_;
    options.insert(
        options.end(),
        {
            {"--rest_api_num_threads", "N", "How many requests run at once; by default 4 for each core",
             &f.rest_api_num_threads},
            {"--grpc_max_threads", "N", "The same; the larger of the two counts", &f.grpc_max_threads},
            {"--rest_api_timeout_in_ms", "N", "For a model's run; by default 30000",
             &f.rest_api_timeout_in_ms},
            {"--rest_api_transfer_seconds", "N",
             "For a request to arrive, or a reply to be taken; by default 60", &f.rest_api_transfer_seconds},
            {"--max_request_bytes", "N", "By default 256 MiB", &f.max_request_bytes},
            {"--max_pending_requests", "N", "Accepted and not yet answered; by default 4096",
             &f.max_pending_requests},
            {"--max_connections", "N", "To the REST port; by default 10000", &f.max_connections},
        });
  }

  // Other names for Thaw's own options, and then what has no meaning here.
  void declare_unlisted(Options& options) {
    options.push_back({"--version", "", "", &shows_version_});
    options.push_back({"--use_alts_credentials", "", "", &uses_alts_});
    options.push_back({"--saved_model_tags", "A,B", "", &model_.tags});
    options.push_back({"--tensorflow_intra_op_parallelism", "N", "", &intra_op_threads_});
    options.push_back({"--tensorflow_session_parallelism", "N", "", &session_threads_});
    for (const char* name :
         {"--tensorflow_inter_op_parallelism", "--num_load_threads", "--num_unload_threads",
          "--per_process_gpu_memory_fraction", "--mixed_precision", "--platform_config_file",
          "--tensorflow_session_config_file", "--num_tflite_pools", "--num_tflite_interpreters_per_pool",
          "--thread_pool_factory_config_file"})
      options.push_back({name, "VALUE", "", &ignored_value_});
    for (const char* name :
         {"--enable_grpc_healthcheck_service", "--flush_filesystem_caches", "--enable_profiler",
          "--xla_cpu_compilation_enabled", "--xla_gpu_compilation_enabled",
          "--remove_unused_fields_from_bundle_metagraph", "--prefer_tflite_model", "--skip_initialize_tpu"})
      options.push_back({name, "", "", &ignored_switch_});
  }

  ModelOptions model_;
  serve::Flags flags_;
  int intra_op_threads_ = 0, session_threads_ = 0;
  bool shows_version_ = false, uses_alts_ = false;
  std::string ignored_value_;
  bool ignored_switch_ = false;
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace thaw::cli
