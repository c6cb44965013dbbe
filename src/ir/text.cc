#include "ir/text.h"

#include <cctype>

#include "base/convert.h"
#include "base/error.h"
#include "ir/state.h"

namespace thaw::ir {
namespace {

// Unlike a shape's text, this keeps -1 as it is.
template <class T>
std::string list(const std::vector<T>& values) {
  std::string text;
  for (T value : values) text += (text.empty() ? "" : ",") + std::to_string(value);
  return '[' + text + ']';
}

std::string flag(bool set, std::string_view name) { return set ? ' ' + std::string(name) : ""; }

template <class Enum>
std::string choice(Enum value, std::initializer_list<std::string_view> names) {
  return flag(true, names.begin()[static_cast<int>(value)]);
}

std::string text_of(const Window& window) {
  return fmt::format(" strides={} dilations={} pad={}", list(window.strides), list(window.dilations),
                     window.same ? "same" : list(window.pad_before) + list(window.pad_after));
}

std::string text_of(const Conv& conv) {
  return fmt::format("{} groups={}", text_of(conv.window), conv.groups);
}

std::string text_of(const Pool& pool) {
  return fmt::format(" {} size={}{}", name_of(pool.fn), list(pool.size), text_of(pool.window));
}

std::string attributes(const Op& op) {
  switch (op.kind()) {
    case Kind::Cast: return flag(true, name_of(op.get<Cast>().dtype));
    case Kind::Bitcast: return flag(true, name_of(op.get<Bitcast>().dtype));
    case Kind::Transpose: return ' ' + list(op.get<Transpose>().permutation);
    case Kind::Slice: return " steps=" + list(op.get<Slice>().steps);
    case Kind::UpdateSlice: return " steps=" + list(op.get<UpdateSlice>().steps);
    case Kind::Concat: return fmt::format(" axis={}", op.get<Concat>().axis);
    case Kind::Pad: return choice(op.get<Pad>().mode, {"constant", "reflect", "symmetric"});
    case Kind::Gather:
      return fmt::format(" axis={} batch_dims={}", op.get<Gather>().axis, op.get<Gather>().batch_dims);
    case Kind::Scatter: {
      const auto& [combine, skip_negative] = op.get<Scatter>();
      return flag(true, combine ? name_of(*combine) : "replace") + flag(skip_negative, "skip_negative");
    }
    case Kind::Reduce: {
      const auto& [fn, axes, keep_dims] = op.get<Reduce>();
      return fmt::format(" {} axes={}{}", name_of(fn), list(axes), flag(keep_dims, "keep_dims"));
    }
    case Kind::ArgReduce:
      return fmt::format(" {} axis={}", op.get<ArgReduce>().largest ? "max" : "min",
                         op.get<ArgReduce>().axis);
    case Kind::Cumulative: {
      const auto& [fn, axis, exclusive, reverse] = op.get<Cumulative>();
      return fmt::format(" {} axis={}{}{}", name_of(fn), axis, flag(exclusive, "exclusive"),
                         flag(reverse, "reverse"));
    }
    case Kind::Sort: return flag(op.get<Sort>().descending, "descending");
    case Kind::MatMul:
      return flag(op.get<MatMul>().transpose_a, "transpose_a") +
             flag(op.get<MatMul>().transpose_b, "transpose_b");
    case Kind::Conv: return text_of(op.get<Conv>());
    case Kind::ConvTranspose: return text_of(op.get<ConvTranspose>().forward);
    case Kind::ConvFilterGrad: return text_of(op.get<ConvFilterGrad>().forward);
    case Kind::Pool: return text_of(op.get<Pool>());
    case Kind::PoolGrad: return text_of(op.get<PoolGrad>().forward);
    case Kind::Dilate: return text_of(op.get<Dilate>().window);
    case Kind::Resample:
      return choice(op.get<Resample>().method, {"nearest", "linear"}) +
             choice(op.get<Resample>().grid, {"legacy", "align_corners", "half_pixel"});
    case Kind::Composite: return flag(true, name_of(op.get<Composite>().fn));
    case Kind::ReadVar: return ' ' + quote(op.get<ReadVar>().variable->name());
    case Kind::WriteVar: return ' ' + quote(op.get<WriteVar>().variable->name());
    case Kind::Random:
      return choice(op.get<Random>().distribution, {"uniform", "normal", "truncated_normal", "bits"});
    case Kind::Check: return ' ' + quote(op.get<Check>().message);
    case Kind::ListSet: return flag(op.get<ListSet>().grow, "grow");
    case Kind::Host: return ' ' + op.get<Host>().id.name;
    default: return "";
  }
}

std::string element_text(const Tensor& tensor, int64_t position) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::String) return quote(tensor.data<std::string>()[position]);
  if (dtype == DType::List) return "list";
  const Tensor element = [&] {
    Tensor copy(dtype, {});
    std::copy_n(tensor.bytes() + position * size_of(dtype), size_of(dtype), copy.bytes());
    return copy;
  }();
  if (dtype == DType::Bool) return element.item<bool>() ? "true" : "false";
  if (dtype == DType::U64) return std::to_string(element.item<uint64_t>());
  if (is_integer(dtype)) return std::to_string(to_integers(element)[0]);
  if (is_float(dtype)) return fmt::format("{:g}", to_doubles(element)[0]);
  const Tensor parts(DType::F64, {2}, convert(element, DType::C128).storage());
  return fmt::format("{:g}{:+g}j", parts.data<double>()[0], parts.data<double>()[1]);
}

