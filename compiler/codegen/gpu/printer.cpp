// One printer for the four C-like languages. Each is a column of the tables here.
#include <bit>

#include "compiler/codegen/gpu/languages.h"
#include "format/gpu_abi.h"

namespace ingot::gpu {
namespace {

/// For WGSL, MSL, CUDA and HIP. One that is left out is the same as the one before.
struct Spelling {
  std::array<std::string_view, 4> texts;

  std::string_view in(ShaderLanguage language) const {
    auto column = static_cast<size_t>(language) - static_cast<size_t>(ShaderLanguage::Wgsl);
    while (texts[column].empty()) --column;
    return texts[column];
  }
};

// clang-format off
constexpr Spelling kPreamble = {
    "// A constant expression may not be an infinity or a NaN, and a call is not one.\n"
    "fn floatOf(bits: u32) -> f32 { return bitcast<f32>(bits); }\n",
    "#include <metal_stdlib>\nusing namespace metal;\n",
    "__device__ __forceinline__ float widenHalf(unsigned bits) {\n"
    "  float x;\n"
    "  asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(x) : \"h\"((unsigned short)bits));\n"
    "  return x;\n"
    "}\n"
    "__device__ __forceinline__ unsigned narrowToHalf(float x) {\n"
    "  unsigned short bits;\n"
    "  asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(bits) : \"f\"(x));\n"
    "  return bits;\n"
    "}\n"
    "__device__ __forceinline__ void copyAsynchronously(uint4* to, const uint4* from, bool wanted) {\n"
    "  const unsigned target = __cvta_generic_to_shared(to), size = wanted ? 16 : 0;\n"
    "  asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16, %2;\" : : \"r\"(target), \"l\"(from), \"r\"(size) : \"memory\");\n"
    "}\n",
    "__device__ __forceinline__ float widenHalf(unsigned bits) { return __builtin_bit_cast(_Float16, (unsigned short)bits); }\n"
    "__device__ __forceinline__ unsigned narrowToHalf(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }\n"};
constexpr auto kTypes = std::to_array<Spelling>({
    {"bool"}, {"u32", "uint", "unsigned"}, {"f32", "float"}, {"double"}, {"vec4<u32>", "uint4"},
    {"Rows"}, {"Columns"}, {"Sums"}, {"unsigned long long"}});
/// Of a type, a name and a value.
constexpr Spelling kValue = {"let {1} = {2};", "const {0} {1} = {2};"};
constexpr Spelling kVariable = {"var {1}: {0};", "{0} {1};"};
constexpr Spelling kFloatOfBits = {"floatOf({0})", "as_type<float>({0})", "__uint_as_float({0})"};
constexpr Spelling kBitsOfFloat = {"bitcast<u32>({0})", "as_type<uint>({0})", "__float_as_uint({0})"};
constexpr Spelling kVec4 = {"vec4<u32>({0}, {1}, {2}, {3})", "uint4{{{0}, {1}, {2}, {3}}}", "make_uint4({0}, {1}, {2}, {3})"};
/// Of a memory and the index of a word.
constexpr Spelling kWordOfVec4s = {"{0}[{1} >> 2u][{1} & 3u]", {}, "((const unsigned*){0})[{1}]"};
constexpr Spelling kByteOfWords = {"((device uchar*){0})[{1}]", {}, "((unsigned char*){0})[{1}]"};
constexpr Spelling kHalfOfWords = {"((device ushort*){0})[{1}]", {}, "((unsigned short*){0})[{1}]"};
/// Of an element and a value.
constexpr Spelling kAtomicLoad = {"atomicLoad(&{0})", "atomic_load_explicit(&{0}, memory_order_relaxed)", "atomicOr(&{0}, 0u)"};
constexpr Spelling kAtomicStore = {"atomicStore(&{0}, {1});", "atomic_store_explicit(&{0}, {1}, memory_order_relaxed);", "{0} = {1};"};

/// The inputs are {0} to {3}. {n} is the instruction's number, and {type} that of its result.
Spelling spellingOf(Op op) {
  switch (op) {
    case Op::Parameter: return {"parameters[{n} / 4][{n} % 4]", "parameters[{n}]"};
    case Op::Thread: return {"worker", {}, "threadIdx.x"};
    case Op::GroupX: return {"group.x", {}, "blockIdx.x"};
    case Op::GroupY: return {"group.y", {}, "blockIdx.y"};
    case Op::Add: return {"{0} + {1}"};
    case Op::Sub: return {"{0} - {1}"};
    case Op::Mul: return {"{0} * {1}"};
    case Op::Div: return {"{0} / {1}"};
    case Op::Equal: return {"{0} == {1}"};
    case Op::Less: return {"{0} < {1}"};
    case Op::And: return {"{0} & {1}"};
    case Op::Or: return {"{0} | {1}"};
    case Op::Xor: return {"{0} ^ {1}"};
    case Op::ShiftLeft: return {"{0} << {1}"};
    case Op::ShiftRight: return {"{0} >> {1}"};
    case Op::ShiftRightSigned: return {"u32(i32({0}) >> {1})", "({type})((int){0} >> {1})"};
    case Op::LessSigned: return {"i32({0}) < i32({1})", "(int){0} < (int){1}"};
    case Op::PopCount: return {"countOneBits({0})", "popcount({0})", "__popc({0})"};
    case Op::LeadingZeros: return {"countLeadingZeros({0})", "clz({0})", "__clz((int){0})"};
    case Op::LessEqual: return {"{0} <= {1}"};
    case Op::MulAdd: return {"fma({0}, {1}, {2})"};
    case Op::Sqrt: return {"sqrt({0})"};
    case Op::Floor: return {"floor({0})"};
    case Op::Ceil: return {"ceil({0})"};
    case Op::Trunc: return {"trunc({0})"};
    case Op::RoundEven: return {"round({0})", "rint({0})"};
    case Op::Not: return {"!{0}"};
    case Op::Select: return {"select({2}, {1}, {0})", "{0} ? {1} : {2}"};
    case Op::Convert: return {"{type}({0})", "({type}){0}"};
    case Op::ConvertSigned: return {"{type}(i32({0}))", "({type})(int){0}"};
    case Op::WidenHalf: return {"(float)as_type<half>((ushort){0})", {}, "widenHalf({0})"};
    case Op::NarrowToHalf: return {"(uint)as_type<ushort>((half){0})", {}, "narrowToHalf({0})"};
    case Op::Join: return {"__hiloint2double((int){1}, (int){0})"};
    case Op::Store: return {"{0} = {1};"};
    case Op::AtomicAnd: return {"atomicAnd(&{0}, {1});", "atomic_fetch_and_explicit(&{0}, {1}, memory_order_relaxed);", "atomicAnd(&{0}, {1});"};
    case Op::AtomicOr: return {"atomicOr(&{0}, {1});", "atomic_fetch_or_explicit(&{0}, {1}, memory_order_relaxed);", "atomicOr(&{0}, {1});"};
    case Op::AtomicMax: return {"atomicMax(&{0}, {1});", "atomic_fetch_max_explicit(&{0}, {1}, memory_order_relaxed);", "atomicMax(&{0}, {1});"};
    case Op::Shuffle: return {"simd_shuffle_xor({0}, (ushort){n})", {}, "__shfl_xor_sync(~0u, {0}, {n})", "__shfl_xor({0}, {n})"};
    case Op::StoreByte: return {"{0} = (uchar){1};", {}, "{0} = (unsigned char){1};"};
    case Op::StoreHalf: return {"{0} = (ushort){1};", {}, "{0} = (unsigned short){1};"};
    case Op::StoreFragment: return {"store(&{0}, {1}, {2});"};
    case Op::Copy: return {"copyAsynchronously(&{0}, &{1}, {2});"};
    case Op::Address: return {"(unsigned)__cvta_generic_to_shared(w{n})"};
    case Op::ZeroFragment: return {"zeros()"};
    case Op::MultiplyFragments: return {"multiply({0}, {1}, {2})"};
    case Op::Barrier: return {"workgroupBarrier();", "threadgroup_barrier(mem_flags::mem_threadgroup);", "__syncthreads();"};
    case Op::Get: return {"x{n}"};
    case Op::Set: return {"x{n} = {0};"};
    case Op::If: return {"if ({0}) {{"};
    case Op::Loop: return {"loop {{", "while (true) {{"};
    case Op::BreakUnless: return {"if (!{0}) {{ break; }}"};
    default: return {"{0}"};
  }
}
// clang-format on

class Printer {
 public:
  Printer(const Shader& shader, ShaderLanguage language) : shader_(shader), language_(language) {}

