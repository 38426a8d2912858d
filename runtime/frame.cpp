#include "runtime/frame.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include "format/custom_ops.h"
#include "format/signature.h"
#include "runtime/interrupt.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

using format::Opcode;

/// Beyond this, rounding a count up could overflow.
constexpr int64_t kMaxTasks = int64_t{1} << 62;
/// A buffer that outgrows its room gets this fraction more, so that it is seldom copied.
constexpr size_t kSpareRoom = 2;

[[noreturn]] void failOverflow() { fail("a size is too large: it overflows 64 bits"); }

int64_t arithmetic(Opcode opcode, int64_t x, int64_t y) {
  int64_t result = 0;
  switch (opcode) {
    case Opcode::Add:
      if (__builtin_add_overflow(x, y, &result)) failOverflow();
      return result;
    case Opcode::Mul:
      if (__builtin_mul_overflow(x, y, &result)) failOverflow();
      return result;
    case Opcode::FloorDiv:
      if (y == 0 || y == -1) return arithmetic(Opcode::Mul, x, y);
      return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
    case Opcode::Mod:
      if (y == 0) return x;
      result = y == -1 ? 0 : x % y;
      return result != 0 && (result < 0) != (y < 0) ? result + y : result;
    case Opcode::Min:
      return std::min(x, y);
    default:
      return std::max(x, y);
  }
}

}  // namespace

std::vector<Fit> fitsOfSlots(const format::FunctionT& function) {
  std::vector<Fit> fits(function.slots, Fit::Loose);
  for (const auto& result : function.results) fits[result->slot] = Fit::Tight;
  // The second pass follows buffers around the back edges of loops.
  for (int pass = 0; pass < 2; ++pass)
    for (const format::Instruction& instruction : std::views::reverse(function.instructions))
      if (instruction.opcode() == Opcode::Share && fits[instruction.a()] == Fit::Tight)
        fits[instruction.b()] = Fit::Tight;
  return fits;
}

Environment::~Environment() {
  Recorder recorder(device, code, *pool);
  for (GlobalValue& global : globals) recorder.hold(global.block, nullptr);
}

Frame::Frame(Environment& environment)
    : environment_(environment),
      recorder_(environment.device, environment.code, *environment.pool),
      journal_(environment.device, *environment.pool, recorder_),
      staged_(environment.globals.size()) {}

void Frame::run(const format::FunctionT& function, std::span<const Fit> fits,
                const format::SignatureT& signature, std::span<const HostTensor> inputs,
                std::span<HostTensor> results, Residence residence, Profile* profile) {
  residence_ = residence;
  fits_ = fits;
  if (profile) profile->resize(function.dispatches.size());
  try {
    enter(function, inputs);
    interpret(function, profile);
    leave(function, signature, results);
  } catch (...) {
    restoreGlobals();
    reset();
    for (HostTensor& result : results) result.bytes = {};
    throw;
  }
  commitGlobals();
  reset();
}

void Frame::enter(const format::FunctionT& function, std::span<const HostTensor> inputs) {
  registers_ = function.registers;
  slots_.assign(function.slots, nullptr);
  results_.assign(function.results.size(), nullptr);
  while (inputs_.size() < inputs.size()) inputs_.emplace_back().kind = Block::Kind::Input;

  Device& device = environment_.device;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const format::PlaceT& place = *function.inputs[i];
    for (size_t axis = 0; axis < place.shape.size(); ++axis)
      registers_[place.shape[axis]] = inputs[i].shape[axis];

    const Bytes& bytes = inputs[i].bytes;
    const size_t alignment = byteSize(realType(inputs[i].type));
    if (residence_ == Residence::Device ||
        (device.sharesHostMemory() && reinterpret_cast<uintptr_t>(bytes.data()) % alignment == 0)) {
      inputs_[i].buffer = {const_cast<std::byte*>(bytes.data()), bytes.size()};
      inputs_[i].size = bytes.size();
      recorder_.hold(slots_[place.slot], &inputs_[i]);
    } else {
      recorder_.allocate(slots_[place.slot], bytes.size());
      device.write(slots_[place.slot]->buffer, {bytes.data(), bytes.size()});
    }
  }
}

