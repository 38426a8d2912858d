// The parts of Vulkan's extensions that are newer than Debian's headers. The names are their own,
// less prefix and suffix; tests/devices compares them with current headers.
#pragma once

#include <cstdint>

namespace ingot::runtime::gpu::vulkan {

inline constexpr int32_t STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES = 1000506000;
inline constexpr int32_t STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES = 1000506001;
inline constexpr int32_t STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES = 1000141000;
inline constexpr int32_t STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO = 1000496000;
inline constexpr int32_t COMPONENT_TYPE_FLOAT16 = 0;
inline constexpr int32_t COMPONENT_TYPE_FLOAT32 = 1;
inline constexpr int32_t COMPONENT_TYPE_SINT8 = 3;
inline constexpr int32_t COMPONENT_TYPE_SINT32 = 5;
inline constexpr int32_t COMPONENT_TYPE_BFLOAT16 = 1000141000;
inline constexpr int32_t SCOPE_SUBGROUP = 3;
inline constexpr int32_t LAYER_SETTING_TYPE_INT32 = 1;

struct PhysicalDeviceCooperativeMatrixFeatures {
  int32_t sType = STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES;
  void* pNext;
  uint32_t cooperativeMatrix, cooperativeMatrixRobustBufferAccess;
};

struct PhysicalDeviceShaderBfloat16Features {
  int32_t sType = STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_BFLOAT16_FEATURES;
  void* pNext;
  uint32_t shaderBFloat16Type, shaderBFloat16DotProduct, shaderBFloat16CooperativeMatrix;
};

struct CooperativeMatrixProperties {
  int32_t sType = STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES;
  void* pNext;
  uint32_t MSize, NSize, KSize;
  int32_t AType, BType, CType, ResultType;
  uint32_t saturatingAccumulation;
  int32_t scope;
};

struct LayerSetting {
  const char* pLayerName;
  const char* pSettingName;
  int32_t type;
  uint32_t valueCount;
  const void* pValues;
};

struct LayerSettingsCreateInfo {
  int32_t sType = STRUCTURE_TYPE_LAYER_SETTINGS_CREATE_INFO;
  const void* pNext;
  uint32_t settingCount;
  const LayerSetting* pSettings;
};

}  // namespace ingot::runtime::gpu::vulkan
