#pragma once

// Examples that are files of their own: pictures and sounds.

#include "data/listing.h"

namespace thaw::data {

// [1, ...], from the bytes of a picture or a WAV file, as `thaw run` reads them. A string field gets the
// bytes. Of the options, only `pixels` and `sample_rate` count. `notes` gets a line on what was done.
Tensor decode_media(std::string_view bytes, const std::string& path, const Field& field,
                    const ReadOptions& options, std::vector<std::string>* notes = nullptr);

}  // namespace thaw::data
