#include "harness/record.h"

#include "base/error.h"
#include "cli/harness_options.h"
#include "harness/case_folder.h"
#include "harness/job.h"

namespace thaw::cli {
namespace {

class Record : public Command {
 public:
  Record() : Command("record", "Run a model in TensorFlow, and keep it as a case for `thaw check`") {}

  void declare(Options& options) override {
    model_.declare(options);
    feeds_.declare(options);
    options.push_back({"--to", "FOLDER", "The case's folder, new or empty", &folder_});
    options.push_back(
        {"--intermediates", "", "Keep every inner tensor, to trace a mismatch with", &intermediates_});
    options.push_back({"--format", "NAME", "thaw (default) or tfoptests", &format_});
    tolerance_.declare(options);
    peers_.declare(options);
  }

  ExitStatus run() override {
    model_.timeout_seconds = peers_.engine_options().timeout_seconds;
    if (folder_.empty()) fail("record needs a place for the case\nadd --to FOLDER");
    if (format_ != "thaw" && format_ != "tfoptests")
      fail("there is no format {}\nuse thaw or tfoptests", quote(format_));
    harness::RecordOptions options{.engines = peers_.engine_options(),
                                   .intermediates = intermediates_,
                                   .tfoptests = format_ == "tfoptests"};
    if (options.tfoptests && (tolerance_.rtol || tolerance_.atol)) {
      fail("TFOpTests' format has no place for a tolerance\ngive it to `thaw check` instead");
    }
    tolerance_.apply_to(options.tolerance);

    const harness::Case source = case_of(model_, feeds_);
    std::vector<std::string> notes;
    const harness::Job job = harness::prepare_job(source, harness::read_stored(source.expected), notes);
    const harness::RecordSummary summary = harness::record(job, folder_, options);
    fmt::print("recorded {} with {} (inputs: {}, outputs: {}, intermediates: {})\n", quote(folder_),
               printable(summary.recorded_with), job.feeds.size(), summary.outputs, summary.intermediates);
    return kDone;
  }

 private:
  ModelOptions model_;
  FeedOptions feeds_;
  PeerOptions peers_;
  ToleranceOptions tolerance_;
  std::string folder_;
  std::string format_ = "thaw";
  bool intermediates_ = false;
};

}  // namespace

std::unique_ptr<Command> record_command() { return std::make_unique<Record>(); }

}  // namespace thaw::cli
