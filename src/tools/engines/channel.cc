#include "tools/engines/channel.h"

#include <sys/socket.h>

#include <cerrno>

#include "base/stop.h"

namespace thaw::tools {
namespace {

void check_transfer(ssize_t count) {
  if (count == 0 || (count < 0 && errno != EINTR))
    throw ChannelBroken{.timed_out = count < 0 && errno == EAGAIN};
  if (count < 0) poll_stop();  // The signal may be the user's Ctrl-C.
}

// Gathers small pieces, and passes large ones on without a copy.
class Writer {
 public:
  explicit Writer(int socket) : socket_(socket) {}

  void integer(int64_t value) { bytes(&value, sizeof value); }

  void text(std::string_view value) {
    integer(static_cast<int64_t>(value.size()));
    bytes(value.data(), value.size());
  }

  void tensors(const NamedTensors& tensors) {
    integer(static_cast<int64_t>(tensors.size()));
    for (const auto& [name, tensor] : tensors) {
      text(name);
      text(name_of(tensor.dtype()));
      integer(tensor.rank());
      for (int64_t size : tensor.shape()) integer(size);
      if (is_plain(tensor.dtype())) {
        bytes(tensor.bytes(), tensor.byte_size());
      } else {
        for (const std::string& element : tensor.values<std::string>()) text(element);
      }
    }
  }

  void flush() {
    send_all(pending_);
    pending_.clear();
  }

 private:
  void bytes(const void* data, size_t size) {
    constexpr size_t kGathered = 1 << 16;
    const std::string_view piece(static_cast<const char*>(data), size);
    if (pending_.size() + size > kGathered) flush();
    if (size > kGathered) {
      send_all(piece);
    } else {
      pending_ += piece;
    }
  }

  void send_all(std::string_view rest) const {
    while (!rest.empty()) {
      const ssize_t count = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
      check_transfer(count);
      if (count > 0) rest.remove_prefix(count);
    }
  }

  int socket_;
  std::string pending_;
};

void read_bytes(int socket, void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = recv(socket, static_cast<char*>(data) + done, size - done, 0);
    check_transfer(count);
    if (count > 0) done += count;
  }
}

int64_t read_integer(int socket) {
  int64_t value = 0;
  read_bytes(socket, &value, sizeof value);
  return value;
}

std::string read_text(int socket) {
  std::string text(read_integer(socket), '\0');
  read_bytes(socket, text.data(), text.size());
  return text;
}

DType dtype_named(const std::string& name) {
  for (int code = 0; code <= static_cast<int>(DType::String); ++code) {
    if (name_of(static_cast<DType>(code)) == name) return static_cast<DType>(code);
  }
  throw ChannelBroken{};
}

NamedTensors read_tensors(int socket) {
  NamedTensors tensors;
  for (int64_t left = read_integer(socket); left > 0; --left) {
    const std::string name = read_text(socket);
    const DType dtype = dtype_named(read_text(socket));
    Shape shape(read_integer(socket));
    for (int64_t& size : shape) size = read_integer(socket);
    Tensor& tensor = tensors[name] = Tensor(dtype, shape);
    if (is_plain(dtype)) {
      read_bytes(socket, tensor.bytes(), tensor.byte_size());
    } else {
      for (std::string& element : tensor.values<std::string>()) element = read_text(socket);
    }
  }
  return tensors;
}

}  // namespace

std::vector<std::string> Message::texts(const std::string& field) const {
  const Tensor& values = fields.at(field);
  if (values.size() == 0) return {};
  return {values.data<std::string>(), values.data<std::string>() + values.size()};
}

void send_message(int socket, const Message& message) {
  Writer writer(socket);
  writer.text(message.kind);
  writer.tensors(message.fields);
  writer.tensors(message.tensors);
  writer.flush();
}

Message receive_message(int socket) {
  return {read_text(socket), read_tensors(socket), read_tensors(socket)};
}

}  // namespace thaw::tools
