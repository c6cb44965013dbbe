#include "tools/cli/options.h"

#include <sys/time.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <mutex>
#include <set>

#include "base/error.h"
#include "io/image_input.h"
#include "io/npy.h"
#include "io/table.h"
#include "session/fields.h"
#include "session/pixel_range.h"
#include "thaw/devices.h"

namespace thaw::cli {
namespace {

struct Assignment {
  std::string name;
  std::string value;
};

// After NAME=, if there is that. A literal may hold "=", but no name holds a quote.
size_t start_of_value(const std::string& text) {
  const size_t equals = text.find('=');
  return equals < text.find('"') ? equals + 1 : 0;
}

// A model with a single input needs no NAME.
Assignment split_assignment(const std::string& text, const Model& model) {
  if (const size_t start = start_of_value(text); start > 0)
    return {text.substr(0, start - 1), text.substr(start)};
  std::string names;
  for (const TensorSpec& input : model.inputs()) names += (names.empty() ? "" : ", ") + quote(input.name);
  if (model.inputs().size() != 1) {
    fail("-i {} does not say which input it is for\nwrite -i NAME=VALUE; the model's inputs are {}",
         quote(text), names.empty() ? "none" : names);
  }
  return {model.inputs()[0].name, text};
}

// An array is fed in its own shape, whatever its first axis counts.
bool is_for_reader(const std::string& path) {
  return !io::has_extension(path, ".npy") && !io::has_extension(path, ".npz") && data::holds_examples(path);
}

// The input as a field, if the value is for a reader of many examples. A plain table is not.
std::optional<data::Field> field_for_reader(const Model& model, const Assignment& assignment,
                                            const FeedOptions& options) {
  const std::string& path = assignment.value;
  if (path.starts_with('@') || io::names_generator(path) || !is_for_reader(path)) return {};
  data::Field field = session::field_of(model, assignment.name, options.outputs);
  const bool is_plain_table =
      io::is_table_name(path) && field.features.empty() && !data::has_own_columns(path, field, options.table);
  return is_plain_table ? std::nullopt : std::optional(std::move(field));
}

template <class Read>
Tensor for_input(const std::string& name, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    fail("input {}: {}", quote(name), error.what());
  }
}

// A benchmark loads its model many times.
void print_note_once(const std::string& text) {
  static std::mutex mutex;
  static std::set<std::string> printed;
  const std::lock_guard lock(mutex);
  if (printed.insert(text).second) print_note(text);
}

}  // namespace

void ModelOptions::declare(Options& options, std::string path_help) {
  options.push_back({"MODEL", "", std::move(path_help), &path});
  options.push_back({"--signature", "KEY", "The signature to call; by default serving_default", &signature});
  options.push_back(
      {"--tag", "A,B", "The tags of a SavedModel's graph; by default its only one, or serve", &tags});
  options.push_back(
      {"--checkpoint", "PREFIX", "Weights for a graph that has none, or the model itself", &checkpoint});
  options.push_back(
      {"--allow-path", "PATH", "Let the model read this file or folder, besides its assets", &allowed_paths});
  options.push_back({"--op-library", "FILE", "A plug-in with custom ops; its code is run", &op_libraries});
}

void ModelOptions::declare_device(Options& options) {
  options.push_back({"--device", "NAME", "Where Thaw runs: cpu (default), cuda, cuda:N or fpga", &device});
  options.push_back({"--precision", "NAME",
                     "Of products: fp32 (default), bf16 or int8; on a GPU, tf32 or fp16", &precision});
  options.push_back({"--strict-device", "", "Fail instead of leaving nodes to the CPU", &strict_device});
  options.push_back({"--board", "HOST:PORT", "An FPGA board; give one for each", &boards});
}

void ModelOptions::declare_engine(Options& options) {
  declare_device(options);
  options.push_back({"--threads", "N", "By default as many as the process may use", &threads});
}

void ModelOptions::declare_timeout(Options& options) {
  options.push_back({"--timeout", "SECONDS", "When to give up; by default never", &timeout_seconds});
}

