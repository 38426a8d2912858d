// Writes SPIR-V 1.3 for Vulkan. A shader's ops are nearly its own, so there is no pass between.
#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.h>

#include "compiler/codegen/gpu/languages.h"
#include "format/error.h"
#include "format/gpu_abi.h"

namespace ingot::gpu {
namespace {

using Words = llvm::SmallVector<uint32_t, 8>;

constexpr uint32_t kVersion = 0x00010300;

// From SPV_KHR_cooperative_matrix and SPV_KHR_bfloat16, which are newer than the headers.
constexpr auto kOpTypeMatrix = static_cast<SpvOp>(4456), kOpMatrixLoad = static_cast<SpvOp>(4457),
               kOpMatrixStore = static_cast<SpvOp>(4458),
               kOpMatrixMulAdd = static_cast<SpvOp>(4459);
constexpr uint32_t kMatrixCapability = 6022, kBfloat16Capability = 5116,
                   kBfloat16MatrixCapability = 5118;
constexpr uint32_t kRowMajor = 0, kColumnMajor = 1, kAllSigned = 0xF, kBfloat16Encoding = 0;

/// By the type of the first input.
struct Opcodes {
  SpvOp onWords, onFloats = SpvOpNop, onBools = SpvOpNop;
};

// clang-format off
Opcodes opcodesOf(Op op) {
  switch (op) {
    case Op::Add: return {SpvOpIAdd, SpvOpFAdd};
    case Op::Sub: return {SpvOpISub, SpvOpFSub};
    case Op::Mul: return {SpvOpIMul, SpvOpFMul};
    case Op::Div: return {SpvOpUDiv, SpvOpFDiv};
    case Op::Equal: return {SpvOpIEqual, SpvOpFOrdEqual};
    case Op::Less: return {SpvOpULessThan, SpvOpFOrdLessThan};
    case Op::LessEqual: return {SpvOpULessThanEqual, SpvOpFOrdLessThanEqual};
    case Op::And: return {SpvOpBitwiseAnd, {}, SpvOpLogicalAnd};
    case Op::Or: return {SpvOpBitwiseOr, {}, SpvOpLogicalOr};
    case Op::Xor: return {SpvOpBitwiseXor, {}, SpvOpLogicalNotEqual};
    case Op::Not: return {{}, {}, SpvOpLogicalNot};
    case Op::Select: return {{}, {}, SpvOpSelect};
    case Op::ShiftLeft: return {SpvOpShiftLeftLogical};
    case Op::ShiftRight: return {SpvOpShiftRightLogical};
    case Op::ShiftRightSigned: return {SpvOpShiftRightArithmetic};
    case Op::LessSigned: return {SpvOpSLessThan};
    case Op::PopCount: return {SpvOpBitCount};
    case Op::Convert: return {SpvOpConvertUToF, SpvOpConvertFToU};
    case Op::ConvertSigned: return {SpvOpConvertSToF, SpvOpConvertFToS};
    case Op::Bitcast: return {SpvOpBitcast, SpvOpBitcast};
    case Op::AtomicAnd: return {SpvOpAtomicAnd};
    case Op::AtomicOr: return {SpvOpAtomicOr};
    case Op::AtomicMax: return {SpvOpAtomicUMax};
    default: fail("internal error: SPIR-V has no op {}", static_cast<int>(op));
  }
}

GLSLstd450 extendedOpOf(Op op) {
  switch (op) {
    case Op::MulAdd: return GLSLstd450Fma;
    case Op::Sqrt: return GLSLstd450Sqrt;
    case Op::Floor: return GLSLstd450Floor;
    case Op::Ceil: return GLSLstd450Ceil;
    case Op::Trunc: return GLSLstd450Trunc;
    case Op::RoundEven: return GLSLstd450RoundEven;
    default: return GLSLstd450Bad;
  }
}
// clang-format on

Words join(Words first, ArrayRef<uint32_t> second) {
  llvm::append_range(first, second);
  return first;
}

Words wordsOf(std::string_view text) {
  Words words(text.size() / sizeof(uint32_t) + 1);
  llvm::copy(text, reinterpret_cast<char*>(words.data()));
  return words;
}

struct Section {
  std::vector<uint32_t> words;

