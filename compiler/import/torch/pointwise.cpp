// Arithmetic, comparisons and mathematical functions of each element.
#include <numbers>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/special.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

using Inputs = ArrayRef<Scalar>;
using std::numbers::ln10, std::numbers::ln2, std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Scalar truth(Scalar x) { return cast(x, ElementType::Bool); }
Scalar scaled(Scalar x, Scalar factor) { return factor.literal() == 1.0 ? x : x * factor; }

Tensor divideAndRound(Call& call) {
  const size_t mode = call.choice(2, {"", "trunc", "floor"});
  return call.pointwise(
      {0, 1},
      [&](Inputs x) {
        if (mode == 2) return floorDivide(x[0], x[1]);
        return mode == 1 ? trunc(x[0] / x[1]) : x[0] / x[1];
      },
      UnroundedFrom{1});
}

/// PyTorch has exact forms for these exponents, which differ from `pow` at infinities and -0.
Scalar power(Scalar x, Scalar exponent) {
  const std::optional<double> constant = exponent.literal();
  if (constant == 2.0) return x * x;
  if (constant == 3.0) return x * x * x;
  if (constant == 0.5) return sqrt(x);
  if (constant == -0.5) return rsqrt(x);
  return pow(x, exponent);
}

Tensor clampToGiven(Call& call) {
  if (!call.given(1)) return call.pointwise({0, 2}, [](Inputs x) { return minimum(x[0], x[1]); });
  if (!call.given(2)) return call.pointwise({0, 1}, [](Inputs x) { return maximum(x[0], x[1]); });
  return call.pointwise({0, 1, 2}, [](Inputs x) { return minimum(maximum(x[0], x[1]), x[2]); });
}

Tensor choose(Call& call, size_t condition, size_t chosen, size_t other) {
  const ElementType type = call.resultType();
  const Tensors all = call.aligned({call.tensor(condition, ElementType::Bool),
                                    call.tensor(chosen, type), call.tensor(other, type)});
  return where(all[0], all[1], all[2]);
}

Scalar interpolate(Scalar start, Scalar end, Scalar weight) {
  const Scalar step = end - start;
  return select(abs(weight) < 0.5, start + weight * step, end - step * (1 - weight));
}

/// log(b^x + b^y), where `logBase` is log(b).
Scalar logOfSum(Scalar x, Scalar y, double logBase) {
  const Scalar isLess = real(x) < real(y);
  const Scalar larger = select(isLess, y, x), smaller = select(isLess, x, y);
  const Scalar sum = larger + log1p(exp((smaller - larger) * logBase)) / logBase;
  return select(isInfinite(x) & eq(x, y), x, sum);
}

/// x * y, but zero where x is, unless `source` is NaN.
Scalar timesOrZero(Scalar x, Scalar y, Scalar source) {
  return select(eq(x, 0) & ~isNaN(source), 0, x * y);
}

Scalar greatestCommonDivisor(Scalar x, Scalar y) {
  return x.builder().repeatWhile(
      {abs(x), abs(y)}, [](Inputs pair) { return ne(pair[1], 0); },
      [](Inputs pair) { return Scalars{pair[1], pair[0] % pair[1]}; })[0];
}

Scalar leastCommonMultiple(Scalar x, Scalar y) {
  return abs(x / maximum(greatestCommonDivisor(x, y), 1) * y);
}

Tensor replaceNonFinite(Call& call) {
  const ElementType type = call.resultType();
  if (!isFloat(realType(type))) return call.tensor(0);
  const double largest = largestFinite(realType(type));
  const double nan = call.real(1, 0), high = call.real(2, largest), low = call.real(3, -largest);
  auto replace = [&](Scalar x) {
    return select(isNaN(x), nan, select(eq(x, kInfinity), high, select(eq(x, -kInfinity), low, x)));
  };
  return map(call.tensor(0), [&](Scalar x) {
    return isComplex(type) ? makeComplex(replace(real(x)), replace(imag(x))) : replace(x);
  });
}

Tensor isClose(Call& call) {
  const double relative = call.real(2), absolute = call.real(3);
  const bool nanIsEqual = call.flag(4);
  return call.pointwise({0, 1}, [&](Inputs given) {
    const bool isExact = !isFloat(realType(given[0].type()));
    const Scalar x = isExact ? cast(given[0], ElementType::F32) : given[0];
    const Scalar y = cast(given[1], x.type());
    const Scalar error = abs(x - y);
    const Scalar close =
        eq(given[0], given[1]) | (isFinite(error) & (error <= abs(y) * relative + absolute));
    return nanIsEqual ? close | (isNaN(x) & isNaN(y)) : close;
  });
}

Tensor roundToDecimals(Call& call) {
  const int64_t decimals = call.integer(1);
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return call.pointwise({0}, [&](Inputs x) {
    return decimals < 0 ? roundEven(x[0] / unit) * unit : roundEven(x[0] * unit) / unit;
  });
}

