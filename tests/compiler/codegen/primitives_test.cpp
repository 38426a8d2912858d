// Each device's scalar operations against the reference, over whole ranges of inputs.
#include <bit>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/views.h"
#include "reference/scalars.h"
#include "tests/compiler/small_programs.h"
#include "tests/fuzz/dice.h"
#include "tools/values/element.h"

namespace ingot {
namespace {

using enum ElementType;
using enum Primitive;

template <typename T>
HostTensor vectorOf(ElementType type, std::vector<T> elements) {
  const auto count = static_cast<int64_t>(elements.size() * sizeof(T) / byteSize(type));
  return {type, {count}, Bytes::holding(std::move(elements))};
}

Tensor apply(Primitive primitive, ArrayRef<Tensor> inputs) {
  return mapAll(
      inputs, [&](ArrayRef<Scalar> x) { return x[0].builder().apply(primitive, x[0].type(), x); });
}

class Operations : public testing::TestWithParam<std::string> {};

bool isOnGpu() { return Operations::GetParam() != "cpu"; }

/// Each result of `body` is elementwise in all the inputs. A zero may have either sign only where
/// `ulps` is not 0. A GPU may take subnormal numbers for zero, where `flushes`.
void expectWithinUlps(uint64_t ulps, const std::vector<HostTensor>& inputs,
                      const FunctionBody& body, function_ref<std::string(size_t)> nameOfResult,
                      bool flushes = isOnGpu()) {
  Arrays ports;
  for (const HostTensor& input : inputs) ports.push_back({input.shape, {}, input.type});
  const std::vector<HostTensor> expected = interpret(buildProgram(ports, body), inputs);
  for (const std::string& machine : isOnGpu() ? std::vector{Operations::GetParam()} : cpusToTest())
    for (auto [result, actual] :
         llvm::enumerate(compileAndRun(buildProgram(ports, body), inputs, machine))) {
      const reference::Encoding type(actual.type);
      const size_t size = byteSize(actual.type);
      for (size_t at = 0; at < actual.bytes.size(); at += size) {
        const auto a = reference::Cell::read(actual.bytes.data() + at, size);
        const auto b = reference::Cell::read(expected[result].bytes.data() + at, size);
        if (a.low == b.low) continue;
        const double x = type.toDouble(a), y = type.toDouble(b);
        if (std::isnan(x) && std::isnan(y)) continue;
        if (ulps > 0 && std::isfinite(x) && std::isfinite(y) &&
            tools::ulpDistance(actual.type, a.low, b.low) <= ulps)
          continue;
        std::vector<long double> operands;
        for (const HostTensor& input : inputs)
          operands.push_back(tools::numberAt(input, at / size));
        auto isSubnormal = [&](long double value) {
          return value != 0 &&
                 std::abs(value) <
                     (inputs[0].type == F64 && actual.type == F64 ? 0x1p-1022 : 0x1p-126);
        };
        if (flushes && (isSubnormal(y) || llvm::any_of(operands, isSubnormal))) continue;
        ADD_FAILURE() << fmt::format("on {}, {} of {} {} is {} and not {}", machine,
                                     nameOfResult(result), nameOf(inputs[0].type), operands, x, y);
        break;
      }
    }
}

/// Every `stride`th pattern of bits, more of those near 1, and the special values.
std::vector<float> floatsAcrossTheRange(uint32_t stride) {
  std::vector<float> values = {0.0F,      -0.0F,          1, -1, INFINITY, -INFINITY, NAN,
                               0x1p-149F, 0x1.fffffep127F};
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += stride)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (auto bits = std::bit_cast<uint32_t>(0x1p-6F); bits < std::bit_cast<uint32_t>(128.0F);
       bits += stride / 32 + 1)
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  return values;
}

/// The same for f64, at random.
std::vector<double> doublesAcrossTheRange(int count) {
  std::vector<double> values = {
      0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, 0x1p-1074, 0x1.fffffffffffffp1023};
  fuzz::Dice dice(1);
  for (int i = 0; i < count; ++i)
    values.insert(values.end(),
                  {std::bit_cast<double>(dice.bits()),
                   std::ldexp(static_cast<int64_t>(dice.bits()), dice.between(-69, -56))});
  return values;
}

/// With each value beside a random other, and with all pairs of the first few and of some halves.
template <typename T>
void expectFunctions(uint64_t ulps, ElementType type, std::vector<T> values,
                     const std::vector<Primitive>& functions, bool flushes = isOnGpu()) {
  std::vector<T> others = fuzz::Dice(1).shuffled(values),
                 special(values.begin(), values.begin() + 9);
  for (int half = -9; half <= 9; ++half) special.push_back(static_cast<T>(half / 2.0));
  for (const T a : special)
    for (const T b : special) values.push_back(a), others.push_back(b);
  expectWithinUlps(
      ulps, {vectorOf(type, values), vectorOf(type, others)},
      [&](Builder&, ArrayRef<Tensor> x) {
        Tensors results;
        for (const Primitive function : functions) {
          const bool binary = llvm::is_contained({Add, Sub, Mul, Div, Rem, Pow, Atan2}, function);
          results.push_back(apply(function, x.take_front(binary ? 2 : 1)));
        }
        return results;
      },
      [&](size_t i) { return std::string(nameOf(functions[i])); }, flushes);
}

std::vector<Primitive> mathFunctions() {
  std::vector<Primitive> functions;
  for (auto each = static_cast<int>(Exp); each <= static_cast<int>(Atan2); ++each)
    functions.push_back(static_cast<Primitive>(each));
  return functions;
}

uint32_t ulpStride() {
  const char* chosen = std::getenv("INGOT_ULP_STRIDE");
  return chosen ? std::stoi(chosen) : 100'003;
}

TEST_P(Operations, MathStaysWithinAFewUlpsInF32) {
  expectFunctions(isOnGpu() ? 5 : 3, F32, floatsAcrossTheRange(ulpStride()), mathFunctions());
}

TEST_P(Operations, ExpOfWhatIsNeverPositiveIsAsAccurate) {
  expectWithinUlps(
      isOnGpu() ? 5 : 3, {vectorOf(F32, floatsAcrossTheRange(ulpStride()))},
      [](Builder&, ArrayRef<Tensor> x) {
        return Tensors{map(x[0], [](Scalar e) { return exp(-abs(e)); })};
      },
      [](size_t) { return std::string("exp"); });
}

TEST_P(Operations, MathReachesItsLimits) {
  auto expectLimits = [&]<typename T>(ElementType type, std::vector<T> sizes,
                                      const std::vector<Primitive>& functions, bool negative) {
    for (T& size : sizes) size = negative ? -size : size;
    expectWithinUlps(
        0, {vectorOf(type, sizes)},
        [&](Builder&, ArrayRef<Tensor> x) {
          return llvm::map_to_vector<2>(functions, [&](Primitive f) { return apply(f, x); });
        },
        [&](size_t i) { return std::string(nameOf(functions[i])); }, false);
  };
  for (const bool negative : {false, true}) {
    // Enough of them to fill the widest vector.
    std::vector<float> near(32), far(32);
    for (int i = 0; i < 32; ++i) near[i] = 4 + std::exp2f(4 * i) / 8, far[i] = 105 + near[i];
    near.back() = far.back() = INFINITY;
    expectLimits(F32, near, {Erf}, negative);
    expectLimits(F32, std::vector<float>(32), {Exp, Cos, Cosh, Erfc, Log}, negative);
    expectLimits(F32, far, {Exp, Expm1, Tanh, Erfc, Sinh, Cosh}, negative);
    expectLimits(F64, std::vector<double>{750, 1e10, 1e308, INFINITY}, {Exp, Tanh, Erf}, negative);
  }
}

TEST_P(Operations, ConstantAndEqualOperandsAreNotFoldedAway) {
  const std::vector<float> values = {NAN, INFINITY, -INFINITY, -2, 0.0F, -0.0F, 3};
  expectWithinUlps(
      0, {vectorOf(F32, values)},
      [](Builder& b, ArrayRef<Tensor> x) {
        return b.generateAll(x[0].shape(), [&](ArrayRef<Dim> at) {
          const Scalar y = x[0](at);
          return Scalars{y * 0, 0 / y, y / 0, y - y, mulAdd(y, b.literal(F32, 0), y), y * INFINITY};
        });
      },
      [](size_t i) { return fmt::format("result {}", i); }, isOnGpu());
}

TEST_P(Operations, MathStaysWithinAFewUlpsInF64) {
  // Emulated, all the functions together take a quarter of a minute to compile.
  const bool few =
      (GetParam() == "webgpu" || GetParam() == "metal") && !std::getenv("INGOT_ULP_STRIDE");
  const std::vector<Primitive> functions = few ? std::vector{Exp} : mathFunctions();
  expectFunctions(8, F64, doublesAcrossTheRange(50'000'000 / ulpStride()), functions);
}

TEST_P(Operations, RoundExactly) {
  const std::vector<Primitive> functions = {Add,   Sub,  Mul,   Div,       Rem, Sqrt,
                                            Floor, Ceil, Trunc, RoundEven, Neg, Abs};
  expectFunctions(0, F32, floatsAcrossTheRange(1'000'003), functions);
  expectFunctions(0, F64, doublesAcrossTheRange(2000), functions, GetParam() == "vulkan");
}

TEST_P(Operations, CompareAndChooseWithNaN) {
  const std::vector<double> special = {NAN, -INFINITY, -1, 0, 2, INFINITY};
  const Array column{{6, 1}, special}, row{{6}, special};
  const FunctionBody body = [](Builder&, ArrayRef<Tensor> x) {
    Tensors results;
    for (const ElementType type : {F32, F64})
      for (Scalar (*function)(ScalarOperand, ScalarOperand) :
           {eq, ne, minimum, maximum, +[](ScalarOperand a, ScalarOperand b) { return a < b; },
            +[](ScalarOperand a, ScalarOperand b) { return ~(a <= b); }})
        results.push_back(map(x[0], x[1], [&](Scalar a, Scalar b) {
          return cast(function(cast(a, type), cast(b, type)), F32);
        }));
    return Tensors{stack(results, 0)};
  };
  const std::vector<HostTensor> inputs = {column.toHost(), row.toHost()};
  EXPECT_EQ(Array::from(compileAndRun(buildProgram({column, row}, body), inputs,
                                      isOnGpu() ? GetParam() : "host")[0]),
            Array::from(interpret(buildProgram({column, row}, body), inputs)[0]));
}

std::vector<ElementType> typesThat(bool (*fit)(ElementType)) {
  std::vector<ElementType> types;
  llvm::copy_if(format::EnumValuesElementType(), std::back_inserter(types), fit);
  return types;
}

void expectExactCasts(const HostTensor& input, const std::vector<ElementType>& types) {
  expectWithinUlps(
      0, {input},
      [&](Builder&, ArrayRef<Tensor> x) {
        return llvm::map_to_vector<2>(types, [&](ElementType type) { return cast(x[0], type); });
      },
      [&](size_t i) { return fmt::format("the {}", nameOf(types[i])); },
      isOnGpu() && !isNarrowFloat(input.type) && !isNarrowFloat(types[0]));
}

TEST_P(Operations, WidenEveryNarrowFloat) {
  for (ElementType type : typesThat(isNarrowFloat)) {
    std::vector<uint16_t> codes(size_t{1} << bitWidth(type));
    std::iota(codes.begin(), codes.end(), 0);
    expectExactCasts(byteSize(type) == 2
                         ? vectorOf(type, codes)
                         : vectorOf(type, std::vector<uint8_t>(codes.begin(), codes.end())),
                     {F32});
  }
}

TEST_P(Operations, ClassifyEveryHalfAsItsF32) {
  std::vector<uint16_t> codes(size_t{1} << 16);
  std::iota(codes.begin(), codes.end(), 0);
  for (const ElementType type : {F16, BF16}) {
    const std::vector<HostTensor> inputs = {vectorOf(type, codes)};
    const FunctionBody differences = [](Builder&, ArrayRef<Tensor> x) {
      return Tensors{map(x[0], [](Scalar half) {
        const Scalar wide = cast(half, F32), own = cast(sign(half), F32);
        // A GPU may take a subnormal f32 for zero.
        const Scalar isTiny = abs(wide) < (isOnGpu() ? 0x1p-126 : 0);
        return (isNaN(half) ^ isNaN(wide)) | (isInfinite(half) ^ isInfinite(wide)) |
               (isFinite(half) ^ isFinite(wide)) | ((signBit(own) ^ signBit(wide)) & ~isNaN(wide)) |
               (isNaN(own) ^ isNaN(wide)) | (ne(own, sign(wide)) & ~isNaN(wide) & ~isTiny);
      })};
    };
    const HostTensor found = compileAndRun(buildProgram({{inputs[0].shape, {}, type}}, differences),
                                           inputs, isOnGpu() ? GetParam() : "host")[0];
    EXPECT_THAT(Array::from(found).values, testing::Each(0)) << nameOf(type);
  }
}

/// Each finite value of each narrow type, the ties between them, and the neighbours of both.
template <typename T>
std::vector<T> aroundEveryNarrowFloat() {
  std::vector<T> values = {INFINITY, -INFINITY, NAN, -NAN, std::numeric_limits<T>::max()};
  for (ElementType type : typesThat(isNarrowFloat))
    for (uint64_t bits = 1; bits >> bitWidth(type) == 0;
         bits += isOnGpu() && bitWidth(type) > 8 ? 31 : 1) {
      const double value = decode(bits, type), gap = value - decode(bits - 1, type);
      for (T x : {T(value), T(value - gap / 2), T(value + gap / 2)})
        values.insert(values.end(), {x, std::nextafter(x, T(0)), std::nextafter(x, 2 * x)});
    }
  return values;
}

TEST_P(Operations, RoundToEveryNarrowFloat) {
  expectExactCasts(vectorOf(F32, aroundEveryNarrowFloat<float>()), typesThat(isNarrowFloat));
  expectExactCasts(vectorOf(F64, aroundEveryNarrowFloat<double>()), typesThat(isNarrowFloat));
}

TEST_P(Operations, SaturateAndWrapBetweenWideTypes) {
  const std::vector<ElementType> types =
      typesThat([](ElementType type) { return !isNarrowFloat(type) && !isComplex(type); });
  fuzz::Dice dice(1);
  for (ElementType type : {Bool, I4, U8, I32, U32, I64, U64, F32, F64}) {
    const reference::Encoding encoding(type);
    std::vector<std::byte> bytes(4001 * byteSize(type));
    for (size_t at = 0; at < bytes.size(); at += byteSize(type)) {
      // Any bits at all, or a number near a power of two.
      const double edge =
          std::ldexp(dice.oneOf({1, -1}), dice.below(66)) + dice.between(-3, 3) / 2.0;
      (dice.percent(50) ? encoding.fromBits(dice.bits()) : encoding.fromDouble(edge))
          .write(&bytes[at], byteSize(type));
    }
    expectExactCasts(vectorOf(type, bytes), types);
  }
}

INSTANTIATE_TEST_SUITE_P(, Operations,
                         testing::Values("cpu", "vulkan", "webgpu", "metal", "cuda", "hip"),
                         [](auto& test) { return test.param; });

}  // namespace
}  // namespace ingot