void Frame::interpret(const format::FunctionT& function, Profile* profile) {
  for (size_t next = 0; next < function.instructions.size();) {
    const format::Instruction& instruction = function.instructions[next++];
    const uint32_t a = instruction.a();
    const uint32_t b = instruction.b();
    const uint32_t c = instruction.c();
    switch (instruction.opcode()) {
      case Opcode::Copy:
        registers_[a] = registers_[b];
        break;
      case Opcode::Add:
      case Opcode::Mul:
      case Opcode::FloorDiv:
      case Opcode::Mod:
      case Opcode::Min:
      case Opcode::Max:
        registers_[a] = arithmetic(instruction.opcode(), registers_[b], registers_[c]);
        break;
      case Opcode::Require:
        if (registers_[a] < 0) failWith(*function.messages[b]);
        break;
      case Opcode::Allocate:
        recorder_.allocate(slots_[a], sizeIn(b), fitOf(a));
        break;
      case Opcode::Release:
        recorder_.hold(slots_[a], nullptr);
        break;
      case Opcode::Share:
        recorder_.hold(slots_[a], slots_[b]);
        break;
      case Opcode::Constant:
        recorder_.hold(slots_[a], &environment_.constants[b]);
        break;
      case Opcode::Own:
        own(slots_[a], sizeIn(b), fitOf(a));
        break;
      case Opcode::Extend:
        extend(slots_[a], sizeIn(b), sizeIn(c));
        break;
      case Opcode::Update:
        update(instruction);
        break;
      case Opcode::GetGlobal:
        getGlobal(instruction);
        break;
      case Opcode::SetGlobal:
        setGlobal(instruction);
        break;
      case Opcode::Dispatch:
        if (profile)
          timeDispatch(*function.dispatches[a], (*profile)[a]);
        else
          dispatch(*function.dispatches[a]);
        break;
      case Opcode::Call:
        callCustomOp(*function.calls[a]);
        break;
      case Opcode::Read:
        registers_[a] = read(slots_[b], registers_[c], sizeof(int64_t));
        break;
      case Opcode::ReadByte:
        registers_[a] = read(slots_[b], registers_[c], 1);
        break;
      case Opcode::Jump:
        Interrupt::check(0);
        next = a;
        break;
      case Opcode::JumpIfZero:
        if (a < next) Interrupt::check(0);
        if (registers_[b] == 0) next = a;
        break;
    }
  }
}

void Frame::leave(const format::FunctionT& function, const format::SignatureT& signature,
                  std::span<HostTensor> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    const format::PlaceT& place = *function.results[i];
    recorder_.hold(results_[i], slots_[place.slot]);
    results[i].type = signature.results[i]->type;
    results[i].shape.resize(place.shape.size());
    for (size_t axis = 0; axis < place.shape.size(); ++axis)
      results[i].shape[axis] = registers_[place.shape[axis]];
  }
  // With the slots empty, a result is copied only if something that outlasts the call holds it, or
  // if the caller would otherwise keep a much larger buffer alive.
  for (Block*& slot : slots_) recorder_.hold(slot, nullptr);
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t size = denseByteSize(results[i].type, results[i].shape);
    own(results_[i], size, lendsResults() ? Fit::Tight : Fit::Loose);
    if (lendsResults() && !environment_.pool->fits(*results_[i], size, Fit::Tight))
      recorder_.replaceWithCopy(results_[i], size, size, Fit::Tight);
  }
  recorder_.flush();

  Device& device = environment_.device;
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t size = denseByteSize(results[i].type, results[i].shape);
    if (lendsResults()) {
      results[i].bytes = environment_.pool->lend(std::exchange(results_[i], nullptr), size);
    } else {
      Memory memory(size);
      device.read(results_[i]->buffer, 0, {memory.data(), size});
      results[i].bytes = std::move(memory).freeze();
    }
  }
}

bool Frame::lendsResults() const {
  return residence_ == Residence::Device || environment_.device.sharesHostMemory();
}

Fit Frame::fitOf(uint32_t slot) const {
  return fits_[slot] == Fit::Tight && lendsResults() ? Fit::Tight : Fit::Loose;
}

