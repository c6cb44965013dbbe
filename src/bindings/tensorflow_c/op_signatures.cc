#include "bindings/tensorflow_c/op_signatures.h"

#include <unordered_map>

#include "base/error.h"
#include "base/memory_limit.h"
#include "bindings/tensorflow_c/tensor.h"
#include "frontends/tensorflow/import/node_index.h"

namespace thaw::tensorflow_c {
namespace {

// Its first lines explain the form.
constexpr std::string_view kSignatures =
#include "op_signatures.inc"
    ;

// Each tensor takes memory here, but in a file a count takes only a few bytes.
constexpr int64_t kMaxListLength = 1 << 16;

// Removes the text up to the separator, and that too.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::unordered_map<std::string_view, std::string_view> lines_by_op() {
  std::unordered_map<std::string_view, std::string_view> lines;
  for (std::string_view rest = kSignatures; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    if (const std::string_view op = take_until(line, ' '); op != "#") lines.emplace(op, line);
  }
  return lines;
}

Argument parse_argument(std::string_view word) {
  Argument argument{.is_list = word.find('*') != std::string_view::npos,
                    .is_reference = word.starts_with('&')};
  word.remove_prefix(argument.is_reference);
  if (argument.is_list) argument.count_attribute = take_until(word, '*');
  if (word[0] > '9') argument.type_attribute = take_until(word, '=');
  if (!word.empty()) argument.type = {std::stoi(std::string(word))};
  return argument;
}

std::vector<Argument> parse_arguments(std::string_view words) {
  std::vector<Argument> arguments;
  while (!words.empty()) {
    if (const std::string_view word = take_until(words, ' '); !word.empty())
      arguments.push_back(parse_argument(word));
  }
  return arguments;
}

Types types_of(const Argument& argument, const tf::NodeDef& node) {
  const tf::Attribute* attribute = tf::find_attribute(node, argument.type_attribute);
  const Types stated = attribute ? attribute->types : Types();
  if (argument.is_list && argument.count_attribute.empty()) return stated;

  const tf::Attribute* counter = tf::find_attribute(node, argument.count_attribute);
  const int64_t count = !argument.is_list                       ? 1
                        : counter && !counter->integers.empty() ? counter->integers[0]
                                                                : 0;
  if (count < 0 || count > kMaxListLength)
    fail("{} has a list of {} tensors, and the limit is {}", quote(node.name), count, kMaxListLength);
  if (stated.empty() && argument.type.code == 0)
    fail("{} lacks the attribute {} of {}", quote(node.name), quote(argument.type_attribute), node.op);
  claim_memory(static_cast<double>(count * sizeof(tf::TfType)));
  return Types(count, stated.empty() ? argument.type : stated[0]);
}

}  // namespace

std::optional<OpSignature> signature_of(std::string_view op) {
  static const auto lines = lines_by_op();
  const auto found = lines.find(op);
  if (found == lines.end()) return {};
  std::string_view line = found->second;
  const std::string_view inputs = take_until(line, '>');
  return OpSignature{parse_arguments(inputs), parse_arguments(line)};
}

OpSignature signature_of(const tf::FunctionDef& function) {
  const auto convert = [&](const std::vector<tf::ArgDef>& definitions) {
    std::vector<Argument> arguments;
    for (const auto& [name, type, type_attribute, count_attribute, list_attribute] : definitions) {
      arguments.push_back({type, list_attribute.empty() ? type_attribute : list_attribute, count_attribute,
                           !list_attribute.empty() || !count_attribute.empty()});
      const auto fallback = function.default_attributes.find(type_attribute);
      if (fallback != function.default_attributes.end() && !fallback->second.types.empty())
        arguments.back().type = fallback->second.types[0];
    }
    return arguments;
  };
  return {convert(function.inputs), convert(function.outputs)};
}

Types types_of(const std::vector<Argument>& arguments, const tf::NodeDef& node) {
  Types types;
  for (const Argument& argument : arguments) {
    for (const tf::TfType type : types_of(argument, node))
      types.push_back(argument.is_reference ? tf::TfType{base_type(type).code + kReference} : type);
  }
  return types;
}

void infer_attributes(const Argument& argument, const Types& given, tf::NodeDef& node) {
  const bool is_mixed = argument.is_list && argument.count_attribute.empty();
  if (!argument.count_attribute.empty())
    node.attributes.emplace(argument.count_attribute, tf::Attribute{.integers = {std::ssize(given)}});
  if (!argument.type_attribute.empty() && !given.empty())
    node.attributes.emplace(argument.type_attribute,
                            tf::Attribute{.types = is_mixed ? given : Types{given[0]}});
}

}  // namespace thaw::tensorflow_c
