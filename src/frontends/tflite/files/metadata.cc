#include "frontends/tflite/files/metadata.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "io/flat_table.h"
#include "io/zip.h"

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

std::string_view pixel_range_in(io::FlatTable tensor) {
  constexpr uint8_t kNormalization = 1;
  for (const io::FlatTable unit : tensor.tables(4)) {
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
std::string label_file_in(io::FlatTable tensor) {
  constexpr uint8_t kAxisLabels = 2;
  for (const io::FlatTable file : tensor.tables(6)) {
    if (file.scalar<uint8_t>(2) == kAxisLabels) return file.text(0);
  }
  return "";
}

// A tool that writes the model again may leave its archive out.
bool ends_in_archive(std::string_view file) {
  constexpr size_t kEndRecord = 22;
  return file.size() > kEndRecord && file.substr(file.size() - kEndRecord).starts_with("PK\5\6");
}

}  // namespace

Metadata read_metadata(const std::string& bytes, const Subgraph& graph, const std::string& path,
                       const io::Bytes& file) {
  io::FlatBuffer buffer(bytes);
  const std::vector<io::FlatTable> subgraphs = buffer.root().tables(3);
  if (subgraphs.empty()) return {};
  const std::vector<io::FlatTable> inputs = subgraphs[0].tables(2), outputs = subgraphs[0].tables(3);
  Metadata metadata;
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs.size()); ++i)
    metadata.pixel_ranges[graph.inputs[i]] = pixel_range_in(inputs[i]);

  std::multimap<std::string, int> labelled;  // Tensors, by their files.
  for (size_t i = 0; i < std::min(outputs.size(), graph.outputs.size()); ++i) {
    if (const std::string name = label_file_in(outputs[i]); !name.empty())
      labelled.emplace(name, graph.outputs[i]);
  }
  if (labelled.empty() || !ends_in_archive(file.view())) return metadata;
  uint64_t total = 0;
  for (io::ZipReader archive(path, file); archive.next();) {
    const size_t readers = labelled.count(archive.name());
    if (readers == 0) continue;
    total += readers * std::min<uint64_t>(archive.unpacked_size(), kMostLabelBytes + 1);
    if (total > kMostLabelBytes) fail("its labels take more than {} MB", kMostLabelBytes >> 20);
    const io::Bytes text = archive.unpack();
    while (const auto entry = labelled.extract(archive.name())) metadata.labels[entry.mapped()] = text.view();
  }
  return metadata;
}

}  // namespace thaw::tflite
