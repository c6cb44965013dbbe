#include "data/listing.h"

#include <filesystem>

#include "base/error.h"
#include "data/formats.h"
#include "io/csv.h"
#include "io/file.h"
#include "io/image.h"
#include "io/input_stream.h"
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

std::string locate(std::string_view written, const std::string& list) {
  const std::string here(written), there = fs::path(list).replace_filename(written);
  const std::optional<io::FileStamp> near_here = io::stamp_of(here), near_list = io::stamp_of(there);
  if (near_here && near_list && near_here != near_list)
    fail("{} in {} may be in the current folder or in the list's\nwrite its whole path", quote(here),
         quote(list));
  return near_list && !near_here ? there : here;
}

}  // namespace

std::vector<std::string> list_folder(const std::string& folder) {
  std::vector<std::string> files;
  add_files(folder, {}, files);
  std::ranges::sort(files);
  return files;
}

std::vector<ListedFile> read_file_list(const std::string& path) {
  std::vector<ListedFile> files;
  bool names_any = false;
  io::LineReader lines(path);
  for (std::string_view line; !(line = lines.next_filled()).empty();) {
    // Windows copies a path in quotes.
    if (line.size() > 2 && line.starts_with('"') && line.ends_with('"'))
      line = line.substr(1, line.size() - 2);
    const std::string file = locate(line, path);
    const bool exists = io::stamp_of(file).has_value();
    if (exists || !line.starts_with('#')) files.push_back({file});
    names_any |= exists;
  }
  if (!names_any) {
    fail("{} names no file that exists\nwrite a path on each line; for text, give a .csv or .jsonl file",
         quote(path));
  }
  return files;
}

std::optional<std::vector<ListedFile>> read_file_table(const std::string& path, const ReadOptions& options) {
  io::LineReader lines(path);
  const std::string first(lines.next_filled());
  io::CsvParser parser(options.table.separator_mark().value_or(io::find_separator(first, "\t;,")), true);
  if (!parser.feed(first + '\n')) return {};
  const std::vector<std::string> heading = parser.row().cells;
  if (heading.size() == 1 && has_media_extension(heading[0])) return read_file_list(path);
  if (!parser.feed(std::string(lines.next_filled()) + '\n')) return {};
  const std::vector<std::string>& cells = parser.row().cells;
  const size_t column = std::ranges::find_if(cells, has_media_extension) - cells.begin();
  if (column >= std::min(cells.size(), heading.size())) return {};
  if (has_media_extension(heading[column]))
    fail("{} lists files, but has no header\nadd a line of names above them", quote(path));

  constexpr int64_t kRowsAtOnce = 4096;
  const Field paths{heading[column], DType::String, Shape{kUnknown}};
  const auto reader = open_table(path, std::make_shared<const Request>(Request{{paths}, options}));
  std::vector<ListedFile> files;
  while (const std::unique_ptr<Chunk> chunk = reader->read(kRowsAtOnce)) {
    const Examples rows = chunk->decode();
    int64_t next = 0;  // In the batch, which has the rows without faults.
    for (int64_t row = 0; row < chunk->size(); ++row) {
      const auto fault = rows.faults.find(row);
      if (fault != rows.faults.end()) {
        files.push_back({.origin = chunk->origin(row), .fault = fault->second});
      } else if (const std::string_view written =
                     io::trimmed(rows.batches[0].values[0].data<std::string>()[next++]);
                 written.empty()) {
        files.push_back({.origin = chunk->origin(row), .fault = "it names no file\ndelete the line"});
      } else {
        files.push_back({locate(written, path)});
      }
      for (const std::vector<Tensor>& kept : rows.kept) files.back().kept.push_back(kept[row]);
    }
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

std::string leading_bytes(const std::string& path) {
  try {
    std::string bytes(16, '\0');
    bytes.resize(io::InputStream(path).read(bytes));
    return bytes;
  } catch (const Error&) {
    return "";
  }
}

}  // namespace thaw::data
