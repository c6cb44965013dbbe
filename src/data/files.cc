#include "data/files.h"

#include <array>
#include <filesystem>

#include "base/error.h"
#include "data/formats.h"
#include "io/file.h"
#include "io/foreign_files.h"
#include "io/image.h"
#include "io/image_input.h"
#include "io/input_stream.h"
#include "io/rows.h"
#include "io/sound_input.h"
#include "io/wav.h"

namespace thaw::data {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMediaExtensions[] = {".jpg", ".jpeg", ".jfif", ".png",  ".webp", ".gif",
                                                 ".bmp", ".tif",  ".tiff", ".heic", ".avif", ".wav",
                                                 ".mp3", ".flac", ".ogg",  ".m4a"};

// `above` holds the folders on the way here, to which a link might lead back.
void add_files(const fs::path& folder, std::vector<std::string> above, std::vector<std::string>& files) {
  const std::string place = io::resolved(folder);
  if (std::ranges::count(above, place) > 0) return;
  above.push_back(place);
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error); !error && entry != end(entry); entry.increment(error)) {
    if (entry->path().filename().native().starts_with('.')) continue;
    if (entry->is_directory(ignored)) {
      add_files(entry->path(), above, files);
    } else {
      files.push_back(entry->path());
    }
  }
  if (error) fail("cannot read the folder {}: {}", quote(folder.native()), error.message());
}

// Enough to tell its format. Empty if it cannot be read.
std::string leading_bytes(const std::string& path) {
  try {
    std::string bytes(16, '\0');
    bytes.resize(io::InputStream(path).read(bytes));
    return bytes;
  } catch (const Error&) {
    return "";
  }
}

// Not read_file(), which would wait for ever on a pipe.
std::string media_bytes(const std::string& path) {
  io::InputStream file(path);
  if (file.size() > io::kLongestRecord) fail("it is larger than {} MB", io::kLongestRecord >> 20);
  std::string bytes(file.size(), '\0');
  file.read_exactly(bytes);
  return bytes;
}

class FileChunk : public Chunk {
 public:
  FileChunk(std::vector<std::string> paths, SharedRequest request)
      : paths_(std::move(paths)), request_(std::move(request)) {}

  int64_t size() const override { return std::ssize(paths_); }
  std::string origin(int64_t row) const override { return quote(paths_[row]); }
  std::string file(int64_t row) const override { return paths_[row]; }

  Examples decode() const override {
    const Field* field = sole_field(request_->fields);
    return decode_each(size(), *request_, [&](int64_t index, Row& row) {
      row.values[field - request_->fields.data()] =
          decode_media(media_bytes(paths_[index]), paths_[index], *field, request_->options);
    });
  }

 private:
  std::vector<std::string> paths_;
  SharedRequest request_;
};

class FileReader : public Reader {
 public:
  FileReader(std::vector<std::string> paths, Request request) : paths_(std::move(paths)) {
    const Field* field = sole_field(request.fields);
    if (!field) {
      fail("a file feeds one input, but there are {}\ngive the others their values with -i NAME=VALUE",
           request.fields.size());
    }
    if (!request.options.keep.empty())
      fail("files have no column {} to keep\nleave it out; each file's path is kept anyway",
           quote(request.options.keep[0]));
    if (field->dtype != DType::String) settle_options(*field, request.options);
    request_ = std::make_shared<const Request>(std::move(request));
  }

  std::unique_ptr<Chunk> read(int64_t count) override {
    const auto first = paths_.begin() + next_;
    count = std::min(count, std::ssize(paths_) - next_);
    next_ += count;
    return count == 0 ? nullptr : std::make_unique<FileChunk>(std::vector(first, first + count), request_);
  }

  double share_read() const override {
    return static_cast<double>(next_) / std::max<double>(paths_.size(), 1);
  }
  bool reads_files() const override { return true; }

