#include "frontends/tensorflow/import/lowering.h"

#include "base/convert.h"
#include "frontends/tensorflow/import/context.h"

namespace thaw::tf {
namespace {

// The name that TensorFlow 2 gives to resources that are not to be shared.
constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

// One of the attribute's lists, not empty. Null if the attribute is missing but the caller has a fallback.
template <class T>
const std::vector<T>* values_of(const NodeDef& def, std::string_view key, std::vector<T> Attribute::* list,
                                bool has_fallback) {
  const Attribute* attribute = find_attribute(def, key);
  if (!attribute && has_fallback) return nullptr;
  if (!attribute) fail("the attribute {} is missing", quote(key));
  if ((attribute->*list).empty()) fail("the attribute {} has the wrong type", quote(key));
  return &(attribute->*list);
}

DType supported_dtype(TfType type) {
  if (!type.dtype()) unsupported("the type {} is not supported here", type.name());
  return *type.dtype();
}

}  // namespace

Item Context::dereference(const Item& item) {
  if (item.form != Item::Form::Reference) return item;
  return Item::tensor(static_cast<Storage&>(*item.resource).read(*this));
}

Obstacle Context::obstacle_in(const Items& items) {
  Obstacle result;
  for (const Item& item : items) result = obstacles.combine(result, item.obstacle);
  return result;
}

const Item& Scope::input(int position) const {
  if (position < 0 || position >= inputs.size()) fail("input {} is missing", position);
  return inputs[position];
}

std::shared_ptr<Storage> Scope::storage(int position) const {
  auto storage = std::dynamic_pointer_cast<Storage>(input(position).resource);
  if (!storage) fail("input {} is not a variable", position);
  return storage;
}

int OpNode::producer() const { return scope_.context.library.file().graph.producer; }

int OpNode::input_count() const { return static_cast<int>(scope_.inputs.size()); }

Value OpNode::input(int position) const {
  const Item item = scope_.context.dereference(scope_.input(position));
  if (item.form == Item::Form::Handle) unsupported("input {} is a resource handle, not a tensor", position);
  if (!item.is_tensor()) fail("input {} has no value", position);
  return item.value;
}

Values OpNode::inputs(int first) const { return inputs(first, input_count() - first); }

Values OpNode::inputs(int first, int count) const {
  Values values;
  for (int i = 0; i < count; ++i) values.push_back(input(first + i));
  return values;
}

const Tensor& OpNode::constant(int position) const {
  const Tensor* tensor = input(position).constant();
  if (!tensor) needs_static("input {} must be known before the run", position);
  return *tensor;
}

std::vector<int64_t> OpNode::constant_integers(int position) const { return to_integers(constant(position)); }

int64_t OpNode::constant_integer(int position) const {
  const std::vector<int64_t> values = constant_integers(position);
  if (values.size() != 1) fail("input {} has {} elements, but must have one", position, values.size());
  return values[0];
}

int64_t OpNode::integer(std::string_view key, std::optional<int64_t> fallback) const {
  const auto* values = values_of(def_, key, &Attribute::integers, fallback.has_value());
  return values ? values->front() : *fallback;
}

float OpNode::real(std::string_view key, std::optional<float> fallback) const {
  const auto* values = values_of(def_, key, &Attribute::floats, fallback.has_value());
  return values ? values->front() : *fallback;
}

bool OpNode::flag(std::string_view key, std::optional<bool> fallback) const {
  const auto* values = values_of(def_, key, &Attribute::booleans, fallback.has_value());
  return values ? values->front() : *fallback;
}

std::string OpNode::text(std::string_view key, std::optional<std::string_view> fallback) const {
  const auto* values = values_of(def_, key, &Attribute::strings, fallback.has_value());
  return values ? values->front() : std::string(*fallback);
}

DType OpNode::dtype(std::string_view key, std::optional<DType> fallback) const {
  const auto* values = values_of(def_, key, &Attribute::types, fallback.has_value());
  return values ? supported_dtype(values->front()) : *fallback;
}

PartialShape OpNode::shape(std::string_view key) const {
  const auto* values = values_of(def_, key, &Attribute::shapes, true);
  return values ? values->front() : PartialShape();
}

const Tensor& OpNode::tensor(std::string_view key) const {
  return values_of(def_, key, &Attribute::tensors, false)->front().get();
}

std::vector<DType> OpNode::dtypes(std::string_view key) const {
  std::vector<DType> result;
  for (const TfType type : list(key).types) result.push_back(supported_dtype(type));
  return result;
}

const Attribute& OpNode::list(std::string_view key) const {
  static const Attribute empty;
  const Attribute* attribute = find_attribute(def_, key);
  return attribute ? *attribute : empty;
}

NodeHome OpNode::home() const {
  if (def_.inlined_from) return *def_.inlined_from;
  const auto& calls = scope_.context.calls;
  return {calls.empty() ? "" : calls.back()->name, name()};
}

void OpNode::define_resource(FunctionRef<std::shared_ptr<Resource>()> make) const {
  Context& context = scope_.context;
  std::string shared_name = text("shared_name", "");
  if (shared_name.empty() || shared_name == kAnonymous) {
    const auto [function, own_name] = home();
    const bool is_global = function.empty() || flag("use_node_name_sharing", false);
    shared_name = is_global ? own_name : function + "/" + own_name;
  }
  // TensorFlow keeps resources of different types apart, even if they have one name.
  const bool is_variable = has_op(def_, "Variable VariableV2 VarHandleOp");
  const std::string key = fmt::format("{} {:?} {}", is_variable, text("container", ""), shared_name);
  scope_.outputs = {Item::handle(context.library.resource(key, make))};
}

std::shared_ptr<Resource> OpNode::resource(int position) const {
  const Item& item = scope_.input(position);
  if (!item.resource) unsupported("input {} is not a handle that the graph itself makes", position);
  return item.resource;
}

}  // namespace thaw::tf
