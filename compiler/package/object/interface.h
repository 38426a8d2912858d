// What an object's caller sees: its functions, its errors, and the size of its arena.
#pragma once

#include <llvm/ADT/MapVector.h>

#include "compiler/package/object/arena_plan.h"

namespace ingot::object {

struct Function {
  /// A C identifier, without the object's prefix.
  std::string name;
  const format::SignatureT* signature;
  const format::FunctionT* code;
  /// The dynamic sizes of its inputs, with their bounds. Each is an argument.
  std::vector<std::pair<std::string, int64_t>> sizes;
  std::vector<Interval> ranges;
  ArenaPlan plan;
};

struct Global {
  ElementType type;
  std::vector<int64_t> shape;
  int64_t offset = 0, bytes = 0;
};

/// The arena holds the globals, then the buffers of one call, and then each worker's scratch
/// memory.
struct Interface {
  std::string prefix;
  /// The first sets up the globals.
  std::vector<Function> functions;
  std::vector<Global> globals;
  int64_t globalBytes = 0, bufferBytes = 0, scratchBytes = 0;
  /// The status n stands for the n-th of these, counting from 1.
  std::vector<std::string> errors;

  int32_t statusFor(const std::string& message);
};

/// Letters, digits and single underscores, starting with a letter. It may be empty.
std::string identifierFrom(std::string_view text);

std::string headerFor(const Interface& interface);

}  // namespace ingot::object
