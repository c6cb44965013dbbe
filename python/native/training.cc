#include "training.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "base/text.h"
#include "interpreter.h"
#include "source.h"
#include "tools/engines/engine.h"
#include "train/job.h"

namespace thaw::python {
namespace {

using namespace nb::literals;

// The name of the argument that gave it, the inputs by their names, and the labels.
using Part = std::optional<std::tuple<std::string, nb::dict, nb::object>>;

// MPI can be joined only once, so the ranks last as long as the interpreter.
train::Ranks ranks() {
  static const train::Ranks all = [] {
    const train::Ranks joined = train::Ranks::join();
    nb::module_::import_("atexit").attr("register")(nb::cpp_function([joined] { joined.leave(); }));
    return joined;
  }();
  return all;
}

train::Job job_of(const Source& source, const nb::dict& options) {
  train::Job job{.model = source.path, .load = source.options, .cache = tools::default_cache()};
  const auto take = [&]<class T>(const char* name, T& field) {
    if (!options.contains(name)) return;
    if (!nb::try_cast(options[name], field)) fail("{}= cannot be {}", name, nb::repr(options[name]).c_str());
  };
  const auto take_path = [&](const char* name, std::string& field) {
    if (options.contains(name)) field = nb::cast<Path>(options[name]);
  };
  take_path("data", job.data);
  take_path("cache", job.cache);
  take_path("resume", job.resume);
  take_path("save", job.save);
  take_path("json", job.json);
  take_path("html", job.html);
  take("net", job.net);
  take("new_head", job.new_head);
  take("layers", job.layers);
  take("examples", job.examples);
  take("outputs", job.output);
  take("target", job.targets);
  take("ignore", job.ignored);
  take("header_lines", job.table.header_lines);
  take("footer_lines", job.table.footer_lines);
  take("separator", job.table.separator);
  take("decimal", job.table.decimal);
  take("size", job.picture_size);
  take("pixels", job.pixels);
  take("sample_rate", job.sample_rate);
  take("validation", job.validation);
  take("classes", job.classes);
  take("flip", job.flip);
  take("crop", job.crop);
  take("loss", job.loss);
  take("is_balanced", job.class_weights.is_balanced);
  take("class_weights", job.class_weights.in_order);
  take("weights_by_class", job.class_weights.by_class);
  take("optimizer", job.optimizer);
  take("learning_rate", job.learning_rate);
  take("momentum", job.momentum);
  take("weight_decay", job.weight_decay);
  take("schedule", job.schedule);
  take("epochs", job.epochs);
  take("steps", job.steps);
  take("patience", job.patience);
  take("batch", job.batch);
  take("seed", job.seed);
  take("shuffle", job.shuffle);
  take("every", job.every);
  return job;
}

train::StoredData lend_parts(Lender& lender, const std::vector<Part>& parts) {
  train::StoredData stored;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i]) continue;
    const auto& [argument, inputs, labels] = *parts[i];
    train::StoredPart& part = stored.parts.at(i);
    for (const auto [key, value] : inputs) {
      const std::string name = input_name(key),
                        source =
                            name.empty() ? argument + "[0]" : fmt::format("{}[0][{}]", argument, quote(name));
      part.inputs.push_back({source, name, lender.lend(value, {source})});
    }
    part.labels_source = argument + "[1]";
    part.labels = lender.lend(labels, {part.labels_source});
  }
  return stored;
}

class Callbacks final : public train::Observer {
 public:
  Callbacks(nb::handle on_note, nb::handle on_epoch) : on_note_(on_note), on_epoch_(on_epoch) {}

  void on_note(const std::string& text) override {
    const nb::gil_scoped_acquire lock;
    on_note_(printable(text));
  }

  bool on_epoch(const train::Report& report) override {
    if (on_epoch_.is_none()) return true;
    const nb::gil_scoped_acquire lock;
    return nb::cast<bool>(on_epoch_(report_json(report)));
  }

 private:
  nb::handle on_note_, on_epoch_;
};

std::string train_model(const Source& source, const nb::dict& options, const std::vector<Part>& parts,
                        const nb::dict& feeds, nb::handle on_note, nb::handle on_epoch) {
  train::Job job = job_of(source, options);
  Lender lender;
  if (!parts.empty()) job.arrays = lend_parts(lender, parts);
  const NamedTensors given = lender.lend_all(feeds);
  if (!given.empty()) job.feeds = [&](const Model& model) { return typed_for(model, given); };

  Callbacks callbacks(on_note, on_epoch);
  const train::Ranks all = ranks();
  std::string report;
  run_interruptibly([&] { report = report_json(train::run_job(job, callbacks, all)); });
  return report;
}

}  // namespace

void define_training(nb::module_& module) {
  module.def("train", train_model, "source"_a, "options"_a, "parts"_a, "feeds"_a, "on_note"_a,
             "on_epoch"_a.none());
  module.def("rank_count", [] { return ranks().size(); });
  module.def("abort_ranks", [] { ranks().abort(1); });
}

}  // namespace thaw::python
