#include "runtime/drivers/gpu/batch.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "format/error.h"

namespace ingot::runtime::gpu {
namespace {

using namespace format::gpu;

/// The status word has 16 bits for a command's number.
constexpr size_t kMaxCommands = 1 << 16;
/// Kernels that cannot fail on this device take turns with so many status words that nobody reads,
/// so that no barrier stands between them. Their numbers as spares come after all others.
constexpr size_t kIdleStatusWords = 64, kFirstIdleStatusWord = 1 << 16;

Argument argumentOf(Declaration declaration, const BufferRange& range) {
  if (range.offset % kOffsetAlignment != 0)
    fail("the module is faulty: it binds a GPU buffer at offset {}", range.offset);
  return {declaration, range.handle, range.offset, paddedLength(range.length)};
}

void checkWrittenOnce(const Step& step) {
  for (const Argument& written : step.arguments)
    if (written.writable &&
        std::ranges::count(step.arguments, written.buffer, &Argument::buffer) > 1)
      fail("the module is faulty: a GPU command binds a buffer twice, and writes it");
}

class BatchWriter {
 public:
  BatchWriter(const CommandList& list, const Properties& properties, const SpareBuffers& spares)
      : list_(list), properties_(properties), spares_(spares) {}

  void copy(const Command& command) {
    const BufferRange* ranges = &list_.bindings[command.firstBinding];
    if (ranges[0].length == 0) return;
    append({.kind = Command::Kind::Copy,
            .arguments = {argumentOf({0, false}, ranges[0]), argumentOf({1, true}, ranges[1])}});
  }

  void dispatch(uint32_t number, const format::KernelT& kernel) {
    const Command& command = list_.commands[number];
    if (command.tasks <= 0) return;
    if (command.tasks > kMaxTasks)
      fail("a kernel would need {} workgroups, and a GPU takes at most {}", command.tasks,
           kMaxTasks);
    Step step = {.kernel = command.kernel, .grid = gridOf(command.tasks)};
    addParameters(step, number, kernel);
    for (const Declaration& declaration : declarationsOf(kernel))
      step.arguments.push_back(bind(command, declaration, kernel));
    append(std::move(step));
  }

  Batch finish() && { return std::move(batch_); }

 private:
  Argument bind(const Command& command, Declaration declaration,
                const format::KernelT& kernel) const {
    const auto spare = [&](size_t n) { return Argument{declaration, spares_(n), 0, kSpareBytes}; };
    if (declaration.argument == kStatusArgument)
      return kernel.only_watches_loops && !properties_.mayCutLoops
                 ? spare(kFirstIdleStatusWord + batch_.steps.size() % kIdleStatusWords)
                 : Argument{declaration, kStatusWord, 0, kSpareBytes};
    const BufferRange& range =
        list_.bindings[command.firstBinding + declaration.argument - kFirstBindingArgument];
    // Readers share one spare, and each writer has its own.
    if (range.length == 0) return spare(declaration.writable ? declaration.argument : 1);
    if (paddedLength(range.length) > properties_.maxBindingBytes)
      fail("a tensor of {} bytes is too large: a kernel takes {} at most on {}", range.length,
           properties_.maxBindingBytes, properties_.description);
    return argumentOf(declaration, range);
  }

  void addParameters(Step& step, uint32_t number, const format::KernelT& kernel) {
    const Command& command = list_.commands[number];
    std::vector<std::byte>& bytes = batch_.parameters;
    step.parameterOffset = bytes.size() + -bytes.size() % kOffsetAlignment;
    step.parameterBytes = parameterBytes(kernel.scalars);
    bytes.resize(step.parameterOffset + step.parameterBytes);
    const auto set = [&](size_t word, uint32_t value) {
      std::memcpy(&bytes[step.parameterOffset + word * sizeof(value)], &value, sizeof(value));
    };
    set(kTasksWord, command.tasks);
    set(kStatusBaseWord, statusBase(number));
    for (size_t i = 0; i < kernel.scalars; ++i) {
      const int64_t scalar = list_.scalars[command.firstScalar + i];
      if (!std::in_range<int32_t>(scalar))
        fail("the size {} is too large for a GPU, where sizes have 32 bits", scalar);
      set(kFirstScalarWord + i, scalar);
    }
  }

  void append(Step step) {
    checkWrittenOnce(step);
    step.barrier = std::ranges::any_of(step.arguments, [&](const Argument& argument) {
      const auto found = written_.find(argument.buffer);
      return found != written_.end() && (found->second || argument.writable);
    });
    if (step.barrier) written_.clear();
    for (const Argument& argument : step.arguments) written_[argument.buffer] = argument.writable;
    batch_.steps.push_back(std::move(step));
  }

  const CommandList& list_;
  const Properties& properties_;
  const SpareBuffers& spares_;
  Batch batch_;
  /// For each buffer used since the last barrier, whether it was written.
  std::unordered_map<void*, bool> written_;
};

}  // namespace

Batch batchOf(const CommandList& list, const format::VariantT* variant,
              const Properties& properties, const SpareBuffers& spares) {
  if (list.commands.size() > kMaxCommands)
    fail("a GPU takes at most {} commands at once", kMaxCommands);
  BatchWriter writer(list, properties, spares);
  for (uint32_t number = 0; number < list.commands.size(); ++number) {
    const Command& command = list.commands[number];
    if (command.kind == Command::Kind::Copy)
      writer.copy(command);
    else
      writer.dispatch(number, *variant->kernels[command.kernel]);
  }
  return std::move(writer).finish();
}

}  // namespace ingot::runtime::gpu
