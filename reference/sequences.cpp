// Runs the ops that work along one axis: `sort`, `top_k`, `scan` and `fft`.
#include <complex>
#include <numbers>
#include <numeric>

#include "compiler/ir/rewriting.h"
#include "reference/rounding_noise.h"
#include "reference/tensor_ops.h"

namespace ingot::reference {
namespace {

/// The lines of a tensor along one axis.
struct Lines {
  Lines(ArrayRef<int64_t> shape, size_t axis) : length(shape[axis]) {
    for (const int64_t size : shape.drop_front(axis + 1)) stride *= size;
    count = length == 0 ? 0 : stride;
    for (const int64_t size : shape.take_front(axis)) count *= size;
  }

  int64_t position(int64_t line, int64_t i) const {
    return (line / stride * length + i) * stride + line % stride;
  }

  int64_t length, stride = 1, count;
};

/// Gives `result` the first indices of each line in order. `precedes` takes two positions. It need
/// not be an order, as `<` is none with NaNs, so the runs are merged as a kernel merges them.
HostTensor orderLines(const NewTensor& result, const Lines& lines, size_t axis,
                      function_ref<bool(int64_t, int64_t)> precedes) {
  const Lines kept(result.tensor.shape, axis);
  std::vector<int64_t> order(lines.length), merged(lines.length);
  for (int64_t line = 0; line < kept.count; ++line) {
    std::iota(order.begin(), order.end(), 0);
    auto from = [&](int64_t i) { return order.begin() + std::min(i, lines.length); };
    auto isBefore = [&](int64_t i, int64_t j) {
      return precedes(lines.position(line, i), lines.position(line, j));
    };
    for (int64_t run = 1; run < lines.length; run *= 2, order.swap(merged))
      for (int64_t i = 0; i < lines.length; i += 2 * run)
        std::merge(from(i), from(i + run), from(i + run), from(i + 2 * run), merged.begin() + i,
                   isBefore);
    for (int64_t i = 0; i < kept.length; ++i)
      result.set(kept.position(line, i), {static_cast<uint64_t>(order[i])});
  }
  return result.tensor;
}

using Complex = std::complex<double>;

/// Cooley and Tukey's, by the least factor. `roots` are those of a multiple of the length.
std::vector<Complex> transform(const std::vector<Complex>& x, ArrayRef<Complex> roots) {
  const size_t n = x.size();
  if (n == 1) return x;
  size_t radix = 2;
  while (n % radix != 0) ++radix;
  const size_t rest = n / radix;
  std::vector<std::array<PreciseSum, 2>> sums(n);
  for (size_t j = 0; j < radix; ++j) {
    std::vector<Complex> part(rest);
    for (size_t i = 0; i < rest; ++i) part[i] = x[i * radix + j];
    part = transform(part, roots);
    for (size_t k = 0; k < n; ++k) {
      const Complex term = part[k % rest] * roots[j * k % n * (roots.size() / n)];
      sums[k][0] += term.real();
      sums[k][1] += term.imag();
    }
  }
  std::vector<Complex> result;
  for (const auto& [real, imaginary] : sums) result.emplace_back(real.value(), imaginary.value());
  return result;
}

}  // namespace

HostTensor evaluate(ir::SortOp op, const Environment& environment) {
  const std::vector<HostTensor> inputs = environment[op.getInputs()];
  Cursor cursor(environment.symbols, {});
  const ScalarFunction precedes = functionOf(op.getPrecedes(), environment, cursor);
  return orderLines(environment.allocate(op), {inputs[0].shape, op.getAxis()}, op.getAxis(),
                    [&](int64_t first, int64_t second) {
                      llvm::SmallVector<Cell> elements;
                      for (const int64_t position : {first, second})
                        for (const HostTensor& x : inputs)
                          elements.push_back(elementAt(x, position));
                      return precedes(elements)[0].low != 0;
                    });
}

HostTensor evaluate(ir::TopKOp op, const Environment& environment) {
  const HostTensor& x = environment[op.getInput()];
  const Encoding type(x.type);
  const bool largest = op.getLargest();
  auto precedes = [&](int64_t first, int64_t second) {
    const Cell a = elementAt(x, largest ? second : first),
               b = elementAt(x, largest ? first : second);
    if (isSigned(x.type)) return type.signExtended(a) < type.signExtended(b);
    if (!isFloat(x.type)) return type.zeroExtended(a) < type.zeroExtended(b);
    const double p = type.toDouble(a), q = type.toDouble(b);
    return p < q || (std::isnan(q) && !std::isnan(p));
  };
  return orderLines(environment.allocate(op), {x.shape, op.getAxis()}, op.getAxis(), precedes);
}

std::vector<HostTensor> evaluate(ir::ScanOp op, const Environment& environment) {
  std::vector<NewTensor> results;
  for (mlir::Value input : op.getInputs()) results.push_back(copyOf(environment[input]));
  const Lines lines(results[0].tensor.shape, op.getAxis());
  Cursor cursor(environment.symbols, {});
  const ScalarFunction combine = functionOf(op.getCombiner(), environment, cursor);
  const bool reverse = op.getReverse();
  const Encoding type(results[0].tensor.type);
  const bool mayReorder = environment.noise && environment.noise->takesOther() &&
                          isFloat(results[0].tensor.type) && ir::combinerOf(op) == Primitive::Add;
  for (int64_t line = 0; line < lines.count; ++line) {
    auto at = [&](int64_t i) { return lines.position(line, reverse ? lines.length - 1 - i : i); };
    if (mayReorder) {
      Terms terms{.sum = {-0.0}};
      for (int64_t i = 0; i < lines.length; ++i) {
        terms +=
            environment.noise->product(type.toDouble(elementAt(results[0].tensor, at(i))), 1, type);
        if (i > 0) results[0].set(at(i), environment.noise->total(terms, type));
      }
      continue;
    }
    for (int64_t i = 1; i < lines.length; ++i) {
      llvm::SmallVector<Cell> operands;
      for (const int64_t position : {at(i - 1), at(i)})
        for (const NewTensor& x : results) operands.push_back(elementAt(x.tensor, position));
      for (auto [result, element] : llvm::zip(results, combine(operands)))
        result.set(at(i), element);
    }
  }
  return finish(results);
}

HostTensor evaluate(ir::FftOp op, const Environment& environment) {
  // Each term goes through several products with roots of unity, which are rounded themselves.
  constexpr double kRoundingsOfATerm = 4;
  NewTensor result = copyOf(environment[op.getInput()]);
  const int64_t n = result.tensor.shape.back();
  const Lines lines(result.tensor.shape, result.tensor.shape.size() - 1);
  const ElementType complex = std::exchange(result.tensor.type, realType(result.tensor.type));
  const Encoding part(result.tensor.type);
  std::vector<Complex> roots, x(n);
  for (int64_t i = 0; i < n; ++i) {
    const double turns = static_cast<double>(2 * i > n ? i - n : i) / static_cast<double>(n);
    roots.push_back(std::polar(1.0, (op.getInverse() ? 2 : -2) * std::numbers::pi * turns));
  }
  for (int64_t line = 0; line < lines.count; ++line) {
    auto partAt = [&](int64_t i) { return part.toDouble(elementAt(result.tensor, i)); };
    Terms terms{.count = n, .areWhole = false};
    for (int64_t i = 0, at = 2 * line * n; i < n; ++i, at += 2) {
      x[i] = {partAt(at), partAt(at + 1)};
      const double size = std::abs(x[i].real()) + std::abs(x[i].imag());
      terms.size += std::isnan(size) ? INFINITY : kRoundingsOfATerm * size;
    }
    int64_t at = 2 * line * n;
    for (const Complex& sum : transform(x, roots))
      for (const double value : {sum.real(), sum.imag()}) {
        terms.sum = {value};
        result.set(at++, environment.noise ? environment.noise->total(terms, part)
                                           : part.fromDouble(value));
      }
  }
  result.tensor.type = complex;
  return result.tensor;
}

}  // namespace ingot::reference
