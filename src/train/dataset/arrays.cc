// IDX files and .npz archives, in which the words of an array's name tell its role. Others are passed over.

#include <cctype>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "frontends/common/names.h"
#include "io/idx.h"
#include "io/npy.h"
#include "train/dataset/stored.h"

namespace thaw::train {
namespace {

using Words = std::vector<std::string>;

// In lower case: "Train-images.idx3" is {"train", "images", "idx3"}, and "trainX" is {"train", "x"}.
Words words_of(const std::string& name) {
  std::string spaced;
  uint8_t previous = 0;
  for (const uint8_t letter : name) {
    if (std::islower(previous) && std::isupper(letter)) spaced += ' ';
    spaced += letter > 127 || std::isalnum(letter) ? static_cast<char>(std::tolower(letter)) : ' ';
    previous = letter;
  }
  return split(spaced, ' ');
}

struct ArrayName {
  explicit ArrayName(const std::string& name) {
    for (const std::string& word : words_of(name.ends_with(":0") ? name.substr(0, name.size() - 2) : name)) {
      const std::optional<DataPart> named = part_named(word);
      part = std::max(part, named.value_or(kTrainingPart));
      if (!named) words.push_back(word);
    }
  }

  bool says(std::initializer_list<std::string_view> any) const {
    return std::ranges::find_first_of(words, any) != words.end() && std::ranges::count(words, "names") == 0;
  }
  bool says_labels() const { return says({"y", "label", "labels", "target", "targets"}); }
  bool says_inputs() const { return says({"x", "image", "images", "inputs", "features", "data"}); }

  DataPart part = kTrainingPart;
  Words words;  // But for the part's.
};

struct ArrayRole {
  enum class Kind : uint8_t { None, Labels, Input };