void ModelOptions::start_timer() const {
  if (timeout_seconds == 0) return;
  if (!(timeout_seconds > 0 && timeout_seconds < 1e9)) fail("--timeout takes a positive number of seconds");
  static const std::string message =
      fmt::format("error: stopped at the timeout of {} seconds\n", timeout_seconds);
  std::signal(SIGALRM, [](int) {
    std::ignore = write(STDERR_FILENO, message.data(), message.size());
    _exit(kBadInput);
  });
  const auto microseconds = static_cast<int64_t>(std::ceil(timeout_seconds * 1e6));
  const itimerval timer{.it_value = {microseconds / 1'000'000, microseconds % 1'000'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

LoadOptions ModelOptions::load_options() const {
  LoadOptions options{.signature = signature,
                      .checkpoint = checkpoint,
                      .device = {device, threads, parse_precision(precision), split_at_commas(boards),
                                 strict_device, print_note_once},
                      .op_libraries = op_libraries,
                      .allowed_paths = allowed_paths};
  if (tags) options.tags = split_at_commas(*tags);
  options.stop.timeout_seconds = timeout_seconds;
  return options;
}

void FeedOptions::declare(Options& options) {
  options.push_back({"-i,--input", "NAME=VALUE",
                     "Feed a file or folder of data, a JSON literal, @FILE, ramp, random or zeros", &inputs});
  options.push_back({"--feeds", "FILE", "Feed each array, column or key to the input of its name", &archive});
  declare_formats(options);
  declare_outputs(options);
}

void FeedOptions::declare_formats(Options& options) {
  options.insert(
      options.end(),
      {{"--pixels", "RANGE", "How images become floats: 0..1, 0..255, -1..1, imagenet or caffe", &pixels},
       {"--sample-rate", "HZ", "Refuse a WAV file that has another rate", &sample_rate},
       {"--header-lines", "N", "How many lines lie above a table's data", &table.header_lines},
       {"--footer-lines", "N", "How many lie below it", &table.footer_lines},
       {"--separator", "CHARACTER", "What separates a table's cells, such as , or tab", &table.separator},
       {"--decimal", "CHARACTER", "A table's decimal mark: . or ,", &table.decimal}});
}

void FeedOptions::declare_outputs(Options& options) {
  options.push_back({"-o", "NAME", "Fetch this tensor instead of the model's outputs", &outputs});
}

NamedTensors FeedOptions::read(const Model& model, const ModelOptions* source) const {
  NamedTensors feeds;
  std::map<std::string, io::UnscaledImage> images;
  std::map<std::string, std::string> names_by_tensor;
  std::vector<std::pair<std::string, std::vector<data::Field>>> streams;  // Files and folders of examples.
  std::vector<std::string> notes;
  for (const std::string& text : inputs) {
    const Assignment assignment = split_assignment(text, model);
    const TensorSpec spec = model.describe(assignment.name);
    if (!names_by_tensor.emplace(spec.tensor, assignment.name).second) {
      fail("input {} is given twice\ngive it once", quote(assignment.name));
    }
    io::UnscaledImage image;
    if (const std::optional<data::Field> field = field_for_reader(model, assignment, *this)) {
      streams.push_back({assignment.value, {*field}});
      continue;
    }
    feeds[assignment.name] = for_input(assignment.name, [&] {
      return io::read_value(assignment.value, {spec.dtype, spec.shape, assignment.name},
                            {pixels, &notes, table, source ? &image : nullptr, sample_rate});
    });
    if (image) images[assignment.name] = image;
  }
  const bool is_npz = !archive.empty() && !is_for_reader(archive);
  if (!archive.empty() && !is_npz) {
    std::vector<data::Field> fields = session::fields_of(model, outputs);
    std::erase_if(fields, [&](const data::Field& field) {
      return names_by_tensor.contains(model.describe(field.name).tensor);
    });
    if (!fields.empty()) streams.push_back({archive, fields});
  }
  for (const auto& array : is_npz ? io::read_npz(archive) : NamedTensors()) {
    const TensorSpec spec = model.describe(array.first);
    if (names_by_tensor.contains(spec.tensor)) continue;  // -i takes precedence.
    feeds[array.first] =
        for_input(array.first, [&] { return io::as_expected(array.second, {spec.dtype, spec.shape}); });
  }
  bool has_pictures = !images.empty();
  for (const auto& [path, fields] : streams) {
    const auto reader = data::open_reader({path}, fields, read_options(source, feeds));
    has_pictures |= reader->may_hold_pictures();
    feeds.merge(data::read_feeds(*reader, fields));
  }
  if (source && !pixels.empty() && !has_pictures && !feeds.empty() && !are_made_up()) {
    fail(
        "--pixels scales only a JPEG or PNG file for a float input, and no feed is one\n"
        "leave it out, and give the values in the range that the model takes");
  }
  std::map<std::string, std::string> shown;
  if (pixels.empty() && !images.empty())
    shown = session::pixel_ranges(source->path, source->load_options(), feeds, outputs);
  for (const auto& image : images) {
    const std::string& range = pixels.empty() ? shown.at(image.first) : pixels;
    feeds[image.first] = for_input(image.first, [&] { return image.second(range); });
  }
  for (const std::string& note : notes) print_note(note);
  return feeds;
}

data::ReadOptions FeedOptions::read_options(const ModelOptions* source, const NamedTensors& feeds) const {
  data::ReadOptions options{
      .table = table, .pixels = pixels, .sample_rate = sample_rate, .note = print_note_once};
  if (!source) return options;
  // To find out takes another load of the model.
  const auto known = std::make_shared<std::map<std::string, std::string>>();
  options.shown_pixels = [this, source, &feeds, known](const data::Field& field) {
    if (known->contains(field.name)) return known->at(field.name);
    constexpr int64_t kUsualSide = 224;
    Shape shape = field.shape.value_or(Shape(4, kUnknown));
    if (io::has_batch_of_images(shape) && shape.front() == kUnknown) shape.front() = 1;
    if (shape.size() > 2 && shape.back() == kUnknown) shape.back() = 3;
    std::ranges::replace(shape, kUnknown, kUsualSide);
    NamedTensors all = feeds;
    all[field.name] = Tensor::zeros(field.dtype, shape);
    return (*known)[field.name] =
               session::pixel_ranges(source->path, source->load_options(), all, outputs).at(field.name);
  };
  return options;
}

FeedOptions FeedOptions::for_comparison() const {
  FeedOptions options = *this;
  if (pixels.empty()) options.pixels = "0..1";
  return options;
}

bool FeedOptions::are_made_up() const {
  return std::ranges::any_of(
      inputs, [](const std::string& text) { return io::names_generator(text.substr(start_of_value(text))); });
}

std::vector<std::string> split_at_commas(const std::vector<std::string>& lists) {
  std::string joined;
  for (const std::string& list : lists) joined += list + ",";
  return split_at_commas(joined);
}

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> words;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(", "), text.size()));
    if (text.empty()) return words;
    text.remove_prefix(words.emplace_back(text.substr(0, text.find_first_of(", "))).size());
  }
}

}  // namespace thaw::cli
