// The C ABI. It is a client of the C++ library like any other, and sees only its public headers.

#include <cstring>
#include <mutex>

#include "thaw/devices.h"
#include "thaw/model.h"
#include "thaw/thaw.h"

struct thaw_error {
  thaw_status status;
  std::string message;
  std::string node;
};

struct thaw_model {
  thaw::Model model;
  mutable std::mutex mutex;
  // Made on first use, since most callers name their tensors.
  mutable std::map<const std::vector<thaw::TensorSpec>*, std::vector<thaw_spec>> views;
};

struct thaw_results {
  thaw::NamedTensors tensors;
  std::vector<std::vector<thaw_string>> strings;
  std::vector<thaw_tensor> views;
};

namespace thaw {
namespace {

// A field that was added in the padding at the end would not change the size.
static_assert(sizeof(thaw_load_options) == offsetof(thaw_load_options, stop) + sizeof(thaw_stop));
static_assert(sizeof(thaw_run_options) == offsetof(thaw_run_options, signature) + sizeof(char*));

// The sizes in the first release. They stay as they are when the structures grow.
constexpr size_t kLeastLoadOptions = 120;
constexpr size_t kLeastRunOptions = 40;

// Indexed by thaw_dtype, less one.
constexpr DType kDTypes[] = {DType::Bool, DType::I8,  DType::I16,  DType::I32,   DType::I64,  DType::U8,
                             DType::U16,  DType::U32, DType::U64,  DType::F16,   DType::BF16, DType::F32,
                             DType::F64,  DType::C64, DType::C128, DType::String};

thaw_error out_of_memory{THAW_SYSTEM_FAILED, "out of memory"};

[[noreturn]] void refuse(const std::string& message) { throw Error(Error::Kind::BadInput, message); }

template <class T>
T* required(T* pointer, const char* name) {
  if (!pointer) refuse(std::string(name) + " is NULL");
  return pointer;
}

thaw_status status_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::BadInput: return THAW_BAD_INPUT;
    case Error::Kind::Unsupported:
    case Error::Kind::NeedsStatic: return THAW_UNSUPPORTED;
    case Error::Kind::Stopped: return THAW_STOPPED;
    case Error::Kind::Device: return THAW_DEVICE_FAILED;
  }
  return THAW_SYSTEM_FAILED;
}

template <class Work>
thaw_error* attempt(Work work) try {
  try {
    work();
    return nullptr;
  } catch (const Error& error) {
    return new thaw_error{status_of(error.kind()), error.what(), error.node()};
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return new thaw_error{THAW_SYSTEM_FAILED, error.what()};
  }
} catch (const std::bad_alloc&) {
  return &out_of_memory;
}

// An older program's options get the defaults that it did not know. A newer one's may only leave them so.
template <class Options>
Options read_options(const Options* given, size_t least_size) {
  Options options{};
  if (!given) return options;
  if (given->size < least_size) refuse("the options' size is not set\nwrite: .size = sizeof options");
  const auto* const bytes = reinterpret_cast<const char*>(given);
  const size_t known = std::min(given->size, sizeof options);
  if (std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte != 0; }))
    throw Error(Error::Kind::Unsupported, "an option is set that Thaw " THAW_VERSION " does not have");
  std::memcpy(&options, given, known);
  return options;
}

std::vector<std::string> list_of(const char* const* texts) {
  std::vector<std::string> list;
  for (; texts && *texts; ++texts) list.emplace_back(*texts);
  return list;
}

StopCondition stop_of(const thaw_stop& stop) {
  StopCondition condition{stop.timeout_seconds};
  if (stop.cancelled) condition.cancelled = [&stop] { return stop.cancelled(stop.context); };
  return condition;
}

