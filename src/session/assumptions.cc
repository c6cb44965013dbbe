#include "session/assumptions.h"

#include <cstring>
#include <utility>

#include "base/error.h"

namespace thaw::session {
namespace {

// As many elements as a shape, a list of axes or a table of paddings has.
constexpr int64_t kMaxSmallSize = 32;

// Fixing a flag removes the training branches, which lets layers fuse. Each one doubles the programs.
constexpr int kMaxFlags = 2;

bool are_equal(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.dtype() == DType::String) return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
  return a.size() == 0 || std::memcmp(a.bytes(), b.bytes(), a.byte_size()) == 0;
}

bool is_flag(const Tensor& value) { return value.dtype() == DType::Bool && value.rank() == 0; }

bool is_small_integers(const Tensor& value) {
  return (is_integer(value.dtype()) || value.dtype() == DType::Bool) && value.size() <= kMaxSmallSize;
}

void validate(const TensorSpec& spec, const Tensor& value) {
  if (!value.defined() || value.dtype() == DType::List) fail("input {} is given no tensor", quote(spec.name));
  if (spec.dtype && *spec.dtype != value.dtype()) {
    fail("input {} has dtype {}, but the model takes {}", quote(spec.name), name_of(value.dtype()),
         name_of(*spec.dtype));
  }
  if (!fits(spec, value.shape())) {
    fail("input {} has shape {}, but the model takes {}", quote(spec.name), to_string(value.shape()),
         to_string(*spec.shape));
  }
}

}  // namespace

bool fits(const TensorSpec& input, const Shape& shape) {
  const auto allows = [](int64_t declared, int64_t size) { return declared == kUnknown || declared == size; };
  return !input.shape || std::ranges::equal(*input.shape, shape, allows);
}

Assumptions::Assumptions(const frontend::EntryPoint& entry_point, const NamedTensors& feeds,
                         FeedShapes shapes) {
  std::map<std::string, std::string> names;  // By tensor.
  const bool fixes_flags =
      std::ranges::count_if(feeds, is_flag, &NamedTensors::value_type::second) <= kMaxFlags;
  for (const auto& [name, value] : feeds) {
    TensorSpec spec = entry_point.requirement_for(name);
    if (shapes == FeedShapes::Computable && !fits(spec, value.shape())) spec.shape.reset();
    validate(spec, value);
    Feed& feed = feeds_.emplace_back();
    feed.name = name;
    feed.type = {value.dtype(), spec.shape.value_or(Shape(value.rank(), kUnknown))};
    if (fixes_flags && is_flag(value)) feed.value = value.clone();
    if (const auto [first, is_new] = names.emplace(spec.tensor, name); !is_new) feed.twin = first->second;
  }
}

bool Assumptions::guesses() const {
  return level_ == Specialization::UnitSizes &&
         !std::ranges::all_of(feeds_, &ir::Type::is_static, &Feed::type);
}

bool Assumptions::raise(const NamedTensors& feeds) {
  level_ = static_cast<Specialization>(static_cast<int>(level_) + 1);
  bool has_changed = false;
  for (Feed& feed : feeds_) {
    const Tensor& value = feeds.at(feed.name);
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (const int64_t size = value.dim(axis); size == 1 || level_ >= Specialization::Shapes)
        has_changed |= std::exchange(feed.type.shape[axis], size) != size;
    }
    const bool is_fixed = level_ == Specialization::Everything ||
                          (level_ == Specialization::SmallIntegers && is_small_integers(value));
    if (is_fixed && !feed.value.defined()) {
      feed.value = value.clone();
      has_changed = true;
    }
  }
  return has_changed || guesses();
}

bool Assumptions::hold_for(const NamedTensors& feeds) const {
  const auto size_fits = [&](int64_t assumed, int64_t size) {
    return assumed == size || (assumed == kUnknown && (size != 1 || level_ == Specialization::Declared));
  };
  return std::ranges::equal(feeds_, feeds, [&](const Feed& feed, const NamedTensors::value_type& given) {
    const auto& [name, value] = given;
    return feed.name == name && value.defined() && feed.type.dtype == value.dtype() &&
           std::ranges::equal(feed.type.shape, value.shape(), size_fits) &&
           (!feed.value.defined() || are_equal(feed.value, value));
  });
}

std::vector<frontend::Feed> Assumptions::distinct_feeds() const {
  std::vector<frontend::Feed> distinct;
  for (const Feed& feed : feeds_) {
    if (feed.twin.empty()) distinct.push_back(feed);
  }
  return distinct;
}

std::vector<Tensor> Assumptions::arguments_from(const NamedTensors& feeds) const {
  std::vector<Tensor> arguments;
  arguments.reserve(feeds.size());
  auto feed = feeds_.begin();
  for (const auto& [name, value] : feeds) {
    if (!feed->twin.empty() && !are_equal(feeds.at(feed->twin), value)) {
      fail("{} and {} are one tensor, but are given different values\nfeed it once", quote(feed->twin),
           quote(name));
    }
    if (feed->twin.empty() && !feed->value.defined()) arguments.push_back(value);
    ++feed;
  }
  return arguments;
}

}  // namespace thaw::session
