// Matrix units on each kind of device that has them.
#include <dlfcn.h>

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/quantize.h"
#include "tests/compiler/codegen/gpu_fixture.h"
#include "tests/devices/stand_ins/controls.h"

namespace ingot {
namespace {

using enum ElementType;
using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::Not;

class MatrixUnits : public OnGpu {};
const auto kUsesThem = HasSubstr("matrix_units");

TEST_P(MatrixUnits, MultiplyHalvesWhicheverWayTheyAreStored) {
  const Window same{.padding = {1, 1}};
  EXPECT_THAT(schedulesOf({{scrambled({37, 72}, F16), scrambled({72, 40}, F16),
                            scrambled({19, 21}, F16), scrambled({1, 6, 5, 16}, F16)}},
                          RESULTS(matmul(x[0], weights(b, {72, 67}, F16)) + 1, matmul(x[0], x[1]),
                                  matmul(x[2], transpose(x[2], {1, 0})),
                                  convolve(x[3], weights(b, {3, 3, 16, 24}, F16), {same, same}))),
              Each(kUsesThem));
}

TEST_P(MatrixUnits, ServeADynamicNumberOfRows) {
  auto rows = [](int64_t count) { return Arrays{scrambled({count, 64}, F16)}; };
  EXPECT_THAT(schedulesOf({rows(1), rows(5), rows(70), rows(600), rows(0)},
                          RESULTS(matmul(assumeShape(x[0], {x[0].dim(0), 64}),
                                         weights(b, {64, 136}, F16)))),
              testing::AllOf(Contains(kUsesThem), Contains(HasSubstr("reducers"))));
}

TEST_P(MatrixUnits, TakeEveryTile) {
  size_t tiles = 0;
  for (size_t tile = 1; tile == 1 || tile < tiles; ++tile) {
    options.reschedule = [&](const ScheduleChoice& choice) {
      tiles = choice.candidates.size();
      return choice.candidates[std::min(tile, tiles - 1)];
    };
    if (GetParam() == "vulkan" && tile % 3 != 1) continue;
    EXPECT_THAT(schedulesOf({{scrambled({130, 72}, F16), scrambled({72, 136}, F16)}},
                            RESULTS(matmul(x[0], x[1], F32))),
                Each(kUsesThem));
  }
}

TEST_P(MatrixUnits, MultiplyOtherTypes) {
  auto fourBits = [](Builder& b) {
    const Tensor codes = weights(b, {64, 24}, I4);
    return dequantize(codes, spreadOver(codes, weights(b, {2, 24}, F16) * 0.25, 0, 32),
                      b.full({}, I4, 1), F16);
  };
  auto bytes = [](Tensor codes, double zero) {
    Builder& b = codes.builder();
    return dequantize(codes, b.full({}, F32, 0.5), b.full({}, codes.type(), zero), F32);
  };
  const auto schedules =
      schedulesOf({{scrambled({20, 64}, F16), scrambled({20, 64}, BF16), scrambled({20, 64}, I8)}},
                  RESULTS(matmul(x[0], fourBits(b)), matmul(x[1], weights(b, {64, 24}, BF16)),
                          matmul(bytes(cast(x[2], U8), 120), bytes(weights(b, {64, 24}, I8), 0))));
  // Lavapipe has no bf16, and Apple's units no integers.
  EXPECT_EQ(llvm::count_if(schedules, [](auto& text) { return testing::Value(text, kUsesThem); }),
            GetParam() == "vulkan" || GetParam() == "metal" ? 2 : 3);
}

TEST_P(MatrixUnits, Attend) {
  for (const int64_t features : {24, 64, 200}) {
    const Arrays inputs = {scrambled({2, 20, 32}, F16), scrambled({1, 150, 32}, F16),
                           scrambled({1, 150, features}, F16)};
    const FunctionBody body =
        RESULTS(attention(x[0], x[1], x[2], {.scale = b.full({}, F16, 0.01), .causalOffset = 120}));
    runtime::Instance instance = load(buildProgram(inputs, body));
    EXPECT_THAT(instance.variant().kernels[0]->schedule, kUsesThem);
    // Each weight, and the result, is rounded to 11 bits, and no value is beyond 8.
    EXPECT_THAT(Array::from(instance.call(0, toHost(inputs))[0]).values,
                testing::Pointwise(
                    testing::DoubleNear(8 * 0x1p-10),
                    Array::from(interpret(buildProgram(inputs, body), toHost(inputs))[0]).values));
  }
}

class CudaMatrixUnits : public OnGpu {
 protected:
  /// Each weight, and the result, is rounded to so many bits, and no value is beyond 8.
  void expectAttention(const std::vector<Arrays>& calls, const FunctionBody& body, int bits) {
    runtime::Instance instance = load(buildProgram(calls[0], body, calls.size() > 1));
    EXPECT_THAT(instance.variant().kernels,
                Contains(testing::Pointee(testing::Field(&format::KernelT::schedule, kUsesThem))));
    for (const Arrays& inputs : calls)
      EXPECT_THAT(
          Array::from(instance.call(0, toHost(inputs))[0]).values,
          testing::Pointwise(
              testing::NanSensitiveDoubleNear(std::ldexp(16, -bits)),
              Array::from(interpret(buildProgram(inputs, body), toHost(inputs))[0]).values));
  }

