// thaw._native: what python/thaw cannot do in Python, or not quickly enough. _native.pyi gives its types.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "base/error.h"
#include "commands.h"
#include "interpreter.h"
#include "session/session.h"
#include "source.h"
#include "thaw/devices.h"
#include "training.h"

namespace thaw::python {
namespace {

using namespace nb::literals;

template <class Work>
auto in_engine(Work work) {
  const EngineCall call;
  return work();
}

nb::tuple fields_of(const TensorSpec& spec) {
  const auto dtype = spec.dtype ? std::optional(name_of(*spec.dtype)) : std::nullopt;
  return nb::make_tuple(spec.name, spec.tensor, dtype, spec.shape, spec.optional);
}

nb::list list_specs(const std::vector<TensorSpec>& specs) {
  nb::list list;
  for (const TensorSpec& spec : specs) list.append(fields_of(spec));
  return list;
}

// The interpreter's lock guards the members.
class LoadedModel {
 public:
  LoadedModel(const Source& source, std::optional<double> timeout, nb::handle cancelled)
      : model_(load(source, timeout, cancelled)) {}

  nb::list inputs() const {
    return list_specs(in_engine([&] { return model_.inputs(); }));
  }
  nb::list outputs() const {
    return list_specs(in_engine([&] { return model_.outputs(); }));
  }
  nb::tuple describe(const std::string& name, const std::string& signature) {
    return fields_of(spec_of(name, signature));
  }
  bool has_independent_rows(const std::string& signature) const {
    return in_engine([&] { return model_.has_independent_rows(signature); });
  }
  bool has_changed() const { return session().has_changed(); }

  nb::list signatures() const {
    nb::list list;
    for (const Signature& signature : model_.signatures())
      list.append(nb::make_tuple(signature.key, list_specs(signature.inputs), list_specs(signature.outputs)));
    return list;
  }

  Names argument_order() const { return session().entry_point("").argument_order(); }

  nb::tuple files() const {
    const frontend::Files files = session().frontend().files();
    return nb::make_tuple(std::vector<Path>(files.paths.begin(), files.paths.end()),
                          files.checkpoint.empty() ? std::nullopt : std::optional<Path>(files.checkpoint));
  }

  void expect_unchanged_files() const { session().frontend().expect_unchanged_files(); }

  nb::dict run(const nb::dict& values, const std::optional<Names>& outputs, const std::string& signature,
               std::optional<double> timeout, nb::handle cancelled) {
    Lender lender;
    NamedTensors feeds;
    std::vector<const TensorSpec*> to_convert;
    for (const auto [key, value] : values) {
      const std::string name = input_name(key);
      const nb::object kept = nb::borrow(value);
      const TensorSpec& input = spec_of(name, signature);
      const Tensor& feed = feeds[name] = lender.lend(kept, input);
      if (input.dtype && *input.dtype != feed.dtype()) to_convert.push_back(&input);
    }
    const Names& fetches = outputs && !outputs->empty() ? *outputs : default_fetches(signature);

    NamedTensors results;
    {
      EngineCall call;
      for (const TensorSpec* input : to_convert) convert_feed(feeds.at(input->name), *input);
      results = model_.run(feeds, fetches,
                           {.stop = call.stop_condition(timeout, cancelled), .signature = signature});
    }

    nb::dict arrays;
    for (const std::string& name : fetches) {
      if (auto result = results.extract(name)) arrays[nb::cast(name)] = to_array(std::move(result.mapped()));
    }
    return arrays;
  }

 private:
  // What has been asked about one signature.
  struct Known {
    std::map<std::string, TensorSpec> specs;
    const Names* default_fetches = nullptr;
  };

  session::Session& session() const { return session_of(model_); }

  static Model load(const Source& source, std::optional<double> timeout, nb::handle cancelled) {
    LoadOptions options = source.options;
    EngineCall call;
    options.stop = call.stop_condition(timeout, cancelled);
    return Model::load(source.path, options);
  }

  const TensorSpec& spec_of(const std::string& name, const std::string& signature) {
    std::map<std::string, TensorSpec>& specs = known_[signature].specs;
    if (const auto known = specs.find(name); known != specs.end()) return known->second;
    TensorSpec spec = in_engine([&] { return model_.describe(name, signature); });
    spec.name = name;
    return specs.emplace(name, std::move(spec)).first->second;
  }

  const Names& default_fetches(const std::string& signature) {
    const Names*& names = known_[signature].default_fetches;
    if (!names) names = in_engine([&] { return &session().entry_point(signature).default_fetches(); });
    return *names;
  }

  Model model_;
  std::map<std::string, Known> known_;
};

nb::list devices(const Names& boards) {
  nb::list list;
  for (const DeviceInfo& device : in_engine([&] { return list_devices(boards); }))
    list.append(nb::make_tuple(device.name, device.usable, device.description));
  return list;
}

const char* class_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::BadInput: return "InputError";
    case Error::Kind::Unsupported:
    case Error::Kind::NeedsStatic: return "UnsupportedError";
    case Error::Kind::Stopped: return "StoppedError";
    case Error::Kind::Device: return "DeviceError";
  }
  return "Error";
}

nb::object lenient_text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    if (PyErr_Occurred()) return;  // What stopped the call, such as KeyboardInterrupt.
    const nb::module_ errors = nb::module_::import_("thaw._errors");
    const nb::object type = errors.attr(class_of(error.kind()));
    const nb::object raised = type(errors.attr("in_python_terms")(lenient_text(error.what())));
    if (!error.node().empty()) raised.attr("node") = lenient_text(error.node());
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

void define(nb::module_& module) {
  // A model that a daemon thread or a cycle keeps until the end is no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  guard_forks();

  module.attr("version") = THAW_VERSION;
  module.def("devices", devices);
  nb::class_<Source>(module, "Source")
      .def(nb::init<const Path&, const std::string&, const std::optional<Names>&, const std::optional<Path>&,
                    const std::string&, int, std::string_view, const Names&, bool,
                    const std::optional<std::function<void(const std::string&)>>&, const std::vector<Path>&,
                    const std::vector<Path>&, bool>(),
           "path"_a, "signature"_a, "tags"_a.none(), "checkpoint"_a.none(), "device"_a, "threads"_a,
           "precision"_a = "fp32", "boards"_a = Names(), "strict"_a = false, "report"_a.none() = nb::none(),
           nb::kw_only(), "op_libraries"_a, "allowed_paths"_a, "fold_constants"_a = true);
  define_commands(module);
  define_training(module);
  nb::class_<LoadedModel>(module, "Model")
      .def(nb::init<const Source&, std::optional<double>, nb::handle>(), "source"_a, "timeout"_a.none(),
           "cancelled"_a.none())
      .def("inputs", &LoadedModel::inputs)
      .def("outputs", &LoadedModel::outputs)
      .def("describe", &LoadedModel::describe)
      .def("has_independent_rows", &LoadedModel::has_independent_rows)
      .def("has_changed", &LoadedModel::has_changed)
      .def("signatures", &LoadedModel::signatures)
      .def("argument_order", &LoadedModel::argument_order)
      .def("files", &LoadedModel::files)
      .def("expect_unchanged_files", &LoadedModel::expect_unchanged_files)
      .def("run", &LoadedModel::run, "feeds"_a, "outputs"_a.none(), "signature"_a, "timeout"_a.none(),
           "cancelled"_a.none());
}

}  // namespace
}  // namespace thaw::python

NB_MODULE(_native, module) { thaw::python::define(module); }
