#include "tools/serve/batcher.h"

#include "frontends/tensorflow/files/tensor_proto.h"
#include "io/rows.h"

namespace thaw::serve {

Batcher::Batcher(int threads, Metrics& metrics) : metrics_(metrics) {
  for (int i = 0; i < threads; ++i)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

// The proof is about the required inputs, with their declared types. Anything else runs alone.
std::optional<Batcher::Batch> Batcher::batch_of_one(const Task& task) {
  Servable& servable = *task.servable;
  const Query& query = *task.query;
  if (!servable.batching || !servable.has_independent_rows(*query.signature)) return {};
  Batch batch;
  io::MessageWriter likeness;
  size_t fed = 0;
  for (const TensorSpec& input : servable.declared_inputs(*query.signature)) {
    if (input.optional) continue;
    const auto feed = query.feeds.find(input.name);
    if (feed == query.feeds.end()) return {};
    const Tensor& value = feed->second;
    if (value.dtype() != input.dtype || !session::fits(input, value.shape())) return {};
    ++fed;
    if (value.rank() == 0 || input.shape->front() != kUnknown) {
      likeness.nested(1, tf::tensor_proto(value, tf::TensorForm::Content));
      continue;
    }
    if (!batch.row_inputs.empty() && value.dim(0) != batch.rows) return {};
    batch.rows = value.dim(0);
    batch.row_inputs.push_back(input.name);
    for (const int64_t size : std::span(value.shape()).subspan(1)) likeness.integer(2, size);
  }
  if (fed != query.feeds.size() || batch.rows == 0 || batch.rows > servable.batching->max_batch_size)
    return {};
  for (const std::string& output : query.outputs) likeness.text(3, output);
  batch.likeness = likeness.to_string();
  batch.members.push_back({task, batch.rows, Clock::now()});
  batch.due = batch.members[0].arrival + servable.batching->timeout;
  return batch;
}

bool Batcher::submit(const Task& task) {
  std::optional<Batch> own = batch_of_one(task);
  if (!own) return false;
  const BatchingParameters& parameters = *task.servable->batching;
  const std::lock_guard lock(mutex_);
  auto& [queue, running] = queues_[task.query->signature];
  int64_t waiting = own->rows;
  Batch* open = nullptr;
  for (Batch& batch : queue) {
    waiting += batch.rows;
    if (batch.likeness == own->likeness) open = &batch;
  }
  if (waiting > parameters.max_waiting_rows)
    refuse(Code::Unavailable, "The batch scheduling queue to which this task was submitted is full");

  const auto close = [&](Batch& batch) {
    batch.is_full = true;
    batch.due = std::min(batch.due, Clock::now());
  };
  if (open && open->rows + own->rows <= parameters.max_batch_size) {
    open->members.push_back(std::move(own->members[0]));
    open->rows += own->rows;
    if (open->rows < parameters.max_batch_size) return true;
  } else {
    if (open) close(*open);
    open = &queue.emplace_back(std::move(*own));
  }
  if (open->rows == parameters.max_batch_size) close(*open);
  if (open->is_full || queue.size() > 1 || !running.contains(open->likeness)) announce();
  return true;
}

void Batcher::announce() {
  ++changes_;
  changed_.notify_all();
}

// A batch that is not full waits for the last of its kind to end. That one has all the cores, and reads the
// weights once, where two small ones would read them twice.
Batcher::Place Batcher::next_batch() {
  Place first;
  for (auto& [signature, queue] : queues_) {
    for (auto batch = queue.waiting.begin(); batch != queue.waiting.end(); ++batch) {
      const bool may_run = batch->is_full || !queue.running.contains(batch->likeness);
      if (may_run && (!first.first || batch->due < first.second->due)) first = {&queue, batch};
    }
  }
  return first;
}

void Batcher::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const auto [queue, next] = next_batch();
    const auto has_changed = [this, seen = changes_] { return changes_ != seen; };
    if (!queue) {
      changed_.wait(lock, stop, has_changed);
    } else if (const Clock::time_point due = next->due; due > Clock::now()) {
      changed_.wait_until(lock, stop, due, has_changed);
    } else {
      Batch batch = std::move(*next);
      queue->waiting.erase(next);
      const auto turn = queue->running.insert(batch.likeness);
      const Signature* signature = batch.members[0].task.query->signature;
      lock.unlock();
      run(std::exchange(batch, {}));
      lock.lock();
      queue->running.erase(turn);
      if (queue->waiting.empty() && queue->running.empty()) queues_.erase(signature);
      announce();
    }
  }
}

std::vector<NamedTensors> Batcher::run_together(const Batch& batch) {
  const Task& first = batch.members[0].task;
  const std::vector<int64_t>& allowed = first.servable->batching->allowed_sizes;
  const int64_t size = allowed.empty() ? batch.rows : *std::ranges::lower_bound(allowed, batch.rows);
  Query joined = *first.query;
  for (const std::string& name : batch.row_inputs) {
    std::vector<Tensor> parts;
    for (const Member& member : batch.members) parts.push_back(member.task.query->feeds.at(name));
    if (size > batch.rows)
      parts.push_back(io::repeat_rows(io::slice_rows(parts[0], 0, 1), size - batch.rows));
    joined.feeds[name] = io::join_rows(parts);
  }
  const auto are_abandoned = [&] {
    return std::ranges::all_of(batch.members,
                               [](const Member& member) { return member.task.is_abandoned(); });
  };
  if (are_abandoned()) fail("nobody waits for the batch");
  const NamedTensors results = first.servable->run(joined, {.cancelled = are_abandoned});

  std::vector<NamedTensors> shares;
  int64_t row = 0;
  for (const Member& member : batch.members) {
    NamedTensors& share = shares.emplace_back();
    for (const auto& [name, result] : results) {
      if (result.rank() == 0 || result.dim(0) != size) fail("{} has no row for each example", quote(name));
      share[name] = io::slice_rows(result, row, member.rows);
    }
    row += member.rows;
  }
  return shares;
}

void Batcher::run(const Batch& batch) {
  for (const Member& member : batch.members)
    metrics_.add(Metric::QueuingLatency, {"shared_batch_threads"}, microseconds_since(member.arrival));
  std::vector<NamedTensors> shares;
  // To run each alone is the way to learn whose fault a failure is.
  const bool has_failed = !status_of([&] { shares = run_together(batch); }).ok();
  for (size_t i = 0; i < batch.members.size(); ++i) {
    const Task& task = batch.members[i].task;
    has_failed ? task.run_alone() : task.finish({}, std::move(shares[i]));
  }
}

}  // namespace thaw::serve
