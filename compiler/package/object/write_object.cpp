#include "compiler/package/object/write_object.h"

#include <set>

#include "compiler/package/object/entry_points.h"
#include "format/error.h"
#include "format/signature.h"

namespace ingot {
namespace {

using namespace object;
using Ranges = std::vector<std::vector<Interval>>;

void placeGlobals(const ir::Program& program, Interface& interface) {
  for (const ir::Global& source : program.globals) {
    if (!isStatic(source.shape))
      fail("an object's state must have a static size, and '{}' has not", source.name);
    object::Global& global = interface.globals.emplace_back(source.type);
    for (const Dim& size : source.shape) global.shape.push_back(size.value());
    global.offset = interface.globalBytes;
    global.bytes = static_cast<int64_t>(denseByteSize(global.type, global.shape));
    interface.globalBytes += roomFor({0, global.bytes});
  }
}

Ranges boundInputs(Function& function, const ObjectOptions& options) {
  Ranges inputs;
  for (const auto& port : function.signature->inputs) {
    std::vector<Interval>& sizes = inputs.emplace_back();
    for (const auto& size : port->shape) {
      const auto bound = options.bounds.find(size->text);
      if (size->size < 0 && bound == options.bounds.end())
        fail("an object needs a limit for the dynamic size '{0}'; give --bound='{0}=SIZE'",
             size->text);
      sizes.push_back(size->size < 0 ? Interval{0, bound->second}
                                     : Interval{size->size, size->size});
      const std::pair<std::string, int64_t> own(size->text, sizes.back().high);
      if (size->size < 0 && !llvm::is_contained(function.sizes, own)) function.sizes.push_back(own);
    }
  }
  return inputs;
}

void plan(Function& function, Interface& interface, const ObjectOptions& options) {
  const format::FunctionT& code = *function.code;
  if (!code.calls.empty()) fail("an object cannot call the custom op {}", code.calls[0]->name);
  if (!function.signature->assertions.empty()) fail("an object cannot hold a test's assertions");
  Ranges shapes;
  std::vector<int64_t> rooms;
  for (const object::Global& global : interface.globals) {
    std::vector<Interval>& shape = shapes.emplace_back();
    for (const int64_t size : global.shape) shape.push_back({size, size});
    rooms.push_back(roomFor({0, global.bytes}));
  }
  function.ranges = rangesOfRegisters(code, boundInputs(function, options), shapes);
  function.plan = planArena(code, function.ranges, rooms);
  interface.bufferBytes = std::max(interface.bufferBytes, function.plan.bytes);
  for (const auto& dispatch : code.dispatches)
    if (const Interval scratch = function.ranges[dispatch->scratch]; scratch.high > 0)
      interface.scratchBytes = std::max(interface.scratchBytes, roomFor(scratch));
}

}  // namespace

CompiledObject writeObject(const ir::Program& program, const format::VariantT& variant,
                           ArrayRef<Bytes> constants, cpu::ObjectFile&& object,
                           const ObjectOptions& options) {
  Interface interface{identifierFrom(options.name)};
  if (interface.prefix.empty())
    fail("the name of an object needs a Latin letter, for its C functions");
  placeGlobals(program, interface);
  format::SignatureT setUp;
  setUp.name = "init";
  interface.functions.push_back({setUp.name, &setUp, variant.initializer.get()});
  // The header's macros have these names in capitals.
  std::set<std::string> names = {"init", "message"};
  for (const auto [signature, code] : llvm::zip(program.signatures, variant.functions)) {
    std::string name = identifierFrom(signature.name);
    while (name.empty() || !names.insert(llvm::StringRef(name).lower()).second) name += "2";
    interface.functions.push_back({name, &signature, code.get()});
  }
  std::map<std::string, int64_t> unused = options.bounds;
  for (Function& function : interface.functions) {
    plan(function, interface, options);
    for (const auto& [name, bound] : function.sizes) unused.erase(name);
  }
  if (!unused.empty())
    fail("--bound names '{}', which is no dynamic size of an input", unused.begin()->first);
  const int64_t arena = interface.globalBytes + interface.bufferBytes + interface.scratchBytes;
  if (!llvm::isIntN(object.module().getDataLayout().getPointerSizeInBits(), arena))
    fail("the model needs an arena of {} bytes, which the target cannot address", arena);

  emitEntryPoints(interface, variant, constants, object);
  cpu::ObjectFile::Finished file = std::move(object).finish();
  std::string report = fmt::format(
      "flash: {} bytes of code and {} of read-only data\nRAM: an arena of {} bytes, and {} more "
      "for "
      "each further worker, beside the inputs, the results and the stack",
      file.codeBytes, file.dataBytes, arena, interface.scratchBytes);
  if (!file.imports.empty()) report += fmt::format("\nit calls: {}", fmt::join(file.imports, " "));
  return {std::move(file.bytes), headerFor(interface), report};
}

}  // namespace ingot
