#pragma once

// NumPy's files. Any byte order and memory order is read; pickles and records are refused. Strings are
// written as dtype S, and U is read as UTF-8. NumPy has no bfloat16, so it is written as float32.

#include <map>
#include <string>
#include <string_view>

#include "io/file.h"
#include "thaw/tensor.h"

namespace thaw::io {

bool is_npy(std::string_view bytes);

// `origin` names the data in messages.
Tensor parse_npy(const Bytes& bytes, const std::string& origin);

Tensor read_npy(const std::string& path);
void write_npy(const std::string& path, const Tensor& tensor);

// Dtype S drops a string's trailing zero bytes. Where that would lose any, write_npz() adds the array
// "NAME.__lengths__", which read_npz() applies and hides.
std::map<std::string, Tensor> read_npz(const std::string& path);
void write_npz(const std::string& path, const std::map<std::string, Tensor>& arrays);

}  // namespace thaw::io
