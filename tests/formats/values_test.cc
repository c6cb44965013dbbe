#include "io/values.h"

#include <sstream>

#include "io/generators.h"
#include "io/image.h"
#include "io/npy.h"
#include "support.h"

namespace thaw::test {
namespace {

using namespace std::string_literals;
using io::ExpectedValue;
using io::read_value;
using Values = Scratch;

constexpr int64_t kAny = kUnknown;

void expect_same(const Tensor& got, const Tensor& expected) {
  ASSERT_EQ(got.dtype(), expected.dtype());
  ASSERT_EQ(got.shape(), expected.shape());
  if (got.dtype() == DType::String) {
    EXPECT_EQ(strings_of(got), strings_of(expected));
  } else {
    EXPECT_TRUE(std::equal(got.bytes(), got.bytes() + got.byte_size(), expected.bytes()));
  }
}

TEST_F(Values, NumPysLayoutsAreAllRead) {
  const auto arrays = io::read_npz(fixture("arrays.npz"));
  const Tensor counting = io::read_npy(fixture("counting.npy"));
  EXPECT_EQ(counting.shape(), (Shape{2, 3, 4}));
  EXPECT_EQ(to_doubles(counting).back(), 23);
  for (const char* name : {"plain", "fortran", "big_endian", "both", "half"}) {
    expect_same(convert(arrays.at(name), DType::F64), counting);
  }
  EXPECT_EQ(to_doubles(arrays.at("complex")), Numbers{1});
  expect_same(arrays.at("scalar"), Tensor::scalar(true));
  EXPECT_EQ(arrays.at("empty").shape(), (Shape{0, 3}));
  EXPECT_EQ(strings_of(arrays.at("bytes")), (Strings{"ab", "", "a\0c"s}));
  EXPECT_EQ(strings_of(arrays.at("unicode")), (Strings{"é", "a€😀"}));
  EXPECT_ERROR(io::read_npy(fixture("pickled.npy")), "pickled");
  EXPECT_ERROR(io::read_npy(fixture("records.npy")), "records");
}

TEST_F(Values, AnArchiveKeepsEveryNameAndByte) {
  auto arrays = io::read_npz(fixture("arrays.npz"));
  arrays["scope/é:0"] = Tensor::vector(Strings{"ends in zeros\0\0"s, "\0"s, "plain"});
  io::write_npz(path("out.npz"), arrays);
  const auto again = io::read_npz(path("out.npz"));
  ASSERT_EQ(again.size(), arrays.size());
  for (const auto& [name, tensor] : arrays) expect_same(again.at(name), tensor);
  io::write_npz(path("none.npz"), {});
  EXPECT_TRUE(io::read_npz(path("none.npz")).empty());
}

TEST_F(Values, ImagesDecodeAsInTensorFlowAndPillow) {
  for (const auto& [key, expected] : io::read_npz(fixture("images.npz"))) {
    SCOPED_TRACE(key);
    std::string file, method;
    int a = 0, b = 0, c = 0, d = 0;
    std::istringstream(key) >> file >> method >> a >> b >> c >> d;
    const std::string bytes = io::read_file(fixture(file));
    if (method == "png") {
      expect_same(io::decode_png(bytes, a, b == 1 ? DType::U8 : DType::U16), expected);
    } else if (method == "jpeg") {
      expect_same(io::decode_jpeg(bytes, {a, b, c == 1, d == 1}), expected);
    } else {
      expect_same(io::resize_lanczos(io::decode_picture(bytes, a), b, c), expected);
    }
  }
  const std::string jpeg = io::read_file(fixture("rgb.jpg"));
  const std::string cut = jpeg.substr(0, jpeg.size() - 30);
  EXPECT_ERROR(io::decode_jpeg(cut), "Premature end");
  EXPECT_EQ(io::decode_jpeg(cut, {.recover_truncated = true}).shape(), io::jpeg_shape(jpeg));
}

TEST_F(Values, AnImageTakesTheInputsLayout) {
  const std::string image = fixture("rgb.png");  // 13 wide and 10 high.
  const std::pair<PartialShape, Shape> cases[] = {
      {std::nullopt, {1, 10, 13, 3}},
      {Shape{kAny, 8, 6, 3}, {1, 8, 6, 3}},
      {Shape{2, kAny, kAny, 1}, {2, 10, 13, 1}},
      {Shape{kAny, 3, 8, 6}, {1, 3, 8, 6}},
      {Shape{kAny, kAny, 4}, {10, 13, 4}},
      {Shape{kAny, 8, 6}, {1, 8, 6}},
      {Shape{kAny, 130}, {1, 130}},
      {Shape{8, 6}, {8, 6}},
  };
  for (const auto& [declared, shape] : cases)
    EXPECT_EQ(read_value(image, {DType::F32, declared}, {"0..1"}).shape(), shape);
  EXPECT_ERROR(read_value(image, {DType::F32, Shape{kAny, 784}}), "13x10 pixels");
  EXPECT_EQ(read_value(image, {DType::String, Shape{kAny}}).item<std::string>(), io::read_file(image));

  const Numbers raw = to_doubles(io::decode_png(io::read_file(image)));
  EXPECT_EQ(to_doubles(read_value(image, {DType::U8})), raw);
  EXPECT_EQ(to_doubles(read_value(image, {DType::U8, Shape{3, 10, 13}}))[130], raw[1]);
  const std::pair<std::string, double> first_values[] = {
      {"0..1", raw[0] / 255},
      {"0..255", raw[0]},
      {"-1..1", raw[0] / 127.5 - 1},
      {"caffe", raw[2] - 103.939},
      {"imagenet", (raw[0] / 255 - 0.485) / 0.229},
  };
  for (const auto& [pixels, value] : first_values) {
    Strings notes;
    EXPECT_NEAR(to_doubles(read_value(image, {DType::F32}, {pixels, &notes}))[0], value, 1e-5);
    EXPECT_HOLDS(notes.at(0), "pixels " + pixels);
  }
  EXPECT_ERROR(read_value(image, {DType::F32}), "--pixels 0..1, 0..255, -1..1, imagenet or caffe");
  EXPECT_ERROR(read_value(fixture("grey16.png"), {DType::U16}), "16 bits a channel");
}

TEST_F(Values, APictureIsTheSameHoweverItWasSaved) {
  const Tensor forms[] = {Tensor::of<uint8_t>({1, 2, 1}, {10, 200}),
                          Tensor::of<uint16_t>({1, 2, 1}, {2570, 51400}),
                          Tensor::of<uint8_t>({1, 2, 4}, {10, 10, 10, 255, 200, 200, 200, 255})};
  const io::ExpectedValue one_row{DType::U8, Shape{1, 1, 2, 1}};
  for (const Tensor& form : forms)
    EXPECT_EQ(to_doubles(read_value(write("un été.png", io::encode_png(form)), one_row)), (Numbers{10, 200}));
  const auto jpeg = [&](bool progressive) {
    return read_value(write("a.jpg", io::encode_jpeg(forms[0], {.progressive = progressive})), one_row);
  };
  expect_same(jpeg(true), jpeg(false));
  const std::string drawing = io::encode_png(Tensor::of<uint8_t>({1, 2, 2}, {0, 255, 0, 0}));
  EXPECT_ERROR(read_value(write("drawing.png", drawing), one_row), "transparency alone");
}

TEST_F(Values, ExifIsFoundWhereverAFileKeepsIt) {
  const auto picture = [](const std::string& bytes) { return io::decode_picture(bytes); };
  const std::string jpeg = io::read_file(fixture("turned6.jpg"));
  const auto with_segments = [](std::string bytes, char marker, std::string contents) {
    contents.resize(0xF000 - 2);
    for (int copy = 0; copy < 2; ++copy) bytes.insert(2, "\xFF"s + marker + "\xF0\x00"s + contents);
    return bytes;
  };
  ASSERT_EQ(picture(jpeg).shape(), (Shape{13, 10, 3}));
  expect_same(picture(with_segments(jpeg, '\xE2', "ICC_PROFILE")), picture(jpeg));
  expect_same(picture(with_segments(jpeg, '\xE1', "http://ns.adobe.com/xap/1.0/")), picture(jpeg));
  // A thumbnail's orientation is not the picture's.
  const std::string upright = io::read_file(fixture("rgb.jpg"));
  expect_same(picture(with_segments(upright, '\xED', jpeg)), picture(upright));

  // A quarter turn clockwise, with the chunk's length and checksum.
  const std::string chunk =
      "\0\0\0\x1A"
      "eXIfMM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"
      "\xD6\x67\x4B\x69"s;
  const std::string png = io::encode_png(Tensor::of<uint8_t>({2, 3, 1}, {1, 2, 3, 4, 5, 6}));
  for (const char* next : {"IDAT", "IEND"}) {
    expect_same(picture(std::string(png).insert(png.find(next) - 4, chunk)),
                Tensor::of<uint8_t>({3, 2, 1}, {4, 1, 5, 2, 6, 3}));
  }
  expect_same(picture(png.substr(0, png.find("IEND"))), picture(png));
}

TEST_F(Values, LiteralsTakeTheInputsType) {
  expect_same(read_value("100000", {DType::I64}), Tensor::scalar<int64_t>(100000));
  expect_same(read_value("[[1, 2.5]]", {DType::F32}), Tensor::of<float>({1, 2}, {1, 2.5}));
  expect_same(read_value("[-1, 9007199254740993]", {DType::I64}),
              Tensor::vector<int64_t>({-1, 9007199254740993}));
  expect_same(read_value("18446744073709551615", {DType::U64}), Tensor::scalar(UINT64_MAX));
  expect_same(read_value("1e3", {DType::I32}), Tensor::scalar(1000));
  expect_same(read_value("true", {DType::Bool}), Tensor::scalar(true));
  expect_same(read_value("[[], []]", {DType::I8}), Tensor(DType::I8, {2, 0}));
  expect_same(read_value(R"("a=b")", {DType::String, Shape{kAny}}), Tensor::vector(Strings{"a=b"}));
  expect_same(read_value("@" + write("bytes", "\0\xFF"s), {DType::String}), Tensor::scalar("\0\xFF"s));
}

TEST_F(Values, NothingIsLostOrGuessed) {
  const std::tuple<const char*, DType, const char*> cases[] = {
      {"1.5", DType::I32, "1.5 cannot be held exactly by int32"},
      {"[0, 256]", DType::U8, "256 (element 1)"},
      {"-1", DType::U64, "-1 cannot"},
      {"2", DType::Bool, "2 cannot"},
      {"1e39", DType::F32, "1e+39 cannot"},
      {"[[1], [2, 3]]", DType::F32, "differ in length"},
      {"[1, \"a\"]", DType::F32, "only numbers"},
      {"\"1\"", DType::F32, "holds strings"},
      {"1", DType::String, "the model takes string"},
      {"[1, 2", DType::F32, "not valid JSON"},
      {"np.zeros(3)", DType::F32, "there is no file"},
      {"hello", DType::String, "keep the quotes"},
      {"ramp", DType::F32, "needs a shape"},
      {"ramp[1,-2]", DType::F32, "not a shape"},
  };
  for (const auto& item : cases)
    EXPECT_ERROR(read_value(std::get<0>(item), {std::get<1>(item)}), std::get<2>(item));
  EXPECT_ERROR(io::convert_losslessly(Tensor::scalar<int64_t>(9007199254740993), DType::F64), "cannot");
  expect_same(io::convert_losslessly(Tensor::scalar(0.1), DType::F32), Tensor::scalar(0.1f));
}

TEST_F(Values, GeneratorsFollowNumPy) {
  expect_same(read_value("ramp", {DType::F32, Shape{kAny, 3}}), Tensor::of<float>({1, 3}, {1, 2, 3}));
  expect_same(read_value("zeros[2]", {DType::String}), Tensor::vector(Strings{"", ""}));
  expect_same(read_value("random[2]", {DType::F64}),
              Tensor::vector<double>({0.3745401188473625, 0.9507143064099162}));
  EXPECT_EQ(to_doubles(io::random_integers({5}, 1, 100)), (Numbers{52, 93, 15, 72, 61}));
}

}  // namespace
}  // namespace thaw::test