void Frame::commitGlobals() noexcept {
  if (!std::exchange(changesGlobals_, false)) return;
  const std::scoped_lock lock(environment_.commitMutex);
  environment_.isOverwriting = false;
  for (size_t i = 0; i < staged_.size(); ++i)
    if (staged_[i].block) std::swap(staged_[i], environment_.globals[i]);
}

void Frame::restoreGlobals() noexcept {
  try {
    journal_.undo();
  } catch (...) {
    // The device is failing too. Globals that may be wrong must not be read again.
    for (GlobalValue& global : environment_.globals) recorder_.hold(global.block, nullptr);
  }
  if (std::exchange(changesGlobals_, false)) environment_.isOverwriting = false;
}

void Frame::reset() noexcept {
  recorder_.discard();
  journal_.clear();
  for (Block*& slot : slots_) recorder_.hold(slot, nullptr);
  for (Block*& result : results_) recorder_.hold(result, nullptr);
  for (GlobalValue& global : staged_) recorder_.hold(global.block, nullptr);
}

void Frame::dispatch(const format::DispatchT& dispatch) {
  if (dispatch.barrier) recorder_.barrier();
  const int64_t tasks = registers_[dispatch.tasks];
  if (tasks <= 0) return;
  if (tasks > kMaxTasks) failOverflow();
  for (const format::Binding& binding : dispatch.bindings) {
    const Block* block = binding.space() == format::Space::Slot
                             ? slots_[binding.index()]
                             : &environment_.constants[binding.index()];
    recorder_.bind(block, registers_[binding.offset()], registers_[binding.length()],
                   binding.access());
  }
  for (uint32_t scalar : dispatch.scalars) recorder_.pass(registers_[scalar]);
  recorder_.dispatch(dispatch.kernel, tasks, sizeIn(dispatch.scratch),
                     static_cast<double>(std::max<int64_t>(registers_[dispatch.operations], 0)));
}

void Frame::timeDispatch(const format::DispatchT& timed, DispatchProfile& profile) {
  if (registers_[timed.tasks] <= 0) return dispatch(timed);
  recorder_.flush();
  const auto start = std::chrono::steady_clock::now();
  dispatch(timed);
  recorder_.flush();
  const auto end = std::chrono::steady_clock::now();
  profile.runs.emplace_back(start, end);
  profile.seconds += std::chrono::duration<double>(end - start).count();
  profile.operations += static_cast<double>(registers_[timed.operations]);
  for (const format::Binding& binding : timed.bindings)
    profile.bytes += static_cast<double>(registers_[binding.length()]) *
                     (binding.access() == format::Access::ReadWrite ? 2 : 1);
}

void Frame::callCustomOp(const format::CallT& call) {
  Device& device = environment_.device;
  const std::shared_ptr<const CustomOp> op = findCustomOp(call.name, device.target());
  if (!op) fail("the custom op {} is no longer registered", call.name);
  const bool isDirect = device.sharesHostMemory() || !op->target.empty();
  recorder_.flush();

  std::vector<HostTensor> tensors;
  std::vector<Buffer> buffers;
  for (const auto* places : {&call.inputs, &call.results})
    for (const auto& place : *places) {
      const bool isResult = places == &call.results;
      HostTensor& tensor = tensors.emplace_back(call.types[buffers.size()]);
      for (const uint32_t size : place->shape) tensor.shape.push_back(registers_[size]);
      const size_t size = denseByteSize(tensor.type, tensor.shape);
      const Block* block = slots_[place->slot];
      checkWithin(block, 0, static_cast<int64_t>(size));
      if (isResult && block && block->kind != Block::Kind::Pooled)
        fail("the module is faulty: a custom op would write to an input or a constant");
      buffers.push_back(block ? block->buffer : Buffer());
      tensor.bytes = {nullptr, buffers.back().handle, size};
      if (isDirect) continue;
      Memory copy(size);
      if (!isResult && size > 0) device.read(buffers.back(), 0, {copy.data(), size});
      tensor.bytes = std::move(copy).freeze();
    }

  const size_t inputs = call.inputs.size();
  op->function(call.config, std::span(tensors).first(inputs), std::span(tensors).subspan(inputs));
  if (!op->target.empty()) device.follow(nullptr);
  for (size_t i = inputs; !isDirect && i < tensors.size(); ++i)
    if (const Bytes& bytes = tensors[i].bytes; bytes.size() > 0)
      device.write(buffers[i], {bytes.data(), bytes.size()});
}

