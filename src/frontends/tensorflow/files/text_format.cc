#include "frontends/tensorflow/files/text_format.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <climits>

#include "base/error.h"
#include "frontends/tensorflow/files/schema.h"

namespace thaw::tf {
namespace {

namespace pb = google::protobuf;

// In the order of MessageType.
constexpr const char* kMessageNames[] = {"GraphDef", "MetaGraphDef", "SavedModel", "CheckpointState"};

std::string full_name_of(MessageType type) {
  return fmt::format("thaw.{}", kMessageNames[static_cast<int>(type)]);
}

Schema& model_schema() {
  static Schema schema;
  return schema;
}

class IgnoredErrors : public pb::io::ErrorCollector {
  void AddError(int, int, const std::string&) override {}
};

}  // namespace

std::optional<MessageType> text_message_type(std::string_view text) {
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(std::min<size_t>(text.size(), INT_MAX)));
  IgnoredErrors ignored;
  pb::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  tokens.Next();
  const std::string field = tokens.current().text;
  tokens.Next();
  if (tokens.current().text.find_first_of(":{<") != 0) return std::nullopt;
  for (size_t index = 0; index < std::size(kMessageNames); ++index) {
    const auto type = static_cast<MessageType>(index);
    if (model_schema().pool().FindMessageTypeByName(full_name_of(type))->FindFieldByName(field)) return type;
  }
  return std::nullopt;
}

std::string text_to_binary(std::string_view text, MessageType type, const std::string& path) {
  return model_schema().text_to_binary(text, full_name_of(type), path);
}

std::string binary_to_text(const std::string& binary, MessageType type) {
  const std::unique_ptr<pb::Message> message = model_schema().make(full_name_of(type));
  std::string text;
  if (!message->ParseFromString(binary) || !pb::TextFormat::PrintToString(*message, &text))
    fail("the {} cannot be written as text", kMessageNames[static_cast<int>(type)]);
  return text;
}

}  // namespace thaw::tf
