#include "frontends/tensorflow/files/schema.h"

#include <google/protobuf/any.pb.h>
#include <google/protobuf/compiler/parser.h>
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

// The schema lists every field of the messages whose names begin so. An unknown one is then a slip that would
// change what the file means.
constexpr const char* kCompleteMessages[] = {"thaw.GraphDef",         "thaw.NodeDef",
                                             "thaw.AttrValue",        "thaw.TensorProto",
                                             "thaw.TensorShapeProto", "tensorflow.serving."};

class FirstError : public pb::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, message);
  }

  // Skipped fields are reported as warnings, which name the message that they are in.
  void AddWarning(int line, int column, const std::string& message) override {
    for (const char* name : kCompleteMessages) {
      if (message.starts_with(fmt::format("Message type \"{}", name))) AddError(line, column, message);
    }
  }

  std::string text;
};

class AnyFinder : public pb::TextFormat::Finder {
  const pb::Descriptor* FindAnyType(const pb::Message& any, const std::string&,
                                    const std::string& name) const override {
    return any.GetDescriptor()->file()->pool()->FindMessageTypeByName(
        name == "tensorflow.AssetFileDef" ? "thaw.AssetFileDef" : "thaw.Ignored");
  }
};

}  // namespace

Schema::Schema() {
  pb::FileDescriptorProto any;
  pb::Any::descriptor()->file()->CopyTo(&any);
  pool_.BuildFile(any);
  add_file("thaw/tensorflow.proto", kSchema);
}

void Schema::add_file(const std::string& name, std::string_view text) {
  pb::FileDescriptorProto file;
  file.set_name(name);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstError error;
  pb::io::Tokenizer tokens(&stream, &error);
  if (!pb::compiler::Parser().Parse(&tokens, &file) || !pool_.BuildFile(file))
    fail("internal error: {} is not a valid schema", name);
}

std::unique_ptr<pb::Message> Schema::make(const std::string& type) {
  return std::unique_ptr<pb::Message>(factory_.GetPrototype(pool_.FindMessageTypeByName(type))->New());
}

std::string Schema::text_to_binary(std::string_view text, const std::string& type, const std::string& path) {
  if (text.size() > INT_MAX)
    fail("{} is over protobuf's limit of 2 GB for text\nsave it as binary", quote(path));
  FirstError error;
  AnyFinder finder;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetFinder(&finder);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);

  const std::unique_ptr<pb::Message> message = make(type);
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&stream, message.get()) || !error.text.empty()) {
    fail("{} is not a valid text {}: {}\ncorrect that line or, if the file is truncated, copy it again",
         quote(path), message->GetDescriptor()->name(), error.text);
  }
  return message->SerializeAsString();
}

}  // namespace thaw::tf
