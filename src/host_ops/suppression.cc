// Non-maximum suppression of boxes.

#include <cmath>

#include "base/function_ref.h"
#include "base/stop.h"
#include "host_ops/selection.h"

namespace thaw::host_ops {
namespace {

struct Candidate {
  int32_t position;
  float score;
  int32_t compared = 0;  // How many of the kept boxes its score takes into account.
  int32_t label = 0;
};

bool is_worse(const Candidate& a, const Candidate& b) {
  return a.score < b.score || (a.score == b.score && a.position > b.position);
}

float intersection_over_union(const float* a, const float* b) {
  float area_a = 1;
  float area_b = 1;
  float shared = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
    shared *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0f);
  }
  return area_a <= 0 || area_b <= 0 ? 0 : shared / (area_a + area_b - shared);
}

using Overlap = FunctionRef<float(int64_t, int64_t)>;

// Weighs a candidate against the boxes that were kept since it was last looked at. The latest come first, as
// they are the likeliest to overlap it.
bool survives(Candidate& candidate, const std::vector<Candidate>& kept, Overlap overlap,
              const Suppression& how) {
  for (int64_t k = std::ssize(kept) - 1; k >= candidate.compared; --k) {
    const float amount = overlap(candidate.position, kept[k].position);
    if (how.soft_sigma > 0) {
      candidate.score *= std::exp(-0.5f / how.soft_sigma * amount * amount);
      if (!(candidate.score > how.score_threshold)) return false;
    } else if (!(amount <= how.overlap_threshold)) {
      return false;
    }
  }
  candidate.compared = static_cast<int32_t>(kept.size());
  return true;
}

// From here on, a candidate takes much longer than a poll.
constexpr size_t kManyBoxes = 256;

// A heap, because few of the candidates are ever reached.
std::vector<Candidate> suppress(const float* scores, int64_t count, int64_t stride, Overlap overlap,
                                const Suppression& how) {
  if (count > INT32_MAX) fail("there are too many boxes: {}", count);
  const auto order = [](const Candidate& a, const Candidate& b) { return is_worse(a, b); };
  std::vector<Candidate> heap;
  for (int32_t i = 0; i < count; ++i) {
    if (scores[i * stride] > how.score_threshold) heap.push_back({i, scores[i * stride]});
  }
  std::make_heap(heap.begin(), heap.end(), order);
  std::vector<Candidate> kept;
  while (!heap.empty() && std::ssize(kept) < how.limit) {
    if (kept.size() > kManyBoxes) poll_stop();
    std::pop_heap(heap.begin(), heap.end(), order);
    const float score = heap.back().score;
    if (!survives(heap.back(), kept, overlap, how)) {
      heap.pop_back();
    } else if (heap.back().score == score) {
      kept.push_back(heap.back());
      heap.pop_back();
    } else {
      std::push_heap(heap.begin(), heap.end(), order);
    }
  }
  return kept;
}

Tensors suppress_vector(const Tensor& scores, Overlap overlap, const Suppression& how) {
  if (how.limit < 0) fail("the number of boxes to keep cannot be {}", how.limit);
  if (!(how.soft_sigma >= 0)) fail("soft suppression cannot have a sigma of {}", how.soft_sigma);
  const Tensor floats = convert(scores, DType::F32);
  const std::vector<Candidate> kept = suppress(floats.data<float>(), floats.size(), 1, overlap, how);
  Tensor positions = Tensor::zeros(DType::I32, {how.pad ? how.limit : std::ssize(kept)});
  Tensor kept_scores = Tensor::zeros(DType::F32, positions.shape());
  for (size_t i = 0; i < kept.size(); ++i) {
    positions.data<int32_t>()[i] = kept[i].position;
    kept_scores.data<float>()[i] = kept[i].score;
  }
  return {positions, convert(kept_scores, scores.dtype()), Tensor::scalar(static_cast<int32_t>(kept.size()))};
}

