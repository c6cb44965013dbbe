#include "tools/check/case_folder.h"

#include <charconv>
#include <cmath>
#include <filesystem>

#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "io/file.h"
#include "io/npy.h"
#include "io/values.h"
#include "tools/check/json.h"

namespace thaw::tools {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCaseFile = "case.json";
constexpr const char* kTfOpTestsModel = "frozen_model.pb";

// In the names of TFOpTests' files for intermediates, this stands for a slash.
constexpr std::string_view kSlash = "____";

// Eight decimals call for an absolute tolerance.
constexpr Tolerance kTextTolerance{
    .rtol = 1e-4, .atol = 1e-5, .scaled_atol = 1e-5, .outliers_count = true, .untyped = true};

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

template <class T>
bool parse_whole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

// "split.1" is "split:1", and "split" is "split:0".
std::string tensor_of_stem(const std::string& stem) {
  const size_t dot = stem.rfind('.');
  unsigned port = 0;
  const bool has_port = dot != std::string::npos && parse_whole(std::string_view(stem).substr(dot + 1), port);
  return fmt::format("{}:{}", has_port ? stem.substr(0, dot) : stem, port);
}

Case read_tfoptests_case(const fs::path& folder) {
  Case result{.model = {.path = folder / kTfOpTestsModel}, .tolerance = kTextTolerance};
  for (const fs::path& file : fs::recursive_directory_iterator(folder)) {
    if (file.extension() != ".csv") continue;
    const fs::path stem = fs::path(file).replace_extension();
    const std::string name = stem.lexically_relative(folder).replace_extension();
    if (stem.extension() == ".placeholder") result.feeds.stems[name] = stem;
    if (stem.extension() == ".prediction") result.expected.stems[tensor_of_stem(name)] = stem;
    if (stem.extension() == ".prediction_inbw") {
      result.intermediates.stems[tensor_of_stem(replace_all(name, kSlash, "/"))] = stem;
    }
  }
  return result;
}

Case read_own_case(const fs::path& folder) {
  const Recording recording = read_case_json(folder / kCaseFile);
  const auto optional_file = [&](const char* name) {
    return is_there(folder / name) ? folder / name : fs::path();
  };
  Case result{.model = recording.model,
              .feeds = {.npz = optional_file("feeds.npz")},
              .expected = {.npz = folder / "expected.npz"},
              .intermediates = {.npz = optional_file("intermediates.npz")},
              .tolerance = recording.tolerance};
  result.model.path = folder / result.model.path;
  if (std::string& checkpoint = result.model.options.checkpoint; !checkpoint.empty())
    checkpoint = folder / checkpoint;
  return result;
}

// Integers and booleans are written as decimals too.
template <class T>
Tensor parse_values(const std::vector<std::string>& lines, const std::string& path) {
  Tensor values(dtype_of<T>, {static_cast<int64_t>(lines.size())});
  T* value = values.data<T>();
  for (const std::string& line : lines) {
    std::string_view text = line == "True" ? "1" : line == "False" ? "0" : std::string_view(line);
    const size_t last = text.find_last_not_of('0');
    if (last != text.npos && last > 0 && text[last] == '.') text = text.substr(0, last);
    if (!parse_whole(text, *value++)) {
      fail("{} holds {}, which is not {}", quote(path), quote(line.substr(0, 40)),
           std::is_integral_v<T> ? "an integer of the input's type" : "one number");
    }
  }
  return values;
}

std::vector<std::string> lines_of(const std::string& path) { return split(io::read_text_file(path), '\n'); }

// Floats keep all their digits, so that nothing is lost to TFOpTests' usual eight decimals.
void write_text_tensor(const fs::path& stem, const Tensor& tensor) {
  std::string values, shape = tensor.rank() == 0 ? "0\n" : "";
  if (tensor.dtype() == DType::U64) {
    for (uint64_t value : tensor.values<uint64_t>()) values += fmt::format("{}\n", value);
  } else if (is_float(tensor.dtype())) {
    const bool wide = tensor.dtype() == DType::F64;
    for (double value : to_doubles(tensor)) values += fmt::format("{:.{}g}\n", value, wide ? 17 : 9);
  } else {
    for (int64_t value : to_integers(tensor)) values += fmt::format("{}\n", value);
  }
  for (int64_t size : tensor.shape()) shape += fmt::format("{}\n", size);
  fs::create_directories(stem.parent_path());
  io::write_file(stem.string() + ".csv", values);
  io::write_file(stem.string() + ".shape", shape);
}

}  // namespace

