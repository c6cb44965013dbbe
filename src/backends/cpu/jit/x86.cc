// From the loop compiler's instructions to x86-64 machine code.

#include "backends/cpu/jit/program.h"
#include "base/stop.h"

#if defined(__x86_64__)
#include <xbyak/xbyak.h>

#include <deque>
#endif

namespace thaw::cpu::jit {

#if defined(__x86_64__)
namespace {

using ir::CompareFn;
using Xbyak::Operand;

// rax, rcx, rdx, xmm0 and xmm1 are scratch, rbx points at the frame, and r15 counts down to the next poll.
// Those that survive a call come first.
constexpr int kIntegerRegisters[] = {Operand::RBP, Operand::R12, Operand::R13, Operand::R14, Operand::RSI,
                                     Operand::RDI, Operand::R8,  Operand::R9,  Operand::R10, Operand::R11};
constexpr int kPreservedRegisters = 4;
constexpr int kFirstFloatRegister = 2, kFloatRegisters = 14;

// The longest instruction of ours, but for the saving of registers round a call.
constexpr size_t kBytesPerInstruction = 96, kBytesPerCall = 512;

// A fraction of a millisecond.
constexpr size_t kInstructionsPerPoll = 1 << 18;

bool may_go_on(std::exception_ptr* stop) noexcept {
  try {
    poll_stop();
    return true;
  } catch (...) {
    *stop = std::current_exception();
    return false;
  }
}

// The low four bits of jcc, setcc and cmovcc. Flipping the lowest negates the condition.
enum Condition : uint8_t {
  kBelow = 2,
  kAboveOrEqual,
  kEqual,
  kNotEqual,
  kBelowOrEqual,
  kAbove,
  kLess = 12,
  kGreaterOrEqual,
  kLessOrEqual,
  kGreater
};

// A variable as an operand.
struct Place {
  operator const Operand&() const { return in_register ? static_cast<const Operand&>(reg) : slot; }

  bool in_register;
  Xbyak::Reg reg;
  Xbyak::Address slot;
};

// The memory is writable while the code is written, and then executable: never both.
class Assembler final : public MachineCode, private Xbyak::CodeGenerator {
 public:
  Assembler(const Program& program, std::vector<int> registers)
      : CodeGenerator(size_limit(program), Xbyak::DontSetProtectRWE),
        variables_(program.variables),
        registers_(std::move(registers)),
        turns_per_poll_(kInstructionsPerPoll / program.code.size()) {
    setDefaultJmpNEAR(true);
    std::vector<Xbyak::Label> labels(program.label_count + 1);
    push(rbx);
    for (int i = 0; i < kPreservedRegisters; ++i) push(Xbyak::Reg64(kIntegerRegisters[i]));
    push(r15);
    push(rsi);  // For may_go_on(). It also aligns the stack for calls.
    mov(rbx, rdi);
    mov(r15d, turns_per_poll_);
    for (const Instruction& instruction : program.code) emit(instruction, labels);
    L(labels.back());
    pop(rcx);
    pop(r15);
    for (int i = kPreservedRegisters; i-- > 0;) pop(Xbyak::Reg64(kIntegerRegisters[i]));
    pop(rbx);
    ret();
    for (Poll& poll : polls_) emit_question(poll, labels.back());
    setProtectModeRE();
  }
  ~Assembler() override { setProtectModeRW(false); }

  int run(uint64_t* call, std::exception_ptr& stop) const override {
    return getCode<int (*)(uint64_t*, std::exception_ptr*)>()(call, &stop);
  }

 private:
  struct Poll {
    Xbyak::Label question;
    Xbyak::Label onwards;
  };

  static size_t size_limit(const Program& program) {
    const size_t calls = std::ranges::count(program.code, Code::Call, &Instruction::code) +
                         std::ranges::count(program.code, Code::Poll, &Instruction::code);
    return (program.code.size() + 1) * kBytesPerInstruction + calls * kBytesPerCall;
  }

