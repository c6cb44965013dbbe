#pragma once

// Protobuf's descriptors for tensorflow.proto, parsed when they are first needed. They have a pool of their
// own, so that Thaw and TensorFlow can share a process.

#include <google/protobuf/dynamic_message.h>

#include <string_view>

namespace thaw::tf {

class Schema {
 public:
  Schema();

  // Another .proto file, which may import "thaw/tensorflow.proto".
  void add_file(const std::string& name, std::string_view text);

  const google::protobuf::DescriptorPool& pool() const { return pool_; }

  // `type` is a full name, such as "thaw.GraphDef".
  std::unique_ptr<google::protobuf::Message> make(const std::string& type);

  // `path` names the text in messages.
  std::string text_to_binary(std::string_view text, const std::string& type, const std::string& path);

 private:
  google::protobuf::DescriptorPool pool_;
  google::protobuf::DynamicMessageFactory factory_;
};

}  // namespace thaw::tf
