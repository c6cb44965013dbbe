#include "frontends/tensorflow/files/text_format.h"

#include <google/protobuf/any.pb.h>
#include <google/protobuf/compiler/parser.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <climits>

#include "base/error.h"
#include "base/limits.h"

namespace thaw::tf {
namespace {

namespace pb = google::protobuf;

constexpr std::string_view kSchema =
#include "tensorflow_proto.inc"
    ;

// In the order of MessageType.
constexpr const char* kMessageNames[] = {"GraphDef", "MetaGraphDef", "SavedModel", "CheckpointState"};

// The schema lists every field of these, so an unknown one is a slip that would change the model.
constexpr const char* kCompleteMessages[] = {"GraphDef", "NodeDef", "AttrValue", "TensorProto",
                                             "TensorShapeProto"};

class FirstError : public pb::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, message);
  }

  // Skipped fields are reported as warnings, which name the message that they are in.
  void AddWarning(int line, int column, const std::string& message) override {
    for (const char* name : kCompleteMessages) {
      if (message.starts_with(fmt::format("Message type \"thaw.{}", name))) AddError(line, column, message);
    }
  }

  std::string text;
};

// A pool of our own, so that Thaw and TensorFlow can share a process.
class Schema : public pb::TextFormat::Finder {
 public:
  static Schema& get() {
    static Schema schema;
    return schema;
  }

  const pb::Descriptor* message(const std::string& name) const {
    return pool_.FindMessageTypeByName("thaw." + name);
  }

  std::unique_ptr<pb::Message> make(MessageType type) {
    return std::unique_ptr<pb::Message>(
        factory_.GetPrototype(message(kMessageNames[static_cast<int>(type)]))->New());
  }

  const pb::Descriptor* FindAnyType(const pb::Message&, const std::string&,
                                    const std::string& name) const override {
    return message(name == "tensorflow.AssetFileDef" ? "AssetFileDef" : "Ignored");
  }

 private:
  Schema() {
    pb::FileDescriptorProto any;
    pb::Any::descriptor()->file()->CopyTo(&any);
    pb::FileDescriptorProto ours;
    ours.set_name("thaw/tensorflow.proto");
    pb::io::ArrayInputStream stream(kSchema.data(), static_cast<int>(kSchema.size()));
    FirstError error;
    pb::io::Tokenizer tokens(&stream, &error);
    if (!pb::compiler::Parser().Parse(&tokens, &ours) || !pool_.BuildFile(any) || !pool_.BuildFile(ours)) {
      fail("internal error: tensorflow.proto is not a valid schema");
    }
  }

  pb::DescriptorPool pool_;
  pb::DynamicMessageFactory factory_;
};

}  // namespace

std::optional<MessageType> text_message_type(std::string_view text) {
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(std::min<size_t>(text.size(), INT_MAX)));
  FirstError ignored;
  pb::io::Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  tokens.Next();
  const std::string field = tokens.current().text;
  tokens.Next();
  if (tokens.current().text.find_first_of(":{<") != 0) return std::nullopt;
  for (size_t type = 0; type < std::size(kMessageNames); ++type) {
    if (Schema::get().message(kMessageNames[type])->FindFieldByName(field))
      return static_cast<MessageType>(type);
  }
  return std::nullopt;
}

std::string text_to_binary(std::string_view text, MessageType type, const std::string& path) {
  if (text.size() > INT_MAX)
    fail("{} is over protobuf's limit of 2 GB for text\nsave it as binary", quote(path));
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetFinder(&Schema::get());
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);

  const std::unique_ptr<pb::Message> message = Schema::get().make(type);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&stream, message.get()) || !error.text.empty()) {
    fail("{} is not a valid text {}: {}\ncorrect that line or, if the file is truncated, copy it again",
         quote(path), kMessageNames[static_cast<int>(type)], error.text);
  }
  return message->SerializeAsString();
}

std::string binary_to_text(const std::string& binary, MessageType type) {
  const std::unique_ptr<pb::Message> message = Schema::get().make(type);
  std::string text;
  if (!message->ParseFromString(binary) || !pb::TextFormat::PrintToString(*message, &text))
    fail("the {} cannot be written as text", kMessageNames[static_cast<int>(type)]);
  return text;
}

}  // namespace thaw::tf