  static Arrays heads(int64_t queries, int64_t keys, int64_t depth, int64_t features,
                      ElementType type) {
    return {scrambled({2, queries, depth}, type), scrambled({2, keys, depth}, type),
            scrambled({2, keys, features}, type)};
  }
  static Tensor causal(ArrayRef<Tensor> x) {
    return attention(x[0], x[1], x[2],
                     {.scale = x[0].builder().full({}, x[0].type(), 0x1p-8),
                      .causalOffset = x[1].dim(1) - x[0].dim(1)});
  }
};

TEST_P(CudaMatrixUnits, GoThroughMoreStepsThanStages) {
  auto bytes = [](Tensor codes) {
    Builder& b = codes.builder();
    return dequantize(codes, b.full({}, F32, 0.5), {}, F32);
  };
  EXPECT_THAT(
      schedulesOf(
          {{scrambled({70, 648}, F16), scrambled({648, 72}, F16), scrambled({72, 648}, F16),
            scrambled({648, 37}, F16), scrambled({70, 1296}, I8)}},
          RESULTS(matmul(x[0], x[1], F32), matmul(x[0], transpose(x[2], {1, 0}), F32),
                  matmul(x[0], x[3], F32), matmul(bytes(x[4]), bytes(weights(b, {1296, 48}, I8))))),
      Contains(kUsesThem));
}

TEST_P(CudaMatrixUnits, HaveCodesFromAnyBitsOfAWord) {
  Array words = scrambled({37}, I32);
  for (double& word : words.values) word *= 0x0F1E2D3B;
  schedulesOf({{words, scrambled({37}, I32)}}, [](Builder&, ArrayRef<Tensor> x) {
    Tensors results;
    for (const int shift : {0, 4, 15, 16, 24, 28, 30})
      for (const bool hasOwnZero : {false, true})
        results.push_back(map(x[0], x[1], [&](Scalar word, Scalar zero) {
          const Scalar code = (word >> shift) & (shift == 15 ? 255 : 15);
          return cast(hasOwnZero ? code - (zero & 15) : code - 8, F32);
        }));
    return results;
  });
}

TEST_P(CudaMatrixUnits, AttendWithAnyHeadSize) {
  for (const auto& [depth, features] : {std::pair(128, 128), {72, 80}, {21, 19}, {264, 256}})
    expectAttention({heads(140, 300, depth, features, F16)}, RESULTS(causal(x)), 11);
}

TEST_P(CudaMatrixUnits, AttendToOneBlockOfKeys) {
  expectAttention({heads(9, 9, 2, 2, F16)},
                  RESULTS(attention(x[0], x[1], x[2], {.scale = b.full({}, F16, 0.01)})), 11);
}

TEST_P(CudaMatrixUnits, AttendWithDynamicSizes) {
  const std::vector calls = {heads(40, 200, 64, 64, BF16), heads(130, 130, 64, 64, BF16),
                             heads(20, 9, 64, 64, BF16)};
  expectAttention(calls, RESULTS(causal(x)), 8);
  expectAttention(calls,
                  RESULTS(causal({assumeShape(x[0], {2, x[0].dim(1), 64}),
                                  assumeShape(x[1], {2, x[1].dim(1), 64}),
                                  assumeShape(x[2], {2, x[1].dim(1), 64})})),
                  8);
}

TEST_P(CudaMatrixUnits, AttendInTf32WhenAsked) {
  options.precision = Precision::Fast;
  expectAttention({heads(70, 150, 40, 48, F32)}, RESULTS(causal(x)), 10);
}

TEST_P(CudaMatrixUnits, AttendToScoresThatAreNotFinite) {
  Arrays inputs = heads(20, 150, 32, 32, F16);
  inputs.push_back(scrambled({20, 150}, F16));
  std::vector<double>& bias = inputs[3].values;
  std::fill_n(bias.begin(), 150 + 140, -INFINITY);
  bias[3 * 150 + 7] = NAN;
  bias[4 * 150 + 145] = INFINITY;
  expectAttention(
      {inputs},
      RESULTS(attention(x[0], x[1], x[2], {.scale = b.full({}, F16, 0.01), .mask = x[3]})), 11);
}

TEST_P(CudaMatrixUnits, DropDigitsOfF32OnlyWhenAsked) {
  const Arrays inputs = {scrambled({20, 40}), scrambled({40, 24})};
  EXPECT_THAT(schedulesOf({inputs}, RESULTS(matmul(x[0], x[1]))), Each(Not(kUsesThem)));
  options.precision = Precision::Fast;
  EXPECT_THAT(schedulesOf({inputs}, RESULTS(matmul(x[0], x[1]))), Each(kUsesThem));
}

class FaultyMatrixUnits : public OnGpu {};

TEST_P(FaultyMatrixUnits, AreLeftAloneWithAWarning) {
  const std::string variable = "INGOT_" + llvm::StringRef(GetParam()).upper() + "_LIBRARY";
  auto& controls = *static_cast<stand_in::Controls*>(
      dlsym(dlopen(std::getenv(variable.c_str()), RTLD_NOW), "standInControls"));
  controls.faultyMatrixUnits = true;
  testing::internal::CaptureStderr();
  EXPECT_THAT(schedulesOf({{scrambled({20, 40}, F16), scrambled({40, 24}, F16)}},
                          RESULTS(matmul(x[0], x[1]))),
              Each(Not(kUsesThem)));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("sums of a small f16 matmul are wrong"));
  controls.faultyMatrixUnits = false;
}

INSTANTIATE_TEST_SUITE_P(Gpu, MatrixUnits, testing::Values("vulkan", "metal", "cuda", "hip"),
                         kNameOfTarget);
INSTANTIATE_TEST_SUITE_P(StandIns, MatrixUnits,
                         testing::Values("cuda_90", "hip_gfx1100", "hip_gfx1201"), kNameOfTarget);
INSTANTIATE_TEST_SUITE_P(Gpu, CudaMatrixUnits, testing::Values("cuda"), kNameOfTarget);
INSTANTIATE_TEST_SUITE_P(StandIns, CudaMatrixUnits, testing::Values("cuda_90"), kNameOfTarget);
INSTANTIATE_TEST_SUITE_P(StandIns, FaultyMatrixUnits, testing::Values("metal", "cuda", "hip"),
                         kNameOfTarget);

}  // namespace
}  // namespace ingot