 private:
  // By the first file that can be decoded, which also gives the note that stands for all.
  void settle_options(const Field& field, ReadOptions& options) const {
    for (const std::string& path : paths_) {
      const std::string start = leading_bytes(path);
      if (is_float(field.dtype) && io::image_format(start) != io::ImageFormat::Unknown) {
        if (options.pixels.empty() && options.shown_pixels) options.pixels = options.shown_pixels(field);
        io::expect_pixel_range(options.pixels, path);
      }
      try {
        const std::string bytes = media_bytes(path);
        std::vector<std::string> notes;
        decode_media(bytes, path, field, options, &notes);
        if (io::is_wav(bytes))
          options.sample_rate = io::decode_wav(bytes, io::WavEncodings::Uncompressed).rate;
        return options.note(notes.at(0) + (paths_.size() > 1 ? "; the others likewise" : ""));
      } catch (const Error&) {
        continue;  // It is reported in its turn.
      }
    }
  }

  std::vector<std::string> paths_;
  SharedRequest request_;
  int64_t next_ = 0;
};

}  // namespace

std::vector<std::string> list_folder(const std::string& folder) {
  std::vector<std::string> files;
  add_files(folder, {}, files);
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> read_file_list(const std::string& path) {
  std::vector<std::string> files;
  bool names_any = false;
  io::LineReader lines(path);
  for (std::string_view line = lines.next(); !line.empty(); line = lines.next()) {
    line = io::trimmed(line);
    // Windows copies a path in quotes.
    if (line.size() > 1 && line.starts_with('"') && line.ends_with('"'))
      line = line.substr(1, line.size() - 2);
    if (line.empty()) continue;
    const std::string written(line), beside = fs::path(path).replace_filename(line);
    const std::optional<io::FileStamp> here = io::stamp_of(written), there = io::stamp_of(beside);
    if (here && there && here != there) {
      fail("{}, line {}: {} may be in the current folder or in the list's\nwrite its whole path", quote(path),
           lines.line_number(), quote(written));
    }
    if (!here && !there && line.starts_with('#')) continue;
    names_any |= here || there;
    files.push_back(there && !here ? beside : written);
  }
  if (!names_any) {
    fail(
        "{} names no file that exists\nwrite a path on each line; for text or numbers, give a .csv or .jsonl "
        "file",
        quote(path));
  }
  return files;
}

bool has_media_extension(const std::string& path) {
  return std::ranges::any_of(kMediaExtensions,
                             [&](std::string_view ending) { return io::has_extension(path, ending); });
}

bool is_media_file(const std::string& path) {
  if (has_media_extension(path)) return true;
  const std::string start = leading_bytes(path);
  // Text may start with the two letters that mark a bitmap.
  const io::ImageFormat format = io::image_format(start);
  return io::is_wav(start) || (format != io::ImageFormat::Unknown && format != io::ImageFormat::Bmp);
}

Tensor decode_media(std::string_view bytes, const std::string& path, const Field& field,
                    const ReadOptions& options, std::vector<std::string>* notes) {
  if (field.dtype == DType::String) return fitted(io::as_row(Tensor::scalar(std::string(bytes))), field);
  io::reject_stand_in(path, bytes);
  io::ExpectedValue expected{field.dtype, field.shape, field.name};
  const bool is_sound = io::is_wav(bytes);
  if (!is_sound && io::image_format(bytes) == io::ImageFormat::Unknown)
    fail("it is not a JPEG, PNG, WebP or WAV file\nconvert it");
  const bool has_batch =
      !field.shape || (is_sound ? io::has_batch_of_sounds : io::has_batch_of_images)(*field.shape);
  if (has_batch && field.shape) (*expected.shape)[0] = 1;
  const io::ValueOptions how{.pixels = options.pixels, .notes = notes, .sample_rate = options.sample_rate};
  const Tensor value = (is_sound ? io::sound_as_input : io::image_as_input)(bytes, path, expected, how);
  return has_batch ? value : io::as_row(value);
}

std::unique_ptr<Reader> open_files(std::vector<std::string> paths, const SharedRequest& request) {
  return std::make_unique<FileReader>(std::move(paths), *request);
}

}  // namespace thaw::data