void Frame::own(Block*& holder, size_t size, Fit fit) {
  checkWithin(holder, 0, static_cast<int64_t>(size));
  if (!holder || holder->kind != Block::Kind::Pooled || holder->holders > 1)
    recorder_.replaceWithCopy(holder, size, size, fit);
}

void Frame::extend(Block*& holder, size_t kept, size_t size) {
  checkWithin(holder, 0, static_cast<int64_t>(kept));
  if (size < kept) fail("the module is faulty: it extends {} bytes to {}", kept, size);
  // Any other holder sees no more than the block's size, so what lies beyond that is free.
  if (!holder || holder->kind != Block::Kind::Pooled || holder->size != kept ||
      holder->buffer.size < size)
    recorder_.replaceWithCopy(holder, kept, size > kept ? size + size / kSpareRoom : size);
  holder->size = size;
}

void Frame::update(const format::Instruction& instruction) {
  Block** slots = &slots_[instruction.a()];
  const size_t size = sizeIn(instruction.b()), elementSize = sizeIn(instruction.b() + 1);
  Block*& target = slots[0];
  checkWithin(target, 0, static_cast<int64_t>(size));
  const bool isOld = target == environment_.globals[instruction.c()].block;
  const bool isStaged = target == staged_[instruction.c()].block;
  const bool inPlace = target && target->kind == Block::Kind::Pooled &&
                       target->holders == 1U + isOld + isStaged && !(isOld && journal_.isFull());
  if (!inPlace) recorder_.replaceWithCopy(target, size, size);
  journal_.allocate(slots[1], slots[2], sizeIn(instruction.b() + 2), elementSize);
  if (!inPlace || !isOld) return;
  journal_.keep(target, slots[1], slots[2], elementSize);
  changesGlobals_ = environment_.isOverwriting = true;
}

void Frame::getGlobal(const format::Instruction& instruction) {
  const uint32_t index = instruction.b();
  const GlobalValue& global = staged_[index].block ? staged_[index] : environment_.globals[index];
  if (!global.block)
    fail("the global '{}' is read before it has a value",
         environment_.variant.globals[index]->name);
  recorder_.hold(slots_[instruction.a()], global.block);
  std::ranges::copy(global.shape, registers_.begin() + instruction.c());
}

void Frame::setGlobal(const format::Instruction& instruction) {
  changesGlobals_ = true;
  GlobalValue& global = staged_[instruction.b()];
  const auto shape = registers_.begin() + instruction.c();
  global.shape.assign(shape, shape + environment_.variant.globals[instruction.b()]->rank);
  recorder_.hold(global.block, slots_[instruction.a()]);
  if (!global.block)
    recorder_.allocate(global.block, 0);
  else if (global.block->kind == Block::Kind::Input)
    recorder_.replaceWithCopy(global.block, global.block->size, global.block->size);
}

int64_t Frame::read(const Block* block, int64_t offset, int64_t size) {
  int64_t value = 0;
  checkWithin(block, offset, size);
  recorder_.flush();
  environment_.device.read(block->buffer, offset,
                           std::as_writable_bytes(std::span(&value, 1)).first(size));
  return value;
}

size_t Frame::sizeIn(uint32_t index) const {
  if (registers_[index] < 0) fail("a tensor would have a negative size");
  if (!std::in_range<ptrdiff_t>(registers_[index]))
    fail("out of memory: {} bytes are more than this machine can address", registers_[index]);
  return registers_[index];
}

void Frame::failWith(const format::MessageT& message) const {
  std::string text = message.text;
  size_t position = 0;
  for (uint32_t value : message.values) {
    position = text.find("{}", position);
    if (position == std::string::npos) break;
    text.replace(position, 2, fmt::to_string(registers_[value]));
  }
  throw Error(text);
}

}  // namespace ingot::runtime
