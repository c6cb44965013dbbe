#include "tools/serve/dispatcher.h"

#include <cmath>

#include "runtime/thread_pool.h"
#include "tools/serve/warmup.h"

namespace thaw::serve {

struct Dispatcher::Job : Request {
  void limit_to(std::optional<double> seconds) {
    constexpr double kYear = 3e7;  // Much more would overflow.
    if (!seconds) return;
    deadline = std::min(
        deadline, Clock::now() + std::chrono::microseconds(std::llround(std::min(*seconds, kYear) * 1e6)));
  }

  bool is_late() const { return Clock::now() >= deadline; }
  bool is_abandoned() const { return is_late() || (is_cancelled && is_cancelled()); }

  const Clock::time_point arrival = Clock::now();
  Clock::time_point deadline = Clock::time_point::max();
  Clock::time_point run_start;
  Work work;
  std::vector<NamedTensors> results;
};

Dispatcher::Dispatcher(const DispatcherSettings& settings, const Catalog& catalog, Metrics& metrics)
    : settings_(settings),
      catalog_(catalog),
      metrics_(metrics),
      batcher_(settings.batch_threads, metrics),
      workers_(settings.workers) {
  if (!settings.request_log.empty()) log_.emplace(settings.request_log);
}

void Dispatcher::submit(Request request) {
  const auto job = std::make_shared<Job>(Job{std::move(request)});
  job->record.request_bytes = job->body.size();
  job->limit_to(job->seconds_left);
  const int requests = ++pending_requests_;
  const int64_t bytes = pending_bytes_ += std::ssize(job->body);
  if (job->is_quick) return start(job);
  if (requests > settings_.max_pending_requests || bytes > settings_.max_pending_bytes)
    return finish(*job, {Code::Unavailable, "the server has too many requests waiting; try again later"});
  workers_.submit([this, job] {
    const runtime::BusyThread busy;
    start(job);
  });
}

void Dispatcher::start(const std::shared_ptr<Job>& job) {
  Context context = settings_.context;
  context.find = [&](const ModelSpec& spec) {
    job->record.model = spec.name;
    std::shared_ptr<Servable> servable = catalog_.find(spec);
    job->record.version = servable->version;
    return servable;
  };
  const Status status = status_of([&] {
    if (job->is_abandoned()) refuse(Code::DeadlineExceeded, "nobody waits for the request");
    job->work = job->read(std::move(job->body), context);
  });
  if (!status.ok()) return finish(*job, status);
  job->limit_to(job->seconds_to_run);
  job->run_start = Clock::now();
  run_next_query(job);
}

void Dispatcher::run_next_query(const std::shared_ptr<Job>& job) {
  if (job->results.size() == job->work.queries.size()) return finish(*job, {});
  const Query& query = job->work.queries[job->results.size()];
  job->record.signature = query.signature->key;
  if (!query.feeds.empty()) {
    const Tensor& feed = query.feeds.begin()->second;
    job->record.examples = feed.rank() > 0 ? feed.dim(0) : 1;
  }
  const auto go_on = [this, job, &query](const Status& status, NamedTensors results) {
    if (!status.ok()) return finish(*job, status);
    job->work.servable->recent->note(query);
    job->results.push_back(std::move(results));
    run_next_query(job);
  };
  const Task task{job->work.servable.get(), &query, [&job = *job] { return job.is_abandoned(); }, go_on};
  bool is_batched = false;
  if (const Status status = status_of([&] { is_batched = batcher_.submit(task); }); !status.ok())
    return finish(*job, status);
  if (!is_batched) task.run_alone();
}

void Dispatcher::finish(Job& job, Status status) {
  RequestRecord& record = job.record;
  std::string reply;
  if (status.ok()) {
    if (!job.results.empty())
      metrics_.add(Metric::RuntimeLatency, {record.model, std::string(record.api), "TF1"},
                   microseconds_since(job.run_start));
    status = status_of([&] { reply = job.work.reply(job.results); });
  } else if (status.code == Code::DeadlineExceeded) {
    status = job.is_late() ? Status{Code::DeadlineExceeded, "the request's deadline passed"}
                           : Status{Code::Cancelled, "the client cancelled the request"};
  }
  record.code = status.code;
  record.reply_bytes = reply.size();
  record.microseconds = microseconds_since(job.arrival);
  count(job);
  --pending_requests_;
  pending_bytes_ -= static_cast<int64_t>(record.request_bytes);
  job.respond(status, std::move(reply));
}

void Dispatcher::count(const Job& job) {
  const RequestRecord& record = job.record;
  if (log_) log_->write(record);
  if (job.is_quick) return;
  // A name that the catalog does not know would be a label of the client's choosing.
  const std::string model = record.version ? record.model : "";
  metrics_.add(Metric::RequestCount, {model, std::string(name_of(record.code))});
  if (record.code != Code::Ok || job.results.empty()) return;
  metrics_.add(Metric::RequestLatency, {model, std::string(record.api), std::string(record.entry_point)},
               record.microseconds);
  for (const Metric metric : {Metric::ExampleCounts, Metric::ExampleTotal})
    metrics_.add(metric, {model}, static_cast<double>(record.examples));
}

}  // namespace thaw::serve
