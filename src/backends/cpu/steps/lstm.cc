// An LSTM's recurrence and its gradient. Examples do not affect each other, so each thread takes its own
// through the whole sequence, and none waits for another.

#include "ir/lstm.h"

#include "backends/cpu/layers/panels.h"
#include "backends/cpu/simd/training.h"
#include "backends/cpu/steps/steps.h"
#include "ir/composites.h"

namespace thaw::cpu {
namespace {

class LstmStep final : public Step {
 public:
  LstmStep(Context& context, const ir::Node& source, bool backwards)
      : backwards_(backwards),
        steps_(source.result().dim(0)),
        count_(source.result().dim(1)),
        units_(source.inputs.back().dim(0)),
        matrix_(context, {},
                {.run_offsets = {0},
                 .depth = backwards ? 4 * units_ : units_,
                 .columns = backwards ? units_ : 4 * units_,
                 .groups = 1,
                 .row_stride = backwards ? 1 : 4 * units_,
                 .column_stride = backwards ? 4 * units_ : 1}) {
    adopt(*this, source, backwards ? "lstm gradient" : "lstm");
    flops = 8.0 * steps_ * count_ * units_ * units_;
    tasks_ = context.task_count(flops / 64, std::min<int64_t>(context.threads.size(), count_));
    shared_bytes = matrix_.bytes();
    scratch_bytes = 3 * ceil_div(count_, tasks_) * units_ * kFloat;
    overwritable = {backwards ? Reuse{2, 0} : Reuse{0, 2}};
  }

 private:
  // Some examples of one step.
  struct Rows {
    int64_t first, count;
  };

  void run(CallState& call) const override {
    matrix_.pack(*call.threads, call.floats(inputs.back()), call.shared);
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      const auto [first, end] = share(count_, tasks_, task);
      float* const zeros = call.workspace().scratch(worker);
      std::fill_n(zeros, 3 * (end - first) * units_, 0.0F);
      backwards_ ? run_backwards(call, {first, end - first}, zeros)
                 : run_forwards(call, {first, end - first}, zeros);
    });
  }

  float* at(const CallState& call, const Operand& sequence, int64_t step, Rows rows) const {
    return call.floats(sequence) + (step * count_ + rows.first) * sequence.stride;
  }

  void multiply(const CallState& call, const LeftRows& left) const {
    matrix_.multiply(call.shared, {&left, 1}, 0, matrix_.panel_count());
  }

  void run_forwards(const CallState& call, Rows rows, const float* zeros) const {
    const float *output = zeros, *cell = zeros;
    for (int64_t step = 0; step < steps_; ++step) {
      float* const gates = at(call, outputs[2], step, rows);
      const float* const projected = at(call, inputs[0], step, rows);
      multiply(call, {.a = output,
                      .stride = units_,
                      .count = rows.count,
                      .store = {.out = gates,
                                .out_stride = 4 * units_,
                                .residual = projected,
                                .residual_stride = 4 * units_}});
      const LstmCells next{rows.count,
                           units_,
                           gates,
                           cell,
                           at(call, outputs[1], step, rows),
                           at(call, outputs[0], step, rows)};
      kernels_.lstm(next);
      output = next.outputs;
      cell = next.cells;
    }
  }

  void run_backwards(const CallState& call, Rows rows, float* zeros) const {
    float* const cell_gradients = zeros + rows.count * units_;
    float* const recurrent = cell_gradients + rows.count * units_;
    for (int64_t step = steps_ - 1; step >= 0; --step) {
      float* const sum_gradients = at(call, outputs[0], step, rows);
      kernels_.lstm_gradient(
          {{rows.count, units_, at(call, inputs[2], step, rows),
            step > 0 ? at(call, inputs[1], step - 1, rows) : zeros, at(call, inputs[1], step, rows)},
           step + 1 < steps_ ? recurrent : at(call, inputs[0], step, rows),
           cell_gradients,
           sum_gradients});
      if (step == 0) return;
      multiply(call, {.a = sum_gradients,
                      .stride = 4 * units_,
                      .count = rows.count,
                      .store = {.out = recurrent,
                                .out_stride = units_,
                                .residual = at(call, inputs[0], step - 1, rows),
                                .residual_stride = units_},
                      .next = {at(call, inputs[2], step - 1, rows), rows.count * 4 * units_ * kFloat}});
    }
  }

  UpdateKernels kernels_ = update_kernels();
  bool backwards_;
  int64_t steps_, count_, units_;
  PackedMatrix matrix_;
  int64_t tasks_;
};

}  // namespace

StepPtr make_lstm_step(Context& context, const ir::Node& node) {
  return std::make_unique<LstmStep>(context, node, is_composite(node, ir::CompositeFn::LstmGradient));
}

}  // namespace thaw::cpu