constexpr int64_t kShownElements = 8;

// Values are numbered through all regions. Captures go by their outer names, and small constants by value.
class Printer {
 public:
  std::string print(const Graph& graph) {
    print_region("graph", graph, {}, 0);
    return std::move(text_);
  }

 private:
  using Names = std::vector<std::string>;

  static std::string joined(const Names& names) {
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
    return text;
  }

  static Names look_up(const Names& names, std::span<const Value> values) {
    Names found;
    for (Value value : values) found.push_back(names[value.id()]);
    return found;
  }

  // Names the value, and returns its declaration.
  std::string declare(Value value, Names& names) {
    names[value.id()] = fmt::format("%{}", next_name_++);
    return names[value.id()] + ": " + to_string(value.type());
  }

  void line(int depth, const std::string& content) { text_.append(2 * depth, ' ').append(content) += '\n'; }

  void print_region(std::string_view title, const Graph& graph, const Names& captures, int depth) {
    Names names(graph.value_count), params;
    const size_t own = graph.params.size() - captures.size();
    for (size_t i = 0; i < own; ++i) params.push_back(declare(graph.params[i], names));
    for (size_t i = 0; i < captures.size(); ++i) names[graph.params[own + i].id()] = captures[i];

    line(depth, fmt::format("{}({}) {{", title, joined(params)));
    for (size_t i = graph.params.size(); i < graph.nodes.size(); ++i)
      print_node(*graph.nodes[i], names, depth + 1);
    line(depth + 1, "return " + joined(look_up(names, graph.results)));
    line(depth, "}");
  }

  void print_node(const Node& node, Names& names, int depth) {
    const auto* constant = node.op.get_if<Const>();
    if (constant && constant->value.rank() <= 1 && constant->value.size() <= kShownElements) {
      names[node.first_value_id] = summarize(constant->value);
      return;
    }
    Names results;
    for (int i = 0; i < node.types.size(); ++i) results.push_back(declare(node.result(i), names));
    line(depth,
         fmt::format("{}{}{} ({}){}", joined(results), results.empty() ? "" : " = ", to_string(node.op),
                     constant ? summarize(constant->value) : joined(look_up(names, node.operands())),
                     node.origin ? "  # " + quote(node.origin->name) : ""));
    for (int i = 0; i < node.regions.size(); ++i) {
      const std::string_view title = node.kind() == Kind::If      ? (i == 0 ? "then" : "else")
                                     : node.kind() == Kind::While ? (i == 0 ? "condition" : "body")
                                                                  : "definition";
      print_region(title, *node.regions[i], look_up(names, node.captures(i)), depth + 1);
    }
  }

  std::string text_;
  int next_name_ = 0;
};

}  // namespace

std::string to_string(const Op& op) {
  if (const auto* unary = op.get_if<Unary>()) return std::string(name_of(unary->fn));
  if (const auto* binary = op.get_if<Binary>()) return std::string(name_of(binary->fn));
  if (const auto* compare = op.get_if<Compare>()) return std::string(name_of(compare->fn));
  std::string name;
  for (char letter : name_of(op.kind())) {
    if (std::isupper(letter) && !name.empty()) name += '_';
    name += static_cast<char>(std::tolower(letter));
  }
  return name + attributes(op);
}

std::string summarize(const Tensor& tensor) {
  std::string text;
  for (int64_t i = 0; i < std::min(tensor.size(), kShownElements); ++i) {
    text += (i > 0 ? " " : "") + element_text(tensor, i);
  }
  if (tensor.size() > kShownElements) text += " ...";
  return tensor.rank() == 0 ? text : '[' + text + ']';
}

std::string to_string(std::span<const Type> types) {
  std::string text;
  for (const Type& type : types) text += (text.empty() ? "" : ", ") + to_string(type);
  return text;
}

std::string to_string(const Graph& graph) { return Printer().print(graph); }

}  // namespace thaw::ir
