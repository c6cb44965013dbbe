#include "tools/check/manifest.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <cmath>
#include <filesystem>
#include <set>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/memory_limit.h"
#include "base/text.h"
#include "io/file.h"
#include "tools/check/generators.h"
#include "tools/check/json.h"

namespace thaw::tools {
namespace {

namespace fs = std::filesystem;

using Pairs = std::vector<std::pair<YAML::Node, YAML::Node>>;

// Keys that steer tf2onnx's converter or its profilers, and say nothing about the answers.
constexpr std::string_view kIgnoredKeys[] = {
    "tf_min_version", "large_model", "run_tf_frozen", "converted_model", "skip_conversion",
    "use_custom_ops", "dequantize",  "ort_profile",   "tf_profile",      "structured_outputs"};

// Aliases let a short file describe endless or enormous values.
constexpr int kMaxDepth = 32;
constexpr size_t kMaxLiteralBytes = 16 << 20;

[[noreturn]] void malformed(const YAML::Node& node, const std::string& message) {
  throw YAML::Exception(node.Mark(), message);
}

// At a comma where a document should start, yaml-cpp finds empty documents without end.
class DocumentWatch : public YAML::EventHandler {
 public:
  static void check(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (DocumentWatch watch; parser.HandleNextDocument(watch);) {
    }
  }

 private:
  using Mark = const YAML::Mark&;
  using Text = const std::string&;

  void OnDocumentStart(Mark mark) override {
    if (std::exchange(position_, mark.pos) == mark.pos) throw YAML::Exception(mark, "this is out of place");
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  int position_ = -1;
};

// `merged_before` holds positions in the file. A mapping adds nothing the second time, and following it again
// could take time exponential in the depth.
Pairs merged_pairs(const YAML::Node& map, const std::string& what, int depth, std::set<int>& merged_before) {
  if (!map.IsMap()) malformed(map, what + " must be a mapping, with lines of the form \"key: value\"");
  if (depth > kMaxDepth) malformed(map, what + " merges itself");
  Pairs pairs;
  std::vector<YAML::Node> merged;
  std::set<std::string> seen;
  for (const auto& pair : map) {
    if (!pair.first.IsScalar()) malformed(pair.first, "a key in " + what + " is not a name");
    const std::string& key = pair.first.Scalar();
    if (!seen.insert(key).second)
      malformed(pair.first, fmt::format("{} occurs twice in {}", quote(key), what));
    if (key != "<<") {
      pairs.emplace_back(pair.first, pair.second);
    } else if (pair.second.IsSequence()) {
      for (const YAML::Node& item : pair.second) merged.push_back(item);
    } else {
      merged.push_back(pair.second);
    }
  }
  for (const YAML::Node& base : merged) {
    if (merged_before.contains(base.Mark().pos)) continue;
    for (const auto& pair : merged_pairs(base, what, depth + 1, merged_before)) {
      if (seen.insert(pair.first.Scalar()).second) pairs.push_back(pair);
    }
    merged_before.insert(base.Mark().pos);
  }
  return pairs;
}

// A mapping's pairs in order, with those that "<<" merges in. A null value stands for the default.
Pairs pairs_of(const YAML::Node& map, const std::string& what) {
  std::set<int> merged_before;
  return merged_pairs(map, what, 0, merged_before);
}

template <class T>
T value_of(const YAML::Node& node, const std::string& what, const char* kind) {
  T value{};
  if (!node.IsScalar() || !YAML::convert<T>::decode(node, value)) {
    malformed(node, fmt::format("{} must be {}", what, kind));
  }
  return value;
}

std::string text_of(const YAML::Node& node, const std::string& what) {
  return value_of<std::string>(node, what, "one piece of text");
}

bool flag_of(const YAML::Node& node, const std::string& what) {
  return value_of<bool>(node, what, "true or false");
}

int integer_of(const YAML::Node& node, const std::string& what) {
  return value_of<int>(node, what, "a whole number");
}

double tolerance_of(const YAML::Node& node, const std::string& what) {
  const double value = value_of<double>(node, what, "a number such as 0.001 or 1e-3");
  if (!std::isfinite(value) || value < 0) malformed(node, what + " must be finite and not negative");
  return value;
}

// A manifest that was written on Windows may have backslashes.
std::string path_of(const YAML::Node& node, const std::string& what) {
  std::string path = text_of(node, what);
  std::replace(path.begin(), path.end(), '\\', '/');
  return path;
}

std::vector<YAML::Node> items_of(const YAML::Node& node) {
  if (!node.IsSequence()) return {node};
  std::vector<YAML::Node> items;
  for (const YAML::Node& item : node) items.push_back(item);
  return items;
}

Shape shape_of(const YAML::Node& node, const std::string& what) {
  if (!node.IsSequence()) malformed(node, what + " must be a shape, such as [1, 224, 224, 3]");
  Shape shape;
  for (const YAML::Node& size : node) {
    shape.push_back(integer_of(size, "each size of " + what));
    if (shape.back() < 0)
      malformed(size, what + " has a negative size; an input to be generated needs them all");
  }
  return shape;
}

void append_json(const YAML::Node& node, std::string& json, int depth = 0) {
  if (depth > kMaxDepth || json.size() > kMaxLiteralBytes)
    malformed(node, "this value is too deep or too large");
  if (node.IsSequence()) {
    json += '[';
    for (const YAML::Node& item : node) {
      if (json.back() != '[') json += ',';
      append_json(item, json, depth + 1);
    }
    json += ']';
    return;
  }
  const std::string text = claimed(text_of(node, "a value, if not a list,"));
  const bool plain = node.Tag() != "!";
  bool flag = false;
  int64_t integer = 0;
  double number = 0;
  if (plain && YAML::convert<int64_t>::decode(node, integer)) {
    json += std::to_string(integer);
  } else if (plain && YAML::convert<double>::decode(node, number)) {
    json += fmt::format("{:.17e}", number);
  } else if (plain && text.size() > 1 && YAML::convert<bool>::decode(node, flag)) {
    json += flag ? "true" : "false";
  } else {
    json += json_string(text);
  }
}

std::string generator_of(const YAML::Node& node) {
  std::string name = text_of(node, "input_get");
  const std::vector<std::string> known = generator_names();
  if (std::find(known.begin(), known.end(), name) == known.end()) {
    malformed(node, fmt::format("there is no generator {}\nthere are {}", quote(name), join(known, ", ")));
  }
  return name;
}

class EntryReader {
 public:
  EntryReader(const std::string& manifest, std::vector<std::string>& notes)
      : manifest_(manifest), notes_(notes) {}

