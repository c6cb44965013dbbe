#include "frontends/tensorflow/import/storage.h"

#include "frontends/tensorflow/import/context.h"

namespace thaw::tf {
namespace {

bool may_match(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b,
                            [](int64_t x, int64_t y) { return x == y || x == kUnknown || y == kUnknown; });
}

Value truth(bool value) { return ir::constant(Tensor::scalar(value)); }

}  // namespace

Value Storage::is_initialized(Context& /*context*/) { return truth(true); }

ir::Type StoredTensor::type() const {
  const Checkpoint::Entry* entry = checkpoint_->find(key_);
  if (!entry) {
    fail("checkpoint {} has no tensor {}\ncheck that it belongs to this graph", quote(checkpoint_->prefix()),
         quote(key_));
  }
  if (entry->type.code != type_.code % 100) {
    fail("checkpoint {} holds {} as {}, but the graph wants {}", quote(checkpoint_->prefix()), quote(key_),
         entry->type.name(), type_.name());
  }
  if (!type_.dtype()) unsupported("{} has the type {}, which is not supported", quote(key_), type_.name());
  return {*type_.dtype(), slice_.empty() ? entry->shape : Shape(entry->shape.size(), kUnknown)};
}

Tensor StoredTensor::load() const {
  type();
  return checkpoint_->read(key_, slice_);
}

Value StoredTensor::read(Context& context) {
  if (context.mode != Mode::Analyse) return ir::constant(load());
  return ir::apply(ir::ReadVar{std::make_shared<ir::Variable>(key_, type())}, {});
}

void StoredTensor::write(Context& /*context*/, Value /*value*/, bool /*reshapes*/) {
  fail("{} is a restored tensor, not a variable", quote(key_));
}

DType ModelVariable::dtype() const {
  if (!type_.dtype())
    unsupported("variable {} has the type {}, which is not supported", quote(name_), type_.name());
  return *type_.dtype();
}

int64_t ModelVariable::element_count() const {
  const PartialShape shape = state_ ? state_->type().shape : declared_shape_;
  return shape ? std::max<int64_t>(thaw::element_count(*shape), 0) : 0;
}

void ModelVariable::create_state(const ir::Type& first_value) {
  const Shape shape = declared_shape_.value_or(Shape(first_value.rank(), kUnknown));
  state_ = std::make_shared<ir::Variable>(name_, ir::Type{dtype(), shape});
}

void ModelVariable::initialize(Tensor value) {
  create_state(ir::type_of(value));
  state_->write(std::move(value));
}

ir::Type ModelVariable::stored_type() const {
  const ir::Type type = stored_->type();
  if (declared_shape_ && !may_match(*declared_shape_, type.shape)) {
    fail(
        "variable {} has shape {}, but the checkpoint holds {}\ncheck that the checkpoint belongs to this "
        "graph",
        quote(name_), to_string(*declared_shape_), to_string(type.shape));
  }
  return type;
}

void ModelVariable::load(const Context& context) {
  if (!stored_) return;
  const ir::Type type = stored_type();
  if (!state_) create_state(type);
  if (context.mode == Mode::Analyse) return;
  state_->write(stored_->load());
  stored_ = nullptr;
}

bool ModelVariable::is_constant(const Context& context) {
  if (context.mode != Mode::Run || is_written_) return false;
  was_constant_ = true;
  return true;
}

Value ModelVariable::read(Context& context) {
  context.variables.insert(this);
  load(context);
  if (is_constant(context) && state_ && state_->is_initialized()) return context.stored(state_->read());
  if (state_ && (context.mode != Mode::Run || is_written_)) return ir::apply(ir::ReadVar{state_}, {});
  if (context.mode == Mode::Analyse && declared_shape_) {
    return ir::apply(ir::ReadVar{std::make_shared<ir::Variable>(name_, ir::Type{dtype(), *declared_shape_})},
                     {});
  }
  fail("variable {} has no value\n{}", quote(name_), advice_on_valueless_variables(context.library.file()));
}

void ModelVariable::write(Context& context, Value value, bool reshapes) {
  if (value.type().is_list() || value.dtype() != dtype()) {
    fail("variable {} is {}, but is given {}", quote(name_), name_of(dtype()), ir::to_string(value.type()));
  }
  load(context);
  if (!state_) create_state(value.type());
  if (context.mode == Mode::Run) {
    context.writes_variables = true;
    is_written_ = true;
    if (std::exchange(was_constant_, false)) context.outdates_programs = true;
  }

  const ir::Type& type = state_->type();
  if (reshapes && ir::join(type, value.type()) != type) {
    const bool has_value = state_->is_initialized();
    if (has_value && type.rank() != value.rank()) unsupported("variable {} changes its rank", quote(name_));
    auto widened = std::make_shared<ir::Variable>(name_, ir::Type{type.dtype, Shape(value.rank(), kUnknown)});
    if (has_value) widened->write(state_->read());
    state_ = std::move(widened);
    context.outdates_programs = true;
  } else if (!may_match(type.shape, value.shape())) {
    fail("variable {} has shape {}, but is given {}", quote(name_), to_string(type.shape),
         to_string(value.shape()));
  }
  ir::emit(ir::WriteVar{state_}, {value});
}

Value ModelVariable::is_initialized(Context& context) {
  if (stored_ || (state_ && state_->is_initialized())) return truth(true);
  if (is_constant(context) || !state_) return truth(false);
  return ir::apply(
      ir::Host{"is_initialized", [](std::span<const ir::Type>) { return std::vector{ir::Type{DType::Bool}}; },
               [state = state_](std::span<const Tensor>) {
                 return std::vector{Tensor::scalar(state->is_initialized())};
               },
               ir::Host::Effect::Reads},
      {});
}

Cell::Cell(Context& context) : id_(context.cell_count++, 0) {}

Value Cell::read(Context& context) {
  const auto found = context.cells.find(id_);
  if (found == context.cells.end()) fail("the array or temporary variable holds nothing here");
  return found->second;
}

void Cell::write(Context& context, Value value, bool /*reshapes*/) { context.cells[id_] = value; }

}  // namespace thaw::tf
