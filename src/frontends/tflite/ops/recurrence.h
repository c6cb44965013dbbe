#pragma once

// What recurrent ops share.

#include "frontends/tflite/products.h"

namespace thaw::tflite {

// Where an LSTM's operands are among a node's inputs. Gates come in the order input, forget, cell, output.
struct LstmInputs {
  int gates_from(int first) const { return first + (couples_gates ? 1 : 0); }
  int gate_count() const { return couples_gates ? 3 : 4; }

  int input_weights() const { return first; }
  int recurrent_weights() const { return first + 4; }
  int peepholes() const { return first + 8; }  // The cell's own gate has none.
  int biases() const { return first + 11; }
  int projection() const { return first + 15; }  // Its bias follows.

  int first;
  int state;           // The output's, and then the cell's.
  bool couples_gates;  // The input gate is then 1 less the forget gate, and has no operands.
};

inline constexpr int kLayerNorms = 20;  // Only a unidirectional LSTM may have them.

// The matrices [units, depth] at some inputs, side by side as [depth, count * units].
Weights joined_weights(const OpNode& node, int first, int count);
Value joined_vectors(const OpNode& node, int first, int count);

// Gate `position` of [batch, count * units].
Value gate_of(Value gates, int position, int count);

// Takes the states through x[time, ...], and returns what the first of them is after each step.
using RecurrentStep = FunctionRef<Values(Value x, const Values& states)>;
Value recur(Value x, Values& states, bool backwards, RecurrentStep step);

// 8-bit inputs, weights and outputs, with a 16-bit cell. From and to [time, batch, features].
Value integer_lstm(const OpNode& node, const LstmInputs& at, Value x);  // integer_lstm.cc

}  // namespace thaw::tflite