  Kind kind = Kind::None;
  std::string input;
};

std::vector<ArrayRole> roles_of(const std::vector<ArrayName>& names, const DataOptions& options) {
  using Kind = ArrayRole::Kind;
  const auto input_named = [&](const ArrayName& name) -> std::string {
    for (const TensorSpec& input : options.inputs) {
      if (ArrayName(input.name).words == name.words) return input.name;
    }
    return "";
  };
  // A model may have an input for its labels, or one such as "target_item" that holds none.
  const bool has_plain_labels = std::ranges::any_of(
      names, [&](const ArrayName& name) { return name.says_labels() && input_named(name).empty(); });
  const auto is_labels = [&](const ArrayName& name) {
    if (!options.targets.empty()) return name.words == ArrayName(options.targets[0]).words;
    return name.says_labels() && !(has_plain_labels && !input_named(name).empty());
  };
  // If x_train is all there is, the model decides where it goes.
  std::set<std::string> named_inputs;
  bool are_usual = true;
  for (const ArrayName& name : names) {
    if (is_labels(name) || input_named(name).empty()) continue;
    named_inputs.insert(input_named(name));
    are_usual &= name.says_inputs();
  }
  const bool goes_by_inputs = named_inputs.size() > 1 || !are_usual;

  std::vector<ArrayRole> roles;
  for (const ArrayName& name : names) {
    const std::string input = goes_by_inputs ? input_named(name) : "";
    const bool is_input = goes_by_inputs ? !input.empty() : name.says_inputs() && !name.says_labels();
    roles.push_back({is_labels(name) ? Kind::Labels : is_input ? Kind::Input : Kind::None, input});
  }
  return roles;
}

StoredData sort_arrays(const std::vector<std::string>& names, const DataOptions& options,
                       FunctionRef<Column(size_t)> read) {
  const std::vector<ArrayName> parsed(names.begin(), names.end());
  const std::vector<ArrayRole> roles = roles_of(parsed, options);
  StoredData stored;
  for (size_t i = 0; i < names.size(); ++i) {
    StoredPart& part = stored.parts[parsed[i].part];
    const std::string source = quote(names[i]);
    const auto expect_no_rival = [&](const std::string& rival) {
      if (!rival.empty()) fail("{} and {} claim the same part of the data\nkeep one of them", rival, source);
    };
    if (roles[i].kind == ArrayRole::Kind::Labels) {
      expect_no_rival(part.labels_source);
      part.labels_source = source;
      part.labels = read(i).whole();
    } else if (roles[i].kind == ArrayRole::Kind::Input) {
      const auto rival = std::ranges::find(part.inputs, roles[i].input, &StoredInput::input);
      expect_no_rival(rival == part.inputs.end() ? "" : rival->source);
      part.inputs.push_back({source, roles[i].input, read(i)});
    }
  }
  return stored;
}

Column read_in_blocks(io::ArrayStream array) {
  constexpr int64_t kElementsAtOnce = 1 << 20;
  const Shape shape = array.shape();
  if (shape.empty() || element_count(shape) == 0) return Tensor::zeros(DType::F32, shape);  // To be refused.
  const int64_t rows = ceil_div(kElementsAtOnce, element_count(shape) / shape[0]);
  ColumnWriter column;
  for (int64_t left = shape[0]; left > 0; left -= rows) column.append(array.next(std::min(left, rows)));
  return std::move(column).finish();
}

}  // namespace

std::optional<DataPart> part_named(std::string word) {
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (word == "train" || word == "training") return kTrainingPart;
  if (word == "val" || word == "valid" || word == "validation") return kValidationPart;
  if (word == "test" || word == "testing" || word == "t10k") return kTestPart;
  return std::nullopt;
}

std::vector<std::string> idx_files_in(const std::string& folder) {
  // A file is often there both gzipped and unpacked.
  std::map<Words, std::set<std::string>> copies;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    Words words = words_of(name);
    if (!words.empty() && words.back() == "gz") words.pop_back();
    const auto idx =
        std::ranges::find_if(words, [](const std::string& word) { return word.starts_with("idx"); });
    const bool ends_as_idx = idx != words.end() && (idx + 1 == words.end() || words.back() == "ubyte" ||
                                                    words.back() == "int" || words.back() == "float");
    if (ends_as_idx && !name.starts_with('.') && !entry.is_directory()) copies[words].insert(entry.path());
  }
  if (error) fail("cannot read {}: {}", quote(folder), error.message());
  std::vector<std::string> paths;
  for (const auto& copy : copies) paths.push_back(*copy.second.begin());
  return paths;
}

StoredData read_idx_files(const std::vector<std::string>& paths) {
  std::vector<std::string> names;
  for (const std::string& path : paths) names.push_back(std::filesystem::path(path).filename());
  return sort_arrays(names, {}, [&](size_t i) { return Column(io::read_idx(paths[i])); });
}

StoredData read_archive(const std::string& path, const DataOptions& options) {
  if (options.targets.size() > 1) fail("--target names one array of a .npz, which may have several columns");
  const std::vector<std::string> names = io::npz_names(path);
  StoredData stored = sort_arrays(
      names, options, [&](size_t i) { return read_in_blocks(io::ArrayStream::of_npz(path, names[i])); });
  const auto lacks_labels = [](const StoredPart& part) { return !part.labels.defined(); };
  if (!options.targets.empty() && std::ranges::all_of(stored.parts, lacks_labels))
    fail("{} has no array {}\nit has {}", quote(path), quote(options.targets[0]),
         frontend::quoted_list(names, " and "));
  const auto lacks_inputs = [](const StoredPart& part) { return part.inputs.empty(); };
  if (!options.inputs.empty() && std::ranges::all_of(stored.parts, lacks_inputs)) {
    std::vector<std::string> inputs;
    for (const TensorSpec& input : options.inputs) inputs.push_back(input.name);
    fail(
        "no array in {} holds examples\nname its arrays x_train and y_train, or y_train and, as the model's "
        "inputs, {}",
        quote(path), frontend::quoted_list(inputs, " and "));
  }
  return stored;
}

}  // namespace thaw::train
