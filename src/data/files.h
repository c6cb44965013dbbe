#pragma once

// Examples that are files of their own: pictures and sounds.

#include "data/reader.h"

namespace thaw::data {

// Every file at any depth, sorted by path, without what is hidden. Links are followed.
std::vector<std::string> list_folder(const std::string& folder);

// The paths in a text file, one a line. A relative one starts at the list's folder, or else the current one.
std::vector<std::string> read_file_list(const std::string& path);

// Also of kinds that cannot be decoded, so that those are reported and not passed over.
bool has_media_extension(const std::string& path);

// By its extension or its leading bytes.
bool is_media_file(const std::string& path);

// [1, ...], from the bytes of a picture or a WAV file, as `thaw run` reads them. A string field gets the
// bytes. Of the options, only `pixels` and `sample_rate` count. `notes` gets a line on what was done.
Tensor decode_media(std::string_view bytes, const std::string& path, const Field& field,
                    const ReadOptions& options, std::vector<std::string>* notes = nullptr);

}  // namespace thaw::data
