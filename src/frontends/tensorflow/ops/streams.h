#pragma once

// How tf.data's pipelines become code.
//
// A dataset exists only during import. Opening it gives a stream, which emits the code for one step: that
// yields one element or none. A stage wraps the step of the stage before, so reading a whole pipeline is one
// loop, and as in TensorFlow nothing is computed until a reader asks for it.

#include "frontends/tensorflow/import/context.h"

namespace thaw::tf {

// The changing values of a pipeline and its reader, which branches and loops pass along. They pass the
// model's cells along too, since a function may advance another iterator.
class Slots {
 public:
  explicit Slots(Context& context) : context(context) {}

  // Returns the position of the first.
  size_t add(const Values& initial);
  Value& operator[](size_t slot) { return values.at(slot); }

  void when(Value condition, FunctionRef<void()> action);
  void repeat_while(FunctionRef<Value()> condition, FunctionRef<void()> action);

  Context& context;
  Values values;
  std::shared_ptr<RandomPositions> random_positions;  // Null unless the reader restarts seeded ops.

 private:
  Values with_cells(const std::map<CellId, Value>& cells) const;
  void restore(const Values& all, const std::map<CellId, Value>& cells);
};

// Elements in slots, as a list for each of their parts.
class Buffer {
 public:
  Buffer(Slots& slots, const std::vector<TfType>& parts);

  Value size() const;
  Values at(Value position) const;
  Values lists() const;

  void push(const Values& element) const;
  void assign(const Values& lists) const;
  void clear() const;

 private:
  Slots* slots_;
  Values empty_;
  size_t first_;
};

using Sink = FunctionRef<void(const Values& element)>;

// Copies share their code: each stage holds its source twice, so deep copies would double at every stage.
class Stream {
 public:
  Stream() = default;
  Stream(std::function<Value()> is_done, std::function<void(Sink)> step)
      : code_(std::make_shared<Code>(Code{std::move(is_done), std::move(step)})) {}

  Value is_done() const { return code_->is_done(); }
  void step(Sink sink) const { code_->step(sink); }  // Only unless it is done.

 private:
  struct Code {
    std::function<Value()> is_done;
    std::function<void(Sink)> step;
  };
  std::shared_ptr<const Code> code_;
};

struct Dataset final : Resource {
  Dataset(std::vector<TfType> parts, std::function<Stream(Slots&)> open)
      : parts(std::move(parts)), open(std::move(open)) {}

  std::vector<TfType> parts;
  std::function<Stream(Slots&)> open;
};

// Moves elements to a new buffer until that has `most`, or there are no more.
Buffer read_up_to(Value most, const Stream& stream, const std::vector<TfType>& parts, Slots& slots);

// What makes it matter when, and how often, a stream is stepped.
struct Effects {
  bool reads_variables = false;  // Of those that some graph writes.
  bool changes_state = false;    // A variable, a table, another iterator or a seeded op.
};

// Of reading the stream to its end. This adds no code.
Effects effects_of(const Stream& stream, const std::vector<TfType>& parts, Slots& slots);

template <class T>
std::shared_ptr<T> resource_as(const Item& item, std::string_view what) {
  auto resource = std::dynamic_pointer_cast<T>(item.resource);
  if (!resource) unsupported("an input is not {} that the same call makes", what);
  return resource;
}

std::shared_ptr<const Dataset> dataset_of(const OpNode& node, int position = 0);

// Makes the resource's handle the node's first output.
Values give_handle(const OpNode& node, std::shared_ptr<Resource> resource);

// The function that an attribute names, with the values that it captures. Those follow the node's dataset and
// state.
class Callback {
 public:
  Callback(const OpNode& node, std::string_view key);

  // For a stage that has just been opened. Its seeded ops then belong to that reading.
  Callback opened_in(const Slots& slots) const;

  Items items(const Values& arguments) const;
  Values operator()(const Values& arguments) const;

  // Calls it with `count` slots and an element. Its first results replace those slots, and it returns the
  // rest.
  Values update(Slots& slots, size_t first, size_t count, const Values& element) const;

 private:
  Context& context_;
  Function& function_;
  Items captures_;
  std::string site_;
  std::shared_ptr<RandomPositions> random_positions_;
};

// The initial state of a scan or a reduction.
Values state_of(const OpNode& node);

}  // namespace thaw::tf
