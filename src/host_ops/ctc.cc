// CTC: greedy and beam-search decoding, and the loss.

#include <cmath>
#include <deque>

#include "base/stop.h"
#include "host_ops/selection.h"

namespace thaw::host_ops {
namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

using Frame = std::span<const double>;

class Logits {
 public:
  Logits(const Tensor& logits, const Tensor& lengths) : values_(convert(logits, DType::F64)) {
    expect_rank(logits, 3, "the logits");
    expect_shape(lengths, {batch()}, "the sequence lengths");
    if (logits.dim(0) == 0 || classes() == 0)
      fail("the logits are empty: their shape is {}", to_string(logits.shape()));
    lengths_ = to_integers(lengths);
    for (const int64_t length : lengths_) {
      if (length > logits.dim(0))
        fail("a sequence has length {}, but there are {} steps", length, logits.dim(0));
    }
  }

  int64_t batch() const { return values_.dim(1); }
  int64_t classes() const { return values_.dim(2); }
  int64_t length(int64_t sequence) const { return lengths_[sequence]; }
  Frame frame(int64_t time, int64_t sequence) const {
    return values_.values<double>().subspan((time * batch() + sequence) * classes(), classes());
  }

 private:
  Tensor values_;
  Integers lengths_;
};

void append_sparse(const std::vector<Integers>& rows, Tensors& results) {
  Integers indices;
  Integers values;
  int64_t longest = 0;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for (int64_t column = 0; column < std::ssize(rows[row]); ++column) {
      indices.push_back(row);
      indices.push_back(column);
      values.push_back(rows[row][column]);
    }
    longest = std::max(longest, std::ssize(rows[row]));
  }
  results.push_back(integer_tensor(indices, {std::ssize(values), 2}));
  results.push_back(integer_vector(values));
  results.push_back(integer_vector({std::ssize(rows), longest}));
}

double log_sum(double a, double b) {
  if (a == kImpossible || b == kImpossible) return std::max(a, b);
  // TensorFlow computes this term in float32, whatever the logits are.
  return std::max(a, b) + std::log1p(std::exp(static_cast<float>(-std::abs(a - b))));
}

// Log probabilities of the alignments of a prefix that end in a blank, in its last label, and in either.
struct Likelihood {
  double blank = kImpossible;
  double label = kImpossible;
  double total = kImpossible;
};

// A node of the tree of label sequences.
struct Prefix {
  Prefix* parent = nullptr;
  int64_t label = -1;
  std::vector<Prefix*> children;
  Likelihood before;  // Up to the previous frame.
  Likelihood now;     // Impossible unless the prefix is in the beam.

  bool is_in_beam() const { return now.total > kImpossible; }
  // A label repeats only across a blank.
  double leading_to(int64_t next) const { return next == label ? before.blank : before.total; }

  Integers labels(bool merge_repeated) const {
    Integers path;
    for (const Prefix* p = this; p->parent != nullptr; p = p->parent) {
      if (!merge_repeated || path.empty() || path.back() != p->label) path.push_back(p->label);
    }
    return {path.rbegin(), path.rend()};
  }
};

bool is_likelier(const Prefix* a, const Prefix* b) { return a->now.total > b->now.total; }

class BeamSearch {
 public:
  explicit BeamSearch(int64_t width) : width_(width), tree_(1), beam_{&tree_[0]} {
    tree_[0].now = {.blank = 0, .total = 0};
  }

  // From the best down.
  const std::vector<Prefix*>& beam() const { return beam_; }

  void step(Frame logits) {
    const double largest = *std::max_element(logits.begin(), logits.end());
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit - largest);
    if (std::isnan(sum)) fail("the logits hold a NaN, or nothing finite");
    frame_.clear();
    for (const double logit : logits) frame_.push_back(logit - largest - std::log(sum));

