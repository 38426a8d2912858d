// Runs small programs on a GPU target, against the reference. A test is one module with many
// results, since loading one costs more than running it.
#pragma once

#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"

namespace ingot {

inline Tensor weights(Builder& b, std::vector<int64_t> shape, ElementType type = ElementType::F32) {
  return b.constant(scrambled(std::move(shape), type).toHost());
}

inline Array fixed(Array array) {
  array.fixed = true;
  return array;
}

class OnGpu : public testing::TestWithParam<std::string> {
 protected:
  /// The parameter is a target, which may be followed by the stand-in's architecture for HIP, or
  /// its compute capability for CUDA.
  OnGpu() {
    const auto [name, architecture] = llvm::StringRef(GetParam()).split('_');
    options.targets = {name.str()};
    if (architecture.empty()) return;
    variable_ = name == "hip" ? "INGOT_STAND_IN_ARCHITECTURE" : "INGOT_STAND_IN_CAPABILITY";
    setenv(variable_, architecture.str().c_str(), 1);
  }
  ~OnGpu() override {
    if (variable_) unsetenv(variable_);
  }

  Bytes compile(ir::Program program) const {
    return runtime::join(compileProgram(std::move(program), options));
  }

  runtime::Instance load(ir::Program program) const {
    return runtime::Instance(runtime::Module::load(compile(std::move(program)), "module"),
                             {.device = options.targets[0]});
  }

  static std::vector<HostTensor> toHost(const Arrays& arrays) {
    return {llvm::map_iterator(arrays.begin(), std::mem_fn(&Array::toHost)),
            llvm::map_iterator(arrays.end(), std::mem_fn(&Array::toHost))};
  }

  /// Compares each call with the reference, and returns the kernels' schedules. With several calls
  /// the sizes are dynamic.
  std::vector<std::string> schedulesOf(const std::vector<Arrays>& calls,
                                       const FunctionBody& body) const {
    const bool dynamic = calls.size() > 1;
    runtime::Instance instance = load(buildProgram(calls[0], body, dynamic));
    for (auto [call, inputs] : llvm::enumerate(calls)) {
      const std::vector<HostTensor> data = toHost(inputs), actual = instance.call(0, data);
      for (auto [i, expected] : llvm::enumerate(interpret(buildProgram(inputs, body), data)))
        EXPECT_EQ(Array::from(actual[i]), Array::from(expected))
            << "call " << call << ", result " << i;
    }
    std::vector<std::string> schedules;
    for (const auto& kernel : instance.variant().kernels)
      if (!kernel->name.starts_with("check_"))
        schedules.push_back(kernel->schedule +
                            (kernel->proved == kernel->accesses ? ", proved" : ""));
    return schedules;
  }

  CompileOptions options;

 private:
  const char* variable_ = nullptr;
};

inline constexpr auto kNameOfTarget = [](const auto& test) { return test.param; };

}  // namespace ingot
