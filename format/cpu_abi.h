// The contract between generated CPU code and the runtime that calls it.
//
// For wasm32 the image is a WebAssembly module that exports each kernel under the decimal digits of
// its entry. From `env` it imports `memory`, C functions, and two i32 globals: `__memory_base`, the
// address of as many bytes as its `dylink.0` section asks for, and the mutable `__stack_pointer`,
// which is at the end of at least 64 KiB.
#pragma once

#include <cstdint>

namespace ingot::format {

/// Runs tasks [begin, end) of a dispatch, and returns 0 or the number of one of the kernel's
/// errors. Bindings need only the alignment of their elements. `scratch` is the calling thread's
/// own, and aligned to kBufferAlignment.
using CpuKernel = int32_t (*)(void* const* bindings, const int64_t* scalars, void* scratch,
                              int64_t begin, int64_t end);

/// An import, `int32_t (void)`, that a kernel calls now and then while one task runs for long. If
/// it gives other than 0, the call is being interrupted, and the kernel returns that status.
inline constexpr const char* kPollImport = "ingot_poll";

// clang-format off
/// The features that generated code may use, by LLVM's names, beyond the baselines: SSE2, NEON,
/// RV64GC, and WebAssembly 2.0 with its SIMD.
#define INGOT_X86_FEATURES(X)                                                                   \
  X("sse3") X("ssse3") X("sse4.1") X("sse4.2") X("popcnt") X("avx") X("f16c") X("fma") X("avx2") \
  X("bmi") X("bmi2") X("lzcnt") X("avxvnni") X("avx512f") X("avx512dq") X("avx512cd")           \
  X("avx512bw") X("avx512vl") X("avx512vbmi") X("avx512vnni") X("avx512bf16")

#define INGOT_AARCH64_FEATURES(X) X("dotprod") X("i8mm") X("bf16")
#define INGOT_RISCV_FEATURES(X) X("v")

/// The C math functions that generated code may import, each for double and, with an `f` added,
/// for float. It may also import memcpy, memmove and memset.
#define INGOT_UNARY_IMPORTS(X)                                                                  \
  X(exp) X(expm1) X(log) X(log1p) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh)  \
  X(tanh) X(asinh) X(acosh) X(atanh) X(erf) X(erfc) X(cbrt) X(floor) X(ceil) X(trunc) X(rint)
#define INGOT_BINARY_IMPORTS(X) X(pow) X(atan2) X(fmod)
// clang-format on

}  // namespace ingot::format