    const std::vector<Prefix*> previous = beam_;
    for (Prefix* prefix : previous) prefix->before = prefix->now;
    for (Prefix* prefix : previous) stay(*prefix);
    std::make_heap(beam_.begin(), beam_.end(), is_likelier);
    for (Prefix* prefix : previous) {
      if (is_good_enough(prefix->before.total)) extend(*prefix);
    }
    std::sort_heap(beam_.begin(), beam_.end(), is_likelier);
  }

 private:
  bool is_full() const { return std::ssize(beam_) == width_; }
  bool is_good_enough(double total) const { return total > (is_full() ? beam_[0]->now.total : kImpossible); }

  // The frame adds no label to the prefix, or completes it from its parent.
  void stay(Prefix& prefix) const {
    Likelihood& now = prefix.now;
    if (const Prefix* parent = prefix.parent) {
      if (parent->is_in_beam()) now.label = log_sum(now.label, parent->leading_to(prefix.label));
      now.label += frame_[prefix.label];
    }
    now.blank = prefix.before.total + frame_.back();
    now.total = log_sum(now.blank, now.label);
  }

  void extend(Prefix& prefix) {
    poll_stop();
    claim_memory(static_cast<double>(frame_.size()) * sizeof(Prefix));
    children_.assign(frame_.size() - 1, nullptr);
    for (Prefix* child : prefix.children) children_[child->label] = child;
    for (int64_t label = 0; label < std::ssize(children_); ++label) {
      Prefix* child = children_[label];
      if (child != nullptr && child->is_in_beam()) continue;
      const double total = prefix.leading_to(label) + frame_[label];
      if (!is_good_enough(total)) {
        // As in TensorFlow, a prefix that was just pushed out, and fails to return, is not extended either.
        if (child != nullptr) child->before = {};
        continue;
      }
      if (child == nullptr) child = prefix.children.emplace_back(&tree_.emplace_back(Prefix{&prefix, label}));
      child->now = {.label = total, .total = total};
      admit(child);
    }
  }

  void admit(Prefix* prefix) {
    if (is_full()) {
      std::pop_heap(beam_.begin(), beam_.end(), is_likelier);
      if (beam_.back() != prefix) beam_.back()->now = {};
      beam_.pop_back();
    }
    beam_.push_back(prefix);
    std::push_heap(beam_.begin(), beam_.end(), is_likelier);
  }

  int64_t width_;
  std::deque<Prefix> tree_;
  std::vector<Prefix*> beam_;  // During a step, a heap with the worst in front.
  std::vector<double> frame_;  // Log probabilities.
  std::vector<Prefix*> children_;
};

std::vector<Integers> rows_of(const CtcLabels& labels, const Logits& logits) {
  const Integers values = integers_of(labels.values, "the labels"), places = to_integers(labels.indices);
  expect_shape(labels.indices, {std::ssize(values), 2}, "the labels' indices");
  std::vector<Integers> rows(logits.batch());
  for (size_t i = 0; i < values.size(); ++i) {
    if (places[2 * i] < 0 || places[2 * i] >= logits.batch()) fail("label {} is of no sequence", i);
    rows[places[2 * i]].push_back(values[i]);
  }
  for (Integers& row : rows) {
    if (labels.collapses) row.erase(std::unique(row.begin(), row.end()), row.end());
    while (!row.empty() && row.back() >= logits.classes() - 1) row.pop_back();  // Blanks may pad a row.
    for (const int64_t label : row) {
      if (label < 0 || label >= logits.classes() - 1)
        fail("the label {} is not one of the {} classes but the blank", label, logits.classes());
    }
  }
  return rows;
}

using Matrix = std::vector<std::vector<double>>;

// For each step and state, the log probability of the alignments that end there. States are the labels, with
// a blank before, between and after.
Matrix align(const Matrix& log_odds, const Integers& states, bool merge_repeated) {
  claim_memory(static_cast<double>(log_odds.size() * sizeof(double)) * static_cast<double>(states.size()));
  Matrix paths(log_odds.size(), std::vector(states.size(), kImpossible));
  for (size_t time = 0; time < paths.size(); ++time) {
    poll_stop();
    for (size_t state = 0; state < states.size(); ++state) {
      const bool is_label = state % 2 == 1;
      double sum = time == 0 && state < 2 ? 0 : kImpossible;
      if (time > 0) {
        const std::vector<double>& before = paths[time - 1];
        if (merge_repeated || !is_label) sum = before[state];
        if (state > 0) sum = log_sum(sum, before[state - 1]);
        if (is_label && state > 1 && !(merge_repeated && states[state] == states[state - 2]))
          sum = log_sum(sum, before[state - 2]);
      }
      paths[time][state] = sum + log_odds[time][states[state]];
    }
  }
  return paths;
}

Matrix log_softmax(const Logits& logits, int64_t sequence) {
  Matrix steps;
  for (int64_t time = 0; time < logits.length(sequence); ++time) {
    const Frame frame = logits.frame(time, sequence);
    const double largest = std::ranges::max(frame);
    double sum = 0;
    for (const double logit : frame) sum += std::exp(logit - largest);
    for (double& logit : steps.emplace_back(frame.begin(), frame.end())) logit -= largest + std::log(sum);
  }
  return steps;
}

