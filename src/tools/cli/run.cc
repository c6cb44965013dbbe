// `thaw run`.

#include "base/error.h"
#include "base/shape.h"
#include "data/labels.h"
#include "io/npy.h"
#include "session/classes.h"
#include "session/results.h"
#include "tools/cli/options.h"
#include "tools/cli/summary.h"

namespace thaw::cli {
namespace {

class Run : public Command {
 public:
  Run() : Command("run", "Run a model and summarise its outputs") {}

  void declare(Options& options) override {
    model_.declare(options);
    feeds_.declare(options);
    options.push_back({"--save", "OUT.npz", "Save the outputs, keyed by their names", &save_});
    options.push_back({"--labels", "FILE",
                       "Show the best classes, by a file with one label a line or a class map", &labels_});
    options.push_back({"--top", "N", "How many classes to show; by default 5", &top_});
    model_.declare_engine(options);
    model_.declare_timeout(options);
  }

  ExitStatus run() override {
    model_.start_timer();
    const io::OverwriteGuard guard = reserve_results({{save_, {".npz", ".npy"}, ResultFile::Kind::Arrays}});
    const Model model = model_.load();
    std::vector<std::string> names = output_names(model);
    const bool saves_one = io::has_extension(save_, ".npy");
    if (saves_one && names.size() != 1) {
      fail(
          "a .npy file holds one array, but there are {} outputs\nsave to a .npz file, or choose one with -o",
          names.size());
    }
    const std::vector<std::string> labels =
        labels_.empty() ? std::vector<std::string>() : data::read_labels(labels_);

    const NamedTensors results = model.run(feeds_.read(model, &model_), feeds_.outputs);
    // A node such as an initialiser is run only for its effects.
    std::erase_if(names, [&](const std::string& name) { return !results.contains(name); });
    if (saves_one) {
      if (names.empty()) fail("the fetched node has no value to save\nfetch a tensor with -o");
      io::write_npy(save_, results.at(names[0]));
    } else if (!save_.empty()) {
      io::write_npz(save_, results);
    }
    print(model, names, results, labels);
    return kDone;
  }

 private:
  std::vector<std::string> output_names(const Model& model) const {
    if (!feeds_.outputs.empty()) return feeds_.outputs;
    std::vector<std::string> names;
    for (const TensorSpec& output : model.outputs()) names.push_back(output.name);
    return names;
  }

  void print(const Model& model, const std::vector<std::string>& names, const NamedTensors& results,
             const std::vector<std::string>& given) const {
    bool labelled = false;
    for (const std::string& name : names) {
      const Tensor& result = results.at(name);
      const std::vector<std::string> labels = session::labels_for(model, name, given);
      const bool fits = !labels.empty() && session::class_count(result) == std::ssize(labels);
      labelled |= fits;
      fmt::print("{}  {}{}\n{}", printable(name), name_of(result.dtype()), to_string(result.shape()),
                 fits ? top_classes(result, labels, top_) : summarize(result));
    }
    if (!given.empty() && !labelled) session::fail_as_unfit(labels_, given.size(), results);
  }

  ModelOptions model_;
  FeedOptions feeds_;
  std::string save_;
  std::string labels_;
  int top_ = 5;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace thaw::cli
