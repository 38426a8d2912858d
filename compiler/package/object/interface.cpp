#include "compiler/package/object/interface.h"

#include <llvm/ADT/StringExtras.h>

#include "format/error.h"
#include "format/signature.h"

namespace ingot::object {
namespace {

constexpr std::string_view kStart =
    R"(// A model that Ingot has compiled. Link with the object file of the same name.
//
// Each function returns 0, or else a status that {0}_message explains. `arena` has
// {1}_ARENA_BYTES(workers) bytes, aligned to 64, and serves one call at a time. Call {0}_init
// on it first; it then holds the model's state. `workers` may be NULL, to run on the caller alone.
// Tensors are dense and row-major. Results must not overlap inputs.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef INGOT_WORKERS_DEFINED
#define INGOT_WORKERS_DEFINED
typedef struct ingot_workers {{
  /// Calls `work(job, i)` for each i below `count`, in any order or at once, and waits for them.
  void (*parallel_for)(void* context, void (*work)(void* job, int32_t i), void* job, int32_t count);
  void* context;
  /// The most that `count` will be.
  int32_t count;
}} ingot_workers;
#endif

#define {1}_ARENA_BYTES(workers) ((size_t){2} + (size_t){3} * (workers))
)";

std::string cTypeOf(ElementType type) {
  if (realType(type) == ElementType::F32) return "float";
  if (realType(type) == ElementType::F64) return "double";
  return fmt::format("{}int{}_t", isSigned(type) ? "" : "u", 8 * byteSize(type));
}

/// It is safe in a comment too.
std::string literalOf(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text)
    quoted += llvm::isPrint(c) && !llvm::is_contained({'"', '\\', '?'}, c)
                  ? std::string(1, static_cast<char>(c))
                  : fmt::format("\\{:03o}", c);
  return quoted + '"';
}

std::string declarationOf(const Interface& interface, const Function& function) {
  const std::string name = interface.prefix + "_" + function.name,
                    macro = llvm::StringRef(name).upper();
  std::string limits;
  std::vector<std::string> arguments = {"void* arena", "const ingot_workers* workers"};
  // Numbers keep the names apart from each other and from keywords.
  auto named = [](const char* kind, size_t index, const std::string& own) {
    const std::string tail = identifierFrom(own);
    return fmt::format("{}{}{}{}", kind, index, tail.empty() ? "" : "_", tail);
  };
  for (const auto [index, size] : llvm::enumerate(function.sizes)) {
    arguments.push_back("int64_t " + named("size", index, size.first));
    limits += fmt::format("#define {}_SIZE{}_LIMIT {}\n", macro, index, size.second);
  }
  for (const auto [index, port] : llvm::enumerate(function.signature->inputs))
    arguments.push_back(
        fmt::format("const {}* {}", cTypeOf(port->type), named("input", index, port->name)));
  for (const auto [index, port] : llvm::enumerate(function.signature->results)) {
    arguments.push_back(
        fmt::format("{}* {}", cTypeOf(port->type), named("result", index, port->name)));
    int64_t most = isComplex(port->type) ? 2 : 1;
    for (const uint32_t size : function.code->results[index]->shape)
      if (llvm::MulOverflow(most, std::max<int64_t>(function.ranges[size].high, 0), most))
        most = INT64_MAX;
    roomFor({0, most});
    limits += fmt::format("#define {}_RESULT{}_LENGTH {}\n", macro, index, most);
    if (llvm::any_of(port->shape, [](const auto& size) { return size->size < 0; }))
      arguments.push_back(fmt::format("int64_t shape{}[{}]", index, port->shape.size()));
  }
  return fmt::format("\n/// {}\n{}int32_t {}({});\n", literalOf(signatureText(*function.signature)),
                     limits, name, fmt::join(arguments, ",\n    "));
}

}  // namespace

int32_t Interface::statusFor(const std::string& message) {
  errors.push_back(message);
  return static_cast<int32_t>(errors.size());
}

std::string identifierFrom(std::string_view text) {
  std::string name;
  for (const char c : text)
    if (name.empty() ? llvm::isAlpha(c) : llvm::isAlnum(c))
      name += c;
    else if (!name.empty() && name.back() != '_')
      name += '_';
  return llvm::StringRef(name).rtrim('_').str();
}

std::string headerFor(const Interface& interface) {
  std::string text =
      fmt::format(kStart, interface.prefix, llvm::StringRef(interface.prefix).upper(),
                  interface.globalBytes + interface.bufferBytes, interface.scratchBytes);
  for (const Function& function : interface.functions) text += declarationOf(interface, function);
  text += fmt::format(
      "\nstatic inline const char* {}_message(int32_t status) {{\n  switch (status) {{\n",
      interface.prefix);
  for (const auto [index, message] : llvm::enumerate(interface.errors))
    text += fmt::format("    case {}: return {};\n", index + 1, literalOf(message));
  return text + "    default: return \"\";\n  }\n}\n\n#ifdef __cplusplus\n}\n#endif\n";
}

}  // namespace ingot::object
