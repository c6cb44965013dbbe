// The bytecode of each Python, from make_fixtures.py.

#include "base/convert.h"
#include "frontends/keras/functions/environment.h"
#include "frontends/keras/python/json.h"
#include "io/file.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "support/errors.h"

namespace thaw::keras {
namespace {

const Object& bytecode() {
  static const Object all = parse_json(io::read_file("tests/keras/fixtures/bytecode.json"));
  return all;
}

std::vector<double> result_of(const std::string& code, const Object& saved) {
  const PythonFunction function(code, saved.items()[1], saved.items()[2]);
  const Writer writer;
  tf::SingleOps ops;
  Context context{writer, ops};
  KerasEnvironment environment(context);
  const ir::GraphPtr graph = ir::trace({}, reference::folding(), [&](const ir::Values&) {
    const ir::Value x = ir::constant(Tensor::of<float>({1, 4}, {1, 2, 3, 4}));
    return ir::Values{function.follow(environment, {x}, {}).tensor()};
  });
  if (!graph->results[0].constant()) fail("the result is not constant");
  return to_doubles(*graph->results[0].constant());
}

std::vector<double> result_of(const Object& saved) { return result_of(saved.items()[0].text(), saved); }

TEST(Lambdas, MeanTheSameInEveryPython) {
  const std::map<std::string, std::vector<double>> expected = {
      {"arithmetic", {2, 6, 6, 10}}, {"slices", {4, 3, 2, 1}},     {"calls", {4, 6}},
      {"comparisons", {0, 3, 0, 3}}, {"local", {9, 16, -31, -42}},
  };
  ASSERT_EQ(bytecode().entries().size(), 11);
  for (const auto& [python, functions] : bytecode().entries()) {
    for (const auto& [name, values] : expected) {
      SCOPED_TRACE(python + " " + name);
      const std::vector<double> result = result_of(functions[name]);
      ASSERT_EQ(result.size(), values.size());
      for (size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(result[i], values[i], 1e-5);
    }
    const Object& branch = functions["branch"];
    EXPECT_ERROR(result_of(branch), "a branch or a loop");
  }
}

// As Keras 1 has it: a character for each byte.
std::string as_characters(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xC0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xBF : byte);
  }
  return text;
}

TEST(Lambdas, DamagedCodeIsReadOrGivesAnError) {
  int errors = 0;
  for (const char* python : {"2.7", "3.8", "3.13"}) {
    const Object& saved = bytecode()[python]["local"];
    const std::string bytes = from_base64(saved.items()[0].text());
    EXPECT_EQ(result_of(as_characters(bytes), saved), result_of(saved));
    for (size_t i = 0; i < bytes.size(); ++i) {
      for (const int change : {1, 0x7F}) {
        std::string damaged = bytes;
        damaged[i] = static_cast<char>(damaged[i] + change);
        errors += !test::error_of([&] { result_of(as_characters(damaged), saved); }).empty();
      }
    }
  }
  EXPECT_GT(errors, 100);
}

TEST(Json, TakesPythonsNonFiniteNumbersButNotInsideText) {
  const List items = parse_json(R"([NaN, -Infinity, "NaN \" Infinity"])").items();
  EXPECT_TRUE(std::isnan(items[0].real()));
  EXPECT_EQ(items[1].real(), -HUGE_VAL);
  EXPECT_EQ(items[2].text(), "NaN \" Infinity");
}

TEST(Values, ThatDoubleOrNestWithoutEndAreRefused) {
  EXPECT_ERROR(parse_json(std::string(100'000, '[')), "nested more than 128 deep");
  const auto doubling = [] {
    for (Object value;;) value = List{value, value};
  };
  EXPECT_ERROR(doubling(), "more than 16777216 parts");
}

}  // namespace
}  // namespace thaw::keras
