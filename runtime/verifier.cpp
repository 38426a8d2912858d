#include "runtime/verifier.h"

#include <algorithm>
#include <span>

#include "format/error.h"
#include "format/file_header.h"
#include "format/gpu_abi.h"

namespace ingot::runtime {
namespace {

using namespace format;

constexpr size_t kMaxSlots = 1 << 24;

void checkIndex(uint64_t index, uint64_t count, const char* what) {
  if (index >= count) fail("{} {} is out of range", what, index);
}

template <typename Enum>
void checkEnum(Enum value, const char* what) {
  if (value > Enum::MAX) fail("{} {} is unknown", what, static_cast<uint64_t>(value));
}

void checkRange(uint64_t offset, uint64_t length, uint64_t size, const char* what) {
  if (offset > size || length > size - offset) fail("{} is out of range", what);
}

class FunctionVerifier {
 public:
  FunctionVerifier(const ModuleT& module, const VariantT& variant, const FunctionT& function)
      : module_(module), variant_(variant), function_(function) {}

  void verify(const SignatureT& signature) const {
    checkIndex(function_.slots, kMaxSlots, "slot count");
    places(function_.inputs, signature.inputs);
    places(function_.results, signature.results);
    for (const auto& message : function_.messages) registers(message->values);
    for (const auto& each : function_.dispatches) dispatch(*each);
    for (const auto& each : function_.calls) call(*each);
    for (const Instruction& each : function_.instructions) instruction(each);
  }

 private:
  void slot(uint32_t index) const { checkIndex(index, function_.slots, "slot"); }
  void constant(uint32_t index) const { checkIndex(index, module_.constants.size(), "constant"); }
  /// The end of the program is a valid target.
  void target(uint32_t index) const {
    checkIndex(index, function_.instructions.size() + 1, "jump target");
  }
  void registers(std::span<const uint32_t> indices) const {
    for (uint32_t index : indices) checkIndex(index, function_.registers.size(), "register");
  }
  void registers(std::initializer_list<uint32_t> indices) const { registers(std::span(indices)); }

  void places(const std::vector<std::unique_ptr<PlaceT>>& all,
              const std::vector<std::unique_ptr<PortT>>& ports) const {
    if (all.size() != ports.size()) fail("a function does not match its signature");
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i]->shape.size() != ports[i]->shape.size())
        fail("a tensor's rank does not match its signature");
      slot(all[i]->slot);
      registers(all[i]->shape);
    }
  }

  void dispatch(const DispatchT& dispatch) const {
    checkIndex(dispatch.kernel, variant_.kernels.size(), "kernel");
    const KernelT& kernel = *variant_.kernels[dispatch.kernel];
    if (dispatch.bindings.size() != kernel.bindings || dispatch.scalars.size() != kernel.scalars)
      fail("a dispatch does not match kernel '{}'", kernel.name);
    registers(dispatch.scalars);
    registers({dispatch.tasks, dispatch.scratch, dispatch.operations});
    for (const Binding& binding : dispatch.bindings) {
      checkEnum(binding.space(), "binding space");
      checkEnum(binding.access(), "binding access");
      binding.space() == Space::Slot ? slot(binding.index()) : constant(binding.index());
      registers({binding.offset(), binding.length()});
    }
    for (size_t i = 0; i < std::min<size_t>(kernel.writes.size(), kernel.bindings); ++i)
      if (kernel.writes[i] && dispatch.bindings[i].access() == Access::Read)
        fail("kernel '{}' writes what a dispatch only lets it read", kernel.name);
  }

  void call(const CallT& call) const {
    if (call.types.size() != call.inputs.size() + call.results.size())
      fail("a custom op lacks the types of its tensors");
    for (const ElementType type : call.types) checkEnum(type, "element type");
    for (const auto* tensors : {&call.inputs, &call.results})
      for (const auto& place : *tensors) {
        slot(place->slot);
        registers(place->shape);
      }
  }

  void instruction(const Instruction& instruction) const {
    const uint32_t a = instruction.a();
    const uint32_t b = instruction.b();
    const uint32_t c = instruction.c();
    checkEnum(instruction.opcode(), "opcode");
    switch (instruction.opcode()) {
      case Opcode::Copy:
        return registers({a, b});
      case Opcode::Add:
      case Opcode::Mul:
      case Opcode::FloorDiv:
      case Opcode::Mod:
      case Opcode::Min:
      case Opcode::Max:
        return registers({a, b, c});
      case Opcode::Require:
        registers({a});
        return checkIndex(b, function_.messages.size(), "message");
      case Opcode::Allocate:
      case Opcode::Own:
        slot(a);
        return registers({b});
      case Opcode::Extend:
        slot(a);
        return registers({b, c});
      case Opcode::Update:
        checkRange(a, 3, function_.slots, "a journal");
        checkRange(b, 3, function_.registers.size(), "a journal's size");
        return checkIndex(c, variant_.globals.size(), "global");
      case Opcode::Release:
        return slot(a);
      case Opcode::Share:
        slot(a);
        return slot(b);
      case Opcode::Constant:
        slot(a);
        return constant(b);
      case Opcode::GetGlobal:
      case Opcode::SetGlobal:
        slot(a);
        checkIndex(b, variant_.globals.size(), "global");
        return checkRange(c, variant_.globals[b]->rank, function_.registers.size(),
                          "a global's shape");
      case Opcode::Dispatch:
        return checkIndex(a, function_.dispatches.size(), "dispatch");
      case Opcode::Call:
        return checkIndex(a, function_.calls.size(), "custom op");
      case Opcode::Read:
      case Opcode::ReadByte:
        slot(b);
        return registers({a, c});
      case Opcode::Jump:
        return target(a);
      case Opcode::JumpIfZero:
        target(a);
        return registers({b});
    }
  }

  const ModuleT& module_;
  const VariantT& variant_;
  const FunctionT& function_;
};

