#include "tests/runtime/module_writer.h"

#include <cstring>
#include <numeric>

#include <xxhash.h>

#include "format/file_header.h"
#include "runtime/system.h"

namespace ingot::runtime {
namespace {

using namespace format;

/// Jumps to the address in the eight bytes that follow it.
#ifdef __x86_64__
constexpr auto kJump = std::to_array<uint8_t>({0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc});
#else
constexpr auto kJump = std::to_array<uint8_t>({0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6});
#endif

template <typename Table>
Table& append(std::vector<std::unique_ptr<Table>>& list) {
  return *list.emplace_back(std::make_unique<Table>());
}

void describe(PortT& port, const std::string& name, int64_t length) {
  port.name = name;
  port.type = ElementType::I64;
  append(port.shape) = {.size = length, .text = length < 0 ? "n" : ""};
}

void padTo(std::string& bytes, size_t step) { bytes.append(-bytes.size() % step, '\0'); }

int64_t& at(void* binding, int64_t index) { return static_cast<int64_t*>(binding)[index]; }

int32_t add(void* const* bindings, const int64_t*, void*, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i)
    at(bindings[2], i) = at(bindings[0], i) + at(bindings[1], i);
  return 0;
}

int32_t reverse(void* const* bindings, const int64_t* length, void*, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) at(bindings[1], i) = at(bindings[0], *length - 1 - i);
  return 0;
}

int32_t gather(void* const* bindings, const int64_t* length, void*, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    const int64_t index = at(bindings[1], i);
    if (index < 0 || index >= *length) return 1;
    at(bindings[2], i) = at(bindings[0], index);
  }
  return 0;
}

int32_t addUp(void* const* bindings, const int64_t* length, void*, int64_t begin, int64_t end) {
  const auto* first = static_cast<const int64_t*>(bindings[0]);
  for (int64_t i = begin; i < end; ++i) at(bindings[1], i) = std::reduce(first, first + *length);
  return 0;
}

/// SPIR-V has a file for each kernel, which the build makes.
Bytes shaderOf(const std::string& target, const std::string& kernel) {
  const char* build = std::getenv("INGOT_BUILD");
  if (target == "vulkan")
    return mapFile(fmt::format("{}/tests/runtime/{}.spv", build ? build : "build", kernel));
  return mapFile(fmt::format("tests/runtime/kernels/kernels.{}", target == "webgpu"  ? "wgsl"
                                                                 : target != "metal" ? "cu"
                                                                                     : target));
}

}  // namespace

HostTensor tensorOf(Numbers numbers) {
  return {ElementType::I64, {std::ssize(numbers)}, Bytes::holding(std::move(numbers))};
}

Numbers numbersOf(const HostTensor& tensor) {
  const auto* first = reinterpret_cast<const int64_t*>(tensor.bytes.data());
  return {first, first + tensor.shape[0]};
}

uint32_t FunctionWriter::number(int64_t value) {
  function_.registers.push_back(value);
  return function_.registers.size() - 1;
}

uint32_t FunctionWriter::compute(Opcode opcode, uint32_t x, uint32_t y) {
  const uint32_t result = number(0);
  emit(opcode, result, x, y);
  return result;
}

uint32_t FunctionWriter::emit(Opcode opcode, uint32_t a, uint32_t b, uint32_t c) {
  function_.instructions.emplace_back(opcode, a, b, c);
  return function_.instructions.size() - 1;
}

uint32_t FunctionWriter::bytesOf(uint32_t length) {
  return compute(Opcode::Mul, length, number(sizeof(int64_t)));
}

Vector FunctionWriter::input(const std::string& name, int64_t length) {
  const Vector vector = {function_.slots++, number(0)};
  describe(append(signature_.inputs), name, length);
  append(function_.inputs) = {.slot = vector.slot, .shape = {vector.length}};
  return vector;
}

Vector FunctionWriter::allocate(uint32_t length) {
  emit(Opcode::Allocate, function_.slots, bytesOf(length));
  return {function_.slots++, length};
}

Vector FunctionWriter::constant(uint32_t index, int64_t length) {
  emit(Opcode::Constant, function_.slots, index);
  return {function_.slots++, number(length)};
}

Vector FunctionWriter::global(uint32_t index) {
  const Vector vector = {function_.slots++, number(0)};
  emit(Opcode::GetGlobal, vector.slot, index, vector.length);
  return vector;
}

Vector FunctionWriter::map(uint32_t kernel, const std::vector<Vector>& operands, uint32_t length) {
  const Vector result = allocate(length);
  const uint32_t zero = number(0);
  DispatchT& dispatch = append(function_.dispatches);
  dispatch.kernel = kernel;
  for (const Vector& operand : operands)
    dispatch.bindings.emplace_back(Space::Slot, Access::Read, operand.slot, zero,
                                   bytesOf(operand.length));
  dispatch.bindings.emplace_back(Space::Slot, Access::Write, result.slot, zero, bytesOf(length));
  dispatch.scalars = {operands[0].length};
  dispatch.tasks = dispatch.operations = length;
  dispatch.scratch = zero;
  dispatch.barrier = true;
  emit(Opcode::Dispatch, function_.dispatches.size() - 1);
  return result;
}

void FunctionWriter::result(Vector vector) {
  describe(append(signature_.results), "", -1);
  append(function_.results) = {.slot = vector.slot, .shape = {vector.length}};
}

ModuleWriter::ModuleWriter(const std::string& target) {
  append(module_.variants).target = target;
  if (target != "cpu") {
    variant().gpu = std::make_unique<GpuImageT>();
    return;
  }
  variant().cpu = std::make_unique<CpuImageT>();
  variant().cpu->architecture = cpuArchitecture();
}

