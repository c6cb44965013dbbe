// Data as users save it gives the right values, or an error that says where the fault is.

#include <random>

#include "data/files.h"
#include "data/labels.h"
#include "formats/support.h"
#include "io/checksum.h"
#include "io/csv.h"
#include "io/message_writer.h"
#include "io/npy.h"
#include "io/wav.h"
#include "support/shell.h"

namespace thaw::test {
namespace {

using data::Field;
using Fields = std::vector<Field>;

const Field kAge{"age", DType::F32, Shape{kUnknown, 1}};
const Field kCity{"city", DType::String, Shape{kUnknown}};
const Field kTriple{"x:0", DType::F32, Shape{kUnknown, 3}};

class Readers : public Scratch {
 protected:
  std::vector<Tensor> values_in(const std::string& name, std::string_view contents,
                                const Fields& fields) const {
    return values_at(write(name, contents), fields);
  }

  std::vector<Tensor> values_at(const std::string& path, const Fields& fields) const {
    return data::read_all(*data::open_reader({path}, fields, options_));
  }

  Numbers numbers_in(std::string_view table, const Field& field) const {
    return to_doubles(values_in("t.csv", table, {field})[0]);
  }

  std::string wav(const std::string& name, const Shape& shape, const std::vector<float>& samples,
                  int rate = 8000) const {
    return write(name, io::encode_wav(Tensor::of(shape, samples), rate));
  }

