// Layers that run interleaved, so that what passes between them never leaves the cache.

#include <cstring>

#include "backends/cpu/steps/steps.h"
#include "base/memory.h"

namespace thaw::cpu {
namespace {

using Access = Operand::Access;

constexpr size_t kLongestChain = 5;

int64_t row_bytes(const Geometry& g) { return g.output[2] * g.output_channels * g.element_bytes; }

// How many rows of its input a layer reads for so many of its output.
int64_t rows_read(const Geometry& g, int64_t rows) {
  return std::min((rows - 1) * g.strides[1] + g.window_height(), g.input[1]);
}

// Each task takes a stretch of the last layer's rows, a band at a time. Every other layer keeps a window of
// its own rows in the worker's scratch, and computes only those that the window lacks.
class ChainStep final : public Step {
 public:
  ChainStep(const Context& context, std::vector<BoundLayer> chain) {
    heaviest_ =
        std::ranges::max_element(chain, {}, [](const BoundLayer& bound) { return bound.layer->flops(); }) -
        chain.begin();
    node = chain[heaviest_].node;
    inputs.emplace_back(chain.front().input, Access::Rows);
    outputs.emplace_back(chain.back().output, Access::Rows);
    for (BoundLayer& bound : chain) {
      algorithm +=
          (stages_.empty() ? "" : " > ") + bound.layer->description(static_cast<bool>(bound.residual));
      flops += bound.layer->flops();
      work_bytes_ = std::max<size_t>(work_bytes_, round_up(bound.layer->scratch_bytes(), kCacheLine));
      stages_.push_back({std::move(bound.layer), bound.residual ? inputs.size() : 0});
      if (bound.residual) inputs.emplace_back(bound.residual, Access::Rows);
    }
    if (chain.back().residual && chain.back().residual.type() == chain.back().output.type())
      overwritable = {{static_cast<int>(stages_.back().residual)}};

    const Geometry& last = stages_.back().layer->geometry();
    rows_ = last.batch * last.output[1];
    const bool has_halo = std::any_of(stages_.begin() + 1, stages_.end(), [](const Stage& stage) {
      return stage.layer->geometry().window_height() > stage.layer->geometry().strides[1];
    });
    // Where windows overlap, every cut through an image means computing some rows twice.
    tasks_ = context.task_count(flops, has_halo ? round_up(last.batch, context.threads.size()) : rows_);
    while (band_ < ceil_div(rows_, tasks_) && place_windows(band_ + 1) <= context.cache_bytes / 4) ++band_;
    scratch_bytes = work_bytes_ + place_windows(band_);
  }

 private:
  struct Stage {
    std::shared_ptr<const Layer> layer;
    size_t residual;  // Among the step's inputs, or 0.
    size_t window = 0;
  };

  struct Rows {
    int64_t begin = 0, end = 0;
  };

  // One task's progress through one image.
  struct Stream {
    const CallState& call;
    std::byte* scratch;
    int64_t image;
    std::array<Rows, kLongestChain> windows = {};
    Lookahead next_input = {};
  };

  int64_t place_windows(int64_t rows) {
    int64_t bytes = 0;
    for (size_t i = stages_.size() - 1; i > 0; --i) {
      rows = rows_read(stages_[i].layer->geometry(), rows);
      stages_[i - 1].window = work_bytes_ + bytes;
      bytes += round_up(rows * row_bytes(stages_[i - 1].layer->geometry()), kCacheLine);
    }
    return bytes;
  }

  void run(CallState& call) const override {
    const int64_t height = stages_.back().layer->geometry().output[1];
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      for (auto [row, end] = share(rows_, tasks_, task); row < end;) {
        Stream stream{call, call.scratch(worker), row / height};
        const int64_t top = row % height;
        const int64_t rows = std::min(end - row, height - top);
        const int64_t bands = ceil_div(rows, band_);
        for (int64_t band = 0; band < bands; ++band) {
          const auto [first, last] = share(rows, bands, band);
          compute(stream, stages_.size() - 1, {top + first, top + last}, pixels_of(call, outputs[0]));
        }
        row += rows;
      }
    });
  }

