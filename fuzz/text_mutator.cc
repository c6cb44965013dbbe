// Changes a text graph so that it still parses. Random bytes would rarely get past the reader.
// The seeds have one field on each line.

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "session/inspect.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);  // NOLINT(readability-*)

namespace {

using Words = std::vector<std::string>;

const Words kSmall = {"0",  "0",  "1",  "1",  "2",  "3",  "4",  "7",
                      "-1", "-1", "-2", "-3", "17", "33", "64", "255"};
const Words kLarge = {"46341",      "65536",       "1073741824", "2147483646",
                      "2147483647", "-2147483647", "-2147483648"};
const Words kHuge = {"2147483648",           "4294967296",          "4294967297",
                     "1099511627776",        "4611686018427387904", "9223372036854775807",
                     "-9223372036854775807", "-9223372036854775808"};
const Words kFloats = {"0",     "-0",   "1",    "-1",  "0.5",  "1e-40", "1e10",
                       "-1e10", "1e30", "3e38", "inf", "-inf", "nan"};
const Words kTypes = {"DT_FLOAT", "DT_DOUBLE", "DT_HALF",   "DT_BFLOAT16", "DT_INT8",      "DT_INT32",
                      "DT_INT64", "DT_UINT8",  "DT_UINT64", "DT_BOOL",     "DT_COMPLEX64", "DT_STRING",
                      "DT_QINT8", "DT_QUINT8", "DT_QINT32", "DT_RESOURCE", "DT_VARIANT"};
const Words kTexts = {R"("")",     R"("SAME")", R"("VALID")",   R"("EXPLICIT")", R"("NCHW")",
                      R"("NHWC")", R"("\377")", R"("REFLECT")", R"("../x")"};

class Mutator {
 public:
  Mutator(std::string_view text, unsigned seed) : random_(seed) {
    for (size_t end; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
      const std::string_view line = text.substr(0, end);
      lines_.emplace_back(line.substr(std::min(line.find_first_not_of(' '), line.size())));
    }
  }

  std::string run() {
    for (size_t changes = 1 + below(2) * below(4), tries = 0; changes > 0 && tries < 100; ++tries)
      changes -= !lines_.empty() && change(below(lines_.size()));
    std::string text;
    for (const std::string& line : lines_) text += line + '\n';
    return text;
  }

 private:
  size_t below(size_t count) { return random_() % count; }
  std::string one_of(const Words& words) { return words.empty() ? "" : words[below(words.size())]; }

  Words values_of(const std::string& start) const {
    Words values;
    for (const std::string& line : lines_) {
      if (line.starts_with(start)) values.push_back(line.substr(start.size()));
    }
    return values;
  }

  std::string integer(bool is_wide) {
    return one_of(below(3) ? kSmall : is_wide && below(2) ? kHuge : kLarge);
  }

  std::string other_value(const std::string& field, const std::string& old) {
    static const Words ops = thaw::supported_ops();
    if (field == "size" || field == "i" || field == "int64_val") return integer(true);
    if (field == "int_val") return integer(false);
    if (field == "f" || field == "float_val" || field == "double_val") return one_of(kFloats);
    if (field == "b" || field == "bool_val") return old == "true" ? "false" : "true";
    if (field == "s") return one_of(kTexts);
    if (field == "string_val" || field == "tensor_content") return other_bytes(old);
    if (below(3)) return "";  // The rest are many, and most changes to them are refused early.
    if (field == "type" || field == "dtype") return one_of(kTypes);
    if (field == "op" && old != R"("Const")") return '"' + one_of(ops) + '"';
    return field == "input" ? one_of(values_of("name: ")) : "";
  }

  std::string other_bytes(std::string text) {
    const size_t size = text.size();
    text.resize(size + 16);
    text.resize(LLVMFuzzerMutate(text.data(), size, text.size()));
    std::erase_if(text, [](char letter) { return letter == '"' || letter == '\n' || letter == '\0'; });
    return '"' + text + '"';
  }

  // Sizes that must agree with one another change together.
  void replace_all(const std::string& old, const std::string& value) {
    for (std::string& line : lines_) {
      if (line.ends_with(": " + old)) line.replace(line.size() - old.size(), old.size(), value);
    }
  }

  // Indices and sizes of 32 bits cannot overflow Thaw's arithmetic.
  void widen_integers() {
    replace_all("DT_INT32", "DT_INT64");
    for (std::string& line : lines_) {
      if (line.starts_with("int_val")) line.insert(3, "64");
    }
  }

  void drop_or_repeat(size_t first) {
    size_t end = first;
    for (int depth = 0; end < lines_.size() && (end == first || depth > 0); ++end)
      depth += static_cast<int>(lines_[end].ends_with('{')) - static_cast<int>(lines_[end] == "}");
    const Words block(lines_.begin() + first, lines_.begin() + end);
    below(2) ? lines_.erase(lines_.begin() + first, lines_.begin() + end)
             : lines_.insert(lines_.begin() + end, block.begin(), block.end());
  }

  bool change(size_t at) {
    const std::string line = lines_[at];
    const size_t colon = line.find(": ");
    const std::string field = line.substr(0, std::min(colon, line.find(' ')));
    const bool is_repeated = field == "dim" || field == "i" || field == "input" || field == "attr";
    if (is_repeated && below(field == "dim" ? 2 : 8) == 0) {
      drop_or_repeat(at);
    } else if (field == "tensor_shape" && below(3) == 0) {
      lines_.insert(lines_.begin() + at + 1, {"dim {", "size: " + one_of(kSmall), "}"});
    } else if (line == "dtype: DT_INT32" && below(4) == 0) {
      widen_integers();
    } else {
      const std::string old = colon == std::string::npos ? "" : line.substr(colon + 2);
      const std::string value = old.empty() ? "" : other_value(field, old);
      if (value.empty()) return false;
      if (field == "dtype" || (field == "size" && below(3))) replace_all(old, value);
      lines_[at] = field + ": " + value;
    }
    return true;
  }

  std::minstd_rand random_;
  Words lines_;
};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  const std::string_view input(data, size);
  if (!input.starts_with("node {") && !input.starts_with("saved_model_schema_version"))
    return LLVMFuzzerMutate(data, size, max_size);
  const std::string text = Mutator(input, seed).run();
  return text.size() > max_size ? size : text.copy(data, max_size);
}