  Case read(const YAML::Node& name, const YAML::Node& settings) {
    case_.name = name.Scalar();
    case_.folder = fs::path(manifest_).parent_path();
    case_.tolerance = {.rtol = 0.01, .atol = 1e-6, .scaled_atol = 0};
    const std::string what = "entry " + quote(case_.name);
    if (settings.IsNull()) malformed(name, what + " has no settings; are they indented?");
    for (const auto& [key, value] : pairs_of(settings, what)) {
      if (!value.IsNull() && !read_source(key.Scalar(), value) && !read_data(key.Scalar(), value) &&
          !read_rule(key.Scalar(), value)) {
        note_unknown(key);
      }
    }

    if (case_.model.path.empty()) malformed(name, what + " has no \"model\"");
    if (case_.download.url.empty()) {
      case_.model.path = beside_manifest(case_.model.path);
      std::string& checkpoint = case_.model.options.checkpoint;
      if (!checkpoint.empty()) checkpoint = beside_manifest(checkpoint);
    }
    for (DescribedInput& input : case_.inputs) {
      if (input.literal.empty() && input.generator.empty()) input.generator = generator_;
      if (input.literal.empty() && input.generator.empty()) {
        malformed(name, fmt::format("{} has no \"input_get\" to make {} with", what, quote(input.name)));
      }
    }
    return case_;
  }

 private:
  std::string beside_manifest(const std::string& path) const { return fs::path(case_.folder) / path; }

  void note_unknown(const YAML::Node& key) {
    if (std::find(std::begin(kIgnoredKeys), std::end(kIgnoredKeys), key.Scalar()) != std::end(kIgnoredKeys))
      return;
    notes_.push_back(fmt::format("{}, line {}: the key {} means nothing, and is ignored", quote(manifest_),
                                 key.Mark().line + 1, quote(key.Scalar())));
  }

  bool read_source(const std::string& key, const YAML::Node& value) {
    if (key == "model") {
      case_.model.path = path_of(value, key);
    } else if (key == "checkpoint") {
      case_.model.options.checkpoint = path_of(value, key);
    } else if (key == "model_type") {
      // Among the formats that Thaw reads, the content decides.
      const std::string type = text_of(value, key);
      if (type == "keras" || type == "tfjs") {
        if (case_.unsupported.empty())
          case_.unsupported = fmt::format("Thaw does not read the {} format", type);
      }
    } else if (key == "url") {
      case_.download.url = text_of(value, key);
      if (case_.download.url.starts_with("module://"))
        case_.unsupported = "its url needs Python to be evaluated";
    } else if (key == "sha256") {
      std::string& sum = case_.download.sha256 = text_of(value, key);
      for (char& digit : sum) digit = static_cast<char>(std::tolower(static_cast<unsigned char>(digit)));
      if (sum.size() != 64 || sum.find_first_not_of("0123456789abcdef") != std::string::npos) {
        malformed(value, "sha256 must be 64 hexadecimal digits");
      }
    } else if (key == "tag") {
      case_.model.options.tags.emplace();
      for (const YAML::Node& item : items_of(value)) {
        for (const std::string& tag : split(text_of(item, key), ','))
          case_.model.options.tags->push_back(tag);
      }
    } else if (key == "signature_def") {
      case_.model.options.signature = text_of(value, key);
    } else if (key == "concrete_function") {
      case_.unsupported = "Thaw does not choose a function by concrete_function; name it with signature_def";
    } else {
      return false;
    }
    return true;
  }

