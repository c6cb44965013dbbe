#include "train/dataset/published_data.h"

#include "base/error.h"
#include "io/download.h"

namespace thaw::train {
namespace {

// MNIST is by LeCun, Cortes and Burges; Fashion-MNIST is by Xiao, Rasul and Vollgraf of Zalando Research.
constexpr PublishedData kPublished[] = {
    {"mnist",
     "https://storage.googleapis.com/cvdf-datasets/mnist",
     {"440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
      "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
      "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
      "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"}},
    {"fashion-mnist",
     "https://storage.googleapis.com/tensorflow/tf-keras-datasets",
     {"3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
      "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
      "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
      "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"}},
};

}  // namespace

const PublishedData* find_published_data(std::string_view name) {
  const auto* found = std::ranges::find(kPublished, name, &PublishedData::name);
  return found == std::end(kPublished) ? nullptr : found;
}

StoredData read_published_data(const PublishedData& source, const std::string& cache) {
  std::vector<std::string> paths;
  for (size_t i = 0; i < kPublishedFiles.size(); ++i) {
    const io::Download file{fmt::format("{}/{}", source.url, kPublishedFiles[i]),
                            std::string(source.sha256[i])};
    paths.push_back(fmt::format("{}/{}", io::download(file, cache), kPublishedFiles[i]));
  }
  return read_idx_files(paths);
}

}  // namespace thaw::train
