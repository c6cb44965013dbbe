// What users give to training: nets in text, and data.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmath>
#include <thread>

#include "base/convert.h"
#include "io/idx.h"
#include "io/npy.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "train/dataset/published_data.h"
#include "train/trainable_net.h"

namespace thaw::train {
namespace {

using namespace std::string_literals;
using Arrays = std::map<std::string, Tensor>;

Net mnist_net(std::string_view text) { return parse_net(text, {28, 28}, 10); }

TEST(Net, HasTheWeightsOfKerasModels) {
  const std::pair<const char*, int64_t> nets[] = {
      {"INPUT + DP-0.2 + FC-800 + DP + FC-800 + DP + OUTPUT", 1'276'810},
      {"INPUT + Conv2d[3,3]-8 + Conv2d[3,3]-8 + FC-100 + DP + FC-100 + DP + OUTPUT", 639'074},
      {"INPUT + Conv2d[5,3]-4 + MaxPool[3,2] + AvgPool[2,2] + OUTPUT", 64 + 4 * 7 * 4 * 10 + 10},
      {"INPUT + LSTM-128 + OUTPUT", 81'674},
  };
  for (const auto& [text, expected] : nets) {
    int64_t count = 0;
    for (const Weight& weight : make_trainable(mnist_net(text), 0)->initial_weights())
      count += weight.value.size();
    EXPECT_EQ(count, expected) << text;
  }
}

TEST(Net, IsReadAsPeopleTypeAndPasteIt) {
  const std::string clean = "INPUT + Conv2d[3,3]-8 + MaxPool[2,2] + FC-800 + DP-0.5 + OUTPUT";
  for (const char* text : {
           clean.c_str(),
           "input+conv2D[3, 3]-8+maxpool2d[2,2]+fc-800+dp+output",
           " INPUT + **Conv2d[3,3]-8** + MaxPool[2,2] + **FC-800** + DP + OUTPUT ",
           "INPUT\u00a0+ Conv2d[3,3]\u20138\r\n\t+ MaxPool[2,2] + FC - 800 + DP-.5 + OUTPUT\n",
       }) {
    EXPECT_EQ(to_string(mnist_net(text)), clean);
  }
}

TEST(Net, ErrorsPointAtTheirCause) {
  const std::pair<const char*, const char*> faults[] = {
      {"", "column 1: a net starts with INPUT"},
      {"INPUT + FC-8", "column 13: a net ends with OUTPUT"},
      {"INPUT + Dense-8 + OUTPUT", "\"Dense\" is not a layer\nINPUT + Dense-8 + OUTPUT\n        ^\n"},
      {"INPUT + + OUTPUT", "column 9: expected a layer"},
      {"INPUT + FC + OUTPUT", "column 12: expected \"-\""},
      {"INPUT + FC-0 + OUTPUT", "column 12: expected a whole number"},
      {"INPUT + FC-99999999999999999999 + OUTPUT", "column 12: expected a whole number"},
      {"INPUT + FC-1,000 + OUTPUT", "column 13: expected \"+\""},
      {"INPUT + Conv2d[3]-8 + OUTPUT", "column 17: expected \",\""},
      {"INPUT + DP-1 + OUTPUT", "column 12: the fraction to drop"},
      {"INPUT + DP-nan + OUTPUT", "column 12: the fraction to drop"},
      {"INPUT + DP-0,5 + OUTPUT", "column 13: expected \"+\""},
      {"INPUT + FC-8 + Conv2d[3,3]-8 + OUTPUT", "column 16: Conv2d needs [height,width]"},
      {"INPUT + LSTM-8 + LSTM-8 + OUTPUT", "column 18: LSTM needs [steps,features], but its input is [8]"},
      {"INPUT + MaxPool[29,2] + OUTPUT", "column 9: the window is larger than its input"},
      {"INPUT + OUTPUT + DP", "column 16: nothing may follow OUTPUT"},
  };
  for (const auto& fault : faults) EXPECT_ERROR(mnist_net(fault.first), fault.second);
  EXPECT_ERROR(make_trainable(mnist_net("INPUT + FC-1000000 + FC-1000000 + OUTPUT"), 0),
               "more than this machine has");
}

TEST(Net, StartsAsKerasDoes) {
  const std::vector<Weight> weights =
      make_trainable(mnist_net("INPUT + Conv2d[5,3]-40 + MaxPool[1,28] + LSTM-6 + OUTPUT"), 1)
          ->initial_weights();
  ASSERT_EQ(weights.size(), 7);
  const double limit = std::sqrt(6.0 / (15 + 15 * 40));
  const auto [least, most] = std::ranges::minmax(weights[0].value.values<float>());
  EXPECT_NEAR(least, -0.99 * limit, 0.01 * limit);
  EXPECT_NEAR(most, 0.99 * limit, 0.01 * limit);

  const float* recurrent = weights[3].value.data<float>();
  for (int64_t a = 0; a < 6; ++a) {
    for (int64_t b = 0; b < 6; ++b) {
      double product = 0;
      for (int i = 0; i < 24; ++i) product += recurrent[24 * a + i] * recurrent[24 * b + i];
      EXPECT_NEAR(product, a == b, 1e-6);
    }
  }
  for (int i = 0; i < 24; ++i) EXPECT_EQ(weights[4].value.data<float>()[i], i / 6 == 1);
}

std::string idx(const Shape& shape, const std::string& elements, char type = 8) {
  std::string bytes{0, 0, type, static_cast<char>(shape.size())};
  for (const int64_t size : shape) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + elements;
}

// 0, 1, 2 and so on, starting again at `period`.
std::string counting(int count, int period) {
  std::string bytes;
  for (int i = 0; i < count; ++i) bytes += static_cast<char>(i % period);
  return bytes;
}

std::string replaced(std::string text, size_t at, char letter) { return text.replace(at, 1, 1, letter); }

constexpr const char* kImages = "train-images-idx3-ubyte";
constexpr const char* kLabels = "train-labels-idx1-ubyte";
constexpr const char* kTestImages = "t10k-images-idx3-ubyte";
constexpr const char* kTestLabels = "t10k-labels-idx1-ubyte";

class Data : public test::ScratchFolder {
 protected:
  std::string output_of(const std::string& command, const std::string& input) const {
    EXPECT_EQ(std::system(fmt::format("{} <{} >{}", command, write("in", input), path("out")).c_str()), 0);
    return read("out");
  }
  std::string gzipped(const std::string& bytes) const { return output_of("gzip", bytes); }

  std::string folder(const std::map<std::string, std::string>& files) const {
    test::fs::remove_all(path("data"));
    for (const auto& [name, contents] : files) write("data/" + name, contents);
    return path("data");
  }

  Dataset from_arrays(const Arrays& arrays, const DataOptions& options = {}) const {
    io::write_npz(path("data.npz"), arrays);
    return read_dataset(path("data.npz"), options);
  }

  static void expect_the_sample(const Dataset& data) {
    EXPECT_EQ(data.train.gathered(0).shape(), (Shape{150, 1, 2}));
    EXPECT_EQ(data.width, 3);
    ASSERT_EQ(data.validation.count(), 30);
    EXPECT_EQ(data.validation.gathered(0).data<uint8_t>()[0], 300 % 251);
    EXPECT_EQ(to_integers(data.test.labels), (Shape{0, 1}));
  }

  const std::map<std::string, std::string> sample_ = {{kImages, idx({180, 1, 2}, counting(360, 251))},
                                                      {kLabels, idx({180}, counting(180, 3))},
                                                      {kTestImages, idx({2, 1, 2}, "abcd")},
                                                      {kTestLabels, idx({2}, counting(2, 3))}};
};

TEST_F(Data, IdxElementsAreBigEndian) {
  EXPECT_EQ(to_integers(io::read_idx(write("shorts", idx({2}, "\x01\x02\xff\xfe", 11)))), (Shape{258, -2}));
  EXPECT_EQ(io::read_idx(write("float", idx({1}, "\x3f\xc0\0\0"s, 13))).item<float>(), 1.5);
}

TEST_F(Data, FoldersAreReadAsToolsLeaveThem) {
  expect_the_sample(read_dataset(folder(sample_)));
  expect_the_sample(read_dataset(folder({
      {"train-images.idx3-ubyte", sample_.at(kImages)},
      {kImages + ".gz"s, gzipped(sample_.at(kImages))},
      {kImages + "/in-a-folder-of-that-name"s, ""},
      {"._"s + kLabels, "a Mac's resource fork"},
      {kLabels + ".gz"s, sample_.at(kLabels)},  // A browser has unpacked it.
      {kLabels + ".gz:Zone.Identifier"s, ""},
      {"EMNIST-Test-Images-idx3-ubyte", gzipped(sample_.at(kTestImages))},
      {"EMNIST-Test-Labels-idx1-ubyte", sample_.at(kTestLabels)},
      {"labels.txt", "zero\none\ntwo\n"},
  })));
}

TEST_F(Data, FaultsInAFolderAreRefused) {
  const std::string &images = sample_.at(kImages), &labels = sample_.at(kLabels), packed = gzipped(images);
  const struct {
    const char* file;
    std::string contents;
    const char* message;
  } faults[] = {
      {kImages, "", "is empty"},
      {kImages, images.substr(0, 9), "header is cut short"},
      {kImages, images.substr(0, images.size() - 1), "cut short: its header promises uint8[180,1,2]"},
      {kImages, images + "x", "but more follows"},
      {kImages, packed.substr(0, packed.size() / 2), "cut short"},
      {kImages, packed.substr(0, packed.size() - 2), "cut short"},
      {kImages, replaced(packed, packed.size() - 6, static_cast<char>(~packed[packed.size() - 6])),
       "corrupt"},
      {kImages, gzipped(idx({UINT32_MAX, UINT32_MAX, UINT32_MAX}, "")), "cut short"},
      {kImages, gzipped(packed), "gzipped twice"},
      {kImages, "<!DOCTYPE html><html>", "web page"},
      {kImages, "1,2,3\n", "not an IDX file"},
      {kImages, idx({0, 1, 2}, ""), "has shape [0,1,2]"},
      {kLabels, idx({179}, counting(179, 3)), "has 180 examples, but \"train-labels-idx1-ubyte\" has 179"},
      {kLabels, images, "have shape [180,1,2]"},
      {kLabels, replaced(labels, 8 + 7, 3),
       "label 3 of example 7 in \"train-labels-idx1-ubyte\" seems out of range"},
      {kLabels, replaced(labels, 8 + 170, 99), "label 99 of example 170"},
      {kLabels, idx({180}, replaced(counting(180, 3), 4, '\xff'), 9), "label -1 of example 4"},
      {kLabels, idx({180}, counting(180, 1)), "every label"},
      {kTestLabels, idx({2}, "\1\3"), "label 3 of example 1 in \"t10k-labels-idx1-ubyte\" is out of range"},
      {kTestImages, idx({2, 2, 1}, "abcd"), "are uint8[2,1], but those in"},
      {"other-train-images-idx3-ubyte", images, "claim the same part"},
  };
  for (const auto& fault : faults) {
    auto files = sample_;
    files[fault.file] = fault.contents;
    EXPECT_ERROR(read_dataset(folder(files)), fault.message);
  }
  EXPECT_ERROR(read_dataset(folder({{kImages, images}})), "no labels for");
  EXPECT_ERROR(read_dataset(folder({{"notes.txt", ""}})), "holds no training data");
  EXPECT_ERROR(read_dataset(folder(sample_), {.validation = 180}), "leaves none");
  EXPECT_ERROR(read_dataset(folder(sample_), {.classes = 2}), "label 2 of example 2");
  EXPECT_EQ(read_dataset(folder(sample_), {.classes = 9}).width, 9);
}

TEST_F(Data, ArraysAreReadUnderTheirUsualNamesAndTypes) {
  const Tensor x = Tensor::of<double>({3, 1}, {0.5, -2, 7}), y = Tensor::vector<int64_t>({1, 0, 1});
  for (const Arrays& arrays : {
           Arrays{{"x_train", x}, {"y_train", y}},
           Arrays{{"X", x}, {"y", convert(y, DType::F32)}},
           Arrays{{"trainX", x}, {"trainY", convert(y, DType::Bool)}, {"label_names", Tensor::scalar("a"s)}},
           Arrays{{"train_images", x}, {"train_labels", y.reshaped({3, 1})}},
           Arrays{{"images", x}, {"labels", Tensor::of<float>({3, 2}, {0, 1, 1, 0, 0, 1})}},
       }) {
    const Dataset data = from_arrays(arrays);
    EXPECT_EQ(to_doubles(data.train.gathered(0)), to_doubles(x));
    EXPECT_EQ(to_integers(data.train.labels), to_integers(y));
  }
  EXPECT_EQ(from_arrays({{"x", x}, {"y", y}, {"x_val", x}, {"y_val", y}}).validation.count(), 3);

  const std::pair<Arrays, const char*> faults[] = {
      {{{"arr_0", x}, {"arr_1", y}}, "name its arrays x_train and y_train"},
      {{{"x", Tensor::of<float>({3, 1}, {0, 0, NAN})}, {"y", y}}, "example 2 in \"x\" holds a NaN"},
      {{{"x", Tensor::of<double>({3, 1}, {0, 1e300, 0})}, {"y", y}}, "example 1 in \"x\" holds an infinity"},
      {{{"x", x}, {"y", Tensor::vector<float>({0, 1, 0.5})}}, "label 0.5 of example 2"},
      {{{"x", x}, {"y", Tensor::vector<float>({0, 1, 0.5})}}, "add --loss mse"},
      {{{"x", x}, {"y", Tensor::of<float>({3, 2}, {0, 1, 1, 1, 0, 1})}}, "add --loss binary-cross-entropy"},
      {{{"x", x}, {"y", Tensor::vector<int64_t>({0, 1, 1LL << 32})}}, "label 4294967296 of example 2"},
      {{{"x", x}, {"y", Tensor::of<float>({3, 2}, {0, 1, 1, 1, 0, 1})}}, "row 1 is not one-hot"},
      {{{"x", x}, {"y", Tensor::vector<std::string>({"a", "", "b"})}},
       "label of example 1 in \"y\" is missing"},
  };
  for (const auto& fault : faults) EXPECT_ERROR(from_arrays(fault.first), fault.second);
}

TEST_F(Data, ExamplesGroupedByClassValidateOnEveryClass) {
  const Dataset data = from_arrays({{"x", Tensor::vector<float>({0, 1, 2, 3, 4, 5, 6, 7, 8})},
                                    {"y", Tensor::vector<int32_t>({2, 2, 2, 0, 0, 0, 1, 1, 1})}},
                                   {.validation = 3});
  EXPECT_EQ(to_doubles(data.train.gathered(0)), (std::vector<double>{0, 1, 3, 4, 6, 7}));
  EXPECT_EQ(to_doubles(data.validation.gathered(0)), (std::vector<double>{2, 5, 8}));
  EXPECT_EQ(to_integers(data.validation.labels), (Shape{2, 0, 1}));
}

// Answers a GET of "/NAME" with the file of that name, on the loopback address.
class Server {
 public:
  explicit Server(std::map<std::string, std::string> files) : files_(std::move(files)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* general = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(socket_, general, size) != 0 || listen(socket_, 4) != 0 ||
        getsockname(socket_, general, &size) != 0)
      fail("cannot listen on the loopback address");
    url = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    setenv("no_proxy", "127.0.0.1", 1);
    thread_ = std::thread([this] {
      for (int client; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) answer(client);
    });
  }
  ~Server() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  std::string url;

 private:
  void answer(int client) {
    std::string request;
    for (char letter; !request.ends_with("\r\n\r\n") && recv(client, &letter, 1, 0) == 1;) request += letter;
    const std::string& body = files_[request.substr(5, request.find(' ', 5) - 5)];
    const std::string reply =
        fmt::format("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  std::map<std::string, std::string> files_;
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::thread thread_;
};

TEST_F(Data, PublishedSetsAreVerifiedAndCached) {
  std::map<std::string, std::string> files, sums;
  for (const auto& [name, contents] : sample_)
    sums[name + ".gz"] = output_of("sha256sum", files[name + ".gz"] = gzipped(contents)).substr(0, 64);
  std::optional<Server> server(files);
  const std::string url = server->url;

  PublishedData ours{"sample", url};
  for (size_t i = 0; i < kPublishedFiles.size(); ++i) ours.sha256[i] = sums.at(kPublishedFiles[i]);
  expect_the_sample(assemble(read_published_data(ours, path("cache")), {}));
  for (const char* name : {"mnist", "fashion-mnist"}) {
    const PublishedData impostor{name, url, find_published_data(name)->sha256};
    EXPECT_ERROR(read_published_data(impostor, path("cache")), "its sha256 is");
  }
  server.reset();
  expect_the_sample(assemble(read_published_data(ours, path("cache")), {}));
}

}  // namespace
}  // namespace thaw::train