  std::string print() && {
    for (auto [number, memory] : llvm::enumerate(shader_.memories))
      if (memory.used && (language_ == ShaderLanguage::Wgsl || memory.kind == Memory::Kind::Table))
        line(declarationOf(number));
    printSignature();
    ++indent_;
    if (shader_.matrixUnit && !shader_.matrixUnit->isTensorCore())
      line(fmt::format("using namespace {};", namespaceOf(*shader_.matrixUnit)));
    if (language_ != ShaderLanguage::Wgsl) printWorkgroupMemory();
    for (auto [number, type] : llvm::enumerate(shader_.variables))
      line(spell(kVariable, nameOf(type), fmt::format("x{}", number)));
    --indent_;
    printBlock(shader_.body);
    line("}");
    return std::move(text_);
  }

 private:
  void line(std::string_view text) { text_.append(2 * indent_, ' ').append(text).push_back('\n'); }

  template <typename... Arguments>
  std::string spell(const Spelling& spelling, Arguments&&... arguments) const {
    return fmt::format(fmt::runtime(spelling.in(language_)), arguments...);
  }

  std::string_view nameOf(Type type) const {
    return kTypes[static_cast<size_t>(type)].in(language_);
  }

  std::string memoryName(uint32_t number) const {
    const Memory& memory = shader_.memories[number];
    if (memory.kind == Memory::Kind::Table) return fmt::format("{}_table{}", shader_.name, number);
    if (memory.kind == Memory::Kind::Workgroup) return fmt::format("w{}", number);
    if (memory.argument == format::gpu::kStatusArgument) return "status";
    return fmt::format("b{}", memory.argument - format::gpu::kFirstBindingArgument);
  }

