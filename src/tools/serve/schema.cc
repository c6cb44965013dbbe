#include "tools/serve/schema.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/util/json_util.h>

#include "frontends/tensorflow/files/schema.h"
#include "io/message_writer.h"
#include "io/wire.h"
#include "tools/serve/status.h"

namespace thaw::serve {
namespace {

namespace pb = google::protobuf;

constexpr std::string_view kServing =
#include "serving_proto.inc"
    ;

constexpr std::string_view kWrappers = R"(
  syntax = "proto3";
  package google.protobuf;
  message Int64Value { int64 value = 1; }
  message BoolValue { bool value = 1; }
  message StringValue { string value = 1; })";

constexpr std::string_view kHealth = R"(
  syntax = "proto3";
  package grpc.health.v1;
  message HealthCheckRequest { string service = 1; }
  message HealthCheckResponse {
    enum ServingStatus { UNKNOWN = 0; SERVING = 1; NOT_SERVING = 2; SERVICE_UNKNOWN = 3; }
    ServingStatus status = 1;
  }
  service Health {
    rpc Check(HealthCheckRequest) returns (HealthCheckResponse);
    rpc Watch(HealthCheckRequest) returns (stream HealthCheckResponse);
  })";

struct ServingSchema : tf::Schema {
  ServingSchema() {
    add_file("google/protobuf/wrappers.proto", kWrappers);
    add_file("thaw/serving.proto", kServing);
    add_file("thaw/health.proto", kHealth);
  }
};

tf::Schema& schema() {
  static ServingSchema schema;
  return schema;
}

void add_with_imports(const pb::FileDescriptor& file, io::MessageWriter& files) {
  pb::FileDescriptorProto described;
  file.CopyTo(&described);
  files.text(1, described.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) add_with_imports(*file.dependency(i), files);
}

}  // namespace

std::string read_text_message(const std::string& path, const std::string& type) {
  return schema().text_to_binary(io::read_text_file(path), "tensorflow.serving." + type, path);
}

std::string message_as_json(const std::string& binary, const std::string& type) {
  const std::unique_ptr<pb::Message> message = schema().make("tensorflow.serving." + type);
  pb::util::JsonPrintOptions options;
  options.add_whitespace = options.always_print_primitive_fields = options.preserve_proto_field_names = true;
  std::string json;
  if (!message->ParseFromString(binary) || !pb::util::MessageToJsonString(*message, &json, options).ok())
    refuse(Code::Internal, "the {} cannot be written as JSON", type);
  return json;
}

std::string reflect(std::string_view request) {
  enum Question { kFileByName = 3, kFileWithSymbol = 4, kExtensionNumbers = 6, kServices = 7 };
  enum Answer { kOriginalRequest = 2, kFiles = 4, kNumbers = 5, kServiceList = 6, kFailure = 7 };
  io::MessageWriter reply, answer;
  reply.text(kOriginalRequest, request);
  const pb::FileDescriptor* file = nullptr;
  for (io::Fields field(request); field.next();) {
    if (field.number() == kFileByName) file = schema().pool().FindFileByName(field.text());
    if (field.number() == kFileWithSymbol) file = schema().pool().FindFileContainingSymbol(field.text());
    if (field.number() == kExtensionNumbers)
      return reply.nested(kNumbers, answer.text(1, field.bytes())).to_string();
    if (field.number() != kServices) continue;
    for (const char* service :
         {"grpc.health.v1.Health", "tensorflow.serving.ModelService", "tensorflow.serving.PredictionService"})
      answer.nested(1, io::MessageWriter().text(1, service));
    return reply.nested(kServiceList, answer).to_string();
  }
  if (!file) {
    answer.integer(1, static_cast<int>(Code::NotFound)).text(2, "there is no such file or symbol");
    return reply.nested(kFailure, answer).to_string();
  }
  add_with_imports(*file, answer);
  return reply.nested(kFiles, answer).to_string();
}

}  // namespace thaw::serve