  void add(SpvOp op, ArrayRef<uint32_t> operands = {}) {
    words.push_back((operands.size() + 1) << SpvWordCountShift | op);
    llvm::append_range(words, operands);
  }
};

class Writer {
 public:
  explicit Writer(const Shader& shader) : shader_(shader), ids_(shader.values.size()) {}

  std::string write() {
    const uint32_t function = next_++, nothing = type(SpvOpTypeVoid);
    group_ = builtIn(SpvBuiltInWorkgroupId, vector(3));
    // Nothing says which threads form a subgroup, so they are numbered by it.
    if (shader_.subgroupSize > 0) subgroup_ = builtIn(SpvBuiltInSubgroupId, word());
    thread_ = builtIn(
        subgroup_ != 0 ? SpvBuiltInSubgroupLocalInvocationId : SpvBuiltInLocalInvocationIndex,
        word());
    parameters_ = buffer(array(vector(4), shader_.parameterWords / 4, 16), SpvStorageClassUniform,
                         format::gpu::kParametersArgument, true);
    for (const Memory& memory : shader_.memories)
      memories_.push_back(memory.used ? declare(memory) : 0);

    code_.add(SpvOpFunction, {nothing, function, 0, type(SpvOpTypeFunction, nothing)});
    code_.add(SpvOpLabel, next_++);
    for (const Type held : shader_.variables)
      variables_.push_back(compute(SpvOpVariable, pointer(SpvStorageClassFunction, typeOf(held)),
                                   SpvStorageClassFunction));
    writeBlock(shader_.body, 0);
    code_.add(SpvOpReturn);
    code_.add(SpvOpFunctionEnd);

    Section all = header(function);
    for (const Section* section : {&decorations_, &globals_, &code_})
      llvm::append_range(all.words, section->words);
    return {reinterpret_cast<const char*>(all.words.data()), all.words.size() * sizeof(uint32_t)};
  }

 private:
  const MatrixUnit& unit() const { return shader_.matrixUnit.value(); }
  /// Cooperative matrices need Vulkan's memory model, in which a barrier says what it makes
  /// visible.
  bool hasMemoryModel() const { return shader_.matrixUnit.has_value(); }

  void declareNeeds(Section& start) const {
    Words capabilities = {SpvCapabilityShader, SpvCapabilitySignedZeroInfNanPreserve};
    std::vector<std::string_view> extensions = {"SPV_KHR_float_controls"};
    if (shader_.usesFloat64) capabilities.push_back(SpvCapabilityFloat64);
    if (shader_.subgroupSize > 0)
      capabilities.append({SpvCapabilityGroupNonUniform, SpvCapabilityGroupNonUniformShuffle});
    if (shader_.matrixUnit) {
      capabilities.append({kMatrixCapability, SpvCapabilityVulkanMemoryModel});
      extensions.insert(extensions.end(),
                        {"SPV_KHR_cooperative_matrix", "SPV_KHR_vulkan_memory_model"});
      if (unit().factor == ElementType::BF16) {
        capabilities.append({kBfloat16Capability, kBfloat16MatrixCapability});
        extensions.emplace_back("SPV_KHR_bfloat16");
      } else {
        capabilities.push_back(isFloat(unit().factor) ? SpvCapabilityFloat16 : SpvCapabilityInt8);
      }
    }
    for (const uint32_t capability : capabilities) start.add(SpvOpCapability, capability);
    for (const std::string_view extension : extensions)
      start.add(SpvOpExtension, wordsOf(extension));
  }