  DType dtype(int variable) const { return variables_[variable].dtype; }
  bool is_double(int variable) const { return dtype(variable) == DType::F64; }
  int width(int variable) const { return size_of(dtype(variable)) == 8 ? 64 : 32; }
  Xbyak::Address slot(int variable, int bits) const { return Xbyak::AddressFrame(bits)[rbx + 8 * variable]; }
  static Xbyak::Reg32e sized(const Xbyak::Reg& reg, int bits) { return Xbyak::Reg32e(reg.getIdx(), bits); }

  Place place(int variable, int bits = 0) const {
    if (bits == 0) bits = width(variable);
    const int number = registers_[variable];
    Place result{number != kNone, {}, slot(variable, bits)};
    if (number == kNone) return result;
    result.reg = is_float(dtype(variable)) ? Xbyak::Xmm(kFirstFloatRegister + number)
                                           : Xbyak::Reg64(kIntegerRegisters[number]).changeBit(bits);
    return result;
  }

  std::optional<int32_t> immediate(int variable) const {
    const auto value = static_cast<int64_t>(variables_[variable].bits);
    const bool fits = width(variable) == 32 || value == static_cast<int32_t>(value);
    if (variables_[variable].home != Variable::Home::Constant || !fits) return {};
    return static_cast<int32_t>(value);
  }

  // The register to compute a result in: its own, unless that would overwrite an operand too early.
  Xbyak::Reg working_register(int out, int still_needed = kNone) const {
    const bool clashes = still_needed != kNone && registers_[still_needed] == registers_[out];
    if (registers_[out] != kNone && !clashes) return place(out).reg;
    return is_float(dtype(out)) ? static_cast<Xbyak::Reg>(xmm0) : sized(rax, width(out));
  }

  // Leaves the flags alone, as store() does.
  void load(const Xbyak::Reg& to, int variable) {
    const Place from = place(variable);
    if (from.in_register && from.reg == to) return;
    if (!to.isXMM()) return mov(to, from);
    const Xbyak::Xmm target(to.getIdx());
    from.in_register ? movaps(target, from) : movsd(target, slot(variable, 64));
  }

  void store(int variable, const Xbyak::Reg& from) {
    const Place to = place(variable);
    if (to.in_register && to.reg == from) return;
    if (!from.isXMM()) return mov(to, from);
    const Xbyak::Xmm source(from.getIdx());
    to.in_register ? movaps(Xbyak::Xmm(to.reg.getIdx()), source) : movsd(slot(variable, 64), source);
  }

  Xbyak::Reg in_register(int variable, const Xbyak::Reg& scratch) {
    if (registers_[variable] != kNone) return place(variable).reg;
    const Xbyak::Reg reg = scratch.isXMM() ? scratch : sized(scratch, width(variable));
    load(reg, variable);
    return reg;
  }

  Xbyak::Xmm in_xmm(int variable, const Xbyak::Xmm& scratch) {
    return Xbyak::Xmm(in_register(variable, scratch).getIdx());
  }

  void emit_move(int out, int in) {
    if (is_float(dtype(out)) == is_float(dtype(in)))
      return store(out, in_register(in, working_register(out)));
    if (is_float(dtype(in))) {
      movq(rax, in_xmm(in, xmm0));
      return store(out, sized(rax, width(out)));
    }
    load(sized(rax, width(in)), in);
    movq(xmm0, rax);
    store(out, xmm0);
  }

  // Sets the register to the lowest `bytes` of the source, extended to its own width.
  void extend(const Xbyak::Reg32e& to, const Operand& from, size_t bytes, bool is_signed) {
    if (bytes < 4) return is_signed ? movsx(to, from) : movzx(to, from);
    if (bytes == 4 && to.isBit(64) && is_signed) return movsxd(Xbyak::Reg64(to.getIdx()), from);
    mov(sized(to, 8 * static_cast<int>(bytes)), from);
  }

