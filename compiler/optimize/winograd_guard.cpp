#include "compiler/optimize/winograd_guard.h"

#include "compiler/optimize/encoding.h"

namespace ingot::winograd_guard {
namespace {

using enum ElementType;

constexpr int64_t kTaps = 9;
/// The limit is three quarters of the number of a result's terms, up to this. At the limit, the
/// error is about what a serial sum of those terms can have. Trained ResNets stay below it on
/// nearly all tiles.
constexpr int64_t kHighestLimit = 1024;
/// With fewer channels the limit is too low for ordinary activations.
constexpr int64_t kFewestChannels = 48;
/// Inputs and weights below 2^60 cannot overflow in the transforms or the products.
constexpr double kHuge = 0x1p60;
/// Smaller inputs would vanish from the norm when squared.
constexpr double kTinyInput = 0x1p-60;
/// Smaller weights would lose digits in their transform.
constexpr double kTinyWeights = 0x1p-100;
/// Multiples of 1 / kRoundDivisor count as round weights, whose direct sums may well be exact.
constexpr double kRoundDivisor = 64;

Scalar sumAlong(Builder& builder, const Dim& count, ElementType type,
                function_ref<Scalar(const Dim&)> term) {
  return builder.loop(count, builder.literal(type, 0), [&](const Dim& i, ArrayRef<Scalar> sum) {
    return Scalars{sum[0] + term(i)};
  })[0];
}

}  // namespace

bool isPromising(const Access& filter, int64_t channels) {
  if (channels < kFewestChannels) return false;
  // Many of the weights that come from a few bits are zero.
  if (const auto narrow = encodingOf(filter); narrow && narrow->hasIntegers()) return false;
  auto constant = filter.source.getDefiningOp<ir::ConstantOp>();
  if (!constant) return true;
  const Bytes bytes = constant.getBytes();
  const auto count = static_cast<int64_t>(bytes.size() / sizeof(float));
  int64_t round = 0, tiny = 0;
  for (int64_t i = 0; i < count; ++i) {
    float weight = 0;
    std::memcpy(&weight, bytes.data() + i * sizeof(float), sizeof(float));
    // Beyond 2^23 it is whole anyway.
    const auto steps = static_cast<float>(std::fmin(std::abs(weight) * kRoundDivisor, 0x1p23));
    round += steps == static_cast<float>(static_cast<int32_t>(steps));
    tiny += weight != 0 && std::abs(weight) < kTinyWeights;
  }
  return round < count / 8 && tiny < kTaps * channels;
}

TileSizes measureTile(ArrayRef<Scalar> inputs) {
  // As integers, sizes are in the same order, and NaN is above them all.
  Scalar peak;
  for (const Scalar& x : inputs) {
    const Scalar size = bitcast(abs(x), I32);
    peak = peak ? maximum(peak, size) : size;
  }
  return {bitcast(peak, F32), abs(inputs[5]) + abs(inputs[6]) + (abs(inputs[9]) + abs(inputs[10]))};
}

Tensor weighCentres(Tensor taps) {
  Builder& builder = taps.builder();
  const Dim channels = taps.dim(2), features = taps.dim(3);
  const Tensors sizes = builder.generateAll({channels, features}, [&](ArrayRef<Dim> at) {
    Scalar sum = builder.literal(F32, 0), least = builder.literal(F32, INFINITY);
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const Scalar size = abs(taps({tap / 3, tap % 3, at[0], at[1]})), steps = size * kRoundDivisor;
      sum = sum + size;
      least = minimum(least, select(eq(steps, floor(steps)), 0, size));
    }
    return Scalars{sum, least};
  });
  const Tensor norms = builder.generate({features}, [&](ArrayRef<Dim> at) {
    return cast(sqrt(sumAlong(builder, channels, F64,
                              [&](const Dim& channel) {
                                const Scalar sum = cast(sizes[0]({channel, at[0]}), F64);
                                return sum * sum;
                              })),
                F32);
  });
  return builder.generate({channels, features}, [&](ArrayRef<Dim> at) {
    const Scalar norm = norms({at[1]});
    // A feature whose weights are all zero has no error, and must not hold the others back.
    return select(eq(norm, 0), 1,
                  select((norm > kTinyWeights) & (norm < kHuge), sizes[1](at) / norm, 0));
  });
}

Scalar isTrusted(Tensor peaks, Tensor sums, const Dim& tile) {
  Builder& builder = peaks.builder();
  const int64_t limit = std::min(kTaps * peaks.dim(1).value() * 3 / 4, kHighestLimit);
  const Scalar norm = sqrt(sumAlong(builder, peaks.dim(1), F32, [&](const Dim& channel) {
    const Scalar peak = peaks({tile, channel});
    const Scalar size = select(eq(peak, 0), 0, maximum(peak, kTinyInput));
    return size * size;
  }));
  auto lower = [&](const Dim& feature, ArrayRef<Scalar> old) {
    return Scalars{minimum(old[0], sums({tile, sums.dim(1) - 1, feature}))};
  };
  const Scalar least = builder.loop(sums.dim(2), builder.literal(F32, INFINITY), lower)[0];
  return cast((norm <= least * limit) & (norm < kHuge), I64);
}

}  // namespace ingot::winograd_guard
