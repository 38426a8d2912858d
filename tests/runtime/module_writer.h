// Writes modules by hand, so that the runtime is tested without the compiler. Every tensor is a
// vector of i64, and every CPU kernel is a function of the test program, which sanitizers can see
// into. The kernels for GPUs are in kernels/.
#pragma once

#include <string>
#include <vector>

#include "format/cpu_abi.h"
#include "format/host_tensor.h"

namespace ingot::runtime {

using Numbers = std::vector<int64_t>;

HostTensor tensorOf(Numbers numbers);
Numbers numbersOf(const HostTensor& tensor);

/// A slot, and the register with its number of elements.
struct Vector {
  uint32_t slot;
  uint32_t length;
};

class FunctionWriter {
 public:
  FunctionWriter(format::FunctionT& function, format::SignatureT& signature)
      : function_(function), signature_(signature) {}

  /// These two return a new register.
  uint32_t number(int64_t value);
  uint32_t compute(format::Opcode opcode, uint32_t x, uint32_t y);

  /// Returns the instruction's position.
  uint32_t emit(format::Opcode opcode, uint32_t a, uint32_t b = 0, uint32_t c = 0);

  /// A negative length is the dynamic `n`.
  Vector input(const std::string& name, int64_t length = -1);
  Vector allocate(uint32_t length);
  Vector constant(uint32_t index, int64_t length);
  Vector global(uint32_t index);
  /// Runs a task for each of `length` elements of a new vector, the last binding. The one scalar is
  /// the length of the first operand.
  Vector map(uint32_t kernel, const std::vector<Vector>& operands, uint32_t length);
  void result(Vector vector);

 private:
  uint32_t bytesOf(uint32_t length);

  format::FunctionT& function_;
  format::SignatureT& signature_;
};

class ModuleWriter {
 public:
  explicit ModuleWriter(const std::string& target = "cpu");

  uint32_t kernel(format::CpuKernel code, uint32_t operands, std::vector<std::string> errors = {});
  /// The same for any target. A GPU runs the kernel of this name in kernels/.
  uint32_t kernel(const std::string& name, format::CpuKernel code, uint32_t operands,
                  uint32_t workgroupSize = 1, std::vector<std::string> errors = {});
  uint32_t constant(const Numbers& numbers);
  uint32_t parameter(const std::string& key, size_t length);
  uint32_t global(const std::string& name);
  FunctionWriter function(const std::string& name);
  FunctionWriter initializer();

  format::ModuleT& metadata() { return module_; }
  format::VariantT& variant() { return *module_.variants[0]; }
  Bytes file() const;

 private:
  format::ModuleT module_;
  format::SignatureT initializerSignature_;
  std::string data_;
};

/// Puts a valid header around any metadata and data.
Bytes moduleFile(std::string_view metadata, std::string_view data);

/// The functions of sampleModule.
enum Sample : uint8_t {
  /// x -> reverse(x + x) + x, in three dispatches that each need the one before.
  Chain,
  /// indices -> (10, 20, 30)[indices]. An index out of range fails.
  Lookup,
  /// Takes two indices, adds them to a global, looks them up, and returns the new global.
  Accumulate
};

/// The kernels of sampleModule. `Totalling` fills its result with the sum of its operand.
enum SampleKernel : uint8_t { Adding, Reversing, Gathering, Totalling };

ModuleWriter sampleModule(const std::string& target = "cpu");
/// The same, with the functions that read and write its global.
ModuleWriter statefulModule(const std::string& target = "cpu");
Numbers chainOf(const Numbers& x);

}  // namespace ingot::runtime