  std::string declarationOf(uint32_t number) const {
    const Memory& memory = shader_.memories[number];
    const std::string name = memoryName(number);
    const std::string_view element =
        memory.atomic ? Spelling{"atomic<u32>", "atomic_uint", "unsigned"}.in(language_)
                      : nameOf(memory.vec4s ? Type::Vec4 : Type::Word);
    // clang-format off
    if (memory.kind == Memory::Kind::Table)
      return spell({"var<private> {0} = array<u32, {1}>({2:#x}u);", "constant uint {0}[{1}] = {{{2:#x}u}};", "__device__ const unsigned {0}[{1}] = {{{2:#x}u}};"},
                   name, memory.contents.size(), fmt::join(memory.contents, "u, "));
    if (memory.kind == Memory::Kind::Workgroup)
      return spell({"var<workgroup> {0}: array<{1}, {2}>;", "threadgroup {1} {0}[{2}];", "__shared__ {1} {0}[{2}];"},
                   name, element, memory.words / (memory.vec4s ? 4 : 1));
    return spell({"@group(0) @binding({2}) var<storage, {3}> {0}: array<{1}>;", "{4}device {1}* {0} [[buffer({2})]]", "{4}{1}* __restrict__ {0}"},
                 name, element, memory.argument, memory.writable ? "read_write" : "read", memory.writable ? "" : "const ");
    // clang-format on
  }

  /// The swizzle of tensor cores' panels goes by the address, and repeats after 1,024 bytes.
  void printWorkgroupMemory() {
    const bool isCuda = language_ == ShaderLanguage::Cuda;
    const bool isDynamic = isCuda && shader_.workgroupBytes() > format::gpu::kMostStaticBytes;
    if (isDynamic) line("extern __shared__ __align__(1024) uint4 dynamicShared[];");
    uint32_t vec4s = 0;
    for (auto [number, memory] : llvm::enumerate(shader_.memories)) {
      if (!memory.used || memory.kind != Memory::Kind::Workgroup) continue;
      if (isDynamic)
        line(fmt::format("uint4* const {} = dynamicShared + {};", memoryName(number), vec4s));
      else
        line((isCuda && shader_.matrixUnit ? "__align__(1024) " : "") + declarationOf(number));
      vec4s += memory.words / 4;
    }
  }