  void emit_convert(int out, int in) {
    const DType from = dtype(in), to = dtype(out);
    const int from_bits = 8 * static_cast<int>(size_of(from)), to_bits = 8 * static_cast<int>(size_of(to));
    if (is_float(to)) {
      if (!is_float(from)) extend(rax, place(in, from_bits), size_of(from), is_signed_integer(from));
      xorps(xmm0, xmm0);  // These instructions merge into their target, which would make them wait for it.
      if (is_float(from)) {
        is_double(out) ? cvtss2sd(xmm0, place(in)) : cvtsd2ss(xmm0, place(in));
      } else {
        is_double(out) ? cvtsi2sd(xmm0, rax) : cvtsi2ss(xmm0, rax);
      }
      return store(out, xmm0);
    }
    const Xbyak::Reg32e target = sized(working_register(out), width(out));
    if (is_float(from)) {
      const Xbyak::Reg32e wide = sized(target, to == DType::U32 ? 64 : width(out));
      is_double(in) ? cvttsd2si(wide, place(in)) : cvttss2si(wide, place(in));
    } else {
      const size_t bytes = std::min<size_t>(size_of(from), width(out) / 8);
      extend(target, place(in, std::min(from_bits, width(out))), bytes, is_signed_integer(from));
    }
    if (to_bits < 32) extend(target, target.changeBit(to_bits), size_of(to), is_signed_integer(to));
    store(out, target);
  }

  void emit_float(Code code, int out, int a, int b) {
    const Xbyak::Xmm target(working_register(out, b).getIdx());
    const bool wide = is_double(out);
    load(target, a);
    // The rounding modes, with the bit that keeps an inexact result from being an exception.
    const uint8_t mode = 8 | (code == Code::Floor ? 1 : code == Code::Ceil ? 2 : 0);
    switch (code) {
      case Code::Add: wide ? addsd(target, place(b)) : addss(target, place(b)); break;
      case Code::Sub: wide ? subsd(target, place(b)) : subss(target, place(b)); break;
      case Code::Mul: wide ? mulsd(target, place(b)) : mulss(target, place(b)); break;
      case Code::Div: wide ? divsd(target, place(b)) : divss(target, place(b)); break;
      case Code::And: andps(target, in_xmm(b, xmm1)); break;
      case Code::Xor: xorps(target, in_xmm(b, xmm1)); break;
      case Code::Sqrt: wide ? sqrtsd(target, target) : sqrtss(target, target); break;
      default: wide ? roundsd(target, target, mode) : roundss(target, target, mode);
    }
    store(out, target);
  }

  // The instructions that work on rdx:rax.
  void emit_double_width(Code code, int out, int a, int b) {
    const int bits = width(out);
    load(sized(rax, bits), a);
    if (code == Code::MulHigh) {
      mul(place(b));
    } else if (is_signed_integer(dtype(out))) {
      bits == 64 ? cqo() : cdq();
      idiv(place(b));
    } else {
      xor_(edx, edx);
      div(place(b));
    }
    store(out, sized(code == Code::Div ? rax : rdx, bits));
  }

  template <class Source>
  void emit_two_address(Code code, const Xbyak::Reg& target, const Source& source) {
    switch (code) {
      case Code::Add: return add(target, source);
      case Code::Sub: return sub(target, source);
      case Code::And: return and_(target, source);
      case Code::Or: return or_(target, source);
      default: return xor_(target, source);
    }
  }

  void emit_integer(Code code, int out, int a, int b) {
    if (code == Code::MulHigh || code == Code::Div || code == Code::Remainder)
      return emit_double_width(code, out, a, b);
    const Xbyak::Reg target = working_register(out, b);
    const std::optional<int32_t> number = immediate(b);
    load(target, a);
    if (code == Code::ShiftLeft || code == Code::ShiftRight) {
      const auto shift = [&](const auto& count) {
        if (code == Code::ShiftLeft) return shl(target, count);
        is_signed_integer(dtype(out)) ? sar(target, count) : shr(target, count);
      };
      if (!number) mov(ecx, place(b, 32));
      number ? shift(*number) : shift(cl);
    } else if (code == Code::Mul) {
      number ? imul(target, target, *number) : imul(target, place(b));
    } else if (number) {
      emit_two_address(code, target, static_cast<uint32_t>(*number));
    } else {
      emit_two_address<Operand>(code, target, place(b));
    }
    store(out, target);
  }

