#include "reference/rounding_noise.h"

#include <bit>
#include <limits>

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/xxhash.h>

namespace ingot::reference {
namespace {

using enum Primitive;

/// The most terms that a device is taken to add one after another. Equal terms all round the same
/// way, so that such a run drifts in proportion to its length.
constexpr double kSerialTerms = 2048;
/// From here on, erf, tanh and their kin must be at their limits, in f64 too.
constexpr double kSaturation = 40;
/// In one of this many runs, each sum that is smaller than its error comes out as zero.
constexpr uint64_t kRunsPerCancellation = 5;

struct Format {
  double epsilon, smallest, largest;

  template <typename T>
  static Format of() {
    using Limits = std::numeric_limits<T>;
    return {Limits::epsilon(), Limits::denorm_min(), Limits::max()};
  }
  static Format of(const Encoding& type) { return type.bits() == 32 ? of<float>() : of<double>(); }
};

bool isWide(const Encoding& type) { return type.kind() == ElementKind::Float && type.bits() >= 32; }

/// In units of the type's epsilon. Zero for an operation that has only one right result.
double allowedError(Primitive primitive) {
  if (isTranscendental(primitive)) return 10;
  if (primitive == Div || primitive == Sqrt) return 3;
  return llvm::is_contained({Add, Sub, Mul, MulAdd}, primitive) ? 1 : 0;
}

/// `result` is the operation's in f64, and `first` its first operand.
bool isExact(const Operation& operation, double first, double result) {
  if (isTranscendental(operation.primitive)) {
    const bool saturates = llvm::is_contained({Erf, Erfc, Tanh, Expm1}, operation.primitive);
    return result == std::trunc(result) && std::abs(result) <= 2 &&
           (first == 0 || (saturates && std::abs(first) >= kSaturation));
  }
  // An f64 has no wider type to show what it lost, but one with so few digits has lost none.
  const int spareBits = operation.to.bits() == 32 ? 29 : 20;
  return std::countr_zero(std::bit_cast<uint64_t>(result)) >= spareBits &&
         operation.to.toDouble(operation.to.fromDouble(result)) == result;
}

}  // namespace

RoundingNoise::RoundingNoise(uint64_t seed, bool flushes)
    : seed_(seed), isCoherent_(seed % 2 == 1), flushes_(flushes && seed / 2 % 2 == 1) {}

double RoundingNoise::fusedProduct(double a, double b) {
  const double rounded = a * b;
  if (!std::isfinite(a) || !std::isfinite(b)) return rounded;
  if (std::isinf(rounded)) return std::copysign(std::numeric_limits<double>::max(), rounded);
  const bool onlySeemsWhole = rounded == std::trunc(rounded) && std::fma(a, b, -rounded) != 0;
  return onlySeemsWhole ? std::nextafter(rounded, 0.0) : rounded;
}

double RoundingNoise::draw(double result) {
  const std::array key = {seed_, isCoherent_ ? std::bit_cast<uint64_t>(result) : ++draws_};
  const uint64_t bits = llvm::xxh3_64bits(std::bit_cast<std::array<uint8_t, sizeof(key)>>(key));
  return (bits % 2 == 0 ? 1 : -1) * (0.5 + static_cast<double>(bits >> 32) * 0x1p-33);
}

Cell RoundingNoise::apply(const Operation& operation, Cell a, Cell b, Cell c) {
  ++work_;
  const Encoding& type = operation.from;
  if (!isWide(type) || llvm::is_contained({Bitcast, MakeComplex}, operation.primitive))
    return operation(a, b, c);
  auto valueOf = [&](Cell cell) { return flushed(type.toDouble(cell), type); };
  const double x = valueOf(a), y = valueOf(b), z = valueOf(c);
  const double error = allowedError(operation.primitive);
  if (error == 0) return operation(type.fromDouble(x), type.fromDouble(y), type.fromDouble(z));

  const Encoding f64(ElementType::F64);
  double result = f64.toDouble(Operation{operation.primitive, f64, f64}(
      f64.fromDouble(x), f64.fromDouble(y), f64.fromDouble(z)));
  const double share = draw(result);
  if (operation.primitive == MulAdd && share > 0)  // It may round twice.
    result = type.toDouble(type.fromDouble(x * y)) + z;
  const Format format = Format::of(type);
  if (std::isfinite(result) && result != 0 && !isExact(operation, x, result)) {
    const double unit =
        std::max(std::abs(result) * format.epsilon, std::min(std::abs(result), format.smallest));
    result += share * error * unit;
  }
  return type.fromDouble(flushed(result, type));
}

double RoundingNoise::narrowedWeight(double weight, ElementType type) {
  if (!flushes_ || weight == 0 || weight == 1) return weight;
  // Half of the last place. An f16 weight is scaled up first, and is subnormal from 2^-28 down.
  const double error =
      type == ElementType::F16 ? std::max(weight * 0x1p-11, 0x1p-39) : weight * 0x1p-8;
  return std::max(weight + draw(weight) * error, 0.0);
}

Cell RoundingNoise::total(const Terms& terms, const Encoding& type) {
  work_ += 1 + terms.count / 16;
  const Format format = Format::of(type);
  const double sum = terms.sum.value(), share = draw(sum);
  if (terms.size >= format.largest) {
    // In some order the finite terms overflow, either way or both, and in another they may not.
    constexpr std::array<double, 4> kOutcomes = {1, INFINITY, -INFINITY, NAN};
    return type.fromDouble(
        kOutcomes[(isCoherent_ ? seed_ / 2 : draws_ + seed_ / 2) % kOutcomes.size()]);
  }
  if (!std::isfinite(sum) || (terms.areWhole && terms.size * format.epsilon <= 2))
    return type.fromDouble(sum);
  const auto count = static_cast<double>(terms.count);
  const double scatter = format.epsilon * terms.size * (2 + std::sqrt(count) / 2);
  const double drift =
      format.epsilon * std::max(std::abs(sum), terms.largest) * std::min(count, kSerialTerms) / 8;
  const double underflow = std::min(count * format.smallest, 2 * terms.size);
  const double error = scatter + drift + underflow;
  // Where large terms cancel they may swallow any of the others, which leaves a sum that is far
  // smaller than the error. What follows may saturate for the one and not for the other.
  if (error > std::abs(sum) && seed_ % kRunsPerCancellation == kRunsPerCancellation - 1)
    return type.fromDouble(0);
  return type.fromDouble(flushed(sum + share * error, type));
}

}  // namespace ingot::reference
