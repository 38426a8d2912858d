#include "tests/fuzz/data.h"

#include <cmath>

#include "compiler/builder/scalar.h"
#include "format/signature.h"
#include "reference/scalars.h"

namespace ingot::fuzz {
namespace {

double fraction(Dice& dice) { return static_cast<double>(dice.between(-9999, 9999)) / 10000; }

reference::Cell randomElement(const reference::Encoding& type, Contents contents, Dice& dice) {
  if (type.kind() == ElementKind::Bool) return type.fromBits(dice.bits());
  if (contents == Contents::Fractions) return type.fromDouble(fraction(dice));
  if (contents == Contents::SmallIntegers || dice.percent(40))
    return type.fromDouble(dice.between(type.kind() == ElementKind::Unsigned ? 0 : -3, 3));
  if (dice.percent(60)) return type.fromBits(dice.bits());
  return type.fromDouble(dice.oneOf<double>({INFINITY, -INFINITY, NAN, -0.0, -1, 0.5, -2.5}));
}

/// A list of floats, and the ways to make it hard. `largest` is their type's.
struct HardNumbers {
  std::vector<double> values;
  double largest;
  Dice& dice;

  double& any() { return values[dice.below(std::ssize(values))]; }
  double large() {
    return std::min(dice.oneOf<double>({300, 1e4, 1e6, 1e10, 1e20, largest}) * (1 - 0.1 / 3),
                    largest);
  }
  std::span<double> someRun() {
    const int64_t first = dice.below(std::ssize(values));
    return std::span(values).subspan(first, dice.between(1, std::ssize(values) - first));
  }

  void addNonFinite() {
    for (int64_t i = dice.between(1, 2); i > 0; --i)
      any() = dice.oneOf<double>({NAN, INFINITY, INFINITY, -INFINITY});
  }
  void addOutliers() {
    for (int64_t i = dice.between(1, 3); i > 0; --i) any() = dice.oneOf({1, -1}) * large();
  }
  void addOffset() {
    const double offset = std::min(dice.oneOf<double>({100, -1e4, 1e6}), largest / 2);
    for (double& x : values) x += offset;
  }
  void addRunOfZeros() { std::ranges::fill(someRun(), 0); }
  void addConstantRun() { std::ranges::fill(someRun(), fraction(dice) * dice.oneOf({1, 1000})); }
  void makeSparse() {
    for (double& x : values) x = dice.percent(85) ? 0 : x;
  }
  void makePositive() {
    for (double& x : values) x = std::abs(x);
  }
  void addCancellingPairs() {
    const double size = large();
    const int64_t gap = dice.oneOf<int64_t>({1, 1, 2, 8, std::ssize(values) / 2});
    for (int64_t i = dice.between(1, 4); i > 0 && gap < std::ssize(values); --i) {
      const int64_t first = dice.below(std::ssize(values) - gap);
      values[first] = size;
      values[first + gap] = -size;
    }
  }
  void rescaleRun() {
    const double scale = dice.percent(50) ? large() / 4 : 1 / large();
    for (double& x : someRun()) x *= scale;
  }
};

std::vector<double> hardNumbers(size_t count, ElementType type, Dice& dice) {
  HardNumbers numbers{std::vector<double>(count), largestFinite(type), dice};
  if (count == 0) return {};
  const bool whole = dice.percent(20);
  for (double& x : numbers.values)
    x = whole ? static_cast<double>(dice.between(-3, 3)) : fraction(dice);
  using Hard = HardNumbers;
  for (int64_t i = dice.between(1, 3); i > 0; --i)
    (numbers.*
     dice.oneOf({&Hard::addNonFinite, &Hard::addOutliers, &Hard::addOutliers, &Hard::addOffset,
                 &Hard::addRunOfZeros, &Hard::addConstantRun, &Hard::makeSparse,
                 &Hard::makePositive, &Hard::addCancellingPairs, &Hard::rescaleRun}))();
  return std::move(numbers.values);
}

}  // namespace

HostTensor randomTensor(ElementType type, std::vector<int64_t> shape, Contents contents,
                        Dice& dice) {
  std::vector<std::byte> bytes(denseByteSize(type, shape));
  const reference::Encoding part(realType(type));
  const size_t size = byteSize(part.type()), count = bytes.size() / size;
  std::vector<double> hard;
  if (contents == Contents::Hard) hard = hardNumbers(count, part.type(), dice);
  for (size_t i = 0; i < count; ++i)
    (hard.empty() ? randomElement(part, contents, dice) : part.fromDouble(hard[i]))
        .write(&bytes[i * size], size);
  return {type, std::move(shape), Bytes::holding(std::move(bytes))};
}

}  // namespace ingot::fuzz
