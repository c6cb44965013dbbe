#pragma once

// Protobuf's text format, by way of the binary one, so that each message has a single reader.

#include <optional>
#include <string>
#include <string_view>

namespace thaw::tf {

enum class MessageType { GraphDef, MetaGraphDef, SavedModel, CheckpointState };

// The message that the first field of `text` belongs to.
std::optional<MessageType> text_message_type(std::string_view text);

// `path` names the text in messages.
std::string text_to_binary(std::string_view text, MessageType type, const std::string& path);

// The message must have only fields that tensorflow.proto lists.
std::string binary_to_text(const std::string& binary, MessageType type);

}  // namespace thaw::tf