uint32_t ModuleWriter::kernel(CpuKernel code, uint32_t operands, std::vector<std::string> errors) {
  std::vector<uint8_t>& image = variant().cpu->bytes;
  append(variant().kernels) = {
      .entry = image.size(), .errors = std::move(errors), .bindings = operands + 1, .scalars = 1};
  const auto address = std::bit_cast<std::array<uint8_t, 8>>(code);
  image.insert(image.end(), kJump.begin(), kJump.end());
  image.insert(image.end(), address.begin(), address.end());
  return variant().kernels.size() - 1;
}

uint32_t ModuleWriter::kernel(const std::string& name, CpuKernel code, uint32_t operands,
                              uint32_t workgroupSize, std::vector<std::string> errors) {
  if (variant().cpu) return kernel(code, operands, std::move(errors));
  auto& shaders = variant().gpu->shaders;
  if (const std::string& target = variant().target; shaders.empty() || target == "vulkan") {
    const Bytes shader = shaderOf(target, name);
    append(shaders).code.assign(shader.text().begin(), shader.text().end());
  }
  std::vector<bool> writes(operands + 1);
  writes.back() = true;
  append(variant().kernels) = {.name = name,
                               .entry = shaders.size() - 1,
                               .errors = std::move(errors),
                               .bindings = operands + 1,
                               .scalars = 1,
                               .workgroup_size = workgroupSize,
                               .writes = writes};
  return variant().kernels.size() - 1;
}

uint32_t ModuleWriter::constant(const Numbers& numbers) {
  padTo(data_, kBufferAlignment);
  ConstantT& constant = append(module_.constants);
  constant.offset = data_.size();
  constant.size = std::span(numbers).size_bytes();
  constant.checksum = XXH3_64bits(numbers.data(), constant.size);
  data_.append(reinterpret_cast<const char*>(numbers.data()), constant.size);
  return module_.constants.size() - 1;
}

uint32_t ModuleWriter::parameter(const std::string& key, size_t length) {
  ConstantT& constant = append(module_.constants);
  constant.key = key;
  constant.size = length * sizeof(int64_t);
  return module_.constants.size() - 1;
}

uint32_t ModuleWriter::global(const std::string& name) {
  append(variant().globals) = {.name = name, .rank = 1};
  return variant().globals.size() - 1;
}

FunctionWriter ModuleWriter::function(const std::string& name) {
  append(module_.signatures).name = name;
  return {append(variant().functions), *module_.signatures.back()};
}

FunctionWriter ModuleWriter::initializer() {
  variant().initializer = std::make_unique<FunctionT>();
  return {*variant().initializer, initializerSignature_};
}

Bytes ModuleWriter::file() const {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(format::Module::Pack(builder, &module_));
  return moduleFile({reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()},
                    data_);
}

Bytes moduleFile(std::string_view metadata, std::string_view data) {
  std::string file = std::string(sizeof(FileHeader), '\0').append(metadata);
  padTo(file, kSectionAlignment);
  const FileHeader header = {.metadataSize = metadata.size(),
                             .metadataChecksum = XXH3_64bits(metadata.data(), metadata.size()),
                             .dataOffset = file.size(),
                             .dataSize = data.size()};
  std::memcpy(file.data(), &header, sizeof(header));
  return Bytes::holding(file.append(data));
}

ModuleWriter sampleModule(const std::string& target) {
  ModuleWriter module(target);
  module.kernel("add", add, 2);
  module.kernel("reverse", reverse, 1);
  module.kernel("gather", gather, 2, 1, {"an index is out of range"});
  module.kernel("total", addUp, 1, 64);
  const uint32_t table = module.constant({10, 20, 30});
  const uint32_t total = module.global("total");

  FunctionWriter start = module.initializer();
  const Vector zeros = start.constant(module.constant({0, 0}), 2);
  start.emit(Opcode::SetGlobal, zeros.slot, total, zeros.length);

  FunctionWriter chain = module.function("chain");
  const Vector x = chain.input("x");
  const Vector doubled = chain.map(Adding, {x, x}, x.length);
  const Vector reversed = chain.map(Reversing, {doubled}, x.length);
  chain.emit(Opcode::Release, doubled.slot);
  chain.result(chain.map(Adding, {reversed, x}, x.length));

  FunctionWriter lookup = module.function("lookup");
  const Vector indices = lookup.input("indices");
  lookup.result(lookup.map(Gathering, {lookup.constant(table, 3), indices}, indices.length));

  FunctionWriter accumulate = module.function("accumulate");
  const Vector pair = accumulate.input("indices", 2);
  const Vector sum = accumulate.map(Adding, {accumulate.global(total), pair}, pair.length);
  accumulate.emit(Opcode::SetGlobal, sum.slot, total, sum.length);
  accumulate.map(Gathering, {accumulate.constant(table, 3), pair}, pair.length);
  accumulate.result(sum);
  return module;
}

ModuleWriter statefulModule(const std::string& target) {
  ModuleWriter module = sampleModule(target);
  auto& signatures = module.metadata().state_signatures;
  FunctionWriter read(append(module.variant().state_functions), append(signatures));
  read.result(read.global(0));
  signatures[0]->results[0]->name = "total";
  FunctionWriter write(append(module.variant().state_functions), append(signatures));
  const Vector given = write.input("total");
  const Vector copy = write.map(Reversing, {given}, given.length);
  write.emit(Opcode::SetGlobal, write.map(Reversing, {copy}, given.length).slot, 0, given.length);
  return module;
}

Numbers chainOf(const Numbers& x) {
  Numbers y = x;
  for (size_t i = 0; i < x.size(); ++i) y[i] += 2 * x[x.size() - 1 - i];
  return y;
}

}  // namespace ingot::runtime