  data::ReadOptions options_;
};

TEST_F(Readers, ColumnsAreFoundByNameHoweverATableIsSaved) {
  for (const char* table : {
           "age,city\n1.5,Oslo\n20,New York\n",
           "city,note,age\nOslo,\"a, \"\"b\"\"\nc\",1.5\nNew York,5\" disk,20",
           "\uFEFFage,city\r\n1.5,Oslo\r\n\r\n20,New York\r\n\r\n",
           "age,city\r1.5,Oslo\r20,New York\r",
           "age;city\n1,5;Oslo\n20;New York\n",
           "sep=;\nage;city\n1,5;Oslo\n20;New York\n",
           "age\tcity\n1.5\tOslo\n20\tNew York\n",
           "Age, CITY\n1.5, Oslo\n20, New York\n",
           "Customers by age\n\n,age,city\n0,1.5,Oslo\n1,2e1,New York\n",
           "\"age\",\"city\",,\n\"1.5\",\"Oslo\",,\n\" 20 \",\"New York\",,\n",
       }) {
    SCOPED_TRACE(table);
    const std::vector<Tensor> values = values_in("t.csv", table, {kAge, kCity});
    EXPECT_EQ(values[0].shape(), (Shape{2, 1}));
    EXPECT_EQ(to_doubles(values[0]), (Numbers{1.5, 20}));
    EXPECT_EQ(strings_of(values[1]), (Strings{"Oslo", "New York"}));
  }
}

TEST_F(Readers, AWideInputTakesNumberedColumnsOrAllThatAreLeft) {
  const Numbers expected = {1, 2, 3, 4, 5, 6};
  for (const char* table : {"x_2,id,x_0,x_1\n3,a,1,2\n6,b,4,5\n", "1,2,3\n4,5,6\n", "x,y,z\n1,2,3\n4,5,6\n",
                            ",a,b,c\n0,1,2,3\n1,4,5,6\n", "# a b c\n1 2 3\n4 5 6\n"})
    EXPECT_EQ(numbers_in(table, kTriple), expected) << table;
  const char* with_id = "a,id,b,c\n1,7,2,3\n4,8,5,6\n";
  EXPECT_ERROR(numbers_in(with_id, kTriple), "set the others aside with --keep");
  options_.keep = {"id"};
  EXPECT_EQ(numbers_in(with_id, kTriple), expected);
}

TEST_F(Readers, ATableIsNeverMisread) {
  const auto refusal = [&](std::string_view table, const Fields& fields) {
    return error_of([&] { values_in("t.csv", table, fields); });
  };
  const Field count{"n", DType::U8, Shape{kUnknown}};
  EXPECT_HOLDS(refusal("age,town\n1,a\n", {kAge, kCity}), "has no column \"city\"\nit has \"age\", \"town\"");
  EXPECT_HOLDS(refusal("age,age,city\n1,2,a\n", {kAge, kCity}), "more than once");
  EXPECT_HOLDS(refusal("age,city\n1,a\n,b\n", {kAge, kCity}), "line 3: column \"age\" is empty");
  EXPECT_HOLDS(refusal("age,city\n1,a\n$3,b\n", {kAge, kCity}),
               "line 3: \"$3\" in column \"age\" is not a plain number");
  EXPECT_HOLDS(refusal("age,city\n1,Paris, Texas\n", {kAge, kCity}), "line 2: it has 3 cell(s)");
  EXPECT_HOLDS(refusal("age,city\n1\n", {kAge, kCity}), "line 2: it has 1 cell(s)");
  EXPECT_HOLDS(refusal("age,city\n1,a\n2,\"b\n3,c\n", {kAge, kCity}),
               "line 3: a quotation mark is never closed");
  EXPECT_HOLDS(refusal("age,city\n1,Malm\xF6\n", {kAge, kCity}), "not UTF-8");
  EXPECT_HOLDS(refusal("age;city\n1.500;a\n", {kAge, kCity}), "thousands separator");
  EXPECT_HOLDS(refusal("age\n1\n\n2\n", {kAge}), "line 3: it is blank");
  EXPECT_HOLDS(refusal("age,city\n1,a\n,\n", {kAge, kCity}), "line 3: the row is empty");
  EXPECT_HOLDS(refusal("age\n1e39\n", {kAge}), "cannot be held exactly by float32");
  EXPECT_HOLDS(refusal("n\n1\n256\n", {count}), "line 3: in \"n\", 256 cannot be held");
  EXPECT_HOLDS(refusal("n\n1.5\n", {count}), "is not an integer");
  EXPECT_HOLDS(refusal("Oslo\nBergen\n", {kCity}), "may be a header or data");
  EXPECT_HOLDS(refusal("a,b\n1,2\n", {count}), "do not fit the shape [?]");
  // The input's name further down is a value, and the rows above it are not titles.
  EXPECT_HOLDS(refusal("town\nOslo\ncity\nBergen\n", {kCity}), "line 1 may be a header or data");
}

TEST_F(Readers, AStrayQuoteSwallowsNoRows) {
  for (const std::string table :
       {"city,age\n\"Hi\" she said,1\nOslo,2\n\"Rome\",3\n", "city,age\n\"Hi,1\nOslo,2\n\"Rome\",3"}) {
    const char* complaint = "line 2: a stray quotation mark joins it to the lines up to 4";
    EXPECT_ERROR(values_in("t.csv", table, {kAge, kCity}), complaint);
    EXPECT_ERROR(io::split_csv(table, ',', false, "t.csv"), complaint);
  }
}

TEST_F(Readers, ColumnsTakenInOrderKeepThatOrderInEveryTable) {
  const auto numbers = [&](std::string_view second) {
    const Strings paths = {write("1.csv", "a,b,c\n1,2,3\n"), write("2.csv", second)};
    return to_doubles(data::read_all(*data::open_reader(paths, {kTriple}))[0]);
  };
  for (const char* table : {",a,b,c\n0,4,5,6\n", "4,5,6\n", "x_2,x_1,x_0\n6,5,4\n"})
    EXPECT_EQ(numbers(table), (Numbers{1, 2, 3, 4, 5, 6})) << table;
  EXPECT_ERROR(numbers("c,b,a\n6,5,4\n"), "the column \"c\" is value 3 of \"x:0\"");
}

TEST_F(Readers, AFeatureWithNoColumnIsNoted) {
  std::string notes;
  options_.note = [&](const std::string& text) { notes += text; };
  Field examples{"inputs", DType::String, Shape{kUnknown}};
  examples.features = {kAge, kCity};
  examples.features[0].need = Field::Need::Feature;
  values_in("t.csv", "age,city\n1,Oslo\n", {examples});
  EXPECT_EQ(notes, "");
  values_in("t.csv", "aeg,city\n1,Oslo\n", {examples});
  EXPECT_HOLDS(notes, "has no column for the feature(s) \"age\"");
}

TEST_F(Readers, ADecimalMarkThatComesLateIsJudgedLikeAnEarlyOne) {
  std::string table = "age;city\n";
  for (int row = 0; row < 1500; ++row) table += "1;" + std::string(100, 'a') + '\n';
  EXPECT_EQ(numbers_in(table + "2,5;b\n", kAge).back(), 2.5);
  EXPECT_ERROR(numbers_in(table + "2.500;b\n", kAge), "line 1502: \"2.500\" may be a fraction");
}

TEST_F(Readers, OptionsSettleATable) {
  options_.table = {.header_lines = 2, .footer_lines = 1, .separator = ":", .decimal = ","};
  EXPECT_EQ(numbers_in("age:city\nyears:name\n1,500:a\n2:b\ntotal\n\n", kAge), (Numbers{1.5, 2}));
}

TEST_F(Readers, LongIntegersAreExact) {
  const Field id{"id", DType::I64, Shape{kUnknown}};
  const std::vector<int64_t> expected = {9007199254740993, 2};
  EXPECT_EQ(to_integers(values_in("t.csv", "id\n9007199254740993\n2.0\n", {id})[0]), expected);
  EXPECT_EQ(to_integers(values_in("t.jsonl", "9007199254740993\n2.0\n", {id})[0]), expected);
}

TEST_F(Readers, PlainLinesSplitAsLibcsvSplitsThem) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string line = "a";
    for (int left = random() % 8; left > 0; --left) line += "b,; \t"[random() % 5];
    // A quote within a cell means nothing, but it sends the line to the library.
    std::vector<std::string> cells = io::split_csv("q\"" + line + "\r\n", ',', false, "")[0].cells;
    cells[0].erase(0, 2);
    EXPECT_EQ(io::split_csv(line + "\r\n", ',', false, "")[0].cells, cells) << line;
  }
}

