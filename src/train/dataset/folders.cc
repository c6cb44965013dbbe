// A folder with a subfolder for each class, or with such a folder for each part.

#include <filesystem>

#include "base/error.h"
#include "data/files.h"
#include "io/image_input.h"
#include "train/dataset/decoding.h"
#include "train/dataset/pixels.h"
#include "train/dataset/stored.h"

namespace thaw::train {
namespace {

struct FiledExample {
  std::string path;
  std::vector<std::string> folders;  // From the top down.
};

std::vector<FiledExample> examples_in(const std::string& folder, const DataOptions& options) {
  std::vector<FiledExample> examples;
  std::vector<std::string> others;
  for (const std::string& path : data::list_folder(folder)) {
    const std::filesystem::path place = std::filesystem::path(path).lexically_relative(folder).parent_path();
    if (!data::is_media_file(path)) {
      others.push_back(path);
    } else {
      examples.push_back({path, {place.begin(), place.end()}});
    }
  }
  if (!others.empty() && !examples.empty())
    options.note(fmt::format("{} file(s) that are no pictures are left out, such as {}", others.size(),
                             quote(others[0])));
  return examples;
}

// The model's input that takes the files, in a size that is the same for all.
data::Field field_for_files(const DataOptions& options, bool are_sounds) {
  const auto takes_files = [](const TensorSpec& input) {
    return !input.optional && (input.dtype == DType::String || (input.shape && input.shape->size() >= 2));
  };
  auto input = std::ranges::find_if(options.inputs, takes_files);
  if (options.inputs.size() == 1) input = options.inputs.begin();
  data::Field field{"examples"};
  if (input != options.inputs.end()) field = {input->name, input->dtype.value_or(DType::F32), input->shape};
  if (field.dtype == DType::String || are_sounds) return field;

  // Bytes take a quarter of the room, and are scaled in each step.
  if (is_float(field.dtype) && !scales_each_channel(options.pixels)) field.dtype = DType::U8;
  Shape shape = field.shape.value_or(Shape(4, kUnknown));
  if (io::has_batch_of_images(shape)) shape[0] = kUnknown;
  const bool is_channels_first =
      shape.size() == 4 && (shape[1] == 1 || shape[1] == 3) && shape[3] != 1 && shape[3] != 3;
  if (shape.size() == 4 && !is_channels_first && shape[3] == kUnknown) shape[3] = 3;
  for (size_t i = 0; i < options.picture_size.size(); ++i) {
    if (shape.size() != 4 || shape[1 + is_channels_first + i] != kUnknown)
      fail("the model takes pictures of shape {}, to which they are resized\nleave out --size",
           thaw::to_string(shape));
    shape[1 + is_channels_first + i] = options.picture_size[i];
  }
  field.shape = shape;
  return field;
}

}  // namespace

StoredData read_class_folders(const std::string& path, const DataOptions& options) {
  const std::vector<FiledExample> examples = examples_in(path, options);
  if (examples.empty()) return {};
  const auto lies_in_a_part = [](const FiledExample& example) {
    return !example.folders.empty() && part_named(example.folders[0]);
  };
  const bool has_parts = std::ranges::all_of(examples, lies_in_a_part);
  const size_t depth = has_parts ? 1 : 0;

  std::array<std::vector<std::string>, kDataParts> paths, classes;
  for (const FiledExample& example : examples) {
    if (example.folders.size() <= depth)
      fail("{} belongs to no class\nput the pictures of each class in a subfolder of their own",
           quote(example.path));
    if (!has_parts && lies_in_a_part(example) && example.folders.size() > 1) {
      fail(
          "{} seems to be a part of the data, but other folders beside it seem to be classes\n"
          "keep only train, validation and test there, or give --data one of them",
          quote((std::filesystem::path(path) / example.folders[0]).string()));
    }
    const DataPart part = has_parts ? *part_named(example.folders[0]) : kTrainingPart;
    paths[part].push_back(example.path);
    classes[part].push_back(example.folders[depth]);
  }

  const data::Field field = field_for_files(options, io::has_extension(examples[0].path, ".wav"));
  StoredData stored;
  for (int part = 0; part < kDataParts; ++part) {
    if (paths[part].empty()) continue;
    const auto reader = data::open_reader(paths[part], {field},
                                          {.pixels = options.pixels, .sample_rate = options.sample_rate});
    Decoded decoded =
        decode_all(*reader, options.threads,
                   {.for_shape = "give pictures one size, as with --size 224x224, and sounds one length"});
    const std::string source =
        quote(has_parts ? paths[part][0].substr(0, paths[part][0].find('/', path.size() + 1)) : path);
    stored.parts[part] = {
        {{source, "", std::move(decoded.fields[0]).finish()}}, source, Tensor::vector(classes[part])};
  }
  return stored;
}

}  // namespace thaw::train