  bool read_data(const std::string& key, const YAML::Node& value) {
    if (key == "feeds") {
      case_.feeds.npz = beside_manifest(path_of(value, key));
    } else if (key == "expected") {
      case_.expected.npz = beside_manifest(path_of(value, key));
    } else if (key == "input_get") {
      generator_ = generator_of(value);
    } else if (key == "inputs") {
      for (const auto& [name, description] : pairs_of(value, key)) read_input(name, description);
    } else if (key == "more_inputs") {
      for (const auto& [name, literal] : pairs_of(value, key)) {
        append_json(literal, case_.inputs.emplace_back(DescribedInput{.name = name.Scalar()}).literal);
      }
    } else if (key == "outputs") {
      for (const YAML::Node& item : items_of(value)) case_.outputs.push_back(text_of(item, "each output"));
    } else {
      return false;
    }
    return true;
  }

  bool read_rule(const std::string& key, const YAML::Node& value) {
    const std::pair<const char*, double*> numbers[] = {
        {"rtol", &case_.tolerance.rtol}, {"atol", &case_.tolerance.atol}, {"ptol", &case_.tolerance.ptol}};
    const std::pair<const char*, bool*> flags[] = {{"disabled", &case_.disabled},
                                                   {"check_only_shape", &case_.tolerance.only_shape},
                                                   {"skip_tensorflow", &case_.skip_tensorflow},
                                                   {"force_input_shape", &case_.force_input_shape}};
    for (const auto& [name, target] : numbers) {
      if (key != name) continue;
      *target = tolerance_of(value, key);
      if (case_.tolerance.ptol >= 1) malformed(value, "ptol must be below 1, or any answer would pass");
      return true;
    }
    for (const auto& [name, target] : flags) {
      if (key != name) continue;
      *target = flag_of(value, key);
      return true;
    }
    if (key != "opset_constraints") return false;
    for (const auto& [domain, limits] : pairs_of(value, key)) read_opsets(domain.Scalar(), limits);
    return true;
  }

  void read_opsets(const std::string& domain, const YAML::Node& limits) {
    OpsetRange& range = case_.opsets.emplace_back(OpsetRange{.domain = domain});
    if (limits.IsNull()) return;
    for (const auto& [key, value] : pairs_of(limits, "a domain's constraints")) {
      if (key.Scalar() == "min") {
        range.min = integer_of(value, "min");
      } else if (key.Scalar() == "max") {
        range.max = integer_of(value, "max");
      } else if (key.Scalar() == "excluded") {
        for (const YAML::Node& item : items_of(value)) range.excluded.push_back(integer_of(item, "excluded"));
      } else {
        note_unknown(key);
      }
    }
  }

  void read_input(const YAML::Node& name, const YAML::Node& description) {
    DescribedInput input{.name = name.Scalar()};
    const std::string what = "input " + quote(input.name);
    const auto is_python = [](const YAML::Node& node) {
      return node.IsScalar() && node.Scalar().starts_with("np.");
    };
    bool needs_python = is_python(description);
    if (description.IsMap()) {
      bool described = false;
      for (const auto& [key, value] : pairs_of(description, what)) {
        described |= key.Scalar() == "shape" || key.Scalar() == "value";
        if (key.Scalar() == "shape") {
          input.shape = shape_of(value, what);
        } else if (key.Scalar() == "input_get") {
          input.generator = generator_of(value);
        } else if (key.Scalar() == "value") {
          needs_python = is_python(value);
          append_json(value, input.literal);
        } else {
          note_unknown(key);
        }
      }
      if (!described) malformed(name, what + " needs a \"shape\" or a \"value\"");
    } else if (!needs_python) {
      input.shape = shape_of(description.IsNull() ? name : description, what);
    }
    if (needs_python) {
      case_.unsupported =
          what + " needs Python to be evaluated; save it in an .npz and name that as \"feeds\"";
    } else {
      case_.inputs.push_back(input);
    }
  }

  const std::string& manifest_;
  std::vector<std::string>& notes_;
  Case case_;
  std::string generator_;
};

// The causes of a syntax error that an editor does not show.
const char* hint_about_spaces(const std::string& text) {
  if (text.find("\n\t") != std::string::npos)
    return "\nthe file is indented with tabs; YAML takes only spaces";
  if (text.find("\xc2\xa0") != std::string::npos) return "\nthe file has no-break spaces; use plain ones";
  return "";
}

}  // namespace

std::vector<Case> read_manifest(const std::string& path, std::vector<std::string>& notes) {
  // yaml-cpp reads byte order marks, UTF-16 and Windows' line ends itself, but not old Macs'.
  std::string text = io::read_file(path);
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');
  try {
    DocumentWatch::check(text);
    std::vector<Case> cases;
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (document.IsNull()) continue;
      for (const auto& [name, settings] : pairs_of(document, "a manifest")) {
        cases.push_back(EntryReader(path, notes).read(name, settings));
      }
    }
    if (cases.empty()) fail("the manifest {} has no entries", quote(path));
    return cases;
  } catch (const YAML::Exception& error) {
    fail("{}, line {}: {}{}", quote(path), error.mark.line + 1, error.msg, hint_about_spaces(text));
  }
}

}  // namespace thaw::tools
