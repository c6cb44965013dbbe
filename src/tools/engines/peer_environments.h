#pragma once

// Which peers there are, and the Pythons that have them.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::tools {

inline constexpr const char* kTensorFlow = "tensorflow";
inline constexpr const char* kOnnxRuntime = "onnxruntime";  // On Thaw's export.
inline constexpr const char* kTf2Onnx = "tf2onnx";          // ONNX Runtime on tf2onnx's export.

enum class Work : uint8_t { Inference, Training };

std::vector<std::string> peer_names(Work work);

// Throws unless there is such a peer for this work.
void check_peer(const std::string& name, Work work);

// "TensorFlow" and so on for a peer that defines some format's right answers, and nothing for any other.
std::string_view title_of_oracle(const std::string& name);
inline bool is_oracle(const std::string& name) { return !title_of_oracle(name).empty(); }

// $XDG_CACHE_HOME/thaw, or ~/.cache/thaw.
std::string default_cache();

// Makes the Python environments in `cache` that engines fall back on, with the packages that `peers` need.
void install_peers(const std::vector<std::string>& peers, const std::string& python,
                   const std::string& cache);

// Where to look for a peer, in order. `python` is the user's choice, or empty.
std::vector<std::string> pythons_for(const std::string& name, const std::string& python,
                                     const std::string& usual_python, const std::string& cache);

}  // namespace thaw::tools
