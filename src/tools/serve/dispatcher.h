#pragma once

// A request's way from its bytes to its reply: admitted, read, run alone or in a batch, and counted. It
// starts on the network's thread, and moves to a worker before any step that may be slow.

#include <atomic>

#include "runtime/thread_pool.h"
#include "tools/serve/batcher.h"
#include "tools/serve/request_log.h"
#include "tools/serve/work.h"
#include "tools/serve/workers.h"

namespace thaw::serve {

struct Request {
  RequestRecord record;  // With its entry point, API and peer.
  std::string body;
  Reader read;
  std::function<void(const Status&, std::string reply)> respond;  // Is called once, on any thread.

  bool is_quick = false;  // It runs no model, and is answered at once however busy the server is.
  bool is_cheap_to_read = false;
  std::optional<double> seconds_left;    // From now.
  std::optional<double> seconds_to_run;  // From when its run starts.
  std::function<bool()> is_cancelled;
};

struct DispatcherSettings {
  Context context;  // Without `find`.
  int workers = 1;
  int batch_threads = 0;
  int reading_threads = 0;  // For one large request. By default as many as the process may use.
  int max_pending_requests = 4096;
  int64_t max_pending_bytes = int64_t{2} << 30;
  double max_waiting_seconds = 60;  // For a worker.
  std::string request_log;
};

// Must outlive its requests.
class Dispatcher {
 public:
  Dispatcher(const DispatcherSettings& settings, const Catalog& catalog, Metrics& metrics);

  void submit(Request request);

 private:
  struct Job;

  using Step = void (Dispatcher::*)(const std::shared_ptr<Job>&);

  void move_to_worker(const std::shared_ptr<Job>& job, Step step);
  void read(const std::shared_ptr<Job>& job);
  void run_next_query(const std::shared_ptr<Job>& job);

  void finish(Job& job, Status status);
  void count(const Job& job);

  const DispatcherSettings settings_;
  const Catalog& catalog_;
  Metrics& metrics_;
  const runtime::ThreadBudget reading_threads_;
  std::optional<RequestLog> log_;
  std::atomic<int> pending_requests_ = 0;
  std::atomic<int64_t> pending_bytes_ = 0;
  Batcher batcher_;
  Workers workers_;
};

}  // namespace thaw::serve
