// The contract between generated GPU code and the drivers that run it.
//
// A kernel has these arguments. The numbers are bindings of set or group 0 in SPIR-V and WGSL, and
// buffer indices in MSL. In CUDA C++ and HIP they are the function's parameters, in this order.
//
//   0      Parameters: a uniform buffer, or `constant` bytes in MSL. In CUDA and HIP see
//          kParameterBuffer.
//   1      The status word: a writable storage buffer. A kernel with no errors does not declare it,
//          except in CUDA and HIP, where the pointer is always passed and may then be null.
//   2 + i  Binding i: a storage buffer, which is read-only unless the kernel's `writes` has it.
//
// A shader may leave an argument unused, so layouts come from the module and not from reflection.
//
//   vulkan  SPIR-V 1.3, for Vulkan 1.2. One shader for each kernel.
//   webgpu  WGSL with no extensions, within the default limits. One shader for each kernel.
//   metal   MSL 2.3, to be compiled with fast math off. A shader holds many kernels.
//   cuda    CUDA C++ with no includes, to be compiled by NVRTC with --fmad=false for the device at
//           hand. A shader holds many kernels, as `extern "C"` functions.
//   hip     The same for HIPRTC, with -ffp-contract=off and -fno-strict-aliasing.
//
// Workgroup memory is declared in the shader, and holds garbage at the start. A CUDA kernel with
// more than kMostStaticBytes takes all of it as dynamic shared memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <fmt/format.h>

namespace ingot::format::gpu {

inline constexpr uint32_t kParametersArgument = 0;
inline constexpr uint32_t kStatusArgument = 1;
inline constexpr uint32_t kFirstBindingArgument = 2;
inline constexpr uint32_t kMostStaticBytes = 48 << 10;

// ---- Features

/// Arithmetic on f64. Vulkan's shaderFloat64.
inline constexpr std::string_view kFloat64 = "f64";
/// Vulkan's shaderSignedZeroInfNanPreserveFloat32, and with kFloat64 that for f64 too.
inline constexpr std::string_view kFloatControls = "float-controls";
/// Shuffles within subgroups of kSubgroupSize or more threads, which are consecutive in their
/// workgroup. Every CUDA and HIP device has it. On Metal it is a pipeline's threadExecutionWidth.
inline constexpr std::string_view kSubgroups = "subgroups";
inline constexpr uint32_t kSubgroupSize = 32;
/// For CUDA and HIP: the parameters are passed as a pointer to device memory, and not by value.
inline constexpr std::string_view kParameterBuffer = "parameter-buffer";

/// The families of GPUs with matrix units: NVIDIA's from Ampere on, and Hopper alone; Apple's from
/// the A14 and the M1 on; and AMD's gfx94x and gfx95x, gfx11 and gfx12.
inline constexpr std::string_view kSm80 = "sm_80", kSm90a = "sm_90a", kApple7 = "apple7",
                                  kCdna3 = "cdna3", kRdna3 = "rdna3", kRdna4 = "rdna4";

/// For Vulkan: shuffles within full subgroups of exactly this size.
inline std::string subgroupsOf(uint32_t size) { return fmt::format("subgroups-of-{}", size); }
/// For Vulkan: a subgroup's cooperative matrices, with sums in f32 or i32. `factor` is `f16`,
/// `bf16` or `i8`.
inline std::string cooperativeMatrices(int64_t rows, int64_t columns, int64_t depth,
                                       std::string_view factor) {
  return fmt::format("cooperative-matrices-{}x{}x{}-{}", rows, columns, depth, factor);
}

// ---- Bindings

// A buffer that a dispatch writes is bound only once in it, so tensors do not share an arena on a
// GPU: each has a buffer to itself while it lives. A driver refuses a dispatch that breaks this
// rule or the limits below, or that exceeds its device's own limits.

/// Of a binding's offset.
inline constexpr size_t kOffsetAlignment = 256;
/// Shaders index with 32-bit integers.
inline constexpr size_t kMaxBindingBytes = (size_t{1} << 31) - 256;

/// Shaders reach narrow elements through whole words, and leave the other bytes of a word as they
/// are. So a driver allocates and binds this much for `length` bytes. For a length of zero it binds
/// a spare buffer, which is a different one for each writable binding.
constexpr size_t paddedLength(size_t length) { return length == 0 ? 16 : (length + 15) / 16 * 16; }

// ---- The grid

/// Workgroup (x, y) runs task y * width + x, if there is one. A dispatch of no tasks is skipped.
struct Grid {
  uint32_t width, height;
};
inline constexpr int64_t kMaxGridSide = 65535;
inline constexpr int64_t kMaxTasks = int64_t{1} << 30;

/// For 1 to kMaxTasks tasks.
constexpr Grid gridOf(int64_t tasks) {
  const int64_t height = (tasks + kMaxGridSide - 1) / kMaxGridSide;
  return {static_cast<uint32_t>((tasks + height - 1) / height), static_cast<uint32_t>(height)};
}

// ---- Parameters

/// The parameters are 32-bit words: these, the dispatch's scalars, and then padding. The call fails
/// if a scalar does not fit an int32_t.
enum ParameterWord : uint8_t { kTasksWord, kGridWidthWord, kStatusBaseWord, kFirstScalarWord };
inline constexpr size_t kMaxScalars = 500;

constexpr size_t parameterBytes(size_t scalars) {
  return paddedLength((kFirstScalarWord + scalars) * sizeof(uint32_t));
}

// ---- Errors

// The status word is zero before a command list. A kernel reports its error n > 0 with
// atomicMax(status, statusBase - n), and runs on within its bindings. So the word ends up naming
// the first command that failed.

inline constexpr uint32_t kMaxErrors = (1 << 16) - 1;

/// For the command with this number in its list, which is below 65536.
constexpr uint32_t statusBase(uint32_t command) { return ~(command << 16); }
/// Of a status other than zero.
constexpr uint32_t failedCommand(uint32_t status) { return ~status >> 16; }
constexpr uint32_t errorNumber(uint32_t status) { return ~status & kMaxErrors; }

}  // namespace ingot::format::gpu