  Section header(uint32_t function) const {
    Section start{{SpvMagicNumber, kVersion, 0, next_, 0}};
    declareNeeds(start);
    start.add(SpvOpExtInstImport, join({kExtended}, wordsOf("GLSL.std.450")));
    start.add(SpvOpMemoryModel, {SpvAddressingModelLogical,
                                 hasMemoryModel() ? SpvMemoryModelVulkan : SpvMemoryModelGLSL450});
    Words inputs = {group_, thread_};
    if (subgroup_ != 0) inputs.push_back(subgroup_);
    start.add(SpvOpEntryPoint,
              join(join({SpvExecutionModelGLCompute, function}, wordsOf(shader_.name)), inputs));
    start.add(SpvOpExecutionMode, {function, SpvExecutionModeLocalSize, shader_.threads, 1, 1});
    for (uint32_t bits = 32; bits <= (shader_.usesFloat64 ? 64 : 32); bits *= 2)
      start.add(SpvOpExecutionMode, {function, SpvExecutionModeSignedZeroInfNanPreserve, bits});
    return start;
  }

  // ---- Types and constants, each declared once

  /// `before` comes before the new id, and `after` after it. Unlike `key`s keep like ones apart.
  uint32_t global(SpvOp op, ArrayRef<uint32_t> before, ArrayRef<uint32_t> after, uint32_t key = 0) {
    const auto [entry, isNew] = known_.try_emplace(join(join({op, key}, before), after), next_);
    if (isNew) globals_.add(op, join(join(Words(before), next_++), after));
    return entry->second;
  }
  uint32_t type(SpvOp op, ArrayRef<uint32_t> operands = {}) { return global(op, {}, operands); }
  uint32_t word() { return type(SpvOpTypeInt, {32, 0}); }
  uint32_t vector(uint32_t count) { return type(SpvOpTypeVector, {word(), count}); }
  uint32_t pointer(SpvStorageClass storage, uint32_t to) {
    return type(SpvOpTypePointer, {storage, to});
  }
  uint32_t number(uint32_t value) { return global(SpvOpConstant, word(), value); }

  uint32_t sumType() {
    return isFloat(unit().factor) ? typeOf(Type::F32) : type(SpvOpTypeInt, {32, 1});
  }

  uint32_t matrix(Type held) {
    const MatrixUnit& shape = unit();
    const uint32_t element = held == Type::SumFragment         ? sumType()
                             : shape.factor == ElementType::I8 ? type(SpvOpTypeInt, {8, 1})
                             : shape.factor == ElementType::F16
                                 ? type(SpvOpTypeFloat, 16)
                                 : type(SpvOpTypeFloat, {16, kBfloat16Encoding});
    const uint32_t use = static_cast<uint32_t>(held) - static_cast<uint32_t>(Type::RowFragment);
    return type(kOpTypeMatrix,
                {element, number(SpvScopeSubgroup),
                 number(held == Type::ColumnFragment ? shape.depth : shape.rows),
                 number(held == Type::RowFragment ? shape.depth : shape.columns), number(use)});
  }

  uint32_t typeOf(Type held) {
    if (held == Type::Bool) return type(SpvOpTypeBool);
    if (held == Type::Vec4) return vector(4);
    if (held >= Type::RowFragment) return matrix(held);
    return held == Type::Word ? word() : type(SpvOpTypeFloat, held == Type::F32 ? 32 : 64);
  }

  /// With a count of 0 it has its buffer's length. Only one in a buffer has a stride.
  uint32_t array(uint32_t element, uint32_t count, uint32_t stride) {
    const Words operands = count == 0 ? Words{element} : Words{element, number(count)};
    const uint32_t fresh = next_;
    const uint32_t id =
        global(count == 0 ? SpvOpTypeRuntimeArray : SpvOpTypeArray, {}, operands, stride);
    if (id == fresh && stride > 0)
      decorations_.add(SpvOpDecorate, {id, SpvDecorationArrayStride, stride});
    return id;
  }

