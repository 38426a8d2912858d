// The parts of CUDA's driver API and of HIP that the driver uses, so that it needs no toolkit to
// build. A row has the names that the two libraries export for one function, and its parameters.
// tests/devices compares them with the vendors' files.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ingot::runtime::gpu::cuda {

/// A context, stream, event, module, function, graph or program.
using Handle = struct Opaque*;
using Address = uint64_t;
/// Zero for success.
using Result = int;

// HIP has the same values, but for the device's attributes.
inline constexpr Result kErrorOutOfMemory = 2;
inline constexpr Result kErrorNoDevice = 100;
inline constexpr int kAttributeMaxThreadsPerBlock = 1;
inline constexpr int kAttributeComputeCapabilityMajor = 75;
inline constexpr int kAttributeComputeCapabilityMinor = 76;
inline constexpr int kAttributeMaxSharedMemoryPerBlockOptIn = 97;
inline constexpr int kFunctionMaxThreadsPerBlock = 0;
inline constexpr int kFunctionMaxDynamicSharedBytes = 8;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr int kCaptureModeThreadLocal = 1;

// clang-format off
#define INGOT_SHARED_FUNCTIONS(X)                                                                 \
  X(cuInit, hipInit, unsigned)                                                                    \
  X(cuGetErrorString, hipDrvGetErrorString, Result, const char**)                                 \
  X(cuDeviceGetCount, hipGetDeviceCount, int*)                                                    \
  X(cuDeviceGet, hipDeviceGet, int*, int)                                                         \
  X(cuDeviceGetName, hipDeviceGetName, char*, int, int)                                           \
  X(cuDeviceTotalMem_v2, hipDeviceTotalMem, size_t*, int)                                         \
  X(cuStreamCreate, hipStreamCreateWithFlags, Handle*, unsigned)                                  \
  X(cuStreamDestroy_v2, hipStreamDestroy, Handle)                                                 \
  X(cuStreamWaitEvent, hipStreamWaitEvent, Handle, Handle, unsigned)                              \
  X(cuEventCreate, hipEventCreateWithFlags, Handle*, unsigned)                                    \
  X(cuEventDestroy_v2, hipEventDestroy, Handle)                                                   \
  X(cuEventRecord, hipEventRecord, Handle, Handle)                                                \
  X(cuEventSynchronize, hipEventSynchronize, Handle)                                              \
  X(cuMemAlloc_v2, hipMalloc, Address*, size_t)                                                   \
  X(cuMemFree_v2, hipFree, Address)                                                               \
  X(cuMemHostAlloc, hipHostMalloc, void**, size_t, unsigned)                                      \
  X(cuMemFreeHost, hipHostFree, void*)                                                            \
  X(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, Address, const void*, size_t, Handle)               \
  X(cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, void*, Address, size_t, Handle)                     \
  X(cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, Address, Address, size_t, Handle)                   \
  X(cuModuleLoadData, hipModuleLoadData, Handle*, const void*)                                    \
  X(cuModuleUnload, hipModuleUnload, Handle)                                                      \
  X(cuModuleGetFunction, hipModuleGetFunction, Handle*, Handle, const char*)                      \
  X(cuFuncGetAttribute, hipFuncGetAttribute, int*, int, Handle)                                   \
  X(cuLaunchKernel, hipModuleLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned,        \
    unsigned, unsigned, unsigned, Handle, void**, void**)                                         \
  X(cuStreamBeginCapture_v2, hipStreamBeginCapture, Handle, int)                                  \
  X(cuStreamEndCapture, hipStreamEndCapture, Handle, Handle*)                                     \
  X(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, Handle*, Handle,                   \
    unsigned long long)                                                                           \
  X(cuGraphLaunch, hipGraphLaunch, Handle, Handle)                                                \
  X(cuGraphExecDestroy, hipGraphExecDestroy, Handle)                                              \
  X(cuGraphDestroy, hipGraphDestroy, Handle)

#define INGOT_CUDA_FUNCTIONS(X)                                                                   \
  X(cuDriverGetVersion, , int*)                                                                   \
  X(cuDeviceGetAttribute, , int*, int, int)                                                       \
  X(cuDevicePrimaryCtxRetain, , Handle*, int)                                                     \
  X(cuDevicePrimaryCtxRelease_v2, , int)                                                          \
  X(cuFuncSetAttribute, , Handle, int, int)                                                       \
  X(cuCtxPushCurrent_v2, , Handle)                                                                \
  X(cuCtxPopCurrent_v2, , Handle*)

#define INGOT_HIP_FUNCTIONS(X)                                                                    \
  X(hipGetDevice, , int*)                                                                         \
  X(hipSetDevice, , int)                                                                          \
  X(hipGetDevicePropertiesR0600, , void*, int)

#define INGOT_SHARED_COMPILER_FUNCTIONS(X)                                                        \
  X(nvrtcCreateProgram, hiprtcCreateProgram, Handle*, const char*, const char*, int,              \
    const char* const*, const char* const*)                                                       \
  X(nvrtcDestroyProgram, hiprtcDestroyProgram, Handle*)                                           \
  X(nvrtcCompileProgram, hiprtcCompileProgram, Handle, int, const char* const*)                   \
  X(nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, Handle, size_t*)                             \
  X(nvrtcGetProgramLog, hiprtcGetProgramLog, Handle, char*)                                       \
  X(nvrtcGetCUBINSize, hiprtcGetCodeSize, Handle, size_t*)                                        \
  X(nvrtcGetCUBIN, hiprtcGetCode, Handle, char*)

#define INGOT_NVRTC_FUNCTIONS(X)                                                                  \
  X(nvrtcVersion, , int*, int*)                                                                   \
  X(nvrtcGetNumSupportedArchs, , int*)                                                            \
  X(nvrtcGetSupportedArchs, , int*)                                                               \
  X(nvrtcGetPTXSize, , Handle, size_t*)                                                           \
  X(nvrtcGetPTX, , Handle, char*)
// clang-format on

#define INGOT_CUDA_POINTER(name, hip, ...) Result (*name)(__VA_ARGS__) = nullptr;
#define INGOT_CUDA_BIND(name, hip, ...) library.bind(name, #name);
#define INGOT_HIP_BIND(name, hip, ...) library.bind(name, #hip);

}  // namespace ingot::runtime::gpu::cuda