// Returns the loss. Aligning backwards in time is aligning the reversed steps and labels.
double score(const Logits& logits, int64_t sequence, const Integers& labels, bool merge_repeated,
             Tensor& gradient) {
  Integers states(2 * labels.size() + 1, logits.classes() - 1);
  for (size_t i = 0; i < labels.size(); ++i) states[2 * i + 1] = labels[i];
  const Matrix odds = log_softmax(logits, sequence), ahead = align(odds, states, merge_repeated);
  const Matrix behind = align({odds.rbegin(), odds.rend()}, {states.rbegin(), states.rend()}, merge_repeated);
  const double total = log_sum(behind.back().back(), labels.empty() ? kImpossible : behind.back().end()[-2]);
  for (size_t time = 0; time < odds.size(); ++time) {
    double* const slope = gradient.data<double>() + (time * logits.batch() + sequence) * logits.classes();
    std::ranges::transform(odds[time], slope, [](double one) { return std::exp(one); });
    for (size_t state = 0; state < states.size(); ++state) {
      const double through = ahead[time][state] + behind.rbegin()[time].rbegin()[state];
      if (through > kImpossible)
        slope[states[state]] -= std::exp(through - odds[time][states[state]] - total);
    }
  }
  return -total;
}

}  // namespace

Tensors ctc_greedy(const Tensor& tensor, const Tensor& lengths, int64_t blank, bool merge_repeated) {
  const Logits logits(tensor, lengths);
  if (blank < -logits.classes() || blank >= logits.classes())
    fail("the blank is class {} of {}", blank, logits.classes());
  if (blank < 0) blank += logits.classes();
  std::vector<Integers> paths(logits.batch());
  Tensor scores = Tensor::zeros(DType::F64, {logits.batch(), 1});
  for_each_range(logits.batch(), 2.0 * tensor.dim(0) * logits.classes(), [&](int64_t sequence, int64_t end) {
    for (; sequence < end; ++sequence) {
      int64_t previous = -1;
      for (int64_t time = 0; time < logits.length(sequence); ++time) {
        const Frame frame = logits.frame(time, sequence);
        // Its value first and then its place, so that no branch depends on the data.
        double most = frame[0];
        for (const double logit : frame) most = std::max(most, logit);
        const int64_t best = std::isnan(most) ? 0 : std::ranges::find(frame, most) - frame.begin();
        scores.data<double>()[sequence] -= most;
        if (best != blank && !(merge_repeated && best == previous)) paths[sequence].push_back(best);
        previous = best;
      }
    }
  });
  Tensors results;
  append_sparse(paths, results);
  results.push_back(convert(scores, tensor.dtype()));
  return results;
}

Tensors ctc_beam_search(const Tensor& tensor, const Tensor& lengths, int64_t beam_width, int64_t paths,
                        bool merge_repeated) {
  const Logits logits(tensor, lengths);
  if (paths < 1 || paths > beam_width) fail("a beam of width {} cannot give {} paths", beam_width, paths);
  Tensor scores(DType::F64, {logits.batch(), paths});
  claim_memory(static_cast<double>(paths) * 3 * sizeof(Tensor));
  std::vector<std::vector<Integers>> ranked(paths);
  for (int64_t sequence = 0; sequence < logits.batch(); ++sequence) {
    BeamSearch search(beam_width);
    for (int64_t time = 0; time < logits.length(sequence); ++time) search.step(logits.frame(time, sequence));
    if (std::ssize(search.beam()) < paths)
      fail("sequence {} has fewer than {} possible paths", sequence, paths);
    for (int64_t rank = 0; rank < paths; ++rank) {
      ranked[rank].push_back(search.beam()[rank]->labels(merge_repeated));
      scores.data<double>()[sequence * paths + rank] = search.beam()[rank]->now.total;
    }
  }
  Tensors results;
  for (const std::vector<Integers>& rows : ranked) append_sparse(rows, results);
  results.push_back(convert(scores, tensor.dtype()));
  return results;
}

Tensors ctc_loss(const Tensor& given, const Tensor& lengths, const CtcLabels& labels, bool merge_repeated,
                 bool ignores_long) {
  const Logits logits(given, lengths);
  const std::vector<Integers> rows = rows_of(labels, logits);
  Tensor losses(DType::F64, {logits.batch()}), gradient(DType::F64, given.shape());
  std::ranges::fill(losses.values<double>(), 0);
  std::ranges::fill(gradient.values<double>(), 0);
  for (int64_t i = 0; i < logits.batch(); ++i) {
    const bool fits = std::ssize(rows[i]) <= logits.length(i);
    if (!fits && !ignores_long)
      fail("sequence {} has {} labels, but only {} steps", i, rows[i].size(), logits.length(i));
    if (fits && logits.length(i) > 0)
      losses.data<double>()[i] = score(logits, i, rows[i], merge_repeated, gradient);
  }
  return {convert(losses, given.dtype()), convert(gradient, given.dtype())};
}

}  // namespace thaw::host_ops