  uint32_t idOf(Id value) {
    const auto [held, bits] = shader_.values[value];
    if (!bits) return ids_[value];
    if (held == Type::Bool)
      return global(*bits ? SpvOpConstantTrue : SpvOpConstantFalse, typeOf(held), {});
    const std::array<uint32_t, 2> halves = {static_cast<uint32_t>(*bits),
                                            static_cast<uint32_t>(*bits >> 32)};
    return global(SpvOpConstant, typeOf(held),
                  ArrayRef(halves).take_front(held == Type::F64 ? 2 : 1));
  }

  // ---- Memory

  uint32_t variable(SpvStorageClass storage, uint32_t held, ArrayRef<uint32_t> contents = {}) {
    const uint32_t address = pointer(storage, held);
    return global(SpvOpVariable, address, join({storage}, contents), next_);
  }

  uint32_t builtIn(SpvBuiltIn which, uint32_t held) {
    const uint32_t id = variable(SpvStorageClassInput, held);
    decorations_.add(SpvOpDecorate, {id, SpvDecorationBuiltIn, which});
    return id;
  }

  uint32_t buffer(uint32_t elements, SpvStorageClass storage, uint32_t argument, bool isPlain) {
    const uint32_t block = global(SpvOpTypeStruct, {}, elements, argument),
                   id = variable(storage, block);
    decorations_.add(SpvOpDecorate, {block, SpvDecorationBlock});
    decorations_.add(SpvOpMemberDecorate, {block, 0, SpvDecorationOffset, 0});
    if (!isPlain) decorations_.add(SpvOpMemberDecorate, {block, 0, SpvDecorationNonWritable});
    decorations_.add(SpvOpDecorate, {id, SpvDecorationDescriptorSet, 0});
    decorations_.add(SpvOpDecorate, {id, SpvDecorationBinding, argument});
    return id;
  }

  static SpvStorageClass storageOf(const Memory& memory) {
    if (memory.kind == Memory::Kind::Buffer) return SpvStorageClassStorageBuffer;
    return memory.kind == Memory::Kind::Table ? SpvStorageClassPrivate : SpvStorageClassWorkgroup;
  }

  uint32_t declare(const Memory& memory) {
    const uint32_t words = memory.vec4s ? 4 : 1, element = memory.vec4s ? vector(4) : word();
    if (memory.kind == Memory::Kind::Buffer)
      return buffer(array(element, 0, 4 * words), storageOf(memory), memory.argument,
                    memory.writable);
    if (memory.kind == Memory::Kind::Workgroup)
      return variable(storageOf(memory), array(element, memory.words / words, 0));
    const uint32_t table = array(element, memory.contents.size(), 0);
    const auto contents =
        llvm::map_to_vector(memory.contents, [&](uint32_t x) { return number(x); });
    return variable(storageOf(memory), table, global(SpvOpConstantComposite, table, contents));
  }

  uint32_t access(const Instruction& instruction, ArrayRef<uint32_t> x) {
    const Memory& memory = shader_.memories[instruction.number];
    const Type moved = shader_.typeOf(instruction.result.value_or(instruction.inputs.back()));
    Words chain = {memories_[instruction.number]};
    if (memory.kind == Memory::Kind::Buffer) chain.push_back(number(0));
    if (memory.vec4s && moved == Type::Word)
      chain.append({compute(SpvOpShiftRightLogical, word(), {x[0], number(2)}),
                    compute(SpvOpBitwiseAnd, word(), {x[0], number(3)})});
    else
      chain.push_back(x[0]);
    const uint32_t address =
        compute(SpvOpAccessChain, pointer(storageOf(memory), typeOf(moved)), chain);
    const uint32_t scope = hasMemoryModel() ? SpvScopeQueueFamily : SpvScopeDevice;
    Words operands = join(memory.atomic ? Words{address, number(scope), number(0)} : Words{address},
                          x.drop_front());
    if (hasMemoryModel() && memory.kind == Memory::Kind::Workgroup)
      operands.push_back(SpvMemoryAccessNonPrivatePointerMask);
    if (instruction.op == Op::Load)
      return compute(memory.atomic ? SpvOpAtomicLoad : SpvOpLoad, typeOf(moved), operands);
    if (instruction.op != Op::Store)
      return compute(opcodesOf(instruction.op).onWords, word(), operands);
    code_.add(memory.atomic ? SpvOpAtomicStore : SpvOpStore, operands);
    return 0;
  }