LoadOptions load_options_of(const thaw_load_options& given) {
  LoadOptions options{
      .device = {.threads = given.threads, .boards = list_of(given.boards), .strict = given.strict},
      .op_libraries = list_of(given.op_libraries),
      .allowed_paths = list_of(given.allowed_paths),
      .stop = stop_of(given.stop),
      .fold_constants = !given.no_folding};
  if (given.signature) options.signature = given.signature;
  if (given.tags) options.tags = list_of(given.tags);
  if (given.checkpoint) options.checkpoint = given.checkpoint;
  if (given.device) options.device.name = given.device;
  if (given.precision) options.device.precision = parse_precision(given.precision);
  if (given.report) {
    options.device.report = [report = given.report, context = given.report_context](const std::string& text) {
      report(text.c_str(), context);
    };
  }
  return options;
}

thaw_dtype code_of(std::optional<DType> dtype) {
  const DType* const found = std::find(std::begin(kDTypes), std::end(kDTypes), dtype);
  return found == std::end(kDTypes) ? THAW_UNKNOWN_DTYPE : static_cast<thaw_dtype>(found - kDTypes + 1);
}

Tensor copy_strings(const thaw_tensor& feed, const Shape& shape) {
  Tensor tensor(DType::String, shape);
  const auto* given = static_cast<const thaw_string*>(feed.data);
  for (std::string& item : tensor.values<std::string>()) {
    if (given->size > 0) item.assign(required(given->data, "a string's data"), given->size);
    ++given;
  }
  return tensor;
}

Tensor tensor_of(const thaw_tensor& feed) {
  const int code = feed.dtype;
  if (code < 1 || code > std::ssize(kDTypes)) refuse("there is no dtype " + std::to_string(code));
  if (feed.rank < 0) refuse("the rank is negative");
  if (feed.rank > 0) required(feed.shape, "the shape");
  if (feed.byte_size > 0) required(feed.data, "the data");

  const DType dtype = kDTypes[code - 1];
  const Shape shape(feed.shape, feed.shape + feed.rank);
  Tensor borrowed(dtype, shape, {const_cast<void*>(feed.data), [](void*) {}});
  const size_t needed = borrowed.size() * (dtype == DType::String ? sizeof(thaw_string) : size_of(dtype));
  if (feed.byte_size != needed)
    refuse("byte_size is " + std::to_string(feed.byte_size) + ", but the shape needs " +
           std::to_string(needed));
  if (dtype == DType::String) return copy_strings(feed, shape);

  const size_t alignment = size_of(dtype) / (is_complex(dtype) ? 2 : 1);
  const bool is_usable = needed > 0 && reinterpret_cast<uintptr_t>(feed.data) % alignment == 0;
  return is_usable ? borrowed : borrowed.clone();
}

NamedTensors feeds_of(std::span<const thaw_tensor> given) {
  NamedTensors feeds;
  for (const thaw_tensor& feed : given) {
    const char* const name = required(feed.name, "a feed's name");
    try {
      if (!feeds.emplace(name, tensor_of(feed)).second) refuse("it is given twice");
    } catch (const Error& error) {
      refuse(std::string("input \"") + name + "\": " + error.what());
    }
  }
  return feeds;
}

void add_view(thaw_results& results, const std::string& wanted) {
  const auto found = results.tensors.find(wanted);
  if (found == results.tensors.end()) return;  // It was run for its effects.
  const auto& [name, tensor] = *found;
  thaw_tensor view{name.c_str(),          code_of(tensor.dtype()), tensor.rank(),
                   tensor.shape().data(), tensor.bytes(),          tensor.byte_size()};
  if (tensor.dtype() == DType::String) {
    std::vector<thaw_string>& strings = results.strings.emplace_back();
    for (const std::string& item : tensor.values<std::string>())
      strings.push_back({item.c_str(), item.size()});
    view.data = strings.data();
    view.byte_size = strings.size() * sizeof(thaw_string);
  }
  results.views.push_back(view);
}

