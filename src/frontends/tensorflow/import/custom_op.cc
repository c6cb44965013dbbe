// A plug-in's op as a Host op: the C++ side of thaw/plugin.h.

#include "frontends/tensorflow/import/custom_op.h"

#include <list>

#include "frontends/tensorflow/import/context.h"
#include "ir/text.h"
#include "thaw/plugin.h"

namespace thaw::tf {
namespace {

using Types = std::vector<ir::Type>;

static_assert(THAW_BOOL == static_cast<int>(DType::Bool) + 1 &&
              THAW_STRING == static_cast<int>(DType::String) + 1);
thaw_dtype to_c(DType dtype) { return static_cast<thaw_dtype>(static_cast<int>(dtype) + 1); }

std::vector<thaw_string> to_c(std::span<const std::string> strings) {
  std::vector<thaw_string> views;
  for (const std::string& text : strings) views.push_back({text.c_str(), text.size()});
  return views;
}

template <class T>
const T* data_or_null(const std::vector<T>& values) {
  return values.empty() ? nullptr : values.data();
}

// Owns what its view points to, and so stays in place.
class CAttribute {
 public:
  explicit CAttribute(const Attribute& attribute)
      : integers_(attribute.integers),
        floats_(attribute.floats),
        texts_(attribute.strings),
        strings_(to_c(texts_)) {
    integers_.insert(integers_.end(), attribute.booleans.begin(), attribute.booleans.end());
    for (const TfType type : attribute.types)
      integers_.push_back(type.dtype() ? to_c(*type.dtype()) : THAW_UNKNOWN_DTYPE);
    if (attribute.shapes.size() == 1 && attribute.shapes[0]) integers_ = *attribute.shapes[0];
    view = {std::max({integers_.size(), floats_.size(), strings_.size()}), data_or_null(integers_),
            data_or_null(floats_), data_or_null(strings_)};
  }
  CAttribute(const CAttribute&) = delete;
  CAttribute& operator=(const CAttribute&) = delete;

  thaw_attribute view;

 private:
  std::vector<int64_t> integers_;
  std::vector<float> floats_;
  std::vector<std::string> texts_;
  std::vector<thaw_string> strings_;
};

using CAttributes = std::map<std::string, CAttribute, std::less<>>;

class Call : thaw_op_call {
 public:
  Call(const thaw_op& op, const CAttributes& attributes)
      : thaw_op_call{0, nullptr, find_attribute, on_add_output, on_allocate, on_fail},
        op_(op),
        attributes_(attributes) {}

  Types infer(std::span<const ir::Type> operands) {
    for (const ir::Type& type : operands) {
      if (type.is_list()) unsupported("a custom op cannot take a list");
      inputs_.push_back({nullptr, to_c(type.dtype), type.rank(), type.shape.data()});
    }
    invoke(op_.infer);
    return std::move(types_);
  }

  std::vector<Tensor> compute(std::span<const Tensor> operands) {
    for (const Tensor& x : operands) {
      thaw_tensor view{nullptr, to_c(x.dtype()), x.rank(), x.shape().data(), x.bytes(), x.byte_size()};
      if (x.dtype() == DType::String) {
        view.data = input_strings_.emplace_back(to_c(x.values<std::string>())).data();
        view.byte_size = x.size() * sizeof(thaw_string);
      }
      inputs_.push_back(view);
    }
    is_computing_ = true;
    invoke(op_.compute);
    auto strings = output_strings_.begin();
    for (Tensor& output : outputs_) {
      if (output.dtype() != DType::String) continue;
      const thaw_string* view = (strings++)->data();
      for (std::string& text : output.values<std::string>()) {
        if (view->size > 0) text.assign(view->data, view->size);
        ++view;
      }
    }
    return std::move(outputs_);
  }

 private:
  void invoke(void (*function)(thaw_op_call*)) {
    input_count = inputs_.size();
    inputs = inputs_.data();
    function(this);
    if (failure_) std::rethrow_exception(failure_);
  }

