#include "train/dataset/column.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/memory_limit.h"
#include "base/shape.h"
#include "base/stop.h"

namespace thaw::train {
namespace {

constexpr int64_t kBlockBytes = 4 << 20;
constexpr size_t kBufferBytes = 32 << 20;

// Not /tmp, which often lies in memory.
std::string spill_folder() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen && *chosen ? chosen : "/var/tmp";
}

[[noreturn]] void fail_to_spill() {
  const std::string reason = std::strerror(errno);
  fail("cannot keep the decoded data in {}: {}\nset TMPDIR to a folder that has room for it",
       quote(spill_folder()), reason);
}

template <class T>
std::shared_ptr<void> shared_elements(std::vector<T> elements) {
  const auto owner = std::make_shared<std::vector<T>>(std::move(elements));
  return {owner, owner->data()};
}

}  // namespace

int64_t Column::row_bytes() const {
  return element_count(std::span(shape_).subspan(1)) * static_cast<int64_t>(size_of(dtype_));
}

Tensor Column::allocate(int64_t rows) const {
  Shape shape = shape_;
  shape[0] = rows;
  return {dtype_, shape};
}

void Column::copy_row(int64_t row, Tensor& target, int64_t target_row) const {
  const int64_t width = target.size() / target.dim(0);
  if (dtype_ == DType::String) {
    std::copy_n(static_cast<const std::string*>(elements_.get()) + row * width, width,
                target.data<std::string>() + target_row * width);
    return;
  }
  const size_t bytes = width * size_of(dtype_);
  std::memcpy(target.bytes() + target_row * bytes,
              static_cast<const std::byte*>(elements_.get()) + row * bytes, bytes);
}

void Column::for_each_block(FunctionRef<void(int64_t, const Tensor&)> visit) const {
  const int64_t rows = std::max<int64_t>(kBlockBytes / std::max<int64_t>(row_bytes(), 1), 1);
  Shape shape = shape_;
  for (int64_t first = 0; first < count(); first += rows) {
    poll_stop();
    shape[0] = std::min(rows, count() - first);
    std::byte* start = static_cast<std::byte*>(elements_.get()) + first * row_bytes();
    visit(first, Tensor(dtype_, shape, std::shared_ptr<void>(elements_, start)));
  }
}

bool ColumnWriter::takes(const Tensor& rows) const {
  return shape_.empty() || (rows.dtype() == dtype_ && std::ranges::equal(std::span(rows.shape()).subspan(1),
                                                                         std::span(shape_).subspan(1)));
}

void ColumnWriter::append(const Tensor& rows) {
  const int64_t before = shape_.empty() ? 0 : shape_[0];
  dtype_ = rows.dtype();
  shape_ = rows.shape();
  shape_[0] += before;
  if (dtype_ == DType::String) {
    for (const std::string& text : rows.values<std::string>()) strings_.push_back(claimed(text));
    return;
  }
  if (buffer_.size() + rows.byte_size() > kBufferBytes && !file_) spill();
  if (!file_) {
    buffer_.insert(buffer_.end(), rows.bytes(), rows.bytes() + rows.byte_size());
  } else if (std::fwrite(rows.bytes(), 1, rows.byte_size(), file_.get()) != rows.byte_size()) {
    fail_to_spill();
  }
}

void ColumnWriter::spill() {
  std::string path = spill_folder() + "/thaw-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) fail_to_spill();
  unlink(path.c_str());
  file_.reset(fdopen(descriptor, "w+"));
  const std::vector<std::byte> held = std::move(buffer_);
  if (!file_ || (!held.empty() && std::fwrite(held.data(), held.size(), 1, file_.get()) != 1))
    fail_to_spill();
}

Column ColumnWriter::finish() && {
  if (dtype_ == DType::String) return {dtype_, shape_, shared_elements(std::move(strings_))};
  if (!file_) return {dtype_, shape_, shared_elements(std::move(buffer_))};
  if (std::fflush(file_.get()) != 0) fail_to_spill();
  const size_t size = element_count(shape_) * size_of(dtype_);
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, fileno(file_.get()), 0);
  if (start == MAP_FAILED) fail_to_spill();
  return {dtype_, shape_, std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
}

}  // namespace thaw::train
