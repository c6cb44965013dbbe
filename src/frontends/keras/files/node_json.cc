#include "frontends/keras/files/node_json.h"

#include "base/error.h"
#include "frontends/keras/layers/call.h"
#include "frontends/keras/python/json.h"
#include "frontends/tensorflow/files/tensor_proto.h"

namespace thaw::keras {
namespace {

// Base64 or, in old files, the bytes as numbers.
std::string bytes_from_json(const Object& bytes) {
  if (!bytes.is<List>()) return from_base64(bytes.text());
  const Shape codes = bytes.integers();
  return {codes.begin(), codes.end()};
}

// Infinities are written as text.
float float_from_json(const Object& number) {
  return static_cast<float>((number.is<std::string>() ? parse_json(number.text()) : number).real());
}

tf::Attributes attributes_from_json(const Object& attributes);

void add_value(tf::Attribute& attribute, std::string_view kind, const Object& value) {
  if (kind == "s") attribute.strings.push_back(bytes_from_json(value));
  if (kind == "i") attribute.integers.push_back(integer_from_json(value));
  if (kind == "f") attribute.floats.push_back(float_from_json(value));
  if (kind == "b") attribute.booleans.push_back(value.flag());
  if (kind == "type") attribute.types.push_back(type_from_json(value));
  if (kind == "shape") attribute.shapes.push_back(shape_from_json(value));
  if (kind == "placeholder") attribute.placeholder = value.text();
  if (kind == "func")
    attribute.functions.push_back(
        {value["name"].text(), std::make_shared<tf::Attributes>(attributes_from_json(value["attr"]))});
}

tf::Attributes attributes_from_json(const Object& attributes) {
  tf::Attributes result;
  if (attributes.is_none()) return result;
  for (const auto& [name, given] : attributes.entries()) {
    tf::Attribute& attribute = result[name];
    for (const auto& [kind, value] : given.entries()) {
      add_value(attribute, kind, value);
      if (kind != "list") continue;
      for (const auto& [item_kind, items] : value.entries()) {
        for (const Object& item : items.items()) add_value(attribute, item_kind, item);
      }
    }
  }
  return result;
}

}  // namespace

tf::NodeDef node_from_json(const Object& node) {
  tf::NodeDef result{
      .name = node["name"].text(), .op = node["op"].text(), .attributes = attributes_from_json(node["attr"])};
  for (const Object inputs = node["input"].otherwise(List()); const Object& input : inputs.items())
    result.inputs.push_back(input.text());
  return result;
}

tf::TfType type_from_json(const Object& type) {
  // By their numbers in TensorFlow's DataType.
  constexpr std::string_view kNames[] = {"INVALID",    "FLOAT",  "DOUBLE",    "INT32",   "UINT8",   "INT16",
                                         "INT8",       "STRING", "COMPLEX64", "INT64",   "BOOL",    "QINT8",
                                         "QUINT8",     "QINT32", "BFLOAT16",  "QINT16",  "QUINT16", "UINT16",
                                         "COMPLEX128", "HALF",   "RESOURCE",  "VARIANT", "UINT32",  "UINT64"};
  if (type.is_number()) return tf::type_from(type.integer());
  for (const std::string_view& name : kNames) {
    if (type.equals("DT_" + std::string(name))) return tf::type_from(&name - kNames);
  }
  unsupported("the type {} is not supported", quote(type.text()));
}

PartialShape shape_from_json(const Object& shape) {
  if (field_of(shape, "unknownRank").otherwise(false).flag()) return {};
  Shape sizes;
  for (const Object axes = shape["dim"].otherwise(List()); const Object& axis : axes.items())
    sizes.push_back(std::max(integer_from_json(axis["size"].otherwise(0)), kUnknown));
  return sizes;
}

int64_t integer_from_json(const Object& number) {
  return (number.is<std::string>() ? parse_json(number.text()) : number).integer();
}

Object field_of(const Object& message, std::string_view camel_case) {
  return message[camel_case].otherwise(message[snake_case(camel_case)]);
}

}  // namespace thaw::keras