  // No exception may pass through the plug-in, so the first is kept until it returns.
  static void* guarded(thaw_op_call* c_call, FunctionRef<void*(Call&)> action) {
    auto& call = *static_cast<Call*>(c_call);
    try {
      return call.failure_ ? nullptr : action(call);
    } catch (...) {
      call.failure_ = std::current_exception();
      return nullptr;
    }
  }

  void* add(thaw_dtype dtype, int rank, const int64_t* sizes) {
    if (dtype < THAW_BOOL || dtype > THAW_STRING || rank < 0 || (rank > 0 && !sizes))
      thaw::fail("the plug-in gave an output no valid dtype or rank");
    const ir::Type& type =
        types_.emplace_back(ir::Type{static_cast<DType>(dtype - 1), Shape(sizes, sizes + rank)});
    if (std::ranges::any_of(type.shape, [](int64_t size) { return size < kUnknown; }))
      thaw::fail("the plug-in gave an output a negative size");
    if (!is_computing_) return this;
    Tensor& output = outputs_.emplace_back(Tensor::zeros(type.dtype, type.shape));
    if (type.dtype == DType::String) return output_strings_.emplace_back(output.size() + 1).data();
    return output.size() > 0 ? static_cast<void*>(output.bytes()) : this;  // Null would mean failure.
  }

  static const thaw_attribute* find_attribute(thaw_op_call* call, const char* name) {
    const CAttributes& attributes = static_cast<Call*>(call)->attributes_;
    const auto found = attributes.find(name);
    return found == attributes.end() ? nullptr : &found->second.view;
  }
  static void* on_add_output(thaw_op_call* call, thaw_dtype dtype, int rank, const int64_t* shape) {
    return guarded(call, [&](Call& self) { return self.add(dtype, rank, shape); });
  }
  static char* on_allocate(thaw_op_call* call, size_t size) {
    return static_cast<char*>(
        guarded(call, [&](Call& self) -> void* { return self.scratch_.emplace_back(size, '\0').data(); }));
  }
  static void on_fail(thaw_op_call* call, const char* message) {
    guarded(call, [&](Call&) -> void* { thaw::fail("{}", message ? message : "the plug-in has failed"); });
  }

  const thaw_op& op_;
  const CAttributes& attributes_;
  bool is_computing_ = false;
  std::exception_ptr failure_;
  std::vector<thaw_tensor> inputs_;
  Types types_;
  std::vector<Tensor> outputs_;
  std::list<std::vector<thaw_string>> input_strings_, output_strings_;
  std::list<std::string> scratch_;
};

}  // namespace

Values lower_custom_op(const OpNode& node) {
  const thaw_op* op = node.scope().context.library.file().custom_ops.at(node.op());
  const auto attributes = std::make_shared<CAttributes>();
  for (const auto& [name, attribute] : node.scope().node.attributes) attributes->emplace(name, attribute);

  const Values inputs = node.inputs();
  Types operands;
  for (const Value input : inputs) operands.push_back(input.type());
  // Later nodes are built on these, so the plug-in is held to them.
  const Types promised = Call(*op, *attributes).infer(operands);

  const auto infer = [=](std::span<const ir::Type> known) {
    Types types = Call(*op, *attributes).infer(known);
    if (!std::ranges::equal(promised, types, ir::covers))
      fail("the plug-in inferred {}, and later {}", ir::to_string(promised), ir::to_string(types));
    return types;
  };
  const auto compute = [op, attributes, count = promised.size()](std::span<const Tensor> arguments) {
    std::vector<Tensor> outputs = Call(*op, *attributes).compute(arguments);
    if (outputs.size() != count)
      fail("the plug-in inferred {} output(s), but computed {}", count, outputs.size());
    return outputs;
  };
  using Effect = ir::Host::Effect;
  return ir::emit(
      ir::Host{"plug-in " + node.op(), infer, compute, op->is_stateful ? Effect::Writes : Effect::None},
      inputs);
}

}  // namespace thaw::tf