  void compute(Stream& stream, size_t index, Rows rows, Pixels output) const {
    const Stage& stage = stages_[index];
    const Geometry& g = stage.layer->geometry();
    const Rows needed{std::clamp<int64_t>(g.top_row(rows.begin), 0, g.input[1]),
                      std::clamp<int64_t>(g.top_row(rows.end - 1) + g.window_height(), 0, g.input[1])};
    const Images images{
        index == 0 ? pixels_of(stream.call, inputs[0]) : slide_window(stream, index - 1, needed),
        stage.residual != 0 ? pixels_of(stream.call, inputs[stage.residual]) : Pixels{}, output};
    const int64_t top = stream.image * g.output[1];
    Tile tile{(top + rows.begin) * g.output[2], (top + rows.end) * g.output[2], 0,
              stage.layer->tiling().parts};
    if (index == 0) {
      // The next band reads about as many new rows. The heaviest stage has the time to fetch them.
      const int64_t row = g.input[2] * images.input.stride * g.element_bytes;
      stream.next_input = {images.input.at<std::byte>(0) + (stream.image * g.input[1] + needed.end) * row,
                           (rows.end - rows.begin) * g.strides[1] * row};
    }
    if (index == heaviest_) tile.next_input = stream.next_input;
    stage.layer->compute(images, tile, stream.scratch);
  }

  Pixels slide_window(Stream& stream, size_t index, Rows rows) const {
    const Geometry& g = stages_[index].layer->geometry();
    std::byte* const memory = stream.scratch + stages_[index].window;
    const Rows old = std::exchange(stream.windows[index], rows);
    const int64_t kept = std::max<int64_t>(old.end - rows.begin, 0);
    if (kept > 0) std::memmove(memory, memory + (rows.begin - old.begin) * row_bytes(g), kept * row_bytes(g));

    const Pixels window{memory, g.output_channels, (stream.image * g.output[1] + rows.begin) * g.output[2],
                        /*in_cache=*/true};
    if (rows.begin + kept < rows.end) compute(stream, index, {rows.begin + kept, rows.end}, window);
    return window;
  }

  std::vector<Stage> stages_;
  size_t heaviest_;
  size_t work_bytes_ = 0;
  int64_t rows_;
  int64_t tasks_;
  int64_t band_ = 1;
};

}  // namespace

bool should_extend_chain(const Context& context, std::span<const BoundLayer> chain, const Layer& next) {
  const Layer& last = *chain.back().layer;
  const Geometry& g = last.geometry();
  if (chain.size() == kLongestChain || !last.streams_rows() || !next.streams_rows()) return false;
  if (g.batch != next.geometry().batch || g.output != next.geometry().input) return false;

  // There is something to save only if the image would not stay in the cores' caches anyway.
  const int64_t threads = context.threads.size();
  if (g.batch * g.output[1] * row_bytes(g) < threads * context.cache_bytes / 4) return false;

  // The weights and the smallest windows must stay there, and the threads must not repeat too much work.
  const double cuts = g.batch % threads == 0 ? 0 : threads - 1;
  int64_t bytes = next.weight_bytes();
  double repeated = 0;
  double flops = next.flops();
  int64_t rows = rows_read(next.geometry(), 1);
  int64_t stride = next.geometry().strides[1];
  for (auto bound = chain.rbegin(); bound != chain.rend(); ++bound) {
    const Geometry& stage = bound->layer->geometry();
    bytes += bound->layer->weight_bytes() + rows * row_bytes(stage);
    flops += bound->layer->flops();
    repeated +=
        bound->layer->flops() * cuts * std::max<int64_t>(rows - stride, 0) / (stage.batch * stage.output[1]);
    rows = rows_read(stage, rows);
    stride *= stage.strides[1];
  }
  return bytes <= context.cache_bytes / 2 && repeated <= 0.05 * flops &&
         g.batch * next.geometry().output[1] >= 4 * threads;
}

StepPtr make_chain_step(const Context& context, std::vector<BoundLayer> chain) {
  return std::make_unique<ChainStep>(context, std::move(chain));
}

}  // namespace thaw::cpu
