#include "tools/predict/scorer.h"

#include "base/error.h"
#include "io/rows.h"
#include "session/session.h"

namespace thaw::predict {
namespace {

data::Batch part_of(const data::Batch& batch, int64_t first, int64_t count) {
  data::Batch part{{batch.rows.begin() + first, batch.rows.begin() + first + count}};
  for (const Tensor& value : batch.values)
    part.values.push_back(value.defined() ? io::slice_rows(value, first, count) : value);
  return part;
}

data::Batch without(const data::Batch& batch, const std::map<int64_t, std::string>& faults) {
  data::Batch rest;
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < std::ssize(batch.rows); ++i) {
    if (faults.contains(batch.rows[i])) continue;
    positions.push_back(i);
    rest.rows.push_back(batch.rows[i]);
  }
  for (const Tensor& value : batch.values)
    rest.values.push_back(value.defined() ? io::gather_rows(value, positions) : value);
  return rest;
}

// With copies of its last row.
Tensor padded(const Tensor& rows, int64_t size) {
  if (rows.dim(0) == size) return rows;
  return io::join_rows(
      {{rows, io::repeat_rows(io::slice_rows(rows, rows.dim(0) - 1, 1), size - rows.dim(0))}});
}

// 0 if no first axis is declared.
int64_t first_size(const PartialShape& shape) { return shape && !shape->empty() ? shape->front() : 0; }

}  // namespace

std::vector<Answers> Scorer::score(data::Examples& examples) const {
  std::vector<data::Batch> calls;
  for (const data::Batch& batch : examples.batches) {
    const int64_t count = std::ssize(batch.rows), size = batching_.call_size(batch);
    for (int64_t first = 0; first < count; first += size)
      calls.push_back(part_of(batch, first, std::min(size, count - first)));
  }
  // A model with state must see its examples in order, whatever their shapes.
  std::ranges::sort(calls, {}, [](const data::Batch& call) { return call.rows[0]; });
  std::vector<Answers> all;
  for (const data::Batch& batch : calls) {
    if (!job_.skip_bad && !examples.faults.empty()) break;
    if (std::optional<Answers> answers = answer_good_rows(batch, examples.faults))
      all.push_back(std::move(*answers));
  }
  return all;
}

std::optional<Answers> Scorer::answer_good_rows(const data::Batch& batch, Faults& faults) const {
  auto outcome = call(batch);
  if (auto* results = std::get_if<NamedTensors>(&outcome)) return answers_from(batch, std::move(*results));
  const Error& error = std::get<Error>(outcome);
  // To try again would change the model's state once more.
  if (batch.rows.size() > 1 && session_of(model_).has_changed()) throw Error(error);
  find_faults(batch, error, faults);
  const data::Batch rest = without(batch, faults);
  if (rest.rows.size() == batch.rows.size()) throw Error(error);
  if (!job_.skip_bad || rest.rows.empty()) return {};
  batching_.expect_full_call(std::ssize(rest.rows));
  return answer_good_rows(rest, faults);
}

// By halves, in a batch that has given `error`.
void Scorer::find_faults(const data::Batch& batch, const Error& error, Faults& faults) const {
  const int64_t count = std::ssize(batch.rows);
  if (count == 1) {
    faults[batch.rows[0]] = error.what();
    return;
  }
  for (const data::Batch& half :
       {part_of(batch, 0, count / 2), part_of(batch, count / 2, count - count / 2)}) {
    if (!job_.skip_bad && !faults.empty()) return;
    const auto outcome = call(half);
    if (const auto* again = std::get_if<Error>(&outcome)) find_faults(half, *again, faults);
  }
}

std::variant<NamedTensors, Error> Scorer::call(const data::Batch& batch) const {
  const int64_t size = batching_.padded_size(std::ssize(batch.rows));
  NamedTensors feeds = feeding_.constants;
  for (const auto& [name, row] : feeding_.repeated)
    feeds[name] = batching_.repeats_rows() ? io::repeat_rows(row, size) : row;
  for (size_t i = 0; i < batch.values.size(); ++i) {
    const data::Field& field = feeding_.fields[i];
    const Tensor& value = batch.values[i];
    if (value.defined())
      feeds[field.name] = field.takes_batch(value) ? padded(value, size) : io::row_of(value, 0);
  }
  try {
    return model_.run(feeds, job_.fetches);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::BadInput) throw;
    return error;
  }
}

Answers Scorer::answers_from(const data::Batch& batch, NamedTensors results) const {
  const int64_t count = std::ssize(batch.rows), size = batching_.padded_size(count);
  bool is_fed_a_batch = false, is_batch_always_one = true;
  for (size_t i = 0; i < batch.values.size(); ++i) {
    const data::Field& field = feeding_.fields[i];
    if (!batch.values[i].defined() || !field.takes_batch(batch.values[i])) continue;
    is_fed_a_batch = true;
    is_batch_always_one &= first_size(field.shape) == 1;
  }

  for (auto& [name, result] : results) {
    const auto spec = std::ranges::find(model_.outputs(), name, &TensorSpec::name);
    const int64_t declared = spec == model_.outputs().end() ? 0 : first_size(spec->shape);
    // One frame of a short sound, or one box that was found, is no batch.
    const bool may_count_examples =
        is_fed_a_batch ? !(size == 1 && is_batch_always_one && declared == kUnknown) : declared == 1;
    if (result.rank() > 0 && result.dim(0) == size && may_count_examples) {
      result = io::slice_rows(result, 0, count);
    } else if (size == 1) {
      result = io::as_row(result);
    } else {
      fail(
          "the output {} has shape {} for {} examples, so it has no row for each\nchoose outputs with -o, or "
          "run each example alone with --independent-rows --batch 1",
          quote(name), to_string(result.shape()), size);
    }
  }
  return {batch.rows, std::move(results)};
}

}  // namespace thaw::predict
