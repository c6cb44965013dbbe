// Each thread takes a chunk of examples from reading to writing. So some decode while others compute.

#include "tools/predict/predict.h"

#include "base/error.h"
#include "base/processor.h"
#include "session/fields.h"
#include "tools/predict/columns.h"
#include "tools/predict/pipeline.h"

namespace thaw::predict {
namespace {

// If so many rows at the start are bad, the fault is not theirs. Until a good one shows the columns, they
// wait.
constexpr int64_t kMostLeadingBadRows = 10'000;

struct Work {
  std::unique_ptr<data::Chunk> chunk;
  double share_read = 0;
  data::Examples examples;
  std::vector<Answers> answers;
  std::string first_fault;
  Block block;
  std::optional<Writer::Encoded> encoded;
};

[[noreturn]] void fail_as_all_bad(int64_t rows, const std::string& first_fault) {
  if (rows == 0) fail("the data holds no examples");
  fail("{} {} row(s) are bad, starting with {}", rows > kMostLeadingBadRows ? "the first" : "all", rows,
       first_fault);
}

Feeding plan_feeding(const Model& model, const Job& job) {
  Feeding feeding{session::fields_of(model, job.fetches)};
  for (const auto& [name, value] : job.constants) {
    const TensorSpec spec = model.describe(name);
    std::erase_if(feeding.fields,
                  [&](const data::Field& field) { return model.describe(field.name).tensor == spec.tensor; });
    const bool is_one_row = value.rank() > 0 && value.dim(0) == 1 && spec.shape && !spec.shape->empty() &&
                            spec.shape->front() == kUnknown;
    (is_one_row ? feeding.repeated : feeding.constants)[name] = value;
  }
  if (job.inputs.size() == 1) feeding.constants.merge(data::take_settings(job.inputs[0], feeding.fields));
  if (feeding.fields.empty()) fail("the model has no input left for the data to feed\nuse `thaw run`");
  return feeding;
}

// Its shapes say how the model takes the data.
data::Batch first_example(data::Reader& reader, const Job& job) {
  std::string first_fault;
  int64_t rows = 0;
  for (std::unique_ptr<data::Chunk> chunk; rows <= kMostLeadingBadRows && (chunk = reader.read(1)); ++rows) {
    const data::Examples examples = chunk->decode();
    if (examples.faults.empty()) return examples.batches[0];
    if (rows == 0) first_fault = data::first_fault(*chunk, examples);
    if (!job.skip_bad) fail("{}", first_fault);
  }
  fail_as_all_bad(rows, first_fault);
}

// The output file, whose columns are known only once a row has results.
class Output {
 public:
  explicit Output(const Job& job) : job_(job), unseen_(job.reading.keep) {}

  // On any thread, to spare append() the work.
  void encode_ahead(Work& work) const {
    if (is_open_) work.encoded = writer_->encode(work.block);
  }

  void append(Work& work) {
    progress_ = {progress_.rows + work.block.rows, progress_.bad_rows + std::ssize(work.block.bad_rows),
                 work.share_read};
    if (first_fault_.empty()) first_fault_ = work.first_fault;
    for (const Column& column : work.block.columns) {
      if (!unseen_.empty() && std::ranges::any_of(column.cells, &Tensor::defined))
        std::erase(unseen_, column.name);
    }
    if (!is_open_ && work.block.has_results) open(work.block);
    if (is_open_) {
      writer_->append(work.encoded ? *work.encoded : writer_->encode(work.block));
    } else {
      if (progress_.rows > kMostLeadingBadRows) fail_as_all_bad(progress_.rows, first_fault_);
      waiting_.push_back(std::move(work.block));
    }
    job_.on_progress(progress_);
  }

  Progress commit() {
    if (!is_open_) fail_as_all_bad(progress_.rows, first_fault_);
    if (!unseen_.empty())
      fail("no example has {} to keep\ncheck its spelling, or leave it out of --keep", quote(unseen_[0]));
    writer_->commit(progress_.rows);
    return progress_;
  }

 private:
  void open(const Block& first) {
    const auto make = io::has_extension(job_.output, ".csv")   ? make_csv_writer
                      : io::has_extension(job_.output, ".npz") ? make_npz_writer
                                                               : make_json_lines_writer;
    writer_ = make(job_.output, headings_of(first));
    for (const Block& block : std::exchange(waiting_, {})) writer_->append(writer_->encode(block));
    is_open_ = true;
  }

  const Job& job_;
  std::vector<std::string> unseen_;  // What is to be kept. JSON and records have no header to check it by.
  std::unique_ptr<Writer> writer_;
  std::atomic<bool> is_open_ = false;
  std::vector<Block> waiting_;
  std::string first_fault_;
  Progress progress_;
};

}  // namespace

Progress predict(const Model& model, const Job& job) {
  const Feeding feeding = plan_feeding(model, job);
  std::unique_ptr<data::Reader> reader = data::open_reader(job.inputs, feeding.fields, job.reading);
  const Columns columns(model, job, reader->reads_files());
  const auto may_be_picture = [](const auto& feed) { return feed.second.rank() > 2; };
  if (!job.reading.pixels.empty() && !reader->may_hold_pictures() &&
      std::ranges::none_of(job.constants, may_be_picture))
    fail(
        "--pixels scales only pictures, and the data holds none\nleave it out, and give the values in the "
        "range that the model takes");
  const Batching batching(model, job, feeding, first_example(*reader, job), reader->reads_files());
  const Scorer scorer(model, job, feeding, batching);
  Output output(job);
  reader = data::open_reader(job.inputs, feeding.fields, job.reading);

  Pipeline<Work> pipeline([&](Work& work) {
    work.chunk = reader->read(batching.chunk_size());
    work.share_read = reader->share_read();
    if (work.chunk) batching.expect_runnable(*work.chunk);
    return work.chunk != nullptr;
  });
  pipeline.then([&](Work& work) {
    work.examples = work.chunk->decode();
    batching.expect_one_call(*work.chunk, work.examples);
  });

  // A call on each core is the quickest, since no call waits for its threads. That needs all the cores.
  const int threads = job.device.threads > 0 ? job.device.threads : available_threads();
  const auto score = [&](Work& work) { work.answers = scorer.score(work.examples); };
  if (batching.allows_any_order() && job.device.name == "cpu" && threads >= available_threads()) {
    pipeline.then(score);
  } else {
    pipeline.then_in_order(score);
  }

  pipeline.then([&](Work& work) {
    if (!work.examples.faults.empty()) {
      work.first_fault = data::first_fault(*work.chunk, work.examples);
      if (!job.skip_bad) fail("{}", work.first_fault);
    }
    work.block = columns.lay_out(*work.chunk, std::move(work.examples), work.answers);
    output.encode_ahead(work);
  });
  pipeline.then_in_order([&](Work& work) { output.append(work); });
  pipeline.run(batching.takes_whole_files() ? 1 : std::min(threads, available_threads()));
  return output.commit();
}

}  // namespace thaw::predict
