#include "frontends/keras/python/interpreter.h"

#include <algorithm>

#include "base/error.h"
#include "frontends/keras/python/json.h"

namespace thaw::keras {
namespace {

// Base64 has no zero, and every code object has some.
std::string marshalled_bytes(const std::string& text) {
  if (text.find('\0') == std::string::npos) return from_base64(text);
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool takes_two = (text[i] & 0xE0) == 0xC0;  // In UTF-8.
    bytes += takes_two ? static_cast<char>((text[i] & 3) << 6 | (text[i + 1] & 0x3F)) : text[i];
    i += takes_two;
  }
  return bytes;
}

[[noreturn]] void fail_as_bad_code() { fail("its code is damaged"); }

template <class Vector>
auto& checked(Vector& vector, size_t position) {
  if (position >= vector.size()) fail_as_bad_code();
  return vector[position];
}

class Stack {
 public:
  void push(Object value) { items_.push_back(std::move(value)); }
  Object pop() { return pop(1)[0]; }

  List pop(size_t count) {
    if (count > items_.size()) fail_as_bad_code();
    List top(items_.end() - static_cast<ptrdiff_t>(count), items_.end());
    items_.resize(items_.size() - count);
    return top;
  }

  // 1 is the top.
  Object& operator[](size_t depth) { return checked(items_, items_.size() - depth); }

 private:
  List items_;
};

void call_from(Stack& stack, Environment& environment, size_t positional_count, const Dict& keywords) {
  List arguments = stack.pop(positional_count);
  stack[1] = environment.call(stack[1], std::move(arguments), keywords);
}

void unpack(Stack& stack, Environment& environment, int64_t count) {
  const Object whole = stack.pop();
  const int64_t length = environment.call(environment.global("len"), {whole}, {}).integer();
  if (length != count) fail("{} cannot be unpacked into {} values", whole.describe(), count);
  if (constexpr int64_t kMost = 256; count > kMost) unsupported("it unpacks more than {} values", kMost);
  while (count-- > 0) stack.push(environment.operate("[]", {whole, count}));
}

}  // namespace

PythonFunction::PythonFunction(const std::string& marshalled, const Object& defaults, const Object& closure)
    : code_(unmarshal_code(marshalled_bytes(marshalled))),
      instructions_(decode_instructions(code_)),
      defaults_(defaults.otherwise(List()).items()),
      closure_(closure.otherwise(List()).items()) {
  if (code_.takes_any_arguments) unsupported("holds a function with *args or **kwargs");
}

bool PythonFunction::has_parameter(std::string_view name) const {
  const std::span parameters(code_.locals.data(), code_.positional_count + code_.keyword_only_count);
  return std::ranges::any_of(parameters, [&](const Object& local) { return local.equals(name); });
}

std::vector<std::optional<Object>> PythonFunction::bind(const List& arguments, const Dict& keywords) const {
  std::vector<std::optional<Object>> locals(code_.locals.size());
  if (std::ssize(arguments) > code_.positional_count)
    fail("its function takes {} arguments, not {}", code_.positional_count, arguments.size());
  for (size_t i = 0; i < defaults_.size(); ++i)
    checked(locals, code_.positional_count - defaults_.size() + i) = defaults_[i];
  for (size_t i = 0; i < closure_.size() && code_.layout == Code::Layout::Python311; ++i)
    checked(locals, locals.size() - closure_.size() + i) = closure_[i];
  std::ranges::copy(arguments, locals.begin());
  for (int64_t i = 0; i < code_.positional_count + code_.keyword_only_count; ++i) {
    if (const auto given = keywords.find(code_.locals[i].text()); given != keywords.end())
      locals[i] = given->second;
  }
  return locals;
}

Object PythonFunction::follow(Environment& environment, const List& arguments, const Dict& keywords) const {
  using enum Instruction::Op;
  std::vector<std::optional<Object>> locals = bind(arguments, keywords);
  Stack stack;
  List keyword_names;
  for (const auto& [op, operand, symbol] : instructions_) {
    const auto name = [this, position = operand] { return checked(code_.names, position).text(); };
    switch (op) {
      case LoadConst: stack.push(checked(code_.constants, operand)); break;
      case LoadInteger: stack.push(int64_t{operand}); break;
      case LoadLocal:
        if (!checked(locals, operand))
          fail("its variable {} has no value", quote(code_.locals[operand].text()));
        stack.push(*locals[operand]);
        break;
      case LoadClosure: stack.push(checked(closure_, operand)); break;
      case LoadGlobal: stack.push(environment.global(name())); break;
      case LoadAttribute: stack[1] = environment.attribute(stack[1], name()); break;
      case StoreLocal: checked(locals, operand) = stack.pop(); break;
      case Pop: stack.pop(); break;
      case Swap: std::swap(stack[1], stack[operand]); break;
      case Unary: stack.push(environment.operate(symbol, stack.pop(1))); break;
      case Binary: stack.push(environment.operate(symbol, stack.pop(2))); break;
      case Slice: {
        const Object stop = operand & 2 ? stack.pop() : Object(),
                     start = operand & 1 ? stack.pop() : Object();
        stack[1] = environment.operate("[]", {stack[1], Object::range(start, stop, {})});
        break;
      }
      case BuildList: stack.push(stack.pop(operand)); break;
      case BuildSlice: {
        const Object step = operand == 3 ? stack.pop() : Object();
        const List bounds = stack.pop(2);
        stack.push(Object::range(bounds[0], bounds[1], step));
        break;
      }
      case ExtendList: {
        const Object more = stack.pop();
        stack[operand] = environment.operate("+", {stack[operand].items(), more.items()});
        break;
      }
      case Unpack: unpack(stack, environment, operand); break;
      case ImportName: {
        // `import a.b` gives a, and `from a.b import c` gives a.b.
        const bool gives_package = stack.pop(2)[1].is_none();
        stack.push(Symbol{gives_package ? name().substr(0, name().find('.')) : name()});
        break;
      }
      case ImportFrom: stack.push(environment.attribute(stack[1], name())); break;
      case KeywordNames: keyword_names = stack.pop().items(); break;
      case Call: {
        if (keyword_names.size() > operand) fail_as_bad_code();
        Dict named;
        const List values = stack.pop(keyword_names.size());
        for (size_t i = 0; i < values.size(); ++i) named[keyword_names[i].text()] = values[i];
        call_from(stack, environment, operand - values.size(), named);
        keyword_names.clear();
        break;
      }
      case CallWithPairs: {
        Dict named;
        const List pairs = stack.pop(size_t{2} * (operand >> 8));
        for (size_t i = 0; i < pairs.size(); i += 2) named[pairs[i].text()] = pairs[i + 1];
        call_from(stack, environment, operand & 0xFF, named);
        break;
      }
      case Return: return stack.pop();
    }
  }
  fail_as_bad_code();
}

}  // namespace thaw::keras
