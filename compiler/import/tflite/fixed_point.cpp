#include "compiler/import/tflite/fixed_point.h"

namespace ingot::tflite {
namespace {

constexpr int64_t kFractionBits = 31;

std::pair<double, double> rangeOf(schema::Activation activation) {
  switch (activation) {
    case schema::Activation::None:
      return {-INFINITY, INFINITY};
    case schema::Activation::Relu:
      return {0, INFINITY};
    case schema::Activation::ReluWithinOne:
      return {-1, 1};
    case schema::Activation::Relu6:
      return {0, 6};
    default:
      fail("its fused activation is not supported");
  }
}

}  // namespace

Multiplier::Multiplier(double factor) {
  if (!(factor >= 0 && factor < 0x1p30)) fail("its scales have the ratio {}", factor);
  int power = 0;
  mantissa = std::llround(std::ldexp(std::frexp(factor, &power), kFractionBits));
  exponent = power;
  if (mantissa == int64_t{1} << kFractionBits) mantissa /= 2, ++exponent;
  if (exponent < -kFractionBits) mantissa = exponent = 0;
}

Multiplier Multiplier::over(int64_t count) const {
  const int64_t shift = std::min<int64_t>({llvm::Log2_64(count), 32, kFractionBits + exponent});
  Multiplier smaller = *this;
  smaller.mantissa = (mantissa << shift) / count;
  smaller.exponent -= shift;
  return smaller;
}

Tensor rescale(Tensor x, ArrayRef<Multiplier> multipliers) {
  auto tableOf = [&](int64_t (*field)(const Multiplier&)) {
    const Tensor all = cast(x.builder().integers(llvm::map_to_vector(multipliers, field)), I32);
    return multipliers.size() == 1 ? reshape(all, {}) : all;
  };
  const Tensors operands = {
      x, tableOf([](const Multiplier& m) { return m.mantissa; }),
      tableOf([](const Multiplier& m) { return std::max<int64_t>(m.exponent, 0); }),
      tableOf([](const Multiplier& m) { return std::max<int64_t>(-m.exponent, 0); })};
  const bool grows = llvm::any_of(multipliers, [](const Multiplier& m) { return m.exponent > 0; });
  // The product's high half is rounded upwards, and the shift after it away from zero.
  return mapAll(operands, [&](ArrayRef<Scalar> in) {
    const Scalar product = cast(grows ? in[0] << in[2] : in[0], I64) * cast(in[1], I64);
    const Scalar high = cast((product + (int64_t{1} << (kFractionBits - 1))) >> kFractionBits, I32);
    const Scalar mask = (in[3].like(1) << in[3]) - 1;
    return (high >> in[3]) + cast((high & mask) > (mask >> 1) + cast(high < 0, I32), I32);
  });
}

Tensor activated(Tensor x, schema::Activation activation) {
  if (activation == schema::Activation::Tanh) return map(x, tanh);
  const auto [low, high] = rangeOf(activation);
  if (std::isinf(low)) return x;
  return map(x, [&](Scalar each) {
    return std::isinf(high) ? maximum(each, low) : clamp(each, low, high);
  });
}

Tensor fromSteps(Tensor steps, const Declared& result, schema::Activation activation) {
  auto stored = [&](double limit) {
    const float code = std::round(static_cast<float>(limit) / static_cast<float>(result.scale()));
    return static_cast<int64_t>(std::clamp(code + static_cast<double>(result.zeroPoint()),
                                           decode(lowestBits(result.type), result.type),
                                           decode(highestBits(result.type), result.type)));
  };
  const auto [low, high] = rangeOf(activation);
  return map(steps, [&](Scalar step) {
    return cast(clamp(step + result.zeroPoint(), stored(low), stored(high)), result.type);
  });
}

}  // namespace ingot::tflite
