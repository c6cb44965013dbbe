// CSV and TSV files as the values of inputs.

#include "io/values.h"
#include "support.h"

namespace thaw::test {
namespace {

const Shape kOpenTable = {kUnknown, kUnknown}, kPairs = {kUnknown, 2}, kVector = {kUnknown};

class Tables : public Scratch {
 protected:
  Tensor table(const std::string& text, const PartialShape& shape, const io::TableFormat& format = {},
               DType dtype = DType::F32) const {
    return io::read_value(write("table.CSV", text), {dtype, shape, "review:0"}, {.table = format});
  }

  Strings strings(const std::string& text, const Shape& shape, const io::TableFormat& format) const {
    return strings_of(table(text, shape, format, DType::String));
  }
};

TEST_F(Tables, AreReadAsPeopleSaveThem) {
  for (const char* text : {
           "1.5,-2\n3,4\n",
           "\uFEFF1.5,-2\r\n3,4",
           "1.5,-2\r3,4\r",
           "Readings, spring 2024\n\nx1,x2\n1.5, -2\n\n\"3\",+4\n\n",
           "Readings,\nx1,x2,\n1.5,-2,\n3,4,\n",
           "a;b\n1,5;-2\n3;4\n",
           "\"1,5\",-2\n3,4\n",
           "# a b\n  1.5e+00  -2\n  3        4\n",
           "age,1st_floor\n1.5,-2\n3,4\n",
           "1st,2d_area\n1.5,-2\n3,4\n",
           "年齢,面積\n1.5,-2\n3,4\n",
           ",a,b\n0,1.5,-2\n1,3,4\n",
           ",0,1\n0,1.5,-2\n1,3,4\n",
           ",Unnamed: 0,a,b\n0,7,1.5,-2\n1,2,3,4\n",
           "\"\",\"a\",\"b\"\n\"Ann\",1.5,-2\n\"Bo\",3,4\n",
       }) {
    SCOPED_TRACE(text);
    for (const Shape& shape : {kPairs, kOpenTable}) {
      EXPECT_EQ(table(text, shape).shape(), (Shape{2, 2}));
      EXPECT_EQ(to_doubles(table(text, shape)), (Numbers{1.5, -2, 3, 4}));
    }
  }
}

TEST_F(Tables, WhatCanBeReadInTwoWaysIsSettledByTheOptionThatTheErrorNames) {
  const struct {
    const char* text;
    const char* advice;
    io::TableFormat format;
    Numbers values;
  } cases[] = {
      {"0,1\n5,6\n", "--header-lines 1 for a header", {.header_lines = 1}, {5, 6}},
      {"0,1\n5,6\n", "--header-lines 0 for data", {.header_lines = 0}, {0, 1, 5, 6}},
      {"0\n5\n", "--header-lines 1", {.header_lines = 1}, {5}},
      {",0,1\n8,5,6\n", "--header-lines 1", {.header_lines = 1}, {5, 6}},
      {"2020,2021\n5,6\n", "--header-lines 1", {.header_lines = 1}, {5, 6}},
      {"age,2020\n5,6\n", "--header-lines 1", {.header_lines = 1}, {5, 6}},
      {"a,b\nm,kg\n5,6\n", "--header-lines 2", {.header_lines = 2}, {5, 6}},
      {"Readings\n5,6\n", "--header-lines 1", {.header_lines = 1}, {5, 6}},
      {"5,6\n,\n\n,\n", "--footer-lines 3", {.footer_lines = 3}, {5, 6}},
      {"1,500\n2,050\n", "--separator ','", {.separator = ","}, {1, 500, 2, 50}},
      {"7.5 1 500\n", "--separator ' '", {.separator = " "}, {7.5, 1, 500}},
      {"1,500;2\n", "--decimal ,", {.decimal = ","}, {1.5, 2}},
      {"1.500;2\n", "--decimal .", {.decimal = "."}, {1.5, 2}},
  };
  for (const auto& one : cases) {
    SCOPED_TRACE(one.text);
    EXPECT_ERROR(table(one.text, kOpenTable), one.advice);
    EXPECT_EQ(to_doubles(table(one.text, kOpenTable, one.format)), one.values);
  }
}

TEST_F(Tables, AHeaderOrTheInputSettlesTheWidth) {
  EXPECT_EQ(to_doubles(table("1,500\n", kPairs)), (Numbers{1, 500}));
  EXPECT_EQ(to_doubles(table("a,b\n1,500\n", kOpenTable)), (Numbers{1, 500}));
  EXPECT_EQ(to_doubles(table("a,b\n0,1\n5,6\n", kOpenTable)), (Numbers{0, 1, 5, 6}));
  EXPECT_EQ(to_doubles(table("Readings\n5\t6\t\n", kPairs)), (Numbers{5, 6}));
  EXPECT_EQ(to_doubles(table("x\r\r\n5\r\r\n6\r\r\n", kVector)), (Numbers{5, 6}));
  EXPECT_ERROR(table("1,500\n", kVector), "one value or two");
}

TEST_F(Tables, FaultsAreNamedWithTheirPlace) {
  const std::pair<std::string, const char*> refused[] = {
      {"1,2\n3\n", "line 2 has 1 cell(s)"},
      {"1,2\n,4\n", "line 2: a cell in column 1 is empty"},
      {"a,b\n1,2\n,\n5,6\n", "line 3: a cell in column 1 is empty"},
      {"a\tb\n\t\n5\t6\n", "line 2: a cell in column 1 is empty"},
      {"a\r1\r\"\"\r", "line 3: a cell in column 1 is empty"},
      {"a\n1\n\n3\n", "line 3 is blank"},
      {"a,b,c\n1,2,\n4,5,\n", "line 2: a cell in column 3 is empty"},
      {"1,2,\n4,5,\n", "line 1: a cell in column 3 is empty"},
      {"a,b\n1,500,2\n", "has 2 column(s), but line 2 has 3"},
      {",a\n0,x\n1,2\n", R"(line 2: "x" in column 2)"},
      {",a\n0.5,2\n", "a column with no name"},
      {"1.234,5;2,5\n", R"("1.234,5" in column 1 is not a plain number)"},
      {"$1,$2\n3,4\n", R"("$1" in column 1)"},
      {"12 kg\n3\n", R"("12 kg" in column 1)"},
      {"−1\n3\n", "line 1"},
      {"#DIV/0!\n3\n", "line 1"},
      {"n/a\n3\n", "line 1"},
      {"1,2\n\"3,4\n", "never closed"},
      {std::string("\xFF\xFE\x31\0", 4), "UTF-16"},
      {"a,b\n", "no values"},
      {"", "no values"},
  };
  for (const auto& item : refused) EXPECT_ERROR(table(item.first, kOpenTable), item.second);
  EXPECT_ERROR(table("9007199254740993\n2.0\n", kVector, {}, DType::I64), "too long");
  EXPECT_EQ(table("9007199254740993\n", kVector, {}, DType::I64).item<int64_t>(), 9007199254740993);
}

TEST_F(Tables, StringsHaveAHeaderOnlyWhereThatIsKnown) {
  EXPECT_ERROR(strings("text\ngood\n", kVector, {}), "--header-lines 1 for a header");
  EXPECT_EQ(strings("text\ngood\n", kVector, {.header_lines = 1}), Strings{"good"});
  EXPECT_EQ(strings("Review \ngood\n", kVector, {}), Strings{"good"});

  const io::TableFormat bare{.header_lines = 0};
  EXPECT_EQ(strings("one; two \n\"\"\n\"a,\n\"\"b\"\"\"\n", kVector, bare),
            (Strings{"one; two ", "", "a,\n\"b\""}));
  EXPECT_EQ(strings("a;\n;\nc;d\n", kPairs, bare), (Strings{"a", "", "", "", "c", "d"}));
  EXPECT_ERROR(strings("a\n\nb\n", kVector, bare), "line 2 is blank");
  EXPECT_ERROR(strings("Hello, world\n", kVector, bare), "--separator ', '");
  EXPECT_EQ(strings("a, b\n", kPairs, {.header_lines = 0, .separator = ", "}), (Strings{"a", "b"}));
  EXPECT_ERROR(strings("tea\ncaf\xE9\n", kVector, bare), "line 2: the text is not UTF-8");
}

TEST_F(Tables, EmptyingAnyCellsOfATableIsNoticed) {
  constexpr int kRows = 3;
  for (const int columns : {1, 2, 3}) {
    for (int emptied = 1; emptied < 1 << (kRows * columns); ++emptied) {
      std::string text = std::string("a,b,c").substr(0, 2 * columns - 1) + "\n";
      for (int cell = 0; cell < kRows * columns; ++cell) {
        text += !(emptied >> cell & 1) ? "1.5" : columns == 1 ? "\"\"" : "";
        text += (cell + 1) % columns == 0 ? '\n' : ',';
      }
      EXPECT_NE(error_of([&] { table(text, kOpenTable); }), "") << text;
    }
  }
}

TEST_F(Tables, TakeTheInputsShapeOnlyWhereThatIsPlain) {
  const char* column = "1\n2\n3\n4\n";
  const char* wide = "1,2,3,4\n5,6,7,8\n";
  const std::tuple<const char*, PartialShape, Shape> cases[] = {
      {column, std::nullopt, {4}},
      {column, kVector, {4}},
      {column, Shape{kUnknown, 1}, {4, 1}},
      {column, Shape{kUnknown, 4}, {1, 4}},
      {column, Shape{kUnknown, 2, 2, 1}, {1, 2, 2, 1}},
      {column, kPairs, {4, 1}},  // For the model to refuse.
      {wide, Shape{kUnknown, 2, 2}, {2, 2, 2}},
      {wide, Shape{kUnknown, 2, 4, 1}, {1, 2, 4, 1}},
      {wide, Shape{4, 2}, {2, 4}},
      {wide, Shape{kUnknown, 8}, {2, 4}},
  };
  for (const auto& [text, declared, shape] : cases) EXPECT_EQ(table(text, declared).shape(), shape);
}

}  // namespace
}  // namespace thaw::test