  void printSignature() {
    // Parameters of a CUDA function are known by their order, so none can be left out.
    std::string buffers;
    for (auto [number, memory] : llvm::enumerate(shader_.memories))
      if (memory.kind == Memory::Kind::Buffer && (memory.used || language_ >= ShaderLanguage::Cuda))
        buffers += ",\n    " + declarationOf(number);
    line(spell({"@group(0) @binding(0) var<uniform> parameters: array<vec4<u32>, {2}>;\n"
                "@compute @workgroup_size({1})\n"
                "fn {0}(@builtin(workgroup_id) group: vec3<u32>,\n"
                "    @builtin(local_invocation_index) worker: u32) {{",
                "[[max_total_threads_per_threadgroup({1})]]\n"
                "kernel void {0}(constant uint* parameters [[buffer(0)]]{3},\n"
                "    uint3 group [[threadgroup_position_in_grid]],\n"
                "    uint worker [[thread_index_in_threadgroup]]) {{",
                "extern \"C\" __global__ void __launch_bounds__({1}{4})\n"
                "{0}(const unsigned* __restrict__ parameters{3}) {{"},
               shader_.name, shader_.threads, shader_.parameterWords / 4, buffers,
               shader_.residentGroups > 0 && language_ == ShaderLanguage::Cuda
                   ? fmt::format(", {}", shader_.residentGroups)
                   : ""));
  }

  std::string operand(Id id) const {
    const auto [type, bits] = shader_.values[id];
    if (!bits) return fmt::format("v{}", id);
    if (type == Type::Bool) return *bits != 0 ? "true" : "false";
    auto word = [](uint32_t x) {
      return x < 0x10000 ? fmt::format("{}u", x) : fmt::format("{:#x}u", x);
    };
    if (type == Type::Word) return word(*bits);
    const auto single = std::bit_cast<float>(static_cast<uint32_t>(*bits));
    const double number = type == Type::F32 ? single : std::bit_cast<double>(*bits);
    // The shortest digits of the largest float are beyond it, which WGSL refuses.
    if (*bits != 0 && !(std::abs(number) > 1e-37 && std::abs(number) < 1e38))
      return type == Type::F32 ? spell(kFloatOfBits, word(*bits))
                               : spell(spellingOf(Op::Join), word(*bits), word(*bits >> 32));
    std::string digits = type == Type::F32 ? fmt::format("{}", single) : fmt::format("{}", number);
    if (digits.find_first_of(".e") == digits.npos) digits += ".0";
    if (type == Type::F32) digits += 'f';
    return number < 0 ? '(' + digits + ')' : digits;
  }

  Spelling spellingFor(const Instruction& instruction, Type type) const {
    static constexpr std::array kParts = {"{0}.x", "{0}.y", "{0}.z", "{0}.w"};
    const Op op = instruction.op;
    if (op == Op::Xor && type == Type::Bool) return {"{0} != {1}"};
    if (op == Op::Bitcast) return type == Type::F32 ? kFloatOfBits : kBitsOfFloat;
    if (op == Op::Join && type == Type::Vec4) return kVec4;
    if (op == Op::Join && type == Type::Vec2) return {"({type}){1} << 32 | {0}"};
    if (op == Op::Part && shader_.typeOf(instruction.inputs[0]) == Type::Vec4)
      return {kParts[instruction.number]};
    if (op == Op::Part && shader_.typeOf(instruction.inputs[0]) == Type::Vec2)
      return {"(unsigned)({0} >> {n} * 32)"};
    if (op == Op::Part)
      return {instruction.number == 0 ? "(unsigned)__double2loint({0})"
                                      : "(unsigned)__double2hiint({0})"};
    if (op == Op::LoadFragment && type == Type::RowFragment) return {"loadRows(&{0}, {1})"};
    if (op == Op::LoadFragment)
      return {shader_.values[instruction.inputs[2]].constant == 1 ? "loadAcross(&{0}, {1})"
                                                                  : "loadColumns(&{0}, {1})"};
    if ((op == Op::Load || op == Op::Store) && shader_.memories[instruction.number].atomic)
      return op == Op::Load ? kAtomicLoad : kAtomicStore;
    return spellingOf(op);
  }

