#include "io/example.h"

#include "base/error.h"
#include "io/wire.h"

namespace thaw::io {
namespace {

// The entries of the map that is the only field of the message in field `number`.
void for_each_entry(std::string_view message, int number, FeatureVisitor visit) {
  for (Fields holder(message); holder.next();) {
    if (holder.number() != number) continue;
    for (Fields entry(holder.bytes()); entry.next();) {
      if (entry.number() != 1) continue;
      std::string_view key, value;
      for (Fields part(entry.bytes()); part.next();) {
        if (part.number() <= 2) (part.number() == 1 ? key : value) = part.bytes();
      }
      visit(key, value);
    }
  }
}

}  // namespace

// Fields 1 to 3 are in the order of the kinds, and each holds its values in field 1.
Feature::Feature(std::string_view message, FeatureValues& pool) : values(&pool) {
  const auto end = [&] {
    return kind == Kind::Bytes   ? std::ssize(pool.bytes)
           : kind == Kind::Float ? std::ssize(pool.floats)
                                 : std::ssize(pool.integers);
  };
  for (Fields list(message); list.next();) {
    if (list.number() > 3) continue;
    if (const auto given = static_cast<Kind>(list.number()); given != kind) {
      kind = given;
      first = end();
    }
    for (Fields value(list.bytes()); value.next();) {
      if (value.number() != 1) continue;
      if (kind == Kind::Bytes) pool.bytes.push_back(value.bytes());
      if (kind == Kind::Float) value.append_to(pool.floats);
      if (kind == Kind::Int64) value.append_to(pool.integers);
    }
    size = end() - first;
  }
}

void for_each_feature(std::string_view example, FeatureVisitor visit) {
  try {
    for_each_entry(example, 1, visit);
  } catch (const Error& error) {
    fail("{} is not a serialized tf.Example: {}", quote(example.substr(0, 40)), error.what());
  }
}

void for_each_feature(std::string_view example, FeatureVisitor context, FeatureVisitor lists) {
  try {
    for_each_entry(example, 1, context);
    for_each_entry(example, 2, lists);
  } catch (const Error& error) {
    fail("{} is not a serialized tf.SequenceExample: {}", quote(example.substr(0, 40)), error.what());
  }
}

}  // namespace thaw::io
