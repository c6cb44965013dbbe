#include "frontends/keras/python/marshal.h"

#include <cstring>

#include "base/error.h"
#include "base/limits.h"

namespace thaw::keras {
namespace {

using Layout = Code::Layout;

constexpr uint8_t kIsReferred = 0x80;  // A bit of the type: later objects may refer to this one.
constexpr int64_t kTakesAnyArguments = 0x4 | 0x8;

class Unmarshaller {
 public:
  Unmarshaller(std::string_view bytes, Layout layout) : rest_(bytes), layout_(layout) {}

  Code code() {
    const uint8_t type = take(1)[0];
    if ((type & ~kIsReferred) != 'c') fail("no code object");
    if (type & kIsReferred) referred_.emplace_back();

    Code code{layout_, word()};
    if (layout_ >= Layout::Python38) word();  // How many arguments are positional only.
    if (layout_ >= Layout::Python30) code.keyword_only_count = word();
    if (layout_ < Layout::Python311) word();  // How many locals there are.
    word();                                   // The size of the stack.
    code.takes_any_arguments = (word() & kTakesAnyArguments) != 0;
    code.instructions = object().text();
    code.constants = object().items();
    code.names = object().items();
    code.locals = object().items();
    // The rest is for debuggers. To read it confirms the layout.
    for (const char field : std::string_view(layout_ == Layout::Python311 ? "ttttntt" : "llttnt")) {
      if (field == 'n') word();
      if (field == 'l') object().items();
      if (field == 't') object().text();
    }
    const int64_t argument_count = code.positional_count + code.keyword_only_count;
    if (!rest_.empty() || std::min(code.positional_count, code.keyword_only_count) < 0 ||
        argument_count > std::ssize(code.locals))
      fail("another layout");
    return code;
  }

 private:
  std::string_view take(int64_t count) {
    if (count < 0 || count > std::ssize(rest_)) fail("cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  int64_t word() { return number<int32_t>(); }

  Object object(int depth = 0) {
    if (depth > kMaxNesting) fail("nested too deeply");
    const uint8_t type = number<uint8_t>();
    // Python 2 refers only to its interned strings.
    const bool is_referred = (type & kIsReferred) || (type == 't' && layout_ == Layout::Python27);
    const size_t place = referred_.size();
    if (is_referred) referred_.emplace_back();
    Object value = contents(static_cast<char>(type & ~kIsReferred), depth);
    if (is_referred) referred_[place] = value;
    return value;
  }

  Object contents(char type, int depth) {
    switch (type) {
      case 'N': return {};
      case 'F':
      case 'T': return type == 'T';
      case '.': return Ellipsis{};
      case 'i': return word();
      case 'I': return number<int64_t>();
      case 'l': return long_integer();
      case 'g': return number<double>();
      case 's':
      case 't':
      case 'u':
      case 'a':
      case 'A': return std::string(take(word()));
      case 'z':
      case 'Z': return std::string(take(number<uint8_t>()));
      case '(': return objects(word(), depth);
      case ')': return objects(number<uint8_t>(), depth);
      case ':': {
        const List bounds = objects(3, depth);
        return Object::range(bounds[0], bounds[1], bounds[2]);
      }
      case 'r':
      case 'R': {
        const int64_t place = word();
        if (place < 0 || place >= std::ssize(referred_)) fail("a reference to nothing");
        return referred_[place];
      }
      case 'c': unsupported("holds a comprehension or a function of its own");
      default: fail("an unknown type");
    }
  }

  List objects(int64_t count, int depth) {
    List items;
    while (std::ssize(items) < count) items.push_back(object(depth + 1));
    return items;
  }

  // Digits of 15 bits, the lowest first. Their count has the sign.
  int64_t long_integer() {
    const int64_t count = word();
    if (std::abs(count) > 4) unsupported("holds an integer of more than 60 bits");
    int64_t value = 0;
    for (int i = 0; i < std::abs(count); ++i) value |= int64_t{number<uint16_t>() & 0x7FFF} << (15 * i);
    return count < 0 ? -value : value;
  }

  std::string_view rest_;
  Layout layout_;
  List referred_;
};

}  // namespace

Code unmarshal_code(std::string_view bytes) {
  std::optional<Error> refusal;
  for (const Layout layout : {Layout::Python311, Layout::Python38, Layout::Python30, Layout::Python27}) {
    try {
      return Unmarshaller(bytes, layout).code();
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Unsupported) refusal = error;
    }
  }
  if (refusal) throw Error(*refusal);
  unsupported("holds code that is damaged, or of a Python that Thaw does not know");
}

}  // namespace thaw::keras