  Spelling elementFor(const Instruction& instruction, Type type) const {
    if (type == Type::Vec2) return {"((const unsigned long long*){0})[{1}]"};
    if (instruction.op == Op::Store && shader_.typeOf(instruction.inputs[1]) == Type::Vec2)
      return {"((unsigned long long*){0})[{1}]"};
    if (instruction.op == Op::StoreByte) return kByteOfWords;
    if (instruction.op == Op::StoreHalf) return kHalfOfWords;
    return shader_.memories[instruction.number].vec4s && type == Type::Word ? kWordOfVec4s
                                                                            : Spelling{"{0}[{1}]"};
  }

  void printAssembly(const Instruction& instruction) {
    const Assembly& assembly = shader_.assemblies[instruction.number];
    auto bound = [](std::string_view use, Type type, const std::string& name) {
      const char kind = type == Type::F32 ? 'f' : type == Type::Word ? 'r' : 'l';
      return fmt::format("\"{}{}\"({})", use, kind, name);
    };
    std::vector<std::string> outputs, inputs;
    if (const std::optional<Id> result = instruction.result) {
      line(spell(kVariable, nameOf(shader_.typeOf(*result)), operand(*result)));
      outputs.push_back(bound("=", shader_.typeOf(*result), operand(*result)));
    }
    for (const uint32_t number : assembly.variables)
      outputs.push_back(bound("+", shader_.variables[number], fmt::format("x{}", number)));
    for (const Id input : instruction.inputs)
      inputs.push_back(bound("", shader_.typeOf(input), operand(input)));
    line(fmt::format("asm{}(\"{};\" : {} : {}{});", instruction.result ? "" : " volatile",
                     assembly.text, fmt::join(outputs, ", "), fmt::join(inputs, ", "),
                     instruction.result ? "" : " : \"memory\""));
  }

  void printInstruction(const Instruction& instruction) {
    if (instruction.op == Op::Assembly) return printAssembly(instruction);
    const Type type = instruction.result ? shader_.typeOf(*instruction.result) : Type::Vec4;
    std::array<std::string, 4> x;
    for (auto [text, input] : llvm::zip(x, instruction.inputs)) text = operand(input);
    if (isOnMemory(instruction.op))
      x[0] = spell(elementFor(instruction, type), memoryName(instruction.number), x[0]);
    if (instruction.op == Op::Copy)
      x[1] = fmt::format("{}[{}]",
                         memoryName(shader_.values[instruction.inputs[3]].constant.value()), x[1]);
    const std::string_view typeName = nameOf(type);
    const std::string text =
        fmt::format(fmt::runtime(spellingFor(instruction, type).in(language_)), x[0], x[1], x[2],
                    x[3], fmt::arg("n", instruction.number), fmt::arg("type", typeName));
    line(instruction.result ? spell(kValue, typeName, operand(*instruction.result), text) : text);
  }

  void printBlock(const Instructions& block) {
    ++indent_;
    for (const Instruction& instruction : block) {
      printInstruction(instruction);
      for (auto [i, inner] : llvm::enumerate(instruction.blocks)) {
        if (i > 0 && !inner.empty()) line("} else {");
        printBlock(inner);
      }
      if (!instruction.blocks.empty()) line("}");
    }
    --indent_;
  }

  const Shader& shader_;
  ShaderLanguage language_;
  std::string text_;
  size_t indent_ = 0;
};

}  // namespace

std::string print(const Shader& shader, ShaderLanguage language) {
  return Printer(shader, language).print();
}

std::string preambleOf(const GpuTarget& target, const std::optional<MatrixUnit>& unit) {
  if (target.language == ShaderLanguage::Spirv) return {};
  return std::string(kPreamble.in(target.language)) +
         (unit && !unit->isTensorCore() ? matrixFunctionsOf(target, *unit) : "");
}

}  // namespace ingot::gpu
