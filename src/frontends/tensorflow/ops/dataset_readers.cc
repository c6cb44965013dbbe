// Reducing a dataset, and iterating over it.

#include "frontends/tensorflow/ops/list_values.h"
#include "frontends/tensorflow/ops/random.h"
#include "frontends/tensorflow/ops/streams.h"

namespace thaw::tf {
namespace {

using namespace ir;

Values lower_reduce(const OpNode& node) {
  Slots slots(node.scope().context);
  slots.random_positions = std::make_shared<RandomPositions>(slots.context);
  const Callback function = Callback(node, "f").opened_in(slots);
  slots.add(state_of(node));
  const size_t count = slots.values.size();
  const Stream stream = dataset_of(node)->open(slots);
  slots.repeat_while(
      [&] { return ~stream.is_done(); },
      [&] { stream.step([&](const Values& element) { function.update(slots, 0, count, element); }); });
  slots.values.resize(count);
  return slots.values;
}

// An element or none, as a list for each part.
struct Optional final : Resource {
  explicit Optional(Values parts) : parts(std::move(parts)) {}

  Value size() const { return lists::length_of(parts[0]); }

  Values element(const std::string& otherwise) const {
    check(equal(size(), 1), otherwise);
    if (parts[0].type().form == Type::Form::BlankList) fail("{}", otherwise);
    Values element;
    for (const Value list : parts) element.push_back(lists::get(list, index(0)));
    return element;
  }

  Values parts;
};

// Unlike the other readers, TensorFlow's does not restart seeded ops.
Values lower_single_element(const OpNode& node) {
  const auto dataset = dataset_of(node);
  Slots slots(node.scope().context);
  return Optional(read_up_to(index(2), dataset->open(slots), dataset->parts, slots).lists())
      .element("the dataset must have one element");
}

// Between its reads the slots are kept in cells, which the model's own branches and loops pass along.
class Iterator final : public Resource {
 public:
  explicit Iterator(Context& context) : slots_(context) {}

  void start(Context& context, std::shared_ptr<const Dataset> dataset) {
    if (dataset_ || home_ != index(0).node->graph)
      unsupported("an iterator must be started once, where it is made");
    dataset_ = std::move(dataset);
    slots_.random_positions = std::make_shared<RandomPositions>(context);
    stream_ = dataset_->open(slots_);
    for (const Value initial : slots_.values) cells_.emplace_back(context).write(context, initial);
  }

  Optional advance(Context& context) {
    if (!dataset_) fail("the iterator has no dataset");
    slots_.values.clear();
    for (Cell& cell : cells_) slots_.values.push_back(cell.read(context));
    const Buffer next = read_up_to(index(1), stream_, dataset_->parts, slots_);
    for (size_t slot = 0; slot < cells_.size(); ++slot) cells_[slot].write(context, slots_[slot]);
    return Optional(next.lists());
  }

 private:
  const Graph* const home_ = index(0).node->graph;
  std::shared_ptr<const Dataset> dataset_;
  Slots slots_;
  Stream stream_;
  std::vector<Cell> cells_;
};

Iterator& iterator_of(const OpNode& node, int position = 0) {
  return *resource_as<Iterator>(node.scope().input(position), "an iterator");
}

Values lower_iterator(const OpNode& node) {
  give_handle(node, std::make_shared<Iterator>(node.scope().context));
  return {Value()};  // The deleter of the second version.
}

Values lower_make_iterator(const OpNode& node) {
  iterator_of(node, 1).start(node.scope().context, dataset_of(node));
  return {};
}

Values lower_next(const OpNode& node) {
  const Optional next = iterator_of(node).advance(node.scope().context);
  if (node.op().ends_with("AsOptional")) return give_handle(node, std::make_shared<Optional>(next));
  return next.element("the iterator has reached the end of its dataset");
}

const Optional* optional_of(const OpNode& node) {
  return dynamic_cast<const Optional*>(node.scope().input(0).resource.get());
}

Values lower_has_value(const OpNode& node) {
  if (!optional_of(node)) unsupported("only an iterator's optional can be asked whether it has a value");
  return {optional_of(node)->size() > 0};
}

// Other optionals come from the gradients of branches, and are simply their values.
Values lower_get_value(const OpNode& node) {
  if (const Optional* optional = optional_of(node)) return optional->element("the optional has no value");
  if (node.list("output_types").types.size() > 1)
    unsupported("an optional with several components is not supported");
  node.scope().outputs = {node.scope().input(0)};
  return {};
}

constexpr OpEntry kOps[] = {
    {"ReduceDataset", lower_reduce},
    {"DatasetToSingleElement", lower_single_element},
    {"AnonymousIterator AnonymousIteratorV3", lower_iterator},
    {"AnonymousIteratorV2", lower_iterator, "handle deleter"},
    {"DeleteIterator", [](const OpNode&) { return Values{}; }},
    {"MakeIterator", lower_make_iterator},
    {"IteratorGetNext IteratorGetNextSync IteratorGetNextAsOptional", lower_next},
    {"OptionalHasValue", lower_has_value},
    {"OptionalGetValue", lower_get_value},
};

}  // namespace

OpTable dataset_reader_ops() { return kOps; }

}  // namespace thaw::tf
