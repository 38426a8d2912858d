// The part of webgpu.h that the driver uses, as wgpu-native 25 to 27 have it, and in `stable` what
// differs from 29 on. Distributions do not ship that header. The names are its own, less the
// prefix, and structs have room for the fields of both; tests/devices compares them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ingot::runtime::gpu::webgpu {

inline constexpr uint32_t kOldestVersion = 25;

/// Any of the API's objects.
using Handle = struct Object*;

inline constexpr uint32_t SType_ShaderSourceWGSL = 2;
inline constexpr uint32_t SType_InstanceExtras = 0x30006;
inline constexpr uint64_t InstanceBackend_Primary = 0x2d;
inline constexpr uint32_t AdapterType_CPU = 3;
inline constexpr uint32_t FeatureLevel_Core = 2;
inline constexpr uint32_t PowerPreference_HighPerformance = 2;
inline constexpr uint32_t CallbackMode_AllowSpontaneous = 3;
inline constexpr uint32_t MapAsyncStatus_Success = 1;
inline constexpr uint32_t ErrorType_OutOfMemory = 3;
inline constexpr uint32_t BufferBindingType_Uniform = 2;
inline constexpr uint32_t BufferBindingType_Storage = 3;
inline constexpr uint32_t BufferBindingType_ReadOnlyStorage = 4;
inline constexpr uint64_t ShaderStage_Compute = 4;
inline constexpr uint64_t MapMode_Read = 1;
inline constexpr uint64_t BufferUsage_MapRead = 0x1;
inline constexpr uint64_t BufferUsage_CopySrc = 0x4;
inline constexpr uint64_t BufferUsage_CopyDst = 0x8;
inline constexpr uint64_t BufferUsage_Uniform = 0x40;
inline constexpr uint64_t BufferUsage_Storage = 0x80;

struct StringView {
  const char* data;
  size_t length;

  std::string_view text() const {
    if (!data) return {};
    return length == SIZE_MAX ? std::string_view(data) : std::string_view(data, length);
  }
};

struct ChainedStruct {
  const ChainedStruct* next;
  uint32_t sType;
};

/// Stands for each of the structs that come with a callback and its mode.
template <typename... Arguments>
struct CallbackInfo {
  const ChainedStruct* nextInChain;
  uint32_t mode = CallbackMode_AllowSpontaneous;
  void (*callback)(Arguments..., StringView message, void* userdata1, void* userdata2);
  void* userdata1;
  void* userdata2;
};
using RequestAdapterCallbackInfo = CallbackInfo<uint32_t, Handle>;
using RequestDeviceCallbackInfo = CallbackInfo<uint32_t, Handle>;
using BufferMapCallbackInfo = CallbackInfo<uint32_t>;
using DeviceLostCallbackInfo = CallbackInfo<const Handle*, uint32_t>;

struct UncapturedErrorCallbackInfo {
  const ChainedStruct* nextInChain;
  void (*callback)(const Handle* device, uint32_t type, StringView message, void* userdata1,
                   void* userdata2);
  void* userdata1;
  void* userdata2;
};

struct InstanceExtras {
  ChainedStruct chain;
  uint64_t backends;
  uint64_t unused[16];
};

struct InstanceDescriptor {
  const ChainedStruct* nextInChain;
  uint64_t unused[3];
};

struct RequestAdapterOptions {
  const ChainedStruct* nextInChain;
  uint32_t featureLevel;
  uint32_t powerPreference;
  uint64_t unused[2];
};

struct AdapterInfo {
  ChainedStruct* nextInChain;
  StringView vendor, architecture, device, description;
  uint32_t backendType, adapterType;
  uint32_t unused[4];
};

struct Limits {
  ChainedStruct* nextInChain;
  uint32_t unused1[11];
  uint32_t maxStorageBuffersPerShaderStage;
  uint32_t unused2[4];
  uint64_t maxStorageBufferBindingSize;
  uint32_t unused3[4];
  uint64_t maxBufferSize;
  uint32_t unused4[5];
  uint32_t maxComputeWorkgroupStorageSize;
  uint32_t maxComputeInvocationsPerWorkgroup;
  uint32_t maxComputeWorkgroupSizeX;
  uint32_t unused5[4];
};

struct DeviceDescriptor {
  uint64_t unused1[5];
  const Limits* requiredLimits;
  uint64_t unused2[3];
  DeviceLostCallbackInfo deviceLostCallbackInfo;
  UncapturedErrorCallbackInfo uncapturedErrorCallbackInfo;
};

struct BufferDescriptor {
  const ChainedStruct* nextInChain;
  StringView label;
  uint64_t usage;
  uint64_t size;
  uint32_t mappedAtCreation;
};

struct ShaderSourceWGSL {
  ChainedStruct chain;
  StringView code;
};

struct ShaderModuleDescriptor {
  const ChainedStruct* nextInChain;
  StringView label;
};

struct BufferBindingLayout {
  const ChainedStruct* nextInChain;
  uint32_t type;
  uint32_t hasDynamicOffset;
  uint64_t minBindingSize;
};

