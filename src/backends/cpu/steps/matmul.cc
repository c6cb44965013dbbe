// The product of two computed matrices, or of two batches of them.

#include "backends/cpu/products/product.h"
#include "backends/cpu/steps/steps.h"
#include "backends/cpu/steps/strided.h"

namespace thaw::cpu {
namespace {

ProductShape shape_of_product(const ir::Node& node) {
  const ir::Value a = node.inputs[0], b = node.inputs[1];
  const bool transpose_a = node.op.get<ir::MatMul>().transpose_a;
  const int64_t rows = node.result().dim(-2), columns = node.result().dim(-1);
  const int64_t batch = element_count(node.types[0].shape) / rows / columns;
  // Many matrices times the same one are a single taller matrix.
  if (!transpose_a && element_count(b.shape()) == b.dim(-1) * b.dim(-2))
    return {1, batch * rows, a.dim(-1), columns};
  return {batch, rows, a.dim(transpose_a ? -2 : -1), columns};
}

class MatMulStep final : public Step {
 public:
  MatMulStep(const Context& context, const ir::Node& source, EpilogueMatch match)
      : how_(source.op.get<ir::MatMul>()),
        shape_(shape_of_product(source)),
        dense_(context, shape_),
        batch_(source.types[0].shape.begin(), source.types[0].shape.end() - 2),
        epilogue_(std::move(match.epilogue)) {
    node = &source;
    flops = 2.0 * element_count(source.types[0].shape) * shape_.depth;
    for (ir::Value input : source.inputs) inputs.emplace_back(input, Operand::Access::Dense);
    operands_ = EpilogueOperands(*this, match, Operand::Access::Dense);
    scratch_bytes = dense_.scratch_bytes();
    shared_bytes = dense_.shared_bytes();
    if (SparseLeftProduct::suits(shape_)) {
      sparse_.emplace(context, shape_);
      scratch_bytes = std::max(scratch_bytes, sparse_->scratch_bytes());
      shared_bytes = std::max(shared_bytes, sparse_->shared_bytes());
    }
    algorithm = (sparse_ ? "gemm, sparse or dense" : "gemm, packed for each call") +
                describe(epilogue_, static_cast<bool>(match.residual));
  }

  void bind(const Context& /*context*/) override {
    for (int i : {0, 1}) strides_[i] = byte_strides(inputs[i], batch_.size() + 2);
  }

 private:
  void run(CallState& call) const override {
    Store store = store_for(epilogue_, operands_.images(*this, call), 0, 0);
    store.out_stride = store.gate_stride = shape_.columns;
    const auto matrices = [&](int64_t index) {
      return Matrices{matrix(call, 0, index, how_.transpose_a), matrix(call, 1, index, how_.transpose_b),
                      store.from_row(index * shape_.rows)};
    };
    if (!sparse_ || !sparse_->run(call.workspace(), matrices(0))) dense_.run(call.workspace(), matrices);
  }

  MatrixView matrix(const CallState& call, int input, int64_t index, bool transposed) const {
    const std::byte* data =
        call.bytes(inputs[input]) + offset_at(index, batch_, strides_[input], batch_.size());
    const int64_t length = inputs[input].stride;
    return {reinterpret_cast<const float*>(data), transposed ? 1 : length, transposed ? length : 1};
  }

  ir::MatMul how_;
  ProductShape shape_;
  DenseProduct dense_;
  std::optional<SparseLeftProduct> sparse_;
  Shape batch_;
  Shape strides_[2];
  Epilogue epilogue_;
  EpilogueOperands operands_;
};

}  // namespace

StepPtr make_matmul_step(const Context& context, const ir::Node& node, EpilogueMatch match) {
  return std::make_unique<MatMulStep>(context, node, std::move(match));
}

}  // namespace thaw::cpu
