// Each release numbers its instructions anew, and none signs its code. So each dialect that suits the code's
// layout is tried, and must account for every byte. Two that both do agree on what the bytes mean.

#include "frontends/keras/python/instructions.h"

#include <utility>

#include "base/error.h"

namespace thaw::keras {
namespace {

enum Dialect : uint8_t { kPython27, kPython35, kPython36, kPython311, kPython312, kPython313, kPython314 };

// Those that have no Instruction::Op of their own.
enum class Special : uint8_t {
  Skip,
  Resume,
  ExtendedArgument,
  BinaryOp,
  CompareOp,
  LoadMethod,
  ConstantKeywords,
  CallWithNames,
  ReturnConst,
  LoadLoad,
  StoreLoad,
  StoreStore,
};

struct Encoding {
  uint8_t number = 0;  // 0 if the dialect lacks it.
  uint8_t caches = 0;  // Pairs of zero bytes that follow it.
};

struct Opcode {
  std::variant<Instruction::Op, Special> meaning;
  Encoding encodings[7];  // By Dialect. That of 3.6 lasts until 3.10.
};

using enum Instruction::Op;

// clang-format off
constexpr Opcode kOpcodes[] = {
    //                            2.7    3.5    3.6    3.11       3.12      3.13      3.14
    {LoadConst,                  {{100}, {100}, {100}, {100},     {100},    {83},     {82}}},
    {LoadInteger,                {{},    {},    {},    {},        {},       {},       {94}}},
    {LoadLocal,                  {{124}, {124}, {124}, {124},     {124},    {85},     {84}}},
    {LoadLocal,                  {{},    {},    {},    {137},     {137},    {84},     {83}}},
    {LoadLocal,                  {{},    {},    {},    {},        {},       {},       {86}}},
    {LoadClosure,                {{136}, {136}, {136}}},
    {LoadGlobal,                 {{116}, {116}, {116}, {116, 5},  {116, 4}, {91, 4},  {92, 4}}},
    {LoadAttribute,              {{106}, {106}, {106}, {106, 4},  {106, 9}, {82, 9},  {80, 9}}},
    {Special::LoadMethod,        {{},    {},    {160}, {160, 10}}},
    {StoreLocal,                 {{125}, {125}, {125}, {125},     {125},    {110},    {112}}},
    {Pop,                        {{1},   {1},   {1},   {1},       {1},      {32},     {31}}},
    {Swap,                       {{2},   {2},   {2},   {99},      {99},     {115},    {117}}},
    {Slice,                      {{},    {},    {},    {},        {26},     {4},      {1}}},
    {BuildList,                  {{102}, {102}, {102}, {102},     {102},    {52},     {51}}},
    {BuildList,                  {{103}, {103}, {103}, {103},     {103},    {47},     {46}}},
    {BuildSlice,                 {{133}, {133}, {133}, {133},     {133},    {50},     {49}}},
    {ExtendList,                 {{},    {},    {162}, {162},     {162},    {81},     {79}}},
    {Unpack,                     {{92},  {92},  {92},  {92, 1},   {92, 1},  {117, 1}, {119, 1}}},
    {ImportName,                 {{108}, {108}, {108}, {108},     {108},    {75},     {73}}},
    {ImportFrom,                 {{109}, {109}, {109}, {109},     {109},    {74},     {72}}},
    {CallWithPairs,              {{131}, {131}}},
    {Call,                       {{},    {},    {131}, {171, 4},  {171, 3}, {53, 3},  {52, 3}}},
    {Call,                       {{},    {},    {161}}},
    {Special::CallWithNames,     {{},    {},    {141}, {},        {},       {57},     {55, 3}}},
    {Special::ConstantKeywords,  {{},    {},    {},    {172},     {172}}},
    {Return,                     {{83},  {83},  {83},  {83},      {83},     {36},     {35}}},
    {Special::ReturnConst,       {{},    {},    {},    {},        {121},    {103}}},
    {Special::BinaryOp,          {{},    {},    {},    {122, 1},  {122, 1}, {45, 1},  {44, 5}}},
    {Special::CompareOp,         {{107}, {107}, {107}, {107, 2},  {107, 1}, {58, 1},  {56, 1}}},
    {Special::LoadLoad,          {{},    {},    {},    {},        {},       {88},     {89}}},
    {Special::LoadLoad,          {{},    {},    {},    {},        {},       {},       {87}}},
    {Special::StoreLoad,         {{},    {},    {},    {},        {},       {111},    {113}}},
    {Special::StoreStore,        {{},    {},    {},    {},        {},       {112},    {114}}},
    {Special::ExtendedArgument,  {{},    {},    {144}, {144},     {144},    {71},     {69}}},
    {Special::Resume,            {{},    {},    {},    {151},     {151},    {149},    {128}}},
    {Special::Skip,              {{9},   {9},   {9},   {9},       {9},      {30},     {27}}},  // NOP
    {Special::Skip,              {{},    {},    {},    {2},       {2},      {34},     {33}}},  // PUSH_NULL
    {Special::Skip,              {{},    {},    {},    {149},     {149},    {62},     {60}}},  // COPY_FREE_VARS
    {Special::Skip,              {{},    {},    {},    {166, 1}}},                             // PRECALL
};

// Instructions whose number says all.
constexpr struct {
  Instruction instruction;
  Encoding encodings[7];
} kOperators[] = {
    {{Unary, 0, "-"},    {{11}, {11}, {11}, {11},    {11},    {42},   {41}}},
    {{Unary, 0, "~"},    {{15}, {15}, {15}, {15},    {15},    {41},   {40}}},
    {{Binary, 0, "[]"},  {{25}, {25}, {25}, {25, 4}, {25, 1}, {5, 1}}},
    {{Binary, 0, "+"},   {{23}, {23}, {23}}}, {{Binary, 0, "+"},  {{55}, {55}, {55}}},
    {{Binary, 0, "-"},   {{24}, {24}, {24}}}, {{Binary, 0, "-"},  {{56}, {56}, {56}}},
    {{Binary, 0, "*"},   {{20}, {20}, {20}}}, {{Binary, 0, "*"},  {{57}, {57}, {57}}},
    {{Binary, 0, "/"},   {{27}, {27}, {27}}}, {{Binary, 0, "/"},  {{29}, {29}, {29}}},
    {{Binary, 0, "//"},  {{26}, {26}, {26}}}, {{Binary, 0, "//"}, {{28}, {28}, {28}}},
    {{Binary, 0, "%"},   {{22}, {22}, {22}}}, {{Binary, 0, "%"},  {{59}, {59}, {59}}},
    {{Binary, 0, "**"},  {{19}, {19}, {19}}}, {{Binary, 0, "**"}, {{67}, {67}, {67}}},
    {{Binary, 0, "&"},   {{64}, {64}, {64}}}, {{Binary, 0, "|"},  {{66}, {66}, {66}}},
    {{Binary, 0, "^"},   {{65}, {65}, {65}}}, {{Binary, 0, "@"},  {{},   {16}, {16}}},
    {{Binary, 0, "div"}, {{21}}},             {{Binary, 0, "div"}, {{58}}},  // Python 2's /.
    {{Slice, 0}, {{30}}}, {{Slice, 1}, {{31}}}, {{Slice, 2}, {{32}}}, {{Slice, 3}, {{33}}},
};
// clang-format on

// BINARY_OP's operands. The same follow again for += and its kin, and then indexing.
constexpr std::string_view kBinaryOps[] = {"+", "&",  "//", "<<", "@", "*", "%",
                                           "|", "**", ">>", "-",  "/", "^"};
constexpr std::string_view kComparisons[] = {"<", "<=", "==", "!=", ">", ">="};
constexpr uint8_t kFirstWithOperand = 90;  // Before 3.6, lower numbers take one byte and the others three.

class Decoder {
 public:
  Decoder(std::string_view bytes, Dialect dialect) : rest_(bytes), dialect_(dialect) {}

