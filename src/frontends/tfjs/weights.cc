#include "frontends/tfjs/weights.h"

#include <cmath>
#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "base/limits.h"
#include "io/file.h"
#include "io/foreign_files.h"

namespace thaw::tfjs {
namespace {

using keras::Object;

// A group's shards as one stream. An array may straddle two.
class Shards {
 public:
  explicit Shards(std::vector<std::string> paths) : paths_(std::move(paths)) {
    for (const std::string& path : paths_) {
      const std::optional<io::FileStamp> stamp = io::stamp_of(path);
      if (!stamp) fail("its shard {} is missing\ncopy the model's whole folder", quote(path));
      left_ += stamp->size;
    }
  }

  int64_t left() const { return left_; }

  void expect(int64_t count, size_t width, const std::string& name) const {
    if (count > left_ / static_cast<int64_t>(width))
      fail("its shards end before the weight {} does", quote(name));
  }

  void read(void* target, size_t count) {
    left_ -= static_cast<int64_t>(count);
    for (char* next = static_cast<char*>(target); count > 0;) {
      if (rest_.empty()) open_next();
      const size_t taken = rest_.copy(next, count);
      rest_.remove_prefix(taken);
      next += taken;
      count -= taken;
    }
  }

 private:
  void open_next() {
    if (opened_ == paths_.size()) io::fail_as_changed(paths_.back());
    rest_ = shard_ = io::read_file(paths_[opened_++]);
  }

  std::vector<std::string> paths_;
  size_t opened_ = 0;
  std::string shard_;
  std::string_view rest_;
  int64_t left_ = 0;
};

Tensor read_numbers(Shards& shards, DType dtype, const Shape& shape, const std::string& name) {
  shards.expect(element_count(shape), size_of(dtype), name);
  Tensor numbers(dtype == DType::Bool ? DType::U8 : dtype, shape);
  shards.read(numbers.bytes(), numbers.byte_size());
  return convert(numbers, dtype);
}

// Each has its length before it.
Tensor read_strings(Shards& shards, const Shape& shape, const std::string& name) {
  shards.expect(element_count(shape), sizeof(uint32_t), name);
  Tensor strings(DType::String, shape);
  for (std::string& text : strings.values<std::string>()) {
    const uint32_t length = read_numbers(shards, DType::U32, {}, name).item<uint32_t>();
    shards.expect(length, 1, name);
    text.resize(length);
    shards.read(text.data(), length);
  }
  return strings;
}

Tensor read_weight(Shards& shards, const Object& entry) {
  const std::string& name = entry["name"].text();
  const Shape shape = entry["shape"].integers();
  if (!is_static(shape) || shape.size() > kMaxRank) fail("the weight {} has no valid shape", quote(name));
  const DType dtype = keras::dtype_named(entry["dtype"]);
  if (dtype == DType::String) return read_strings(shards, shape, name);
  const Object& quantization = entry["quantization"];
  if (quantization.is_none()) return read_numbers(shards, dtype, shape, name);

  const DType stored = keras::dtype_named(quantization["dtype"]);
  if (stored == DType::F16) return convert(read_numbers(shards, stored, shape, name), dtype);
  if (stored != DType::U8 && stored != DType::U16)
    fail("the weight {} is quantised to {}", quote(name), name_of(stored));
  const double scale = quantization["scale"].real(), least = quantization["min"].real();
  Tensor values = convert(read_numbers(shards, stored, shape, name), DType::F64);
  for (double& value : values.values<double>())
    value = is_float(dtype) ? value * scale + least : std::floor(value * scale + least + 0.5);
  return convert(values, dtype);
}

}  // namespace

NamedWeights read_weights(const Object& manifest, FunctionRef<std::string(const std::string&)> admit) {
  NamedWeights weights;
  std::set<std::string> used;
  for (const Object& group : manifest.items()) {
    std::vector<std::string> paths;
    for (const Object& name : group["paths"].items()) {
      // Otherwise a small model could be read many times over.
      if (!used.insert(paths.emplace_back(admit(name.text()))).second)
        fail("it lists the shard {} twice", quote(name.text()));
    }
    Shards shards(paths);
    for (const std::string& path : paths) {
      constexpr int64_t kLargestStandIn = 1024;
      const int64_t size = io::stamp_of(path).value_or(io::FileStamp{}).size;
      if (size > 0 && size < kLargestStandIn) io::reject_stand_in(path, io::read_file(path));
    }
    for (const Object& entry : group["weights"].items())
      weights.emplace_back(entry["name"].text(), read_weight(shards, entry));
    if (shards.left() > 0)
      fail("its shards hold {} bytes more than its weights\nuse the shards that were saved with it",
           shards.left());
  }
  return weights;
}

}  // namespace thaw::tfjs