Tensor logit(Call& call) {
  const double margin = call.real(1, -1);
  return call.pointwise({0}, [&](Inputs x) {
    const Scalar p = margin < 0 ? x[0] : select(x[0] < margin, margin, minimum(x[0], 1 - margin));
    return log(p / (1 - p));
  });
}

Tensor combineParts(Call& call, Scalar (*function)(Scalar, Scalar)) {
  const Tensors parts = call.aligned({call.tensor(0), call.tensor(1)});
  return map(parts[0], parts[1], function);
}

Scalar angle(Scalar x) {
  if (isComplex(x.type())) return atan2(imag(x), real(x));
  return select(isNaN(x), x, select(x < 0, x.like(pi), 0));
}

}  // namespace

Ops pointwiseOps() {
  using S = Scalar;
  return {
      {"add.Tensor add.Scalar", [](S x, S y, S alpha) { return x + scaled(y, alpha); }},
      {"sub.Tensor sub.Scalar subtract.Tensor",
       [](S x, S y, S alpha) { return x - scaled(y, alpha); }},
      {"rsub.Tensor rsub.Scalar", [](S x, S y, S alpha) { return y - scaled(x, alpha); }},
      {"add add.float add.float_int add.int_float", [](S x, S y) { return x + y; }},
      {"sub sub.float", [](S x, S y) { return x - y; }},
      {"mul mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar mul.float mul.float_int "
       "mul.int_float",
       [](S x, S y) { return x * y; }, UnroundedFrom{1}},
      {"div div.Tensor div.Scalar divide.Tensor divide.Scalar true_divide.Tensor "
       "true_divide.Scalar div.float div.int",
       [](S x, S y) { return x / y; }, UnroundedFrom{1}},
      {"div.Tensor_mode div.Scalar_mode", divideAndRound},
      {"floor_divide floor_divide.Scalar", floorDivide, UnroundedFrom{1}},
      {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", floorModulo},
      {"fmod.Tensor fmod.Scalar", [](S x, S y) { return x % y; }},
      {"pow.Tensor_Scalar", power},
      {"pow.Tensor_Tensor pow.Scalar pow.int_float float_power.Tensor_Tensor "
       "float_power.Tensor_Scalar float_power.Scalar",
       pow},
      {"addcmul", [](S x, S a, S b, S value) { return x + scaled(a, value) * b; },
       UnroundedFrom{3}},
      {"addcdiv", [](S x, S a, S b, S value) { return x + scaled(a, value) / b; },
       UnroundedFrom{3}},
      {"prims::fma", [](S a, S b, S c) { return mulAdd(a, b, c); }},
      {"lerp.Tensor", interpolate},
      {"lerp.Scalar", interpolate, UnroundedFrom{2}},
      {"neg negative neg.float _neg_view", [](S x) { return -x; }},
      {"abs absolute prim::abs.Scalar", abs},
      {"sign sgn", [](S x) { return select(isNaN(x), 0, sign(x)); }},
      {"reciprocal", [](S x) { return 1 / x; }},
      {"square", [](S x) { return x * x; }},
      {"copysign.Tensor copysign.Scalar", copySign},
      {"heaviside", [](S x, S atZero) { return select(eq(x, 0), atZero, cast(x > 0, x.type())); }},
      {"gcd", greatestCommonDivisor},
      {"lcm", leastCommonMultiple},
      {"nextafter", [](Call& call) { return combineParts(call, nextAfter); }},

      {"maximum max.other clamp_min clamp_min.Tensor", maximum},
      {"minimum min.other clamp_max clamp_max.Tensor", minimum},
      {"fmax", [](S x, S y) { return select(isNaN(y) | (x > y), x, y); }},
      {"fmin", [](S x, S y) { return select(isNaN(y) | (x < y), x, y); }},
      {"clamp clamp.Tensor clip clip.Tensor", clampToGiven},
      {"where.self where.Scalar where.ScalarSelf where.ScalarOther",
       [](Call& call) { return choose(call, 0, 1, 2); }},
      {"masked_fill.Scalar masked_fill.Tensor", [](Call& call) { return choose(call, 1, 2, 0); }},
      {"nan_to_num", replaceNonFinite},

      {"eq.Tensor eq.Scalar eq.float", eq},
      {"ne.Tensor ne.Scalar ne.float ne.float_int not_equal.Tensor not_equal.Scalar", ne},
      {"lt.Tensor lt.Scalar lt.float lt.float_int less.Tensor less.Scalar",
       [](S x, S y) { return x < y; }},
      {"le.Tensor le.Scalar le.float less_equal.Tensor less_equal.Scalar",
       [](S x, S y) { return x <= y; }},
      {"gt.Tensor gt.Scalar gt.float gt.float_int greater.Tensor greater.Scalar",
       [](S x, S y) { return x > y; }},
      {"ge.Tensor ge.Scalar ge.float ge.float_int greater_equal.Tensor greater_equal.Scalar",
       [](S x, S y) { return x >= y; }},
      {"isclose", isClose},
      {"isnan", isNaN},
      {"isinf", isInfinite},
      {"isfinite", isFinite},
      {"isposinf", [](S x) { return isInfinite(x) & (x > 0); }},
      {"isneginf", [](S x) { return isInfinite(x) & (x < 0); }},
      {"isreal", [](S x) { return eq(imag(x), 0); }},
      {"signbit", [](S x) { return isFloat(x.type()) ? signBit(x) : x < 0; }},

      {"logical_not", [](S x) { return ~truth(x); }},
      {"logical_and", [](S x, S y) { return truth(x) & truth(y); }},
      {"logical_or", [](S x, S y) { return truth(x) | truth(y); }},
      {"logical_xor", [](S x, S y) { return truth(x) ^ truth(y); }},
      {"bitwise_not", [](S x) { return ~x; }},
      {"bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor __and__.Tensor "
       "__and__.Scalar",
       [](S x, S y) { return x & y; }},
      {"bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor __or__.Tensor __or__.Scalar",
       [](S x, S y) { return x | y; }},
      {"bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor __xor__.Tensor "
       "__xor__.Scalar",
       [](S x, S y) { return x ^ y; }},
      {"bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar "
       "bitwise_left_shift.Scalar_Tensor "
       "__lshift__.Tensor __lshift__.Scalar",
       [](S x, S y) { return x << y; }},
      {"bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar "
       "bitwise_right_shift.Scalar_Tensor __rshift__.Tensor __rshift__.Scalar",
       [](S x, S y) { return x >> y; }},

      {"floor", floor},
      {"ceil ceil.float ceil.Scalar", ceil},
      {"trunc fix", trunc},
      {"round", roundEven},
      {"round.decimals", roundToDecimals},
      {"frac", [](S x) { return x - trunc(x); }},
  };
}

Ops mathOps() {
  using S = Scalar;
  return {
      {"sqrt sqrt.int prims::sqrt", sqrt},
      {"rsqrt", rsqrt},
      {"hypot", hypot},
      {"exp", exp},
      {"exp2 special_exp2", [](S x) { return pow(2, x); }},
      {"expm1 special_expm1", expm1},
      {"ldexp.Tensor", [](S x, S exponent) { return x * pow(2, exponent); }},
      {"log log.int", log},
      // In f64, so that a power of the base gives a whole number.
      {"log2", [](S x) { return log(cast(x, promote(x.type(), ElementType::F64))) / ln2; }},
      {"log10", [](S x) { return log(cast(x, promote(x.type(), ElementType::F64))) / ln10; }},
      {"log1p special_log1p", log1p},
      {"logaddexp", [](S x, S y) { return logOfSum(x, y, 1); }},
      {"logaddexp2", [](S x, S y) { return logOfSum(x, y, ln2); }},
      {"logit special_logit", logit},
      {"xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other",
       [](S x, S y) { return timesOrZero(x, log(y), y); }},
      {"special_xlog1py", [](S x, S y) { return timesOrZero(x, log1p(y), y); }},
      {"special_entr", [](S x) { return select(x < 0, -kInfinity, timesOrZero(-x, log(x), x)); }},

      {"sin", sin},
      {"cos", cos},
      {"tan", tan},
      {"asin arcsin", asin},
      {"acos arccos", acos},
      {"atan arctan", atan},
      {"atan2 arctan2", atan2},
      {"sinh", sinh},
      {"cosh", cosh},
      {"tanh", tanh},
      {"asinh arcsinh", asinh},
      {"acosh arccosh", acosh},
      {"atanh arctanh", atanh},
      {"sinc special_sinc", [](S x) { return select(eq(x, 0), 1, sin(x * pi) / (x * pi)); }},
      {"deg2rad", [](S x) { return x * (pi / 180); }},
      {"rad2deg", [](S x) { return x * (180 / pi); }},

      {"erf special_erf", erf},
      {"erfc special_erfc", erfc},
      {"erfinv special_erfinv", erfInv},
      {"special_ndtr", [](S x) { return erfc(x / -std::numbers::sqrt2) / 2; }},
      {"special_ndtri", normalQuantile},
      {"lgamma special_gammaln", lgamma},
      {"digamma special_digamma", digamma},
      {"polygamma special_polygamma", polygamma},
      {"special_zeta",
       [](S s, S q) {
         return select((s >= 1) & (q <= 0) & eq(floor(q), q), kInfinity, zeta(s, q));
       }},
      {"i0 special_i0 special_modified_bessel_i0", [](S x) { return besselI0e(x) * exp(abs(x)); }},
      {"special_i1 special_modified_bessel_i1", [](S x) { return besselI1e(x) * exp(abs(x)); }},
      {"special_i0e", besselI0e},
      {"special_i1e", besselI1e},

      {"real", real},
      {"imag", imag},
      {"conj _conj conj_physical _conj_physical", conj},
      {"angle", angle},
      {"complex", [](Call& call) { return combineParts(call, makeComplex); }},
      {"polar",
       [](Call& call) {
         return combineParts(call,
                             [](S r, S turn) { return makeComplex(r * cos(turn), r * sin(turn)); });
       }},
  };
}

}  // namespace ingot::torch_import
