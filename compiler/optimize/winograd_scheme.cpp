#include "compiler/optimize/winograd_scheme.h"

namespace ingot {
namespace {

Scalar dot(ArrayRef<double> coefficients, ArrayRef<Scalar> x) {
  const double* unit = llvm::find(coefficients, 1.0);
  Scalar sum = unit == coefficients.end() ? Scalar() : x[unit - coefficients.begin()];
  for (auto [coefficient, term] : llvm::zip(coefficients, x)) {
    if (coefficient == 0 || &coefficient == unit) continue;
    sum = sum ? mulAdd(term, coefficient, sum) : term * coefficient;
  }
  return sum;
}

double magnitude(ArrayRef<double> coefficients) {
  double sum = 0;
  for (const double coefficient : coefficients) sum += std::abs(coefficient);
  return sum;
}

}  // namespace

WinogradScheme::Coefficients WinogradScheme::polynomial(size_t shift, double skipped) const {
  Coefficients result(inputs());
  result[shift] = 1;
  for (const double p : points)
    for (size_t i = result.size(); p != skipped && i-- > 0;)
      result[i] = (i >= 2 ? result[i - 2] : 0) - p * p * result[i];
  return result;
}

Scalars WinogradScheme::transformInput(ArrayRef<Scalar> x) const {
  Scalars result = {dot(polynomial(0), x)};
  for (const double p : points) {
    const Scalar odd = dot(polynomial(1, p), x), even = dot(polynomial(2, p), x);
    result.append({mulAdd(odd, p, even), mulAdd(odd, -p, even)});
  }
  result.push_back(dot(polynomial(1), x));
  return result;
}

std::vector<double> WinogradScheme::filterMatrix() const {
  std::vector<double> rows = {1, 0, 0};
  for (const double p : points) rows.insert(rows.end(), {1, p, p * p, 1, -p, p * p});
  rows.insert(rows.end(), {0, 0, 1});
  return rows;
}

WinogradScheme::Coefficients WinogradScheme::divisors() const {
  Coefficients result = {polynomial(0)[0]};
  for (const double p : points) {
    double divisor = 2 * p * p;
    for (const double other : points) divisor *= other == p ? 1 : p * p - other * other;
    result.append(2, divisor);
  }
  result.push_back(1);
  return result;
}

Scalars WinogradScheme::transformOutput(ArrayRef<Scalar> x) const {
  std::array<Scalars, 2> parts = {Scalars{x.front()}, Scalars{x.back()}};
  for (size_t i = 1; i + 1 < x.size(); i += 2) {
    parts[0].push_back(x[i] + x[i + 1]);
    parts[1].push_back(x[i] - x[i + 1]);
  }
  Scalars result;
  for (int64_t i = 0; i < outputs(); ++i) {
    Coefficients powers = {i == 0 || i + 1 == outputs() ? 1.0 : 0.0};
    for (const double p : points) powers.push_back(std::pow(p, i));
    result.push_back(dot(powers, parts[i % 2]));
  }
  return result;
}

std::array<double, 2> WinogradScheme::growth() const {
  double input = magnitude(polynomial(0)), filter = 1;
  for (const double p : points) {
    input = std::max(input, (1 + p) * magnitude(polynomial(1, p)));
    filter = std::max(filter, 1 + p + p * p);
  }
  return {input, filter};
}

}  // namespace ingot
