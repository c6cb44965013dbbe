// TF_TString. Programs that were built with TensorFlow's headers read, write and free these by inline code,
// so the layout and the use of malloc are part of the interface.
//
// Each form starts with its size, shifted left to make room for its TF_TString_Type.

#include <bit>
#include <cstdlib>
#include <cstring>
#include <new>

#include "base/shape.h"
#include "tensorflow/c/tf_tstring.h"

namespace {

static_assert(std::endian::native == std::endian::little, "the type is in the first byte");

constexpr int kTypeBits = 2;

struct Small {
  uint8_t tagged_size;
  char text[sizeof(TF_TString) - 1];  // Ends in a NUL, as does a Large one's.
};

struct Large {
  size_t tagged_size;
  size_t capacity;
  char* text;
};

struct Offset {
  uint32_t tagged_size;
  uint32_t distance;
  char unused[sizeof(TF_TString) - 8];
};

struct View {
  size_t tagged_size;
  const char* text;
  size_t unused;
};

constexpr size_t kSmallCapacity = sizeof(Small::text) - 1;

template <class Form>
Form as(const TF_TString* string) {
  return std::bit_cast<Form>(*string);
}

template <class Form>
void replace(TF_TString* string, const Form& form) {
  if (TF_StringGetType(string) == TF_TSTR_LARGE) std::free(as<Large>(string).text);
  *string = std::bit_cast<TF_TString>(form);
}

}  // namespace

void TF_StringInit(TF_TString* string) { *string = {}; }

void TF_StringDealloc(TF_TString* string) { replace(string, Small{}); }

void TF_StringCopy(TF_TString* string, const char* text, size_t size) {
  if (size <= kSmallCapacity) {
    Small small{static_cast<uint8_t>(size << kTypeBits | TF_TSTR_SMALL)};
    std::copy_n(text, size, small.text);
    return replace(string, small);
  }
  const size_t room = thaw::round_up(static_cast<int64_t>(size) + 1, 16);
  char* const copy = static_cast<char*>(std::malloc(room));
  if (!copy) throw std::bad_alloc();
  *std::copy_n(text, size, copy) = '\0';
  replace(string, Large{size << kTypeBits | TF_TSTR_LARGE, room - 1, copy});
}

void TF_StringAssignView(TF_TString* string, const char* text, size_t size) {
  replace(string, View{size << kTypeBits | TF_TSTR_VIEW, text});
}

TF_TString_Type TF_StringGetType(const TF_TString* string) {
  return static_cast<TF_TString_Type>(as<Small>(string).tagged_size % (1 << kTypeBits));
}

const char* TF_StringGetDataPointer(const TF_TString* string) {
  const char* const start = reinterpret_cast<const char*>(string);
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return start + offsetof(Small, text);
    case TF_TSTR_LARGE: return as<Large>(string).text;
    case TF_TSTR_OFFSET: return start + as<Offset>(string).distance;
    default: return as<View>(string).text;
  }
}

size_t TF_StringGetSize(const TF_TString* string) {
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return as<Small>(string).tagged_size >> kTypeBits;
    case TF_TSTR_LARGE: return as<Large>(string).tagged_size >> kTypeBits;
    case TF_TSTR_OFFSET: return as<Offset>(string).tagged_size >> kTypeBits;
    default: return as<View>(string).tagged_size >> kTypeBits;
  }
}

size_t TF_StringGetCapacity(const TF_TString* string) {
  switch (TF_StringGetType(string)) {
    case TF_TSTR_SMALL: return kSmallCapacity;
    case TF_TSTR_LARGE: return as<Large>(string).capacity;
    default: return 0;
  }
}