struct BindGroupLayoutEntry {
  const ChainedStruct* nextInChain;
  uint32_t binding;
  uint64_t visibility;
  BufferBindingLayout buffer;
  uint64_t unused[8];
};

struct BindGroupLayoutDescriptor {
  const ChainedStruct* nextInChain;
  StringView label;
  size_t entryCount;
  const void* entries;
};

struct PipelineLayoutDescriptor {
  const ChainedStruct* nextInChain;
  StringView label;
  size_t bindGroupLayoutCount;
  const Handle* bindGroupLayouts;
  uint32_t unused[1];
};

struct ProgrammableStageDescriptor {
  const ChainedStruct* nextInChain;
  Handle module;
  StringView entryPoint;
  uint64_t unused[2];
};

struct ComputePipelineDescriptor {
  const ChainedStruct* nextInChain;
  StringView label;
  Handle layout;
  ProgrammableStageDescriptor compute;
};

struct BindGroupEntry {
  const ChainedStruct* nextInChain;
  uint32_t binding;
  Handle buffer;
  uint64_t offset;
  uint64_t size;
  uint64_t unused[2];
};

struct BindGroupDescriptor {
  const ChainedStruct* nextInChain;
  StringView label;
  Handle layout;
  size_t entryCount;
  const BindGroupEntry* entries;
};

namespace stable {

inline constexpr uint32_t SType_InstanceExtras = 0x30004;

struct BindGroupLayoutEntry {
  const ChainedStruct* nextInChain;
  uint32_t binding;
  uint64_t visibility;
  uint32_t bindingArraySize;
  BufferBindingLayout buffer;
  uint64_t unused[8];
};

}  // namespace stable

// clang-format off
#define INGOT_WEBGPU_FUNCTIONS(X)                                                                  \
  X(CreateInstance, Handle(const InstanceDescriptor*))                                             \
  X(InstanceRequestAdapter,                                                                        \
    uint64_t(Handle, const RequestAdapterOptions*, RequestAdapterCallbackInfo))                    \
  X(AdapterGetInfo, uint32_t(Handle, AdapterInfo*))                                                \
  X(AdapterInfoFreeMembers, void(AdapterInfo))                                                     \
  X(AdapterGetLimits, uint32_t(Handle, Limits*))                                                   \
  X(AdapterRequestDevice, uint64_t(Handle, const DeviceDescriptor*, RequestDeviceCallbackInfo))    \
  X(DeviceGetQueue, Handle(Handle))                                                                \
  X(DevicePoll, uint32_t(Handle, uint32_t wait, const uint64_t*))                                  \
  X(DeviceCreateBuffer, Handle(Handle, const BufferDescriptor*))                                   \
  X(DeviceCreateShaderModule, Handle(Handle, const ShaderModuleDescriptor*))                       \
  X(DeviceCreateBindGroupLayout, Handle(Handle, const BindGroupLayoutDescriptor*))                 \
  X(DeviceCreatePipelineLayout, Handle(Handle, const PipelineLayoutDescriptor*))                   \
  X(DeviceCreateComputePipeline, Handle(Handle, const ComputePipelineDescriptor*))                 \
  X(DeviceCreateBindGroup, Handle(Handle, const BindGroupDescriptor*))                             \
  X(DeviceCreateCommandEncoder, Handle(Handle, const void*))                                       \
  X(CommandEncoderBeginComputePass, Handle(Handle, const void*))                                   \
  X(CommandEncoderCopyBufferToBuffer, void(Handle, Handle, uint64_t, Handle, uint64_t, uint64_t))  \
  X(CommandEncoderFinish, Handle(Handle, const void*))                                             \
  X(ComputePassEncoderSetPipeline, void(Handle, Handle))                                           \
  X(ComputePassEncoderSetBindGroup, void(Handle, uint32_t, Handle, size_t, const uint32_t*))       \
  X(ComputePassEncoderDispatchWorkgroups, void(Handle, uint32_t, uint32_t, uint32_t))              \
  X(ComputePassEncoderEnd, void(Handle))                                                           \
  X(QueueWriteBuffer, void(Handle, Handle, uint64_t, const void*, size_t))                         \
  X(QueueSubmit, void(Handle, size_t, const Handle*))                                              \
  X(BufferMapAsync, uint64_t(Handle, uint64_t mode, size_t, size_t, BufferMapCallbackInfo))        \
  X(BufferGetConstMappedRange, const void*(Handle, size_t, size_t))                                \
  X(BufferUnmap, void(Handle))                                                                     \
  X(InstanceRelease, void(Handle)) X(AdapterRelease, void(Handle)) X(DeviceRelease, void(Handle))  \
  X(QueueRelease, void(Handle)) X(BufferRelease, void(Handle)) X(BindGroupRelease, void(Handle))   \
  X(ShaderModuleRelease, void(Handle)) X(BindGroupLayoutRelease, void(Handle))                     \
  X(PipelineLayoutRelease, void(Handle)) X(ComputePipelineRelease, void(Handle))                   \
  X(CommandEncoderRelease, void(Handle)) X(ComputePassEncoderRelease, void(Handle))                \
  X(CommandBufferRelease, void(Handle))
// clang-format on

}  // namespace ingot::runtime::gpu::webgpu
