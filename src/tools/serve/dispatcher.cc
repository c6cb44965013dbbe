#include "tools/serve/dispatcher.h"

#include <cmath>

#include "base/parallel.h"
#include "tools/serve/warmup.h"

namespace thaw::serve {

namespace {

int64_t examples_in(const Query& query) {
  if (query.feeds.empty()) return 0;
  const Tensor& feed = query.feeds.begin()->second;
  return feed.rank() > 0 ? feed.dim(0) : 1;
}

bool have_passed(std::optional<double> seconds, Clock::time_point start) {
  return seconds && microseconds_since(start) >= 1e6 * *seconds;
}

}  // namespace

struct Dispatcher::Job : Request {
  bool is_late() const {
    return have_passed(seconds_left, arrival) || (run_start && have_passed(seconds_to_run, *run_start));
  }
  bool is_abandoned() const { return is_late() || (is_cancelled && is_cancelled()); }

  const Clock::time_point arrival = Clock::now();
  std::optional<Clock::time_point> run_start;
  bool is_on_worker = false;
  Work work;
  std::vector<NamedTensors> results;
};

Dispatcher::Dispatcher(const DispatcherSettings& settings, const Catalog& catalog, Metrics& metrics)
    : settings_(settings),
      catalog_(catalog),
      metrics_(metrics),
      reading_threads_(settings.reading_threads),
      batcher_(settings.batch_threads, metrics),
      workers_(settings.workers) {
  if (!settings.request_log.empty()) log_.emplace(settings.request_log);
}

void Dispatcher::submit(Request request) {
  const auto job = std::make_shared<Job>(Job{std::move(request)});
  job->record.request_bytes = job->body.size();

  const int requests = ++pending_requests_;
  const int64_t bytes = pending_bytes_ += std::ssize(job->body);
  if (!job->is_quick && (requests > settings_.max_pending_requests || bytes > settings_.max_pending_bytes))
    return finish(*job, {Code::Unavailable, "the server has too many requests waiting; try again later"});
  if (job->is_quick || job->is_cheap_to_read) return read(job);
  move_to_worker(job, &Dispatcher::read);
}

void Dispatcher::move_to_worker(const std::shared_ptr<Job>& job, Step step) {
  job->is_on_worker = true;
  workers_.submit([this, job, step] {
    if (have_passed(settings_.max_waiting_seconds, job->arrival) && job->results.empty())
      return finish(*job, {Code::Unavailable, "the request waited too long for its turn; try again later"});
    const runtime::BusyThread busy;
    (this->*step)(job);
  });
}

void Dispatcher::read(const std::shared_ptr<Job>& job) {
  Context context = settings_.context;
  context.find = [&](const ModelSpec& spec) {
    job->record.model = spec.name;
    std::shared_ptr<Servable> servable = catalog_.find(spec);
    job->record.version = servable->version;
    return servable;
  };
  const auto share_out = [&](int64_t count, double cycles, ThreadLoan::Task task) {
    constexpr double kCyclesPerTask = 200'000;
    const int64_t tasks = std::clamp<int64_t>(std::llround(cycles / kCyclesPerTask), 1, count);
    reading_threads_.parallel_for(tasks,
                                  [&](int64_t i, int) { task(count * i / tasks, count * (i + 1) / tasks); });
  };
  const Status status = status_of([&] {
    if (job->is_abandoned()) refuse(Code::DeadlineExceeded, "nobody waits for the request");
    const ThreadLoan::Loop loop = share_out;
    const ThreadLoan loan(loop);
    job->work = job->read(std::move(job->body), context);
  });
  if (!status.ok()) return finish(*job, status);
  run_next_query(job);
}

void Dispatcher::run_next_query(const std::shared_ptr<Job>& job) {
  if (job->results.size() == job->work.queries.size()) return finish(*job, {});
  const Query& query = job->work.queries[job->results.size()];
  Pace& pace = job->work.servable->pace_of(*query.signature);
  job->record.signature = query.signature->key;
  job->record.examples = examples_in(query);
  job->run_start = Clock::now();

  const auto go_on = [this, job, &query, &pace](const Status& status, NamedTensors results) {
    if (!status.ok()) return finish(*job, status);
    pace.has_answered = true;
    job->work.servable->recent->note(query);
    job->results.push_back(std::move(results));
    run_next_query(job);
  };
  const Task task{job->work.servable.get(), &query, job->record.request_bytes,
                  [&job = *job] { return job.is_abandoned(); }, go_on};
  if (job->is_on_worker || pace.has_answered) {
    bool is_batched = false;
    if (const Status status = status_of([&] { is_batched = batcher_.submit(task); }); !status.ok())
      return finish(*job, status);
    if (is_batched) return;
  }
  if (job->is_on_worker) return task.run_alone();
  if (!task.run_if_brief()) move_to_worker(job, &Dispatcher::run_next_query);
}

void Dispatcher::finish(Job& job, Status status) {
  RequestRecord& record = job.record;
  std::string reply;
  if (status.ok()) {
    if (!job.results.empty())
      metrics_.add(Metric::RuntimeLatency, {record.model, std::string(record.api), "TF1"},
                   microseconds_since(*job.run_start));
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
