// Feeds a chain with blocks of broadcast or strided operands.

#include "backends/cpu/steps/steps.h"
#include "backends/cpu/steps/strided.h"
#include "backends/cpu/view.h"
#include "base/memory.h"
#include "base/parallel.h"

namespace thaw::cpu {
namespace {

using Access = Operand::Access;

// Whether the value is a slice that can be read in place, and that no other step needs.
bool is_own_slice(ir::Value value, std::span<const ir::Node* const> nodes, const Uses& uses) {
  const ir::Node& slice = *value.node;
  const auto inside = std::ranges::count_if(
      uses.readers(value), [&](auto* reader) { return std::ranges::count(nodes, reader) > 0; });
  return slice.kind() == ir::Kind::Slice && uses.is_free(slice) && inside == uses.count(value) &&
         only_rearranges(slice) && View(element_count(slice.inputs[0].shape())).through(slice);
}

// The result is seen as rows. A block is a piece of one long row, or several short rows.
class PointwiseStep final : public Step {
 public:
  PointwiseStep(std::span<const ir::Node* const> nodes, Uses& uses) : chain_(nodes) {
    node = nodes.back();
    algorithm = nodes.size() == 1 ? "pointwise" : "pointwise, " + std::to_string(nodes.size()) + " ops";
    const ir::Value result = node->result();
    outputs.emplace_back(result, Access::Rows);
    for (ir::Value input : chain_.inputs()) {
      if (is_own_slice(input, nodes, uses)) {
        uses.take(*input.node);
        slices_.push_back(input.node);
        inputs.emplace_back(input.node->inputs[0], Access::Rows);
        continue;
      }
      slices_.push_back(nullptr);
      if (input.type() == result.type()) overwritable.push_back({static_cast<int>(inputs.size())});
      inputs.emplace_back(input, Access::Rows);
    }
  }

  void bind(const Context& context) override {
    sizes_ = node->types[0].shape;
    starts_.resize(inputs.size() + 1);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Shape& strides = strides_.emplace_back(byte_strides(inputs[i], sizes_.size()));
      for (int axis = 0, rank = slices_[i] ? slices_[i]->types[0].rank() : 0; axis < rank; ++axis) {
        int64_t& stride = strides.end()[axis - rank];
        starts_[i] += slices_[i]->inputs[1].constant()->data<int64_t>()[axis] * stride;
        if (slices_[i]->types[0].shape[axis] == 1) stride = 0;
      }
    }
    strides_.push_back(byte_strides(outputs[0], sizes_.size()));
    collapse(sizes_, strides_);

    const int64_t elements = element_count(sizes_);
    columns_ = sizes_.back();
    rows_ = elements / columns_;
    pieces_ = ceil_div(columns_, PointwiseChain::kBlock);
    block_rows_ = std::clamp<int64_t>(PointwiseChain::kBlock / columns_, 1, rows_);
    // A long row is not worth copying to make a block longer.
    const auto is_copied = [&](size_t i) {
      return classify(strides_[i], element_size(i)) == Mode::Staged && strides_[i].back() != 0;
    };
    for (size_t i = 0; i < strides_.size() && columns_ >= 128; ++i) {
      if (is_copied(i)) block_rows_ = 1;
    }
    blocks_ = ceil_div(rows_, block_rows_) * pieces_;
    tasks_ = context.task_count(elements * (chain_.cycles_per_element() + 0.25), blocks_);

    scratch_bytes = chain_.scratch_bytes();
    for (size_t i = 0; i < strides_.size(); ++i) {
      const size_t size = element_size(i);
      arrays_.push_back({classify(strides_[i], size), size, scratch_bytes});
      if (arrays_.back().mode != Mode::Direct)
        scratch_bytes += round_up(PointwiseChain::kBlock * size, kCacheLine);
    }
  }

 private:
  enum class Mode : uint8_t {
    Direct,     // Each block is contiguous in the array.
    Invariant,  // Each block is the same, so a task stages it once.
    Staged,     // Each block is copied through scratch.
  };

  struct Array {
    Mode mode;
    size_t element_size;
    size_t staging;
  };

  struct Region {
    int64_t row, rows, column, columns;
  };

  size_t element_size(size_t array) const {
    return size_of((array < inputs.size() ? inputs[array] : outputs[0]).type->dtype);
  }