void verifySignature(const SignatureT& signature) {
  for (const auto* ports : {&signature.inputs, &signature.results})
    for (const auto& port : *ports) checkEnum(port->type, "element type");
  for (const auto& assertion : signature.assertions) {
    checkEnum(assertion->comparison, "comparison");
    checkIndex(assertion->actual, signature.results.size(), "result");
    checkIndex(assertion->expected, signature.results.size(), "result");
  }
}

void verifyConstant(const ConstantT& constant, uint64_t dataSize) {
  if (constant.port) checkEnum(constant.port->type, "element type");
  if (!constant.key.empty()) return;
  checkRange(constant.offset, constant.size, dataSize, "a constant");
  if (constant.offset % kBufferAlignment != 0) fail("a constant is misaligned");
}

void verifyGpuCode(const VariantT& variant) {
  if (!variant.gpu) fail("the code for {} is missing", variant.target);
  for (const auto& kernel : variant.kernels) {
    checkIndex(kernel->entry, variant.gpu->shaders.size(), "shader");
    checkIndex(kernel->scalars, format::gpu::kMaxScalars + 1, "scalar count");
    checkIndex(kernel->errors.size(), format::gpu::kMaxErrors + 1, "error count");
    if (kernel->writes.size() != kernel->bindings || kernel->workgroup_size == 0)
      fail("kernel '{}' is not described in full", kernel->name);
  }
}

void verifyVariant(const ModuleT& module, const VariantT& variant) {
  for (const auto& [functions, signatures] :
       {std::tie(variant.functions, module.signatures),
        std::tie(variant.state_functions, module.state_signatures)}) {
    if (functions.size() != signatures.size())
      fail("the functions for {} do not match the signatures", variant.target);
    for (size_t i = 0; i < functions.size(); ++i)
      FunctionVerifier(module, variant, *functions[i]).verify(*signatures[i]);
  }
  for (const FunctionT* function : {variant.initializer.get(), variant.self_check.get()})
    if (function) FunctionVerifier(module, variant, *function).verify({});

  for (const char* target : {"vulkan", "webgpu", "metal", "cuda", "hip"})
    if (variant.target == target) return verifyGpuCode(variant);
  if (variant.target != "cpu") return;
  if (!variant.cpu) fail("the CPU code is missing");
  const size_t imageSize = variant.cpu->bytes.size();
  for (const auto& kernel : variant.kernels) checkIndex(kernel->entry, imageSize, "kernel entry");
  for (const auto& import : variant.cpu->imports)
    checkRange(import->offset, sizeof(uint64_t), imageSize, "an import");
}

}  // namespace

void verifyModule(const ModuleT& module, uint64_t dataSize) {
  for (const auto& signature : module.signatures) verifySignature(*signature);
  for (const auto& signature : module.state_signatures) verifySignature(*signature);
  if (const auto& state = module.state_signatures;
      !state.empty() &&
      (state.size() != 2 || !state[0]->inputs.empty() ||
       state[0]->results.size() != state[1]->inputs.size() || !state[1]->results.empty()))
    fail("the functions for its state do not match");
  for (const auto& constant : module.constants) verifyConstant(*constant, dataSize);
  for (const auto& variant : module.variants) verifyVariant(module, *variant);
}

}  // namespace ingot::runtime
