#include "tools/values/compare.h"

#include <cmath>

#include "format/signature.h"
#include "tools/values/element.h"
#include "tools/values/text.h"

namespace ingot::tools {
namespace {

using format::Comparison;

bool equalValues(double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); }

bool near(double actual, double expected, double atol, double rtol) {
  return equalValues(actual, expected) ||
         (std::isfinite(actual) && std::isfinite(expected) &&
          std::abs(actual - expected) <= atol + rtol * std::abs(expected));
}

/// `matches` takes the index of a part.
template <typename Matches>
std::optional<std::string> firstDifference(const HostTensor& actual, const HostTensor& expected,
                                           Matches matches) {
  if (actual.type != expected.type || actual.shape != expected.shape)
    return fmt::format("metadata is {}; expected {}", typeText(actual.type, actual.shape),
                       typeText(expected.type, expected.shape));
  for (size_t part = 0, count = partCount(actual); part < count; ++part) {
    if (bitsAt(actual, part) == bitsAt(expected, part) || matches(part)) continue;
    const size_t element = isComplex(actual.type) ? part / 2 : part;
    return fmt::format("element at index {} ({}) does not match the expected ({})", element,
                       preciseText(actual, element), preciseText(expected, element));
  }
  return std::nullopt;
}

std::optional<std::string> violation(const format::AssertionT& assertion,
                                     std::span<const HostTensor> results) {
  const HostTensor& actual = results[assertion.actual];
  if (assertion.comparison == Comparison::True || assertion.comparison == Comparison::False) {
    const bool wanted = assertion.comparison == Comparison::True;
    for (size_t part = 0; part < partCount(actual); ++part)
      if ((numberAt(actual, part) != 0) != wanted)
        return fmt::format("element at index {} is not {}", part, wanted);
    return std::nullopt;
  }
  const HostTensor& expected = results[assertion.expected];
  const ElementType type = realType(actual.type);
  return firstDifference(actual, expected, [&](size_t part) {
    const double x = numberAt(actual, part), y = numberAt(expected, part);
    // Integers whose bits differ are not equal, even if they round to one double.
    if (!isFloat(type)) {
      const uint64_t a = integerAt(actual, part), b = integerAt(expected, part);
      const bool isLess =
          isSigned(type) ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
      return assertion.comparison == Comparison::Near &&
             static_cast<double>(isLess ? b - a : a - b) <=
                 assertion.atol + assertion.rtol * std::abs(y);
    }
    if (assertion.comparison == Comparison::Near) return near(x, y, assertion.atol, assertion.rtol);
    return equalValues(x, y) ||
           (assertion.comparison == Comparison::Ulps && std::isfinite(x) && std::isfinite(y) &&
            ulpDistance(type, bitsAt(actual, part), bitsAt(expected, part)) <= assertion.ulps);
  });
}

std::optional<double> thresholdFor(ElementType type, const Tolerances& tolerances) {
  if (tolerances.exact) return std::nullopt;
  if (type == ElementType::F16) return tolerances.f16;
  if (type == ElementType::BF16) return tolerances.bf16;
  if (type == ElementType::F32) return tolerances.f32;
  if (type == ElementType::F64) return tolerances.f64;
  return std::nullopt;
}

}  // namespace

std::optional<std::string> findMismatch(const HostTensor& actual, const HostTensor& expected,
                                        const Tolerances& tolerances) {
  const std::optional<double> threshold = thresholdFor(actual.type, tolerances);
  return firstDifference(actual, expected, [&](size_t part) {
    return threshold &&
           near(numberAt(actual, part), numberAt(expected, part), *threshold, tolerances.rtol);
  });
}

void checkAssertions(const format::SignatureT& signature, std::span<const HostTensor> results) {
  for (const auto& assertion : signature.assertions)
    if (const std::optional<std::string> problem = violation(*assertion, results))
      fail("{}: an assertion of '{}' failed: {}", assertion->location, signature.name, *problem);
}

}  // namespace ingot::tools
