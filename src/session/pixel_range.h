#pragma once

// The range of pixels that a model's input takes, where the model shows it.

#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "thaw/model.h"

namespace thaw::session {

// Each of these gives "0..255", "0..1" or "-1..1", or nothing if it cannot tell.

// By what the graph first does to a parameter. If the results are the same in any range, "0..255".
std::string evident_pixel_range(const ir::Graph& graph, ir::Value pixels);

// For each of the feeds in a call. Of those that hold images, only the types matter.
std::map<std::string, std::string> pixel_ranges(const std::string& path, const LoadOptions& options,
                                                const NamedTensors& feeds,
                                                const std::vector<std::string>& outputs);

}  // namespace thaw::session