std::optional<Case> read_case_folder(const std::string& folder) {
  const fs::path path = folder;
  if (!is_there(path / kCaseFile) && !is_there(path / kTfOpTestsModel)) return std::nullopt;
  Case result = is_there(path / kCaseFile) ? read_own_case(path) : read_tfoptests_case(path);
  result.folder = folder;
  result.name = fs::canonical(path).filename();
  return result;
}

std::vector<Case> find_case_folders(const std::string& root) {
  if (!fs::is_directory(root)) return {};
  if (std::optional<Case> only = read_case_folder(root)) return {*only};
  std::map<std::string, Case> by_name;
  for (fs::recursive_directory_iterator entry(root), end; entry != end; ++entry) {
    if (!entry->is_directory()) continue;
    if (std::optional<Case> found = read_case_folder(entry->path())) {
      entry.disable_recursion_pending();
      found->name = entry->path().lexically_relative(root);
      by_name[found->name] = *found;
    }
  }
  std::vector<Case> cases;
  for (auto& [name, found] : by_name) cases.push_back(std::move(found));
  return cases;
}

NamedTensors read_stored(const StoredTensors& stored) {
  NamedTensors tensors = stored.npz.empty() ? NamedTensors() : io::read_npz(stored.npz);
  for (const auto& [name, stem] : stored.stems) tensors[name] = read_text_tensor(stem, DType::F64);
  return tensors;
}

Tensor read_text_tensor(const std::string& stem, DType dtype) {
  const std::string path = stem + ".csv";
  const std::vector<std::string> lines = lines_of(path);
  Shape shape = to_integers(parse_values<int64_t>(lines_of(stem + ".shape"), stem + ".shape"));
  if (shape == Shape{0} && lines.size() == 1) shape.clear();  // A scalar; with no values, an empty vector.
  if (!is_static(shape) || element_count(shape) != static_cast<int64_t>(lines.size())) {
    fail("{} has {} values, but its shape is {}", quote(path), lines.size(), to_string(shape));
  }
  if (is_float(dtype)) return convert(parse_values<double>(lines, path), dtype).reshaped(shape);
  const Tensor integers =
      dtype == DType::U64 ? parse_values<uint64_t>(lines, path) : parse_values<int64_t>(lines, path);
  return io::convert_losslessly(integers, dtype).reshaped(shape);
}

void write_case(const std::string& folder, const Recording& recording) {
  const fs::path path = folder;
  if (!recording.feeds.empty()) io::write_npz(path / "feeds.npz", recording.feeds);
  io::write_npz(path / "expected.npz", recording.expected);
  if (!recording.intermediates.empty()) io::write_npz(path / "intermediates.npz", recording.intermediates);
  io::write_file(path / kCaseFile, case_json(recording));
}

void write_tfoptests_case(const std::string& folder, const Recording& recording) {
  std::string dtypes;
  const auto is_writable = [](const Tensor& tensor) {
    return is_plain(tensor.dtype()) && !is_complex(tensor.dtype());
  };
  const auto write = [&](const std::string& stem, const char* role, const Tensor& tensor) {
    if (!is_writable(tensor)) {
      fail("TFOpTests' format cannot hold {}, which is {}\nrecord it in Thaw's format", quote(stem),
           type_text(tensor));
    }
    write_text_tensor(io::path_inside(folder, stem + role), tensor);
    dtypes += fmt::format("{} {}\n", stem, name_of(tensor.dtype()));
  };
  for (const auto& [name, tensor] : recording.feeds) {
    write(name.ends_with(":0") ? name.substr(0, name.size() - 2) : name, ".placeholder", tensor);
  }
  for (const auto& [name, tensor] : recording.expected) {
    const std::string node = name.substr(0, name.rfind(':'));
    write(tensor_of_stem(node) == name ? node : replace_all(name, ":", "."), ".prediction", tensor);
  }
  for (const auto& [name, tensor] : recording.intermediates) {
    if (is_writable(tensor))
      write(replace_all(replace_all(name, "/", kSlash), ":", "."), ".prediction_inbw", tensor);
  }
  io::write_file(fs::path(folder) / "dtypes", dtypes);
}

}  // namespace thaw::tools