template <class Getter>
thaw_error* list_specs(const thaw_model* model, Getter getter, const char* signature, const thaw_spec** specs,
                       size_t* count) {
  return attempt([&] {
    const std::vector<TensorSpec>& source =
        (required(model, "the model")->model.*getter)(signature ? signature : "");
    const std::lock_guard lock(model->mutex);
    std::vector<thaw_spec>& views = model->views[&source];
    for (const TensorSpec& spec : std::span(source).subspan(views.size())) {
      views.push_back({spec.name.c_str(), spec.tensor.c_str(), code_of(spec.dtype),
                       spec.shape ? static_cast<int>(spec.shape->size()) : -1,
                       spec.shape ? spec.shape->data() : nullptr, spec.optional});
    }
    *required(specs, "specs") = views.data();
    *required(count, "count") = views.size();
  });
}

}  // namespace
}  // namespace thaw

using namespace thaw;

const char* thaw_version() { return THAW_VERSION; }

thaw_status thaw_error_status(const thaw_error* error) { return error->status; }

const char* thaw_error_message(const thaw_error* error) { return error->message.c_str(); }

const char* thaw_error_node(const thaw_error* error) { return error->node.c_str(); }

void thaw_error_free(thaw_error* error) {
  if (error != &out_of_memory) delete error;
}

thaw_error* thaw_model_load(const char* path, const thaw_load_options* options, thaw_model** model) {
  return attempt([&] {
    *required(model, "the place for the model") = nullptr;
    const thaw_load_options given = read_options(options, kLeastLoadOptions);
    *model = new thaw_model{Model::load(required(path, "the path"), load_options_of(given))};
  });
}

void thaw_model_free(thaw_model* model) { delete model; }

thaw_error* thaw_model_inputs(const thaw_model* model, const thaw_spec** specs, size_t* count) {
  return list_specs(model, &Model::inputs, nullptr, specs, count);
}

thaw_error* thaw_model_outputs(const thaw_model* model, const thaw_spec** specs, size_t* count) {
  return list_specs(model, &Model::outputs, nullptr, specs, count);
}

thaw_error* thaw_signature_inputs(const thaw_model* model, const char* signature, const thaw_spec** specs,
                                  size_t* count) {
  return list_specs(model, &Model::inputs, signature, specs, count);
}

thaw_error* thaw_signature_outputs(const thaw_model* model, const char* signature, const thaw_spec** specs,
                                   size_t* count) {
  return list_specs(model, &Model::outputs, signature, specs, count);
}

thaw_error* thaw_model_run(const thaw_model* model, const thaw_tensor* feeds, size_t feed_count,
                           const thaw_run_options* options, thaw_results** results) {
  return attempt([&] {
    *required(results, "the place for the results") = nullptr;
    required(model, "the model");
    if (feed_count > 0) required(feeds, "the list of feeds");
    const thaw_run_options given = read_options(options, kLeastRunOptions);
    const RunOptions run_options{.stop = stop_of(given.stop),
                                 .signature = given.signature ? given.signature : ""};
    std::vector<std::string> names = list_of(given.outputs);
    if (names.empty()) {
      for (const TensorSpec& output : model->model.outputs(run_options.signature))
        names.push_back(output.name);
    }
    auto made = std::make_unique<thaw_results>();
    made->tensors = model->model.run(feeds_of({feeds, feed_count}), names, run_options);
    for (const std::string& name : names) add_view(*made, name);
    *results = made.release();
  });
}

size_t thaw_results_count(const thaw_results* results) { return results->views.size(); }

const thaw_tensor* thaw_results_at(const thaw_results* results, size_t index) {
  return index < results->views.size() ? &results->views[index] : nullptr;
}

const thaw_tensor* thaw_results_find(const thaw_results* results, const char* name) {
  for (const thaw_tensor& view : results->views) {
    if (std::strcmp(view.name, name) == 0) return &view;
  }
  return nullptr;
}

void thaw_results_free(thaw_results* results) { delete results; }
