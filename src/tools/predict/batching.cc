#include "tools/predict/batching.h"

#include <bit>
#include <cmath>

#include "base/error.h"
#include "passes/rows.h"
#include "session/session.h"

namespace thaw::predict {
namespace {

// To pay for reading the weights, a batch's largest tensor takes as many bytes as they do. Within these
// bounds, since every core has a batch.
constexpr double kLeastBatchBytes = 16 << 20, kMostBatchBytes = 64 << 20;
constexpr int64_t kLargestBatch = 1024;
constexpr int64_t kLargestChunkOfCalls = 64;

// Of the largest tensor, and of the rows, in data that may not be cut.
constexpr double kUncutBytes = 256 << 20;
constexpr int64_t kMostUncutRows = 1 << 18;

constexpr double kMostTokens = 512;

constexpr std::string_view kVouch = "if no row's answer depends on another row, add --independent-rows";

std::vector<int> ranks_of(const data::Batch& batch) {
  std::vector<int> ranks;
  for (const Tensor& value : batch.values) ranks.push_back(value.defined() ? value.rank() : -1);
  return ranks;
}

// With `is_open`, the batch has an unknown size even where the model declares one.
std::vector<frontend::Feed> feed_types(const Feeding& feeding, const data::Batch& sample, bool is_open,
                                       bool repeats_rows) {
  std::vector<frontend::Feed> feeds;
  const auto add = [&](const std::string& name, DType dtype, Shape shape) {
    if (is_open) shape[0] = kUnknown;
    feeds.push_back({name, {dtype, std::move(shape)}});
  };
  for (size_t i = 0; i < sample.values.size(); ++i) {
    const data::Field& field = feeding.fields[i];
    if (sample.values[i].defined())
      add(field.name, field.dtype, field.shape.value_or(sample.values[i].shape()));
  }
  for (const auto& [name, value] : feeding.repeated) {
    repeats_rows ? add(name, value.dtype(), value.shape())
                 : feeds.push_back({name, ir::type_of(value), value});
  }
  for (const auto& [name, value] : feeding.constants) feeds.push_back({name, ir::type_of(value), value});
  return feeds;
}

bool has_independent_rows(const std::optional<frontend::Lowered>& lowered) {
  return lowered && !lowered->writes_state && passes::has_independent_rows(*lowered->graph);
}

// Whether a file may decode to any size, so that the first says nothing of the others.
bool has_open_size(const data::Field& field) {
  return field.dtype == DType::String || !field.shape ||
         (!field.shape->empty() && std::count(field.shape->begin() + 1, field.shape->end(), kUnknown) > 0);
}

void for_each_node(const ir::Graph& graph, FunctionRef<void(const ir::Node&)> visit) {
  for (const auto& node : graph.nodes) {
    visit(*node);
    for (const ir::GraphPtr& region : node->regions) for_each_node(*region, visit);
  }
}

}  // namespace

Batching::Batching(const Model& model, const Job& job, const Feeding& feeding, const data::Batch& sample,
                   bool reads_files)
    : job_(job), feeding_(feeding), ranks_(ranks_of(sample)) {
  bool takes_batches = true;
  for (size_t i = 0; i < sample.values.size(); ++i) {
    const data::Field& field = feeding.fields[i];
    if (!sample.values[i].defined()) continue;
    takes_batches &= field.takes_batch(sample.values[i]);
    if (field.shape && field.takes_batch(sample.values[i]))
      fixed_size_ = std::max(fixed_size_, field.shape->front());
  }
  takes_batches &= fixed_size_ != 1;

  const auto lower = [&](bool repeats_rows) {
    return session_of(model).try_lowering(feed_types(feeding, sample, takes_batches, repeats_rows),
                                          job.fetches);
  };
  // A feed's open axis may count something other than examples, and copies would then change the answers.
  repeats_rows_ = feeding.repeated.empty() || !takes_batches || !has_independent_rows(lower(false));
  const auto lowered = lower(repeats_rows_);
  if (lowered) {
    is_stateless_ = !lowered->writes_state;
    for_each_node(*lowered->graph, [&](const ir::Node& node) {
      is_stateless_ &=
          node.kind() != ir::Kind::Random && !(node.kind() == ir::Kind::Host && node.has_side_effects());
      for (const ir::Type& type : node.types) {
        if (node.inputs.empty() && type.is_static())
          batch_bytes_ += static_cast<double>(element_count(type.shape) * size_of(type.dtype));
        Shape known = type.shape;
        if (const auto open = static_cast<int>(std::erase(known, kUnknown)))
          widest_[open - 1] = std::max<double>(widest_[open - 1], element_count(known) * size_of(type.dtype));
      }
    });
  }
  batch_bytes_ = std::clamp(batch_bytes_, kLeastBatchBytes, kMostBatchBytes);
  if (takes_batches && (job.assume_independent_rows || has_independent_rows(lowered))) {
    grouping_ = Grouping::Freely;
    const bool may_be_huge = reads_files && std::ranges::any_of(feeding.fields, has_open_size);
    chunk_size_ = may_be_huge && !fixed_size_ && job.batch == 0 ? 1 : call_size(sample);
    return;
  }
  if (takes_batches && !reads_files) {
    grouping_ = Grouping::AsGiven;
    // One more than may be run shows that there are too many.
    chunk_size_ = fixed_size_ ? fixed_size_ : std::min(rows_within(kUncutBytes, sample), kMostUncutRows) + 1;
  } else if (!reads_files) {
    chunk_size_ = std::min(rows_within(batch_bytes_, sample), kLargestChunkOfCalls);
  }
  if (takes_batches && (job.batch > 0 || grouping_ == Grouping::AsGiven) && !fixed_size_)
    job.reading.note(
        fmt::format("the model's rows are not proved independent, so each file is one call\n{}", kVouch));
}

void Batching::expect_runnable(const data::Chunk& chunk) const {
  if (!takes_whole_files() || chunk.size() < chunk_size_) return;
  fail(
      "{}: the file has more than {} rows, too many for one call, and the model's rows are not proved "
      "independent\n{}",
      chunk.origin(chunk.size() - 1), chunk_size_ - 1, kVouch);
}

void Batching::expect_one_call(const data::Chunk& chunk, const data::Examples& examples) const {
  if (grouping_ != Grouping::AsGiven || examples.batches.size() < 2) return;
  fail("{}: its shape differs from an earlier row's, and the model's rows are not proved independent\n{}",
       chunk.origin(examples.batches[1].rows[0]), kVouch);
}

void Batching::expect_full_call(int64_t examples) const {
  if (grouping_ != Grouping::AsGiven || examples >= fixed_size_) return;
  fail(
      "the model takes {} rows at a time, but {} are left, and copies to fill it up might change their "
      "answers\n{}",
      fixed_size_, examples, kVouch);
}

int64_t Batching::call_size(const data::Batch& batch) const {
  if (grouping_ == Grouping::Alone || ranks_of(batch) != ranks_) return 1;
  if (grouping_ == Grouping::AsGiven) {
    expect_full_call(std::ssize(batch.rows));
    return std::ssize(batch.rows);
  }
  if (fixed_size_) return fixed_size_;
  return job_.batch > 0 ? job_.batch
                        : std::bit_floor<uint64_t>(std::min(rows_within(batch_bytes_, batch), kLargestBatch));
}

int64_t Batching::padded_size(int64_t examples) const { return std::max(examples, fixed_size_); }

int64_t Batching::rows_within(double bytes, const data::Batch& batch) const {
  double widest = 1, open_size = 1;
  for (size_t i = 0; i < batch.values.size(); ++i) {
    const Tensor& value = batch.values[i];
    if (!value.defined()) continue;
    auto size = static_cast<double>(value.byte_size());
    if (value.dtype() == DType::String) {
      for (const std::string& text : value.values<std::string>()) size += static_cast<double>(text.size());
      // Text becomes up to a token for each byte, until the model cuts it off.
      open_size = std::max(open_size, std::min(size / static_cast<double>(value.dim(0)), kMostTokens));
    }
    widest = std::max(widest, size / static_cast<double>(value.dim(0)));
    const PartialShape& declared = feeding_.fields[i].shape;
    for (int back = 1; declared && back < value.rank(); ++back) {
      if (declared->end()[-back] == kUnknown) open_size = std::max<double>(open_size, value.dim(-back));
    }
  }
  for (const auto& [open, size] : widest_) widest = std::max(widest, size * std::pow(open_size, open));
  return std::max<int64_t>(bytes / widest, 1);
}

}  // namespace thaw::predict