void expect_unit_threshold(const Suppression& how) {
  if (!(how.overlap_threshold >= 0 && how.overlap_threshold <= 1)) {
    fail("the overlap threshold must lie in [0, 1], but is {}", how.overlap_threshold);
  }
}

}  // namespace

Tensors suppress_boxes(const Tensor& boxes, const Tensor& scores, const Suppression& how) {
  expect_rank(scores, 1, "the scores");
  expect_shape(boxes, {scores.size(), 4}, "the boxes");
  expect_unit_threshold(how);
  const Tensor floats = convert(boxes, DType::F32);
  const auto* corners = floats.data<float>();
  return suppress_vector(
      scores, [&](int64_t a, int64_t b) { return intersection_over_union(corners + 4 * a, corners + 4 * b); },
      how);
}

Tensors suppress_overlaps(const Tensor& overlaps, const Tensor& scores, const Suppression& how) {
  expect_rank(scores, 1, "the scores");
  expect_shape(overlaps, {scores.size(), scores.size()}, "the overlaps");
  const auto* amounts = overlaps.data<float>();
  return suppress_vector(scores, [&](int64_t a, int64_t b) { return amounts[a * scores.size() + b]; }, how);
}

Tensors suppress_by_class(const Tensor& boxes, const Tensor& scores, const Suppression& how, int64_t total,
                          bool clip) {
  expect_rank(scores, 3, "the scores");
  expect_rank(boxes, 4, "the boxes");
  const int64_t batch = scores.dim(0);
  const int64_t count = scores.dim(1);
  const int64_t classes = scores.dim(2);
  const int64_t variants = boxes.dim(2) == 1 ? 1 : classes;
  expect_shape(boxes, {batch, count, variants, 4}, "the boxes");
  expect_unit_threshold(how);
  if (how.limit <= 0 || total <= 0) fail("the numbers of boxes to keep must be positive");

  Tensors results = {Tensor::zeros(DType::F32, {batch, total, 4}), Tensor::zeros(DType::F32, {batch, total}),
                     Tensor::zeros(DType::F32, {batch, total}), Tensor(DType::I32, {batch})};
  const auto* corners = boxes.data<float>();
  for (int64_t image = 0; image < batch; ++image) {
    const auto box = [&](int64_t position, int64_t label) {
      return corners + ((image * count + position) * variants + (variants == 1 ? 0 : label)) * 4;
    };
    std::vector<std::vector<Candidate>> by_class(count > 0 ? classes : 0);
    for_each_range(std::ssize(by_class), 20.0 * count, [&](int64_t label, int64_t end) {
      const auto overlap = [&](int64_t a, int64_t b) {
        return intersection_over_union(box(a, label), box(b, label));
      };
      for (; label < end; ++label) {
        by_class[label] =
            suppress(scores.data<float>() + image * count * classes + label, count, classes, overlap, how);
        for (Candidate& kept : by_class[label]) kept.label = static_cast<int32_t>(label);
      }
    });
    std::vector<Candidate> all;
    for (const std::vector<Candidate>& kept : by_class) all.insert(all.end(), kept.begin(), kept.end());
    std::stable_sort(all.begin(), all.end(),
                     [](const Candidate& a, const Candidate& b) { return a.score > b.score; });
    all.resize(std::min(std::ssize(all), total));
    int64_t slot = image * total;
    for (const Candidate& kept : all) {
      for (int i = 0; i < 4; ++i) {
        const float coordinate = box(kept.position, kept.label)[i];
        results[0].data<float>()[4 * slot + i] = clip ? std::clamp(coordinate, 0.0f, 1.0f) : coordinate;
      }
      results[1].data<float>()[slot] = kept.score;
      results[2].data<float>()[slot++] = static_cast<float>(kept.label);
    }
    results[3].data<int32_t>()[image] = static_cast<int32_t>(all.size());
  }
  return results;
}

}  // namespace thaw::host_ops
