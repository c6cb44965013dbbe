#include "data/files.h"

#include "base/error.h"
#include "data/formats.h"
#include "io/foreign_files.h"
#include "io/image.h"
#include "io/image_input.h"
#include "io/input_stream.h"
#include "io/rows.h"
#include "io/sound_input.h"
#include "io/wav.h"

namespace thaw::data {
namespace {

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
  FileChunk(std::vector<ListedFile> files, SharedRequest request)
      : files_(std::move(files)), request_(std::move(request)) {}

  int64_t size() const override { return std::ssize(files_); }
  std::string origin(int64_t row) const override {
    return files_[row].fault.empty() ? quote(files_[row].path) : files_[row].origin;
  }
  std::string file(int64_t row) const override { return files_[row].path; }

  Examples decode() const override {
    const Field* field = sole_field(request_->fields);
    return decode_each(size(), *request_, [&](int64_t index, Row& row) {
      row.kept = files_[index].kept;
      if (!files_[index].fault.empty()) fail("{}", files_[index].fault);
      row.values[field - request_->fields.data()] =
          decode_media(media_bytes(files_[index].path), files_[index].path, *field, request_->options);
    });
  }

 private:
  std::vector<ListedFile> files_;
  SharedRequest request_;
};

class FileReader : public Reader {
 public:
  FileReader(std::vector<ListedFile> files, Request request) : files_(std::move(files)) {
    const Field* field = sole_field(request.fields);
    if (!field) {
      fail("a file feeds one input, but there are {}\ngive the others their values with -i NAME=VALUE",
           request.fields.size());
    }
    const std::vector<std::string>& keep = request.options.keep;
    for (ListedFile& file : files_) {
      if (keep == std::vector<std::string>{kFileColumn}) file.kept = {Tensor::scalar(file.path)};
      if (file.kept.size() < keep.size())
        fail("{} has no column {} to keep\nlist the files in a .csv file, with that column", quote(file.path),
             quote(keep[0]));
    }
    if (field->dtype != DType::String) settle_options(*field, request.options);
    request_ = std::make_shared<const Request>(std::move(request));
  }

  std::unique_ptr<Chunk> read(int64_t count) override {
    const auto first = files_.begin() + next_;
    count = std::min(count, std::ssize(files_) - next_);
    next_ += count;
    return count == 0 ? nullptr : std::make_unique<FileChunk>(std::vector(first, first + count), request_);
  }

  double share_read() const override {
    return static_cast<double>(next_) / std::max<double>(files_.size(), 1);
  }
  bool reads_files() const override { return true; }

 private:
  // By the first file that can be decoded, which also gives the note that stands for all.
  void settle_options(const Field& field, ReadOptions& options) const {
    constexpr size_t kMostTried = 100;
    for (const ListedFile& file : std::span(files_).first(std::min(files_.size(), kMostTried))) {
      const std::string &path = file.path, start = leading_bytes(path);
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
        return options.note(notes.at(0) + (files_.size() > 1 ? "; the others likewise" : ""));
      } catch (const Error&) {
        continue;  // It is reported in its turn.
      }
    }
  }

  std::vector<ListedFile> files_;
  SharedRequest request_;
  int64_t next_ = 0;
};

}  // namespace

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

std::unique_ptr<Reader> open_files(std::vector<ListedFile> files, const SharedRequest& request) {
  return std::make_unique<FileReader>(std::move(files), *request);
}

}  // namespace thaw::data