  std::optional<std::vector<Instruction>> decode() && {
    while (!rest_.empty()) {
      if (!decode_next()) return {};
    }
    if (has_resumed_ != (dialect_ >= kPython311)) return {};
    return std::move(result_);
  }

 private:
  bool decode_next() {
    const uint8_t number = rest_[0];
    const size_t length = dialect_ >= kPython36 ? 2 : number < kFirstWithOperand ? 1 : 3;
    if (number == 0 || rest_.size() < length) return false;
    uint32_t operand = std::exchange(extension_, 0);
    for (size_t i = 1; i < length; ++i) operand |= uint32_t{static_cast<uint8_t>(rest_[i])} << (8 * (i - 1));
    rest_.remove_prefix(length);

    for (const auto& [instruction, encodings] : kOperators) {
      if (encodings[dialect_].number != number) continue;
      result_.push_back(instruction);
      return skip_caches(encodings[dialect_]);
    }
    for (const auto& [meaning, encodings] : kOpcodes) {
      if (encodings[dialect_].number != number) continue;
      return skip_caches(encodings[dialect_]) &&
             std::visit([&](auto op) { return add(op, operand); }, meaning);
    }
    return false;
  }

  bool skip_caches(Encoding encoding) {
    const size_t length = 2 * size_t{encoding.caches};
    if (rest_.find_first_not_of('\0') < length || rest_.size() < length) return false;
    rest_.remove_prefix(length);
    return true;
  }