TEST_F(Readers, RowsSurviveTheEndsOfBuffersAndGzip) {
  std::string table = "age,city\r\n";
  Numbers expected;
  for (int row = 0; row < 3000; ++row) {
    table += fmt::format("{},\"{}\r\n\"\r\n", row, std::string(row % 300, 'a'));
    expected.push_back(row);
  }
  EXPECT_EQ(numbers_in(table, kAge), expected);
  ASSERT_EQ(shell("gzip " + path("t.csv")), "");
  EXPECT_EQ(to_doubles(values_at(path("t.csv.gz"), {kAge})[0]), expected);
  const std::string packed = read("t.csv.gz");
  EXPECT_ERROR(values_in("cut.csv.gz", packed.substr(0, packed.size() - 50), {kAge}), "cannot be unpacked");
}

TEST_F(Readers, JsonLinesFeedByKey) {
  const std::vector<Tensor> values = values_in(
      "t.jsonl",
      "{\"city\": \"Malm\\u00f6\", \"age\": 3, \"more\": {}}\r\n\r\n{\"age\": [4.5], \"city\": \"\"}",
      {kAge, kCity});
  EXPECT_EQ(to_doubles(values[0]), (Numbers{3, 4.5}));
  EXPECT_EQ(strings_of(values[1]), (Strings{"Malmö", ""}));
  EXPECT_EQ(values_in("t.jsonl", "[1,2,3]\n{\"x\": [4,5,6]}\n", {kTriple})[0].shape(), (Shape{2, 3}));

  EXPECT_ERROR(values_in("t.jsonl", "{\"age\": 1}\n{\"age\": \n", {kAge}), "line 2: it is not valid JSON");
  EXPECT_ERROR(values_in("t.jsonl", "{\"aeg\": 1}\n", {kAge}), "has no key \"age\"");
  EXPECT_ERROR(values_in("t.jsonl", "{\"age\": null}\n", {kAge}), "\"age\" is null");
  EXPECT_ERROR(values_in("t.jsonl", "{\"age\": \"1\"}\n", {kAge}), "\"age\" holds text");
  EXPECT_ERROR(values_in("t.jsonl", "[1,2,3,4,5,6]\n", {kTriple}), "has shape [6] in an example");
  EXPECT_ERROR(values_in("t.jsonl", std::string(100'000, '['), {kAge}), "nested more than");
}

std::string as_record(const std::string& bytes) {
  const uint64_t size = bytes.size();
  const std::string_view length(reinterpret_cast<const char*>(&size), sizeof size);
  io::MessageWriter record;
  for (const std::string_view part : {length, std::string_view(bytes)})
    record.append(part).fixed32(io::Checksum().add(part).masked());
  return record.to_string();
}

TEST_F(Readers, RecordsAreCheckedAndKnownByTheirContents) {
  // Its length starts with gzip's mark.
  const std::string first(0x8B1F, '!');
  std::string records = as_record(first) + as_record("second");
  EXPECT_EQ(strings_of(values_in("part-00000", records, {kCity})[0]), (Strings{first, "second"}));
  EXPECT_ERROR(values_in("t.tfrecord", records.substr(0, records.size() - 1), {kCity}), "cut short");
  records.end()[-5] ^= 1;
  EXPECT_ERROR(values_in("t.tfrecord", records, {kCity}), "record 2: it is damaged");
  EXPECT_ERROR(values_in("t.tfrecord", "age,city\n1,Oslo\n", {kCity}), "is not a TFRecord file");
}

TEST_F(Readers, ArraysStreamByName) {
  using namespace std::string_literals;
  const Strings cities = {"a\0"s, "b", "c"};
  io::write_npz(path("t.npz"), {{"city", Tensor::vector(cities)},
                                {"age", Tensor::vector<double>({1, 2, 3})},
                                {"unused", Tensor::vector<float>({0})}});
  const auto reader = data::open_reader({path("t.npz")}, {kAge, kCity});
  EXPECT_EQ(strings_of(reader->read(1)->decode().batches[0].values[1]), Strings{cities[0]});
  const std::vector<Tensor> rest = data::read_all(*reader);
  EXPECT_EQ(rest[0].shape(), (Shape{2, 1}));
  EXPECT_EQ(to_doubles(rest[0]), (Numbers{2, 3}));

  io::write_npz(path("t.npz"), {{"city", Tensor::vector(cities)}, {"age", Tensor::scalar(7)}});
  EXPECT_EQ(to_doubles(values_at(path("t.npz"), {kAge, kCity})[0]), (Numbers{7, 7, 7}));
  io::write_npz(path("t.npz"), {{"city", Tensor::vector(cities)}, {"age", Tensor::vector<float>({1})}});
  EXPECT_ERROR(values_at(path("t.npz"), {kAge, kCity}), "has 3 rows, but another array has 1");
  io::write_npy(path("t.npy"), Tensor::zeros(DType::F32, {2, 6}));
  EXPECT_ERROR(values_at(path("t.npy"), {kTriple}), "has shape [6] in an example");
  EXPECT_ERROR(values_in("t.npy", read("t.npy").substr(0, 150), {{"x"}}), "cut short");
}

TEST_F(Readers, AFolderIsSortedAndLeavesOutWhatIsHidden) {
  for (const char* name : {"f/b.wav", "f/a/z.WAV", "f/a/y/x", "f/.hidden.wav", "f/.git/c.wav"})
    wav(name, {1, 1}, {0});
  write("f/notes.txt", "BM");
  fs::create_directory_symlink(path("f"), path("f/a/loop"));
  std::string notes;
  options_.note = [&](const std::string& text) { notes += text; };
  const auto chunk = data::open_reader({path("f")}, {kCity}, options_)->read(10);
  ASSERT_EQ(chunk->size(), 3);
  EXPECT_EQ((Strings{chunk->file(0), chunk->file(1), chunk->file(2)}),
            (Strings{path("f/a/y/x"), path("f/a/z.WAV"), path("f/b.wav")}));
  EXPECT_HOLDS(notes, "1 file(s) of another kind");
}

TEST_F(Readers, AListOrATableNamesFiles) {
  const Field level{"audio", DType::F32, Shape{kUnknown, 4}};
  wav("f/a.wav", {1, 1}, {0.5});
  wav("f/b c.wav", {1, 1}, {0.25});
  const Numbers expected = {0.25, 0, 0, 0, 0.5, 0, 0, 0};
  EXPECT_EQ(
      to_doubles(values_in("f/list.txt", "# sounds\r\n\"b c.wav\" \r\n\r\n" + path("f/a.wav"), {level})[0]),
      expected);
  EXPECT_EQ(to_doubles(values_in("f/list.csv", "b c.wav\na.wav\n", {level})[0]), expected);
  EXPECT_ERROR(values_in("f/list.txt", "a.wav\nabsent.wav\n", {level}), "cannot read \"absent.wav\"");

  options_.keep = {"who"};
  EXPECT_EQ(to_doubles(values_in("f/list.csv", "who;clip\nBo;b c.wav\nAl;a.wav\n", {level})[0]), expected);
  const Field open{"audio", DType::F32, Shape{kUnknown, kUnknown}};
  EXPECT_EQ(data::open_reader({path("f/list.csv")}, {open}, options_)
                ->read(2)
                ->decode()
                .kept[0][1]
                .item<std::string>(),
            "Al");
  EXPECT_ERROR(values_at(path("f/a.wav"), {level}), "has no column \"who\"");
  // Beside the input's own values, a path is only a name.
  EXPECT_EQ(numbers_in("who,age\na.wav,3\n", kAge), Numbers{3});
}

TEST_F(Readers, SoundsAreMixedAndPaddedButNeverCutOrResampled) {
  const Field clip{"audio", DType::F32, Shape{kUnknown, 3}};
  EXPECT_EQ(to_doubles(values_at(wav("s/1.wav", {2, 2}, {0.5, 0, -1, -0.5}), {clip})[0]),
            (Numbers{0.25, -0.75, 0}));
  EXPECT_EQ(values_at(path("s"), {{"audio", DType::F32, Shape{kUnknown}}})[0].shape(), (Shape{1, 2}));
  EXPECT_EQ(to_doubles(values_at(path("s"), {{"audio", DType::I16, Shape{2, 2}}})[0]),
            (Numbers{16384, 0, -32768, -16384}));
  wav("s/2.wav", {4, 1}, {0, 0, 0, 0});
  EXPECT_ERROR(values_at(path("s"), {clip}), "2.wav\": the sound has 4 samples");
  wav("s/2.wav", {1, 1}, {0}, 16000);
  EXPECT_ERROR(values_at(path("s"), {clip}), "sampled at 16000 Hz, not at 8000 Hz");
}

TEST_F(Readers, LabelsComeFromLinesOrAClassMap) {
  const Strings expected = {"Speech", "Child speech, kid speaking", "Dog"};
  for (const char* text : {
           "Speech\r\nChild speech, kid speaking\r\n\r\nDog",
           "index,mid,display_name\n0,/m/0,Speech\n1,/m/1,\"Child speech, kid speaking\"\n2,/m/2,Dog\n",
           "Sounds\n\nid,name\n0,Speech\n1,\"Child speech, kid speaking\"\n2,Dog\n",
           "Geräusch;Nummer\nDog;3\nSpeech;1\nChild speech, kid speaking;2\n",
           "label\nSpeech\n\"Child speech, kid speaking\"\nDog\n",
       })
    EXPECT_EQ(data::read_labels(write("labels.csv", text)), expected) << text;
  EXPECT_EQ(data::read_labels(write("l.txt", "tench, Tinca tinca\ngoldfish, Carassius auratus\n")).size(), 2);
  EXPECT_EQ(data::read_labels(write("l.txt", "name\nplace\n")), (Strings{"name", "place"}));
  EXPECT_ERROR(data::read_labels(write("l.csv", "id,name\n0,a\n2,b\n")), "have gaps or repeat");
}

}  // namespace
}  // namespace thaw::test
