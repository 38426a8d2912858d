// The functions through which kernels in MSL and HIP use matrix units. Each type of
// factor has a namespace with the same names in it. Addresses and strides count vec4s.
#include "compiler/codegen/gpu/languages.h"
#include "format/gpu_abi.h"

namespace ingot::gpu {
namespace {

using enum ElementType;

constexpr std::string_view kMetal = R"(
typedef simdgroup_{type}8x8 Rows;
typedef simdgroup_{type}8x8 Columns;
typedef simdgroup_float8x8 Sums;
static inline Rows load(const threadgroup uint4* at, uint stride, bool transposed) {{
  Rows loaded;
  simdgroup_load(loaded, (const threadgroup {type}*)at, stride * {run}, ulong2{{0, 0}}, transposed);
  return loaded;
}}
static inline Rows loadRows(const threadgroup uint4* at, uint stride) {{ return load(at, stride, false); }}
static inline Columns loadColumns(const threadgroup uint4* at, uint stride) {{ return load(at, stride, true); }}
static inline Columns loadAcross(const threadgroup uint4* at, uint stride) {{ return load(at, stride, false); }}
static inline Sums zeros() {{ return make_filled_simdgroup_matrix<float, 8, 8>(0.0f); }}
static inline Sums multiply(Rows a, Columns b, Sums c) {{
  simdgroup_multiply_accumulate(c, a, b, c);
  return c;
}}
static inline void store(threadgroup uint4* at, uint stride, Sums sums) {{
  simdgroup_store(sums, (threadgroup float*)at, stride * 4, ulong2{{0, 0}}, false);
}}
)";

// Lane l has line l % 16 of a factor. Each 16 lanes have the next terms, or on RDNA 3 all of them.
constexpr std::string_view kHip = R"(
typedef unsigned Rows __attribute__((ext_vector_type({words})));
typedef Rows Columns;
typedef {sum} Sums __attribute__((ext_vector_type({sums})));
typedef {operand};
__device__ __forceinline__ Rows loadRows(const uint4* at, unsigned stride) {{
  const unsigned lane = threadIdx.x % {wave};
  const unsigned* words = (const unsigned*)(at + lane % 16 * stride) + lane / 16 * {words} % {lineWords};
  Rows f;
#pragma unroll
  for (int i = 0; i < {words}; ++i) f[i] = words[i];
  return f;
}}
__device__ __forceinline__ Columns loadColumns(const uint4* at, unsigned stride) {{ return loadRows(at, stride); }}
__device__ __forceinline__ Columns loadAcross(const uint4* at, unsigned stride) {{
  const unsigned lane = threadIdx.x % {wave};
  const uint4* first = at + lane / 16 * {words} % {lineWords} * 2 * stride;
  Columns f;
#pragma unroll
  for (int i = 0; i < {words}; ++i)
    f[i] = ((const unsigned short*)(first + 2 * i * stride))[lane % 16] | (unsigned)((const unsigned short*)(first + (2 * i + 1) * stride))[lane % 16] << 16;
  return f;
}}
__device__ __forceinline__ Sums zeros() {{ return Sums{{}}; }}
__device__ __forceinline__ Sums multiply(Rows rows, Columns columns, Sums c) {{
  const Operand a = __builtin_bit_cast(Operand, rows), b = __builtin_bit_cast(Operand, columns);
  return __builtin_amdgcn_{call};
}}
__device__ __forceinline__ void store(uint4* at, unsigned stride, Sums sums) {{
  const unsigned lane = threadIdx.x % {wave};
#pragma unroll
  for (int i = 0; i < {sums}; ++i) (({sum}*)(at + ({row}) * stride))[lane % 16] = sums[i];
}}
)";

std::string hipCall(const MatrixUnit& unit) {
  if (unit.feature == format::gpu::kCdna3) {
    const char* name = unit.factor == I8    ? "i32_16x16x32_i8"
                       : unit.factor == F16 ? "f32_16x16x16f16"
                                            : "f32_16x16x16bf16_1k";
    return fmt::format("mfma_{}(a, b, c, 0, 0, 0)", name);
  }
  const char* suffix = unit.feature == format::gpu::kRdna4 ? "_gfx12" : "";
  return unit.factor == I8
             ? fmt::format("wmma_i32_16x16x16_iu8_w32{}(true, a, true, b, c, false)", suffix)
             : fmt::format("wmma_f32_16x16x16_{}_w32{}(a, b, c)", nameOf(unit.factor), suffix);
}

std::string hipFunctions(const MatrixUnit& unit, int64_t wave) {
  const bool repeatsTerms = unit.feature == format::gpu::kRdna3;
  const int64_t lineWords = unit.depth * static_cast<int64_t>(byteSize(unit.factor)) / 4;
  const int64_t words = repeatsTerms ? lineWords : lineWords * unit.rows / wave;
  const int64_t sums = unit.rows * unit.columns / wave;
  const char* element = unit.factor == I8 ? "int" : unit.factor == F16 ? "_Float16" : "short";
  const std::string operand = unit.factor == I8 && unit.feature == format::gpu::kCdna3
                                  ? "long long Operand"
                                  : fmt::format("{} Operand __attribute__((ext_vector_type({})))",
                                                element, unit.factor == I8 ? words : 2 * words);
  const std::string row =
      repeatsTerms ? "2 * i + lane / 16" : fmt::format("lane / 16 * {} + i", sums);
  return fmt::format(kHip, fmt::arg("words", words), fmt::arg("lineWords", lineWords),
                     fmt::arg("wave", wave), fmt::arg("sum", unit.factor == I8 ? "int" : "float"),
                     fmt::arg("sums", sums), fmt::arg("operand", operand), fmt::arg("row", row),
                     fmt::arg("call", hipCall(unit)));
}

}  // namespace

std::string namespaceOf(const MatrixUnit& unit) {
  return fmt::format("matrix_{}", nameOf(unit.factor));
}

std::string matrixFunctionsOf(const GpuTarget& target, const MatrixUnit& unit) {
  const std::string functions =
      target.language == ShaderLanguage::Hip
          ? hipFunctions(unit, target.subgroupSize)
          : fmt::format(kMetal, fmt::arg("type", unit.factor == F16 ? "half" : "float"),
                        fmt::arg("run", 16 / byteSize(unit.factor)));
  return fmt::format("\nnamespace {} {{{}}}\n", namespaceOf(unit), functions);
}

}  // namespace ingot::gpu
