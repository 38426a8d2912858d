#include "tests/compiler/small_programs.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>

#include "compiler/lowering.h"
#include "format/signature.h"
#include "reference/interpreter.h"
#include "reference/scalars.h"
#include "runtime/instance.h"
#include "runtime/system.h"

namespace ingot {
namespace {

std::vector<HostTensor> toHost(const Arrays& arrays) {
  std::vector<HostTensor> tensors;
  for (const Array& array : arrays) tensors.push_back(array.toHost());
  return tensors;
}

Arrays toArrays(const std::vector<HostTensor>& tensors) {
  Arrays arrays;
  for (const HostTensor& tensor : tensors) arrays.push_back(Array::from(tensor));
  return arrays;
}

}  // namespace

HostTensor Array::toHost() const {
  const reference::Encoding part(realType(type));
  const size_t size = byteSize(part.type());
  std::vector<std::byte> bytes(values.size() * size);
  for (size_t i = 0; i < values.size(); ++i)
    part.fromDouble(values[i]).write(&bytes[i * size], size);
  return {type, shape, Bytes::holding(std::move(bytes))};
}

Array Array::from(const HostTensor& tensor) {
  const reference::Encoding part(realType(tensor.type));
  const size_t size = byteSize(part.type());
  Array array{tensor.shape, {}, tensor.type};
  for (size_t offset = 0; offset < tensor.bytes.size(); offset += size)
    array.values.push_back(
        part.toDouble(reference::Cell::read(tensor.bytes.data() + offset, size)));
  return array;
}

bool operator==(const Array& a, const Array& b) {
  double largest = 0;
  for (double value : b.values)
    if (std::isfinite(value) && isFloat(realType(b.type)))
      largest = std::max(largest, std::abs(value));
  return a.type == b.type && a.shape == b.shape &&
         llvm::equal(a.values, b.values, [&](double x, double y) {
           return x == y || std::abs(x - y) <= 1e-5 * largest || (std::isnan(x) && std::isnan(y));
         });
}

std::ostream& operator<<(std::ostream& out, const Array& array) {
  return out << fmt::format("{}={}", typeText(array.type, array.shape),
                            fmt::join(ArrayRef(array.values).take_front(64), " "));
}

Array counting(std::vector<int64_t> shape, double first, ElementType type) {
  std::vector<double> values(denseByteSize(type, shape) / byteSize(realType(type)));
  std::iota(values.begin(), values.end(), first);
  return {std::move(shape), std::move(values), type};
}

Array scrambled(std::vector<int64_t> shape, ElementType type) {
  Array array = counting(std::move(shape), 1, type);
  for (double& value : array.values) value = std::fmod(std::fmod(value * value * 31, 1009), 7) - 3;
  return array;
}

ir::Program buildProgram(const Arrays& inputs, const FunctionBody& body, bool dynamic) {
  std::vector<Input> ports;
  for (const Array& input : inputs) {
    ports.push_back({{}, input.type, {}});
    for (int64_t size : input.shape)
      ports.back().shape.push_back(dynamic && !input.fixed ? Dim::symbol("n") : size);
  }
  ir::Program program;
  Builder builder(program);
  builder.function("main", ports, [&](ArrayRef<Tensor> arguments) {
    std::vector<Result> results;
    for (Tensor result : body(builder, arguments)) results.push_back({{}, result});
    return results;
  });
  ir::verify(program, "building");
  return program;
}

std::vector<HostTensor> interpret(const ir::Program& program, std::span<const HostTensor> inputs) {
  return reference::Interpreter(program, nullptr).call(0, inputs);
}

std::vector<HostTensor> compileAndRun(ir::Program program, std::span<const HostTensor> inputs,
                                      const std::string& machine) {
  const CompileOptions options =
      llvm::is_contained(llvm::map_range(runtime::drivers(), std::mem_fn(&runtime::Driver::name)),
                         machine)
          ? CompileOptions{.targets = {machine}}
          : CompileOptions{.cpu = machine};
  const Bytes file = runtime::join(compileProgram(std::move(program), options));
  return runtime::Instance(runtime::Module::load(file, "module"), {options.targets[0], 2})
      .call(0, inputs);
}

std::string dumpOf(ir::Program program, CompileOptions options, std::string_view extension) {
  llvm::SmallString<64> folder;
  EXPECT_FALSE(llvm::sys::fs::createUniqueDirectory("ingot", folder));
  options.dumpTo = folder.c_str();
  compileProgram(std::move(program), options);
  std::string text;
  for (const auto& file : std::filesystem::directory_iterator(options.dumpTo))
    if (file.path().extension() == extension)
      text += (*llvm::MemoryBuffer::getFile(file.path().string()))->getBuffer();
  std::filesystem::remove_all(options.dumpTo);
  return text;
}

std::vector<std::string> cpusToTest() {
  if (runtime::cpuArchitecture() != "x86_64") return {"host"};
  if (!runtime::cpuHasFeature("avx512f")) return {"host", "x86-64"};
  return {"host", "x86-64-v3", "x86-64"};
}

Arrays run(const Arrays& inputs, const FunctionBody& body) {
  const std::vector<HostTensor> tensors = toHost(inputs);
  Arrays expected = toArrays(interpret(buildProgram(inputs, body), tensors));
  EXPECT_EQ(toArrays(interpret(buildProgram(inputs, body, true), tensors)), expected)
      << "with dynamic shapes";
  for (const bool dynamic : {false, true})
    EXPECT_EQ(toArrays(compileAndRun(buildProgram(inputs, body, dynamic), tensors)), expected)
        << (dynamic ? "on the CPU, with dynamic shapes" : "on the CPU");
  return expected;
}

std::string failureOf(const Arrays& inputs, const FunctionBody& body) {
  EXPECT_THROW(compileAndRun(buildProgram(inputs, body, true), toHost(inputs)), Error);
  try {
    interpret(buildProgram(inputs, body), toHost(inputs));
  } catch (const Error& error) {
    return error.what();
  }
  return "no failure";
}

}  // namespace ingot