  // Sets the flags, and returns the condition that stands for the comparison.
  uint8_t emit_comparison(const Instruction& instruction) {
    int a = instruction.in[0], b = instruction.in[1];
    const CompareFn fn = instruction.comparison;
    if (!is_float(dtype(a))) {
      const Xbyak::Reg left = in_register(a, rax);
      const std::optional<int32_t> number = immediate(b);
      number ? cmp(left, *number) : cmp(left, place(b));
      constexpr Condition kSigned[] = {kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual};
      constexpr Condition kUnsigned[] = {kEqual, kNotEqual, kBelow, kBelowOrEqual, kAbove, kAboveOrEqual};
      return (is_signed_integer(dtype(a)) ? kSigned : kUnsigned)[static_cast<int>(fn)];
    }
    // NaN sets the flags of "below" and of "equal", so only "above" can be read off them directly.
    if (fn == CompareFn::Less || fn == CompareFn::LessEqual) std::swap(a, b);
    is_double(a) ? ucomisd(in_xmm(a, xmm0), place(b)) : ucomiss(in_xmm(a, xmm0), place(b));
    if (fn == CompareFn::Less || fn == CompareFn::Greater) return kAbove;
    if (!is_equality(fn)) return kAboveOrEqual;
    setne(al);
    setp(cl);
    or_(al, cl);
    return fn == CompareFn::Equal ? kEqual : kNotEqual;
  }

  void jump_if(uint8_t condition, const Xbyak::Label& label) {
    using Jump = void (CodeGenerator::*)(const Xbyak::Label&, LabelType);
    using C = CodeGenerator;
    static constexpr Jump kJumps[] = {&C::jo, &C::jno, &C::jb, &C::jae, &C::je, &C::jne, &C::jbe, &C::ja,
                                      &C::js, &C::jns, &C::jp, &C::jnp, &C::jl, &C::jge, &C::jle, &C::jg};
    (this->*kJumps[condition])(label, T_AUTO);
  }

  void move_if(uint8_t condition, const Xbyak::Reg& target, const Operand& source) {
    using Move = void (CodeGenerator::*)(const Xbyak::Reg&, const Operand&);
    using C = CodeGenerator;
    static constexpr Move kMoves[] = {&C::cmovo,  &C::cmovno, &C::cmovb,  &C::cmovae, &C::cmove, &C::cmovne,
                                      &C::cmovbe, &C::cmova,  &C::cmovs,  &C::cmovns, &C::cmovp, &C::cmovnp,
                                      &C::cmovl,  &C::cmovge, &C::cmovle, &C::cmovg};
    (this->*kMoves[condition])(target, source);
  }

  void emit_select(const Instruction& instruction) {
    const uint8_t condition = emit_comparison(instruction);
    const int if_true = instruction.in[2];
    const Xbyak::Reg target = working_register(instruction.out, if_true);
    load(target, instruction.in[3]);
    if (target.isXMM()) {
      Xbyak::Label done;
      jump_if(condition ^ 1, done);
      load(target, if_true);
      L(done);
    } else {
      move_if(condition, target, place(if_true));
    }
    store(instruction.out, target);
  }

  void emit_flag(const Instruction& instruction) {
    const uint8_t condition = emit_comparison(instruction);
    const Xbyak::Reg target = working_register(instruction.out);
    mov(ecx, 1);
    mov(target, 0);
    move_if(condition, target, ecx);
    store(instruction.out, target);
  }

