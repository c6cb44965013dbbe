// Tensors as JSON, in both directions.

#include "serve/support.h"

namespace thaw::serve {
namespace {

class Json : public Served {
 protected:
  void serve_identity(const std::string& type, const std::string& output = "y") {
    serve(node("x", "Placeholder", {}, testing::attr("dtype", "type: DT_" + type)) +
          node(output, "Identity", {"x"}));
  }

  std::string echo(const std::string& tensor) { return predict(R"({"inputs": )" + tensor + "}"); }
  static std::string reply(const std::string& tensor) { return R"(200 {"outputs": )" + tensor + "}"; }
};

TEST_F(Json, FloatsAreSpelledAsTensorFlowServingSpellsThem) {
  serve_identity("FLOAT");
  EXPECT_EQ(echo("[3, 0.2, 9000000, 0.3333333333, -0.0, 1e-3]"),
            reply("[3.0, 0.2, 9e+06, 0.333333343, -0.0, 0.001]"));
  EXPECT_EQ(echo("[NaN,Infinity , -Infinity\n, 1e300, 123456789012345678901234567890]"),
            reply("[NaN, Infinity, -Infinity, Infinity, 1.23456789e+29]"));
  serve_identity("DOUBLE");
  EXPECT_EQ(echo("[1e-400, -1e999]"), reply("[0.0, -Infinity]"));
  EXPECT_EQ(echo("[0.1, 0.30000000000000004]"), reply("[0.1, 0.30000000000000004]"));
  serve_identity("HALF");
  EXPECT_EQ(echo("[0.5]"), reply("[0.5]"));
}

TEST_F(Json, IntegersAreExactOrRefused) {
  const std::tuple<std::string, std::string, testing::Names> kCases[] = {
      {"INT64",
       "[-9223372036854775808, 9007199254740993]",
       {"9223372036854775808", "1.0", "\"1\"", "true", "null"}},
      {"UINT64", "[0, 18446744073709551615]", {"-1", "18446744073709551616"}},
      {"INT32", "[-2147483648, 2147483647]", {"2147483648", "-2147483649"}},
      {"UINT8", "[0, 255]", {"256", "-1"}},
      {"BOOL", "[true, false]", {"1", "tru"}},
  };
  for (const auto& [type, good, bad] : kCases) {
    serve_identity(type);
    EXPECT_EQ(echo(good), reply(good));
    for (const std::string& value : bad) EXPECT_HOLDS(echo("[" + value + "]"), "but is given");
  }
}

TEST_F(Json, TheNestingGivesTheShape) {
  serve_identity("INT32");
  for (const char* tensor : {"7", "[]", "[[], []]", "[[[1, 2]], [[3, 4]]]"})
    EXPECT_EQ(echo(tensor), reply(tensor));
  for (const char* tensor : {"[1, [2]]", "[[1], 2]", "[[1], [2, 3]]", "[[], [1]]", "[[], 1]", "[[], [[]]]"})
    EXPECT_HOLDS(echo(tensor), "is ragged");
  EXPECT_HOLDS(predict(R"({"instances": [[1], [2, 3]]})"), "is ragged");
  EXPECT_HOLDS(echo(std::string(100'000, '[') + std::string(100'000, ']')), "nested over 253 deep");
}

TEST_F(Json, StringsMayBeBase64) {
  serve_identity("STRING");
  EXPECT_EQ(echo(R"(["a\"\\\n\u00e9", {"b64": "Pz8/Pj4+"}, {"b64": "YQ\n"}])"),
            reply(R"(["a\"\\\u000aé", "???>>>", "a"])"));
  EXPECT_EQ(predict(R"({"instances": [{"b64": "YQ=="}, {"x": {"b64": "Yg=="}}, "c"]})"),
            R"(200 {"predictions": ["a", "b", "c"]})");
  EXPECT_HOLDS(echo(R"([{"b64": "*"}])"), "not Base64");
  for (const char* tensor : {R"([{"b64": "YQ==", "more": 1}])", "[{}]", "[1]"})
    EXPECT_HOLDS(echo(tensor), "takes string");
}

TEST_F(Json, SeveralInputsAndOutputsGoByName) {
  serve(placeholder("a", {-1}) + placeholder("b", {-1}) + node("sum", "Add", {"a", "b"}) +
        node("gap", "Sub", {"a", "b"}));
  EXPECT_EQ(predict(R"({"instances": [{"a": 3, "b": 1}, {"b:0": 2, "a": 2}], "other": [{}]})"),
            R"(200 {"predictions": [{"gap:0": 2.0, "sum:0": 4.0}, {"gap:0": 0.0, "sum:0": 4.0}]})");
  EXPECT_EQ(echo(R"({"a": [3], "extra": null, "b": [1]})"), reply(R"({"gap:0": [2.0], "sum:0": [4.0]})"));
  EXPECT_HOLDS(echo(R"({"a": [3]})"), R"(lacks the input \"b:0\")");
  EXPECT_HOLDS(echo("[3]"), "must be named");
  EXPECT_HOLDS(predict(R"({"instances": [{"a": 3, "b": 1, "sum": 0}]})"), R"(no input \"sum\")");
  for (const char* rows :
       {R"({"a": 3, "b": 1}, {"a": 2})", R"({"a": 3}, {"a": 2, "b": 1})", R"({"a": 3, "a": 3, "b": 1})"})
    EXPECT_HOLDS(predict(fmt::format(R"({{"instances": [{}]}})", rows)), "once in each instance");
}

TEST_F(Json, RowsNeedAFirstAxis) {
  serve(placeholder("x", {-1}) + node("size", "Size", {"x"}));
  EXPECT_HOLDS(predict(R"({"instances": [1, 2]})"),
               R"(400 {"error": "Tensor name: size:0 has no shape information)");
  EXPECT_EQ(echo("[1, 2]"), reply("2"));
}

TEST_F(Json, ABadBodyIsNamed) {
  serve(scaling_by(2));
  const std::pair<std::string, std::string> kCases[] = {
      {"", "not a JSON object"},
      {"[1]", "not a JSON object"},
      {"{}", "exactly one of"},
      {R"({"inputs": [1], "instances": [1]})", "exactly one of"},
      {R"({"instances": []})", "not empty"},
      {R"({"instances": 1})", "must be a list"},
      {R"({"instances": [1, 2)", "not valid JSON"},
      {R"({"instances": [1 2]})", "not valid JSON"},
      {R"({"instances": [1.2.3]})", "is given 1.2.3"},
      {R"({"instances": [Nope]})", "is given Nope"},
      {R"({"instances": [1], "signature_name": 1})", "must be a string"},
      {R"({"instances": [1], "signature_name": "other"})", "no signature"},
  };
  for (const auto& [body, cause] : kCases) {
    const std::string answer = predict(body);
    EXPECT_TRUE(answer.starts_with("400")) << answer;
    EXPECT_HOLDS(answer, cause);
  }
  EXPECT_EQ(predict(R"({"inputs": {"x": [1], "id": "a"}} more)" + std::string(1, '\0')), reply("[2.0]"));
  EXPECT_EQ(predict("\xEF\xBB\xBF {\r\n\"instances\": [1], \"signature_name\": \"\"}\r\n"),
            R"(200 {"predictions": [2.0]})");
}

TEST_F(Json, AnyShapeThatCanBeComputedIsTaken) {
  serve(placeholder("x", {1, 2}) + testing::constant("w", "FLOAT", "float_val: [1, 2]", {2}) +
        node("y", "Mul", {"x", "w"}));
  EXPECT_EQ(echo("[[1, 1], [2, 2]]"), reply("[[1.0, 2.0], [2.0, 4.0]]"));
  EXPECT_EQ(echo("3"), reply("[3.0, 6.0]"));
  EXPECT_HOLDS(echo("[[1, 2, 3]]"), "has shape [1,3], but the model takes [1,2]");
  EXPECT_EQ(echo("[[1, 1]]"), reply("[[1.0, 2.0]]"));
}

}  // namespace
}  // namespace thaw::serve