  uint32_t accessFragment(const Instruction& instruction, ArrayRef<uint32_t> x) {
    const uint32_t address = compute(SpvOpAccessChain, pointer(SpvStorageClassWorkgroup, vector(4)),
                                     {memories_[instruction.number], x[0]});
    constexpr uint32_t kShared = SpvMemoryAccessNonPrivatePointerMask;
    if (!instruction.result) {
      code_.add(kOpMatrixStore, {address, x[2], number(kRowMajor), x[1], kShared});
      return 0;
    }
    const Type held = shader_.typeOf(*instruction.result);
    const bool isRowMajor =
        held == Type::RowFragment || shader_.values[instruction.inputs[2]].constant == 1;
    return compute(kOpMatrixLoad, typeOf(held),
                   {address, number(isRowMajor ? kRowMajor : kColumnMajor), x[1], kShared});
  }

  // ---- Code

  uint32_t threadNumber() {
    const uint32_t own = compute(SpvOpLoad, word(), thread_);
    if (subgroup_ == 0) return own;
    const uint32_t before = compute(
        SpvOpIMul, word(), {compute(SpvOpLoad, word(), subgroup_), number(shader_.subgroupSize)});
    return compute(SpvOpIAdd, word(), {before, own});
  }

  uint32_t compute(SpvOp op, uint32_t result, ArrayRef<uint32_t> operands) {
    code_.add(op, join({result, next_}, operands));
    return next_++;
  }

  uint32_t extended(uint32_t op, uint32_t result, ArrayRef<uint32_t> operands) {
    return compute(SpvOpExtInst, result, join({kExtended, op}, operands));
  }

  /// Keeps the device's compiler from regrouping the op, or from folding it as if all were finite.
  uint32_t precise(uint32_t id) {
    decorations_.add(SpvOpDecorate, {id, SpvDecorationNoContraction});
    return id;
  }

  uint32_t arithmetic(const Instruction& instruction, uint32_t result, ArrayRef<uint32_t> x) {
    const Op op = instruction.op;
    if (op == Op::MulAdd) return precise(extended(extendedOpOf(op), result, x));
    if (extendedOpOf(op) != GLSLstd450Bad) return extended(extendedOpOf(op), result, x);
    const Type from = shader_.typeOf(instruction.inputs[0]);
    if (from <= Type::Word)
      return compute(from == Type::Word ? opcodesOf(op).onWords : opcodesOf(op).onBools, result, x);
    const uint32_t id = compute(
        op == Op::Convert && result != word() ? SpvOpFConvert : opcodesOf(op).onFloats, result, x);
    return op <= Op::Div ? precise(id) : id;
  }

  uint32_t valueOf(const Instruction& instruction, ArrayRef<uint32_t> x) {
    const Type held = shader_.typeOf(*instruction.result);
    const uint32_t result = typeOf(held), n = instruction.number;
    switch (instruction.op) {
      case Op::Parameter:
        return compute(SpvOpLoad, result,
                       compute(SpvOpAccessChain, pointer(SpvStorageClassUniform, result),
                               {parameters_, number(0), number(n / 4), number(n % 4)}));
      case Op::Thread:
        return threadNumber();
      case Op::Shuffle:
        return compute(SpvOpGroupNonUniformShuffleXor, result,
                       {number(SpvScopeSubgroup), x[0], number(n)});
      case Op::ZeroFragment:
        return global(SpvOpConstantComposite, result, global(SpvOpConstant, sumType(), 0U));
      case Op::MultiplyFragments:
        return compute(kOpMatrixMulAdd, result,
                       join(Words(x), isFloat(unit().factor) ? Words() : Words{kAllSigned}));
      case Op::LoadFragment:
        return accessFragment(instruction, x);
      case Op::GroupX:
      case Op::GroupY:
        return compute(SpvOpCompositeExtract, result,
                       {compute(SpvOpLoad, vector(3), group_), instruction.op == Op::GroupY});
      case Op::LeadingZeros:
        return compute(SpvOpISub, result, {number(31), extended(GLSLstd450FindUMsb, result, x)});
      case Op::Join:
        return held == Type::Vec4 ? compute(SpvOpCompositeConstruct, result, x)
                                  : extended(GLSLstd450PackDouble2x32, result,
                                             compute(SpvOpCompositeConstruct, vector(2), x));
      case Op::Part:
        return compute(SpvOpCompositeExtract, result,
                       {shader_.typeOf(instruction.inputs[0]) == Type::Vec4
                            ? x[0]
                            : extended(GLSLstd450UnpackDouble2x32, vector(2), x),
                        n});
      case Op::Load:
        return access(instruction, x);
      case Op::Get:
        return compute(SpvOpLoad, result, variables_[n]);
      default:
        return arithmetic(instruction, result, x);
    }
  }

