#include "frontends/tflite/files/metadata.h"

#include <minizip/unzip.h>

#include <array>
#include <cmath>

#include "base/error.h"
#include "frontends/tflite/files/flat_table.h"

namespace thaw::tflite {
namespace {

constexpr size_t kMostLabelBytes = 16 << 20;  // Of all outputs together.

// The model takes (pixel - mean) / deviation.
constexpr struct {
  std::string_view range;
  std::array<float, 3> mean, deviation;
} kNormalizations[] = {
    {"0..255", {0, 0, 0}, {1, 1, 1}},
    {"0..1", {0, 0, 0}, {255, 255, 255}},
    {"-1..1", {127.5, 127.5, 127.5}, {127.5, 127.5, 127.5}},
    {"imagenet", {123.675, 116.28, 103.53}, {58.395, 57.12, 57.375}},
};

// Authors write 127.5 as 127 or 128, too.
bool is_near(const std::vector<float>& given, const std::array<float, 3>& usual) {
  if (given.size() != 1 && given.size() != usual.size()) return false;
  for (size_t channel = 0; channel < usual.size(); ++channel) {
    if (!(std::abs(given[channel % given.size()] - usual[channel]) <= 0.005F * usual[channel])) return false;
  }
  return true;
}

std::string_view pixel_range_in(FlatTable tensor) {
  constexpr uint8_t kNormalization = 1;
  for (const FlatTable unit : tensor.tables(4)) {
    if (unit.scalar<uint8_t>(0) != kNormalization) continue;
    const std::vector<float> mean = unit.table(1).numbers<float>(0),
                             deviation = unit.table(1).numbers<float>(1);
    for (const auto& usual : kNormalizations) {
      if (is_near(mean, usual.mean) && is_near(deviation, usual.deviation)) return usual.range;
    }
  }
  return "";
}

// The first, which is in the default language.
std::string label_file_in(FlatTable tensor) {
  constexpr uint8_t kAxisLabels = 2;
  for (const FlatTable file : tensor.tables(6)) {
    if (file.scalar<uint8_t>(2) == kAxisLabels) return file.text(0);
  }
  return "";
}

// Nothing if there is no such file, as when a tool has written the model again without its archive.
std::string attached_file(const std::string& path, const std::string& name, size_t& allowance) {
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  if (!archive || unzLocateFile(archive.get(), name.c_str(), 1) != UNZ_OK) return "";
  unz_file_info64 info{};
  unzGetCurrentFileInfo64(archive.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0);
  if (info.uncompressed_size > allowance) fail("its labels take more than {} MB", kMostLabelBytes >> 20);
  allowance -= info.uncompressed_size;
  std::string text(info.uncompressed_size, '\0');
  if (unzOpenCurrentFile(archive.get()) != UNZ_OK ||
      unzReadCurrentFile(archive.get(), text.data(), text.size()) != std::ssize(text) ||
      unzCloseCurrentFile(archive.get()) != UNZ_OK) {
    fail("its attached file {} cannot be read", quote(name));
  }
  return text;
}

}  // namespace

Metadata read_metadata(const std::string& bytes, const Subgraph& graph, const std::string& path) {
  constexpr size_t kMostLabelledOutputs = 256;  // Each takes a search of the archive.
  FlatBuffer buffer(bytes);
  const std::vector<FlatTable> subgraphs = buffer.root().tables(3);
  if (subgraphs.empty()) return {};
  const std::vector<FlatTable> inputs = subgraphs[0].tables(2), outputs = subgraphs[0].tables(3);
  Metadata metadata;
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs.size()); ++i)
    metadata.pixel_ranges[graph.inputs[i]] = pixel_range_in(inputs[i]);
  size_t allowance = kMostLabelBytes;
  for (size_t i = 0; i < std::min({outputs.size(), graph.outputs.size(), kMostLabelledOutputs}); ++i) {
    if (const std::string name = label_file_in(outputs[i]); !name.empty())
      metadata.labels[graph.outputs[i]] = attached_file(path, name, allowance);
  }
  return metadata;
}

}  // namespace thaw::tflite