  Mode classify(const Shape& strides, size_t element_size) const {
    bool contiguous = true;
    auto dense = static_cast<int64_t>(element_size);
    for (size_t axis = sizes_.size(); axis-- > (block_rows_ == 1 ? sizes_.size() - 1 : 0);
         dense *= sizes_[axis]) {
      contiguous &= sizes_[axis] == 1 || strides[axis] == dense;
    }
    if (contiguous) return Mode::Direct;
    const bool rows_alike = std::all_of(strides.begin(), strides.end() - 1, [](int64_t s) { return s == 0; });
    return rows_alike && (pieces_ == 1 || strides.back() == 0) ? Mode::Invariant : Mode::Staged;
  }

  int64_t offset(size_t array, int64_t row, int64_t column) const {
    return starts_[array] + offset_at(row, sizes_, strides_[array], sizes_.size() - 1) +
           column * strides_[array].back();
  }

  // Between an array and its staging, in the direction that the array's role implies.
  void transfer(size_t array, std::byte* data, std::byte* scratch, Region region) const {
    const size_t row_axis = sizes_.size() - 2;
    const auto size = static_cast<int64_t>(arrays_[array].element_size);
    const Plane strided{strides_[array][row_axis], strides_[array].back()};
    const Plane dense{region.columns * size, size};
    std::byte* staged = scratch + arrays_[array].staging;
    for (int64_t row = region.row, end = row + region.rows, rows = 0; row < end;
         row += rows, staged += rows * dense.row_stride) {
      rows = std::min(end - row, sizes_[row_axis] - row % sizes_[row_axis]);
      std::byte* const at = data + offset(array, row, region.column);
      array < inputs.size() ? copy_plane(at, strided, staged, dense, rows, region.columns, size)
                            : copy_plane(staged, dense, at, strided, rows, region.columns, size);
    }
  }

  void run(CallState& call) const override {
    FirstFailure failure;
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      failure.guard(task, [&] { run_blocks(call, call.scratch(worker), share(blocks_, tasks_, task)); });
    });
    failure.rethrow();
  }

  void run_blocks(const CallState& call, std::byte* scratch, std::pair<int64_t, int64_t> blocks) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (arrays_[i].mode != Mode::Invariant) continue;
      transfer(i, call.bytes(inputs[i]), scratch,
               {0, block_rows_, 0, std::min(columns_, PointwiseChain::kBlock)});
    }
    for (auto [block, end] = blocks; block < end; ++block) {
      const int64_t row = (pieces_ == 1 ? block : block / pieces_) * block_rows_;
      const int64_t column = pieces_ == 1 ? 0 : block % pieces_ * PointwiseChain::kBlock;
      run_block(call, scratch,
                {row, std::min(block_rows_, rows_ - row), column,
                 std::min(PointwiseChain::kBlock, columns_ - column)});
    }
  }

  void run_block(const CallState& call, std::byte* scratch, Region region) const {
    const auto address = [&](size_t array, const Operand& operand) {
      return arrays_[array].mode == Mode::Direct
                 ? call.bytes(operand) + offset(array, region.row, region.column)
                 : scratch + arrays_[array].staging;
    };
    const std::byte* sources[PointwiseChain::kMaxInputs];
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (arrays_[i].mode == Mode::Staged) transfer(i, call.bytes(inputs[i]), scratch, region);
      sources[i] = address(i, inputs[i]);
    }
    chain_.run(sources, address(inputs.size(), outputs[0]), region.rows * region.columns, scratch);
    if (arrays_.back().mode != Mode::Direct) transfer(inputs.size(), call.bytes(outputs[0]), scratch, region);
  }

  PointwiseChain chain_;
  std::vector<const ir::Node*> slices_;  // By input, or null.
  Shape sizes_;
  Shape starts_;
  std::vector<Shape> strides_;  // Of the inputs and then the output, as are the arrays.
  std::vector<Array> arrays_;
  int64_t rows_ = 0, columns_ = 0;
  int64_t block_rows_ = 0, pieces_ = 0, blocks_ = 0, tasks_ = 0;
};

}  // namespace

StepPtr make_pointwise_step(std::span<const ir::Node* const> nodes, Uses& uses) {
  return std::make_unique<PointwiseStep>(nodes, uses);
}

}  // namespace thaw::cpu
