// The product of two computed matrices, or of two batches of them.

#include "backends/cpu/products/product.h"
#include "backends/cpu/steps/steps.h"
#include "backends/cpu/view.h"

namespace thaw::cpu {
namespace {

// Many matrices times the same one become a single taller matrix.
ProductShape shape_of_product(const ir::Node& node, View::Matrices& left) {
  const ir::Value a = node.inputs[0], b = node.inputs[1];
  const bool transpose_a = node.op.get<ir::MatMul>().transpose_a;
  const int64_t rows = node.result().dim(-2), columns = node.result().dim(-1);
  const int64_t batch = element_count(node.types[0].shape) / rows / columns;
  const int64_t depth = a.dim(transpose_a ? -2 : -1);
  if (left.batch.size() == 1 && left.column_stride == 1 && element_count(b.shape()) == depth * columns) {
    if (rows == 1) left.row_stride = left.batch[0].stride;
    if (left.batch[0].stride == rows * left.row_stride) return {1, batch * rows, depth, columns};
  }
  return {batch, rows, depth, columns};
}

class MatMulStep final : public Step {
 public:
  MatMulStep(const Context& context, const ir::Node& source, std::span<const ViewedMatrices, 2> operands,
             EpilogueMatch match)
      : matrices_{operands[0].matrices, operands[1].matrices},
        shape_(shape_of_product(source, matrices_[0])),
        dense_(context, shape_),
        epilogue_(std::move(match.epilogue)) {
    node = &source;
    flops = 2.0 * element_count(source.types[0].shape) * shape_.depth;
    for (const ViewedMatrices& operand : operands) inputs.emplace_back(operand.value, Operand::Access::Dense);
    operands_ = EpilogueOperands(*this, match, Operand::Access::Dense);
    scratch_bytes = dense_.scratch_bytes();
    shared_bytes = dense_.shared_bytes();
    if (SparseLeftProduct::suits(shape_)) {
      sparse_.emplace(context, shape_);
      scratch_bytes = std::max(scratch_bytes, sparse_->scratch_bytes());
      shared_bytes = std::max(shared_bytes, sparse_->shared_bytes());
    }
    if (ZeroRowProduct::suits(shape_)) {
      zero_rows_.emplace(context, shape_, matrices_[0].column_stride != 1);
      scratch_bytes = std::max(scratch_bytes, zero_rows_->scratch_bytes());
      shared_bytes = std::max(shared_bytes, zero_rows_->shared_bytes());
    }
    algorithm = (sparse_ ? "gemm, sparse or dense" : "gemm, packed for each call") +
                describe(epilogue_, static_cast<bool>(match.residual));
  }

 private:
  void run(CallState& call) const override {
    Store store = store_for(epilogue_, operands_.images(*this, call), 0, 0);
    store.out_stride = store.gate_stride = shape_.columns;
    const auto matrices = [&](int64_t index) {
      return Matrices{matrix(call, 0, index), matrix(call, 1, index), store.from_row(index * shape_.rows)};
    };
    if (zero_rows_ && zero_rows_->run(call.workspace(), matrices(0))) return;
    if (!sparse_ || !sparse_->run(call.workspace(), matrices(0))) dense_.run(call.workspace(), matrices);
  }

  MatrixView matrix(const CallState& call, int input, int64_t index) const {
    const View::Matrices& layout = matrices_[input];
    return {call.floats(inputs[input]) + layout.offset_of(index), layout.row_stride, layout.column_stride};
  }

  View::Matrices matrices_[2];
  ProductShape shape_;
  DenseProduct dense_;
  std::optional<SparseLeftProduct> sparse_;
  std::optional<ZeroRowProduct> zero_rows_;
  Epilogue epilogue_;
  EpilogueOperands operands_;
};

}  // namespace

StepPtr make_matmul_step(const Context& context, const ir::Node& node, EpilogueMatch match, Uses& uses) {
  const ViewedMatrices operands[] = {view_operand(uses, node, 0), view_operand(uses, node, 1)};
  for (const ViewedMatrices& operand : operands) {
    for (const ir::Node* passed : operand.nodes) uses.take(*passed);
  }
  return std::make_unique<MatMulStep>(context, node, operands, std::move(match));
}

}  // namespace thaw::cpu
