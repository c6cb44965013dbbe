#include "train/dataset/decoding.h"

#include "base/error.h"
#include "base/parallel.h"
#include "base/shape.h"
#include "base/stop.h"
#include "runtime/thread_pool.h"

namespace thaw::train {
namespace {

void collect(const data::Chunk& chunk, const data::Examples& examples, const Advice& advice, Decoded& all) {
  if (!examples.faults.empty()) fail("{}{}", data::first_fault(chunk, examples), advice.after_fault);
  for (const data::Batch& batch : examples.batches) {
    all.fields.resize(batch.values.size());
    for (size_t i = 0; i < batch.values.size(); ++i) {
      const Tensor& rows = batch.values[i];
      if (!rows.defined()) continue;
      if (!all.fields[i].takes(rows)) {
        fail("{} has shape {}, but the examples before it have {}\n{}", chunk.origin(batch.rows[0]),
             thaw::to_string(std::span(rows.shape()).subspan(1)),
             thaw::to_string(std::span(all.fields[i].shape()).subspan(1)), advice.for_shape);
      }
      all.fields[i].append(rows);
    }
  }
  all.kept.resize(examples.kept.size());
  for (size_t i = 0; i < examples.kept.size(); ++i) {
    for (const Tensor& cell : examples.kept[i]) all.kept[i].push_back(cell.item<std::string>());
  }
}

}  // namespace

Decoded decode_all(data::Reader& reader, int threads, const Advice& advice) {
  constexpr int kChunksPerThread = 16;
  const int64_t chunk_size = reader.reads_files() ? 1 : 256;
  const runtime::ThreadBudget budget(threads);
  Decoded all;
  while (true) {
    poll_stop();
    std::vector<std::unique_ptr<data::Chunk>> chunks;
    while (chunks.size() < kChunksPerThread * budget.size()) {
      std::unique_ptr<data::Chunk> chunk = reader.read(chunk_size);
      if (!chunk) break;
      chunks.push_back(std::move(chunk));
    }
    if (chunks.empty()) return all;

    std::vector<data::Examples> decoded(chunks.size());
    FirstFailure failure;
    budget.parallel_for(std::ssize(chunks),
                        [&](int64_t i, int) { failure.guard(i, [&] { decoded[i] = chunks[i]->decode(); }); });
    failure.rethrow();
    for (size_t i = 0; i < chunks.size(); ++i) collect(*chunks[i], decoded[i], advice, all);
  }
}

}  // namespace thaw::train
