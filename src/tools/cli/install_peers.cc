// `thaw install-peers`.

#include "tools/cli/options.h"
#include "tools/engines/peer_environments.h"

namespace thaw::cli {
namespace {

class InstallPeers : public Command {
 public:
  InstallPeers()
      : Command("install-peers", "Make cached Python environments with the engines for --against") {}

  void declare(Options& options) override {
    options.push_back({"ENGINES", "",
                       "By default tensorflow,xla,onnxruntime,tf2onnx,openvino; for training, "
                       "keras,tensorlayer,tflearn,pytorch",
                       &names_});
    options.push_back({"--python", "PATH", "The Python to make it from; by default python3", &python_});
    options.push_back({"--cache", "FOLDER", "By default ~/.cache/thaw", &cache_});
  }

  ExitStatus run() override {
    tools::install_peers(names_.empty() ? tools::peer_names(tools::Work::Inference) : split_at_commas(names_),
                         python_, cache_);
    return kDone;
  }

 private:
  std::string names_;
  std::string python_;
  std::string cache_ = tools::default_cache();
};

}  // namespace

std::unique_ptr<Command> install_peers_command() { return std::make_unique<InstallPeers>(); }

}  // namespace thaw::cli
