#pragma once

// How a tool talks to an engine's process. peers/channel.py is the other end.

#include <string>
#include <vector>

#include "base/statistics.h"
#include "thaw/model.h"

namespace thaw::tools {

// The descriptor on which an engine's process finds its socket.
inline constexpr int kChannelDescriptor = 3;

struct Message {
  std::string kind;
  NamedTensors fields;  // Settings and measurements: strings and doubles, alone or as vectors.
  NamedTensors tensors;

  const std::string& text(const std::string& field) const { return fields.at(field).item<std::string>(); }
  double number(const std::string& field) const { return fields.at(field).item<double>(); }
  std::vector<std::string> texts(const std::string& field) const;
};

// The other end has gone, or has been silent for too long.
struct ChannelBroken {
  bool timed_out = false;
};

// A message is its kind and two maps. Every count and size is a native 64-bit integer; a text is a size and
// bytes; a map is a count and, for each tensor, its name, its dtype's name, its rank, sizes and elements.
void send_message(int socket, const Message& message);
Message receive_message(int socket);

}  // namespace thaw::tools
