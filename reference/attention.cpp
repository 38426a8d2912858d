// Runs `attention` one query at a time, by the formula.
#include "reference/rounding_noise.h"
#include "reference/tensor_ops.h"

namespace ingot::reference {
namespace {

using enum Primitive;

std::vector<double> numbersIn(const HostTensor& tensor) {
  const Encoding type(tensor.type);
  std::vector<double> numbers(tensor.bytes.size() / byteSize(tensor.type));
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = type.toDouble(elementAt(tensor, static_cast<int64_t>(i)));
  return numbers;
}

/// Numbers of one float type, which are rounded after each operation.
struct Arithmetic {
  Encoding type;
  RoundingNoise* noise;

  double apply(Primitive primitive, double x, double y = 0) const {
    const Operation operation{primitive, type, type};
    const Cell a = type.fromDouble(x), b = type.fromDouble(y);
    return type.toDouble(noise ? noise->apply(operation, a, b, a) : operation(a, b, a));
  }

  /// The sum over i below `count` of the products of the pairs that `factors` gives.
  Cell dot(int64_t count, auto factors) const {
    Terms terms;
    for (int64_t i = 0; i < count; ++i) {
      const auto [a, b] = factors(i);
      if (noise)
        terms += noise->product(a, b, type);
      else
        terms.sum += a * b;
    }
    return noise ? noise->total(terms, type) : type.fromDouble(terms.sum.value());
  }

  void softmax(std::vector<double>& row, ir::ZeroedRows zeroed) const {
    double largest = -INFINITY;
    for (const double score : row) largest = apply(Max, largest, score);
    if (zeroed == ir::ZeroedRows::All ? !std::isfinite(largest)
                                      : zeroed == ir::ZeroedRows::Masked && largest == -INFINITY)
      return llvm::fill(row, 0);
    for (double& x : row) x = apply(Exp, apply(Sub, x, largest));
    const Cell total = dot(std::ssize(row), [&](int64_t i) { return std::pair(row[i], 1.0); });
    const double share = apply(Div, 1, type.toDouble(total));
    for (double& x : row) x = apply(Mul, x, share);
  }
};

}  // namespace

HostTensor evaluate(ir::AttentionOp op, const Environment& environment) {
  const NewTensor result = environment.allocate(op);
  Cursor cursor(environment.symbols, environment.symbols.evaluate(ir::scoreShapeOf(op)));
  if (cursor.isEmpty()) return result.tensor;
  const size_t keyAxis = cursor.domain().size() - 1;
  const int64_t keys = cursor.domain()[keyAxis], queries = cursor.domain()[keyAxis - 1];
  const int64_t depth = environment[op.getKey()].shape.back();
  const int64_t features = result.tensor.shape.back();
  const std::vector<double> query = numbersIn(environment[op.getQuery()]),
                            key = numbersIn(environment[op.getKey()]),
                            value = numbersIn(environment[op.getValue()]);
  const Arithmetic arithmetic{Encoding(result.tensor.type), environment.noise};
  const ScalarFunction scoreOf = functionOf(op.getScore(), environment, cursor);
  std::vector<Formula> guards;
  for (const Dim& guard : op.getGuards()) guards.emplace_back(guard, cursor);
  const bool leavesOutMasked = environment.noise && environment.noise->takesOther();

  std::vector<double> weights(keys);
  std::vector<bool> isMasked(keys);
  int64_t row = 0;
  for (bool more = true; more; more = cursor.advance(keyAxis), ++row) {
    const int64_t firstKey = row / queries * keys;
    for (int64_t n = 0; n < keys; ++n) {
      cursor.axis(keyAxis) = n;
      isMasked[n] = llvm::any_of(guards, [](const Formula& guard) { return guard() < 0; });
      auto factors = [&](int64_t d) {
        return std::pair(query[row * depth + d], key[(firstKey + n) * depth + d]);
      };
      weights[n] = isMasked[n]
                       ? -INFINITY
                       : arithmetic.type.toDouble(scoreOf(arithmetic.dot(depth, factors))[0]);
    }
    arithmetic.softmax(weights, op.getZeroedRows());
    if (const std::optional<ElementType> narrow = ir::weightTypeOf(op); narrow && environment.noise)
      for (double& weight : weights) weight = environment.noise->narrowedWeight(weight, *narrow);
    for (int64_t f = 0; f < features; ++f)
      result.set(row * features + f, arithmetic.dot(keys, [&](int64_t n) {
        const bool isLeftOut = leavesOutMasked && isMasked[n];
        return std::pair(weights[n], isLeftOut ? 0 : value[(firstKey + n) * features + f]);
      }));
  }
  return result.tensor;
}

}  // namespace ingot::reference