  bool add(Instruction::Op op, uint32_t operand, std::string_view symbol = {}) {
    // The lowest bit asks for a null, or for a method.
    if ((op == LoadGlobal && dialect_ >= kPython311) || (op == LoadAttribute && dialect_ >= kPython312))
      operand >>= 1;
    if (op == Swap && dialect_ < kPython311) operand = 2;
    if (op == Slice) operand = 3;
    result_.push_back({op, operand, symbol});
    return true;
  }

  bool add(Special op, uint32_t operand) {
    const uint32_t high = operand >> 4, low = operand & 15;
    switch (op) {
      case Special::Skip: return true;
      case Special::Resume: return has_resumed_ = true;
      case Special::ExtendedArgument: extension_ = operand << 8; return true;
      case Special::BinaryOp:
        return operand <= 2 * std::size(kBinaryOps) &&
               add(Binary, 0,
                   operand == 2 * std::size(kBinaryOps) ? "[]" : kBinaryOps[operand % std::size(kBinaryOps)]);
      case Special::CompareOp:
        operand >>= dialect_ >= kPython313 ? 5 : dialect_ == kPython312 ? 4 : 0;
        return operand < std::size(kComparisons) && add(Binary, 0, kComparisons[operand]);
      case Special::LoadMethod: return add(LoadAttribute, operand);
      case Special::ConstantKeywords: return add(LoadConst, operand) && add(KeywordNames, 0);
      case Special::CallWithNames: return add(KeywordNames, 0) && add(Call, operand);
      case Special::ReturnConst: return add(LoadConst, operand) && add(Return, 0);
      case Special::LoadLoad: return add(LoadLocal, high) && add(LoadLocal, low);
      case Special::StoreLoad: return add(StoreLocal, high) && add(LoadLocal, low);
      case Special::StoreStore: return add(StoreLocal, high) && add(StoreLocal, low);
    }
    return false;
  }

  std::string_view rest_;
  Dialect dialect_;
  uint32_t extension_ = 0;
  bool has_resumed_ = false;
  std::vector<Instruction> result_;
};

std::vector<Dialect> dialects_of(Code::Layout layout) {
  switch (layout) {
    case Code::Layout::Python27: return {kPython27};
    case Code::Layout::Python30: return {kPython36, kPython35};
    case Code::Layout::Python38: return {kPython36};
    default: return {kPython311, kPython312, kPython313, kPython314};
  }
}

}  // namespace

std::vector<Instruction> decode_instructions(const Code& code) {
  constexpr size_t kMaxCodeBytes = 1 << 16;
  if (code.instructions.size() > kMaxCodeBytes) unsupported("holds over {} bytes of code", kMaxCodeBytes);
  for (const Dialect dialect : dialects_of(code.layout)) {
    if (auto instructions = Decoder(code.instructions, dialect).decode()) return std::move(*instructions);
  }
  unsupported("holds more than straight-line code, such as a branch or a loop");
}

}  // namespace thaw::keras
