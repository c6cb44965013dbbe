// `thaw record`.

#include "tools/check/record.h"

#include "base/error.h"
#include "tools/check/case_folder.h"
#include "tools/check/job.h"
#include "tools/cli/engine_options.h"

namespace thaw::cli {
namespace {

class Record : public Command {
 public:
  Record() : Command("record", "Run a model in its own framework, and keep it as a case for `thaw check`") {}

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
    tools::RecordOptions options{.engines = peers_.engine_options(),
                                 .intermediates = intermediates_,
                                 .tfoptests = format_ == "tfoptests"};
    if (options.tfoptests && (tolerance_.rtol || tolerance_.atol)) {
      fail("TFOpTests' format has no place for a tolerance\ngive it to `thaw check` instead");
    }
    tolerance_.parse().apply_to(options.tolerance);

    const tools::Case source = tools::case_of(case_source(model_, feeds_));
    std::vector<std::string> notes;
    const tools::Job job = tools::prepare_job(source, tools::read_stored(source.expected), notes);
    const tools::RecordSummary summary = tools::record(job, folder_, options);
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
