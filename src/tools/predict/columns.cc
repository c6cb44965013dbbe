#include "tools/predict/columns.h"

#include "base/convert.h"
#include "base/error.h"
#include "data/labels.h"
#include "io/rows.h"
#include "session/classes.h"

namespace thaw::predict {
namespace {

struct Ranking {
  Tensor labels, classes, scores;  // Each is [rows] for the best class, or [rows, top] for several.
};

Ranking rank_classes(const Tensor& result, const std::vector<std::string>& labels, int64_t top) {
  const int64_t rows = result.dim(0), classes = result.dim(-1);
  const Shape shape = top > 1 ? Shape{rows, std::min(top, classes)} : Shape{rows};
  const std::vector<double> values = to_doubles(result);
  Ranking ranking{{DType::String, shape}, {DType::I64, shape}, {DType::F64, shape}};
  int64_t next = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const auto scores = std::span(values).subspan(row * classes, classes);
    for (const int64_t best : session::best_classes(scores, top)) {
      if (std::ssize(labels) == classes) ranking.labels.data<std::string>()[next] = labels[best];
      ranking.classes.data<int64_t>()[next] = best;
      ranking.scores.data<double>()[next++] = scores[best];
    }
  }
  ranking.scores = convert(ranking.scores, result.dtype());
  return ranking;
}

int64_t classes_of_rows(const Tensor& result) { return result.rank() > 1 ? session::class_count(result) : 0; }

}  // namespace

Columns::Columns(const Model& model, const Job& job, bool reads_files)
    : job_(job), reads_files_(reads_files) {
  const auto given = job.labels.empty() ? std::vector<std::string>() : data::read_labels(job.labels);
  std::vector<std::string> names = job.fetches;
  if (names.empty()) std::ranges::transform(model.outputs(), std::back_inserter(names), &TensorSpec::name);
  for (const std::string& name : names) {
    if (std::ranges::count(outputs_, name, &Output::name) == 0)
      outputs_.push_back({name, session::labels_for(model, name, given)});
  }
}

Block Columns::lay_out(const data::Chunk& chunk, data::Examples examples,
                       const std::vector<Answers>& answers) const {
  Block block{.rows = chunk.size(), .has_results = !answers.empty()};
  for (const auto& fault : examples.faults) block.bad_rows.insert(fault.first);
  if (reads_files_) {
    Column& files = block.columns.emplace_back(Column{data::kFileColumn});
    for (int64_t row = 0; row < block.rows; ++row) files.cells.push_back(Tensor::scalar(chunk.file(row)));
  }
  for (size_t i = 0; i < examples.kept.size(); ++i) {
    const std::string& name = job_.reading.keep[i];
    if (std::ranges::count(block.columns, name, &Column::name) == 0)
      block.columns.push_back({name, std::move(examples.kept[i])});
  }

  Block results{block.rows};
  for (const Answers& some : answers) add_answers(some, results);
  std::ranges::move(results.columns, std::back_inserter(block.columns));

  if (job_.skip_bad) {
    Column& errors = block.columns.emplace_back(Column{"error", std::vector<Tensor>(block.rows)});
    for (const auto& [row, fault] : examples.faults)
      errors.cells[row] = Tensor::scalar(data::located(chunk, row, fault.substr(0, fault.find('\n'))));
  }
  return block;
}

bool Columns::is_ranked(const Output& output, const Tensor& result) const {
  const int64_t classes = classes_of_rows(result);
  // One score would always rank first, however low it is.
  if (classes < 2) return false;
  return classes == std::ssize(output.labels) || (job_.labels.empty() && job_.top > 0);
}

void Columns::add_answers(const Answers& answers, Block& block) const {
  const auto add = [&](const std::string& name, const Tensor& values) {
    auto column = std::ranges::find(block.columns, name, &Column::name);
    if (column == block.columns.end())
      column = block.columns.insert(column, {name, std::vector<Tensor>(block.rows)});
    if (column->cells[answers.rows[0]].defined()) fail_as_named_twice(name);
    for (int64_t i = 0; i < std::ssize(answers.rows); ++i)
      column->cells[answers.rows[i]] = io::row_of(values, i);
  };
  // A node such as an initialiser is run only for its effects.
  const auto result_of = [&](const Output& output) {
    const auto found = answers.results.find(output.name);
    return found == answers.results.end() ? Tensor() : found->second;
  };
  const int64_t ranked = std::ranges::count_if(
      outputs_, [&](const Output& output) { return is_ranked(output, result_of(output)); });
  if (ranked == 0 && !job_.labels.empty())
    session::fail_as_unfit(job_.labels, outputs_[0].labels.size(), answers.results);
  if (ranked == 0 && job_.top > 0)
    fail("--top needs an output with a score for each class, and there is none\nleave it out");

  for (const Output& output : outputs_) {
    const Tensor result = result_of(output);
    if (is_ranked(output, result)) {
      const Ranking ranking = rank_classes(result, output.labels, std::max(job_.top, 1));
      const std::string prefix = ranked > 1 ? output.name + "_top_" : "top_";
      if (std::ssize(output.labels) == result.dim(-1)) add(prefix + "label", ranking.labels);
      add(prefix + "class", ranking.classes);
      add(prefix + "score", ranking.scores);
      if (job_.top > 0) continue;
    }
    if (result.defined()) add(output.name, result);
  }
}

}  // namespace thaw::predict