  void goOn(uint32_t to, uint32_t label) {
    code_.add(SpvOpBranch, to);
    code_.add(SpvOpLabel, label);
  }

  void writeControl(const Instruction& instruction, ArrayRef<uint32_t> x) {
    const uint32_t first = next_++, second = next_++, after = next_++;
    if (instruction.op == Op::If) {
      code_.add(SpvOpSelectionMerge, {after, 0});
      code_.add(SpvOpBranchConditional, {x[0], first, second});
      code_.add(SpvOpLabel, first);
      writeBlock(instruction.blocks[0], 0);
      goOn(after, second);
      writeBlock(instruction.blocks[1], 0);
      return goOn(after, after);
    }
    const uint32_t top = next_++;
    goOn(top, top);
    code_.add(SpvOpLoopMerge, {after, second, 0});
    goOn(first, first);
    writeBlock(instruction.blocks[0], after);
    goOn(second, second);
    goOn(top, after);
  }

  /// `exit` is the label after the loop whose block this is.
  void writeBlock(const Instructions& block, uint32_t exit) {
    for (const Instruction& instruction : block) {
      const auto x = llvm::map_to_vector(instruction.inputs, [&](Id input) { return idOf(input); });
      if (instruction.result) {
        ids_[*instruction.result] = valueOf(instruction, x);
      } else if (!instruction.blocks.empty()) {
        writeControl(instruction, x);
      } else if (instruction.op == Op::BreakUnless) {
        code_.add(SpvOpBranchConditional, {x[0], next_, exit});
        code_.add(SpvOpLabel, next_++);
      } else if (instruction.op == Op::Set) {
        code_.add(SpvOpStore, {variables_[instruction.number], x[0]});
      } else if (instruction.op == Op::StoreFragment) {
        accessFragment(instruction, x);
      } else if (instruction.op == Op::Barrier) {
        const uint32_t publishes =
            SpvMemorySemanticsMakeAvailableMask | SpvMemorySemanticsMakeVisibleMask;
        code_.add(SpvOpControlBarrier, {number(SpvScopeWorkgroup), number(SpvScopeWorkgroup),
                                        number(SpvMemorySemanticsAcquireReleaseMask |
                                               SpvMemorySemanticsWorkgroupMemoryMask |
                                               (hasMemoryModel() ? publishes : 0))});
      } else {
        access(instruction, x);
      }
    }
  }

  /// The id of GLSL's instructions.
  static constexpr uint32_t kExtended = 1;

  const Shader& shader_;
  Section decorations_, globals_, code_;
  uint32_t next_ = kExtended + 1;
  std::map<Words, uint32_t> known_;
  std::vector<uint32_t> ids_, memories_, variables_;
  uint32_t group_ = 0, subgroup_ = 0, thread_ = 0, parameters_ = 0;
};

}  // namespace

std::string writeSpirv(const Shader& shader) { return Writer(shader).write(); }

}  // namespace ingot::gpu