  // A register is saved in the slot of any variable that lives in it, which has no other use.
  void saving_registers(FunctionRef<void()> emit_call) {
    std::vector<int> saved;
    uint32_t seen = (1u << kPreservedRegisters) - 1;
    for (int variable = 0; variable < registers_.size(); ++variable) {
      if (registers_[variable] == kNone) continue;
      const uint32_t bit = 1u << (registers_[variable] + (is_float(dtype(variable)) ? 16 : 0));
      if (!(seen & bit)) saved.push_back(variable);
      seen |= bit;
    }
    for (int variable : saved) {
      const Place own = place(variable, 64);
      own.reg.isXMM() ? movsd(own.slot, Xbyak::Xmm(own.reg.getIdx())) : mov(own.slot, own.reg);
    }
    emit_call();
    for (int variable : saved) {
      const Place own = place(variable, 64);
      own.reg.isXMM() ? movsd(Xbyak::Xmm(own.reg.getIdx()), own.slot) : mov(own.reg, own.slot);
    }
  }

  // The rare part stands after the function, so that the loop pays for one fused instruction.
  void emit_poll() {
    Poll& poll = polls_.emplace_back();
    dec(r15d);
    jz(poll.question);
    L(poll.onwards);
  }

  void emit_question(Poll& poll, const Xbyak::Label& end) {
    L(poll.question);
    saving_registers([&] {
      mov(rdi, qword[rsp]);
      mov(rax, reinterpret_cast<uintptr_t>(may_go_on));
      call(rax);
    });
    mov(r15d, turns_per_poll_);
    test(al, al);
    jnz(poll.onwards);
    mov(eax, kStopped);
    jmp(end);
  }

  void emit_call(const Instruction& instruction) {
    saving_registers([&] {
      mov(rdi, reinterpret_cast<uintptr_t>(instruction.node));
      lea(rsi, slot(instruction.in[0], 64));
      mov(rax, reinterpret_cast<uintptr_t>(instruction.helper));
      call(rax);
    });
    const Xbyak::Reg target = working_register(instruction.out);
    const Xbyak::Address answer = slot(instruction.in[0], width(instruction.out));
    const Xbyak::Xmm vector(target.getIdx());
    !target.isXMM()              ? mov(target, answer)
    : is_double(instruction.out) ? movsd(vector, answer)
                                 : movss(vector, answer);
    store(instruction.out, target);
  }

  void emit(const Instruction& instruction, std::vector<Xbyak::Label>& labels) {
    const int out = instruction.out, a = instruction.in[0], b = instruction.in[1];
    switch (instruction.code) {
      case Code::Move: return emit_move(out, a);
      case Code::Convert: return emit_convert(out, a);
      case Code::Compare: return emit_flag(instruction);
      case Code::Select: return emit_select(instruction);
      case Code::Label: return L(labels[instruction.target]);
      case Code::Jump: return jmp(labels[instruction.target]);
      case Code::Branch:
        return jump_if(emit_comparison(instruction) ^ !instruction.when, labels[instruction.target]);
      case Code::Call: return emit_call(instruction);
      case Code::Poll: return emit_poll();
      case Code::Exit: mov(eax, instruction.target); return jmp(labels.back());
      default:
        is_float(dtype(out)) ? emit_float(instruction.code, out, a, b)
                             : emit_integer(instruction.code, out, a, b);
    }
  }

  std::vector<Variable> variables_;
  std::vector<int> registers_;
  uint32_t turns_per_poll_;
  std::deque<Poll> polls_;
};

}  // namespace

std::unique_ptr<MachineCode> assemble(Program& program) {
  if (!__builtin_cpu_supports("sse4.1")) return nullptr;
  std::vector<int> registers = allocate(program, std::size(kIntegerRegisters), kFloatRegisters);
  try {
    return std::make_unique<Assembler>(program, std::move(registers));
  } catch (const Xbyak::Error& error) {
    // A hardened system may refuse executable memory.
    if (error == Xbyak::ERR_CANT_PROTECT || error == Xbyak::ERR_CANT_ALLOC) return nullptr;
    throw;
  }
}

#else

std::unique_ptr<MachineCode> assemble(Program& /*program*/) { return nullptr; }

#endif

}  // namespace thaw::cpu::jit
