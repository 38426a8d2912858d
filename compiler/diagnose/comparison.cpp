// How far rounding alone can move an element depends on all that it went through. So where a device
// differs, the reference runs again with rounding noise, and each element may be off by a few times
// as much as the noise moves that same element. The runs go on until every difference is explained.
#include "compiler/diagnose/comparison.h"

#include <cfloat>

#include "compiler/builder/scalar.h"
#include "format/signature.h"

namespace ingot {
namespace {

using reference::Cell;

/// An element's tolerance, as a multiple of the furthest that noise has moved it.
constexpr double kMargin = 4;
/// A large model gets only this many runs, once they have taken kMostWork operations.
constexpr size_t kFewestRuns = 6;
constexpr int64_t kMostWork = 400'000'000;

/// The numbers in a tensor, two for each complex one.
class Numbers {
 public:
  explicit Numbers(const HostTensor& tensor)
      : type_(realType(tensor.type)), size_(byteSize(type_.type())), bytes_(tensor.bytes) {}

  bool areFloats() const { return type_.kind() == ElementKind::Float; }
  size_t count() const { return bytes_.size() / size_; }
  Cell cell(size_t i) const { return Cell::read(bytes_.data() + i * size_, size_); }
  double operator[](size_t i) const { return type_.toDouble(cell(i)); }

  /// Infinite between a finite number, an infinity and a NaN.
  double distance(const Numbers& other, size_t i) const {
    if (cell(i).low == other.cell(i).low) return 0;
    const double x = (*this)[i], y = other[i];
    if (!areFloats()) return std::max(std::abs(x - y), 1.0);
    if (std::isnan(x) && std::isnan(y)) return 0;
    return std::isfinite(x) && std::isfinite(y) ? std::abs(x - y) : INFINITY;
  }

 private:
  reference::Encoding type_;
  size_t size_;
  Bytes bytes_;
};

/// An element that differs by more than is explained so far.
struct Suspect {
  size_t index;
  double distance, tolerance;
};

/// With `lastDigits`, those of a float may differ, unless it is a small whole number.
std::vector<Suspect> findSuspects(const HostTensor& actual, const HostTensor& expected,
                                  bool lastDigits) {
  std::vector<Suspect> suspects;
  if (actual.bytes.text() == expected.bytes.text()) return suspects;
  const Numbers a(actual), b(expected);
  const ElementType type = realType(expected.type);
  const double epsilon = lastDigits && b.areFloats() ? decode(encode(1, type) + 1, type) - 1 : 0;
  for (size_t i = 0; i < b.count(); ++i) {
    const double distance = a.distance(b, i);
    if (distance == 0) continue;
    const double y = b[i], unit = std::abs(y) * epsilon;
    const bool mayBeRounded = std::isfinite(y) && (y != std::trunc(y) || unit > 1);
    const double tolerance = mayBeRounded ? unit * (isNarrowFloat(type) ? 1 : 4) : 0;
    if (distance > tolerance) suspects.push_back({i, distance, tolerance});
  }
  return suspects;
}

/// The least that any element moved. Infinite if none did.
double smallestStep(const Numbers& moved, const Numbers& expected) {
  double step = INFINITY;
  for (size_t i = 0; i < expected.count(); ++i)
    if (const double distance = moved.distance(expected, i); distance > 0)
      step = std::min(step, distance);
  return step;
}

std::optional<std::string> describeWorst(ArrayRef<Suspect> suspects, const HostTensor& actual,
                                         const HostTensor& expected) {
  if (suspects.empty()) return std::nullopt;
  const Suspect& worst = *std::ranges::max_element(
      suspects, {}, [](const Suspect& each) { return each.distance - each.tolerance; });
  const Shape shape(expected.shape.begin(), expected.shape.end());
  const Dim element = static_cast<int64_t>(worst.index / (isComplex(expected.type) ? 2 : 1));
  return fmt::format(
      "element {} of {} is {:.9g} and not {:.9g}: off by {:.3g}, where rounding explains {:.3g}",
      toString(delinearize(element, shape)), typeText(expected.type, expected.shape),
      Numbers(actual)[worst.index], Numbers(expected)[worst.index], worst.distance,
      worst.tolerance);
}

std::optional<std::string> compareShapes(const HostTensor& actual, const HostTensor& expected) {
  if (actual.shape == expected.shape && actual.bytes.size() == expected.bytes.size())
    return std::nullopt;
  return fmt::format("it is {} and not {}", typeText(actual.type, actual.shape),
                     typeText(expected.type, expected.shape));
}

}  // namespace

Comparison::Comparison(Reference reference, Options options)
    : reference_(std::move(reference)), options_(options), expected_(reference_(nullptr)) {}

const std::vector<HostTensor>* Comparison::noisyRun(size_t number) {
  if (number < noisy_.size()) return &noisy_[number];
  if (number >= (work_ > kMostWork ? kFewestRuns : options_.mostRuns)) return nullptr;
  reference::RoundingNoise noise(number, options_.flushes);
  try {
    noisy_.push_back(reference_(&noise));
  } catch (const Error&) {  // The noise moved an index out of range.
    noisy_.push_back(expected_);
  }
  work_ += noise.work();
  return &noisy_.back();
}

std::optional<std::string> Comparison::findDifference(size_t result, const HostTensor& actual) {
  const HostTensor& expected = expected_[result];
  if (auto difference = compareShapes(actual, expected)) return difference;
  std::vector<Suspect> suspects = findSuspects(actual, expected, true);
  const Numbers exact(expected);
  for (size_t number = 0; !suspects.empty(); ++number) {
    const std::vector<HostTensor>* run = noisyRun(number);
    if (!run) break;
    if ((*run)[result].shape != expected.shape) continue;
    const Numbers moved((*run)[result]);
    const double step = options_.quantizes ? smallestStep(moved, exact) : 0;
    for (Suspect& each : suspects)
      each.tolerance = std::max({each.tolerance, kMargin * moved.distance(exact, each.index),
                                 std::isfinite(step) ? kMargin * step : 0});
    std::erase_if(suspects, [](const Suspect& each) { return each.distance <= each.tolerance; });
  }
  return describeWorst(suspects, actual, expected);
}

std::optional<std::string> Comparison::findAnyDifference(size_t result,
                                                         const HostTensor& actual) const {
  const HostTensor& expected = expected_[result];
  if (auto difference = compareShapes(actual, expected)) return difference;
  std::vector<Suspect> suspects = findSuspects(actual, expected, false);
  const Numbers given(actual), right(expected);
  if (options_.flushes && right.areFloats() && !isNarrowFloat(realType(expected.type)))
    std::erase_if(suspects, [&](const Suspect& each) {
      const double leastNormal = realType(expected.type) == ElementType::F32 ? FLT_MIN : DBL_MIN;
      return given[each.index] == 0 && std::abs(right[each.index]) < leastNormal;
    });
  return describeWorst(suspects, actual, expected);
}

}  // namespace ingot
