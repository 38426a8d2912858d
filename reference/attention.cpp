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

HostTensor evaluate(ir::PagedAttentionOp op, const Environment& environment) {
  const NewTensor result = environment.allocate(op);
  const std::vector<int64_t>&shape = result.tensor.shape, &pool = environment[op.getKeys()].shape;
  const int64_t heads = shape[1], group = shape[2], queries = shape[3], features = shape[4];
  const int64_t depth = pool[2], slots = pool[3], width = environment[op.getTable()].shape[1];
  std::vector<std::vector<double>> operands;
  for (const mlir::Value operand : op.getOperands())
    operands.push_back(numbersIn(environment[operand]));
  const std::vector<double>&query = operands[0], &keys = operands[1], &values = operands[2],
        &table = operands[3], &lengths = operands[4];
  const Arithmetic arithmetic{Encoding(ElementType::F32), environment.noise};
  Cursor cursor(environment.symbols, {});
  const ScalarFunction scoreOf = functionOf(op.getScore(), environment, cursor);
  // As in plain attention, a value that only other queries see may be multiplied by a weight of 0.
  const bool leavesOutMasked = environment.noise && environment.noise->takesOther();

  for (int64_t row = 0; features > 0 && row < shape[0] * heads * group * queries; ++row) {
    const int64_t text = row / (heads * group * queries), head = row / (group * queries) % heads;
    if (lengths[text] < static_cast<double>(queries) ||
        lengths[text] > static_cast<double>(width * slots))
      fail("an index is out of range");
    const auto length = static_cast<int64_t>(lengths[text]);
    auto firstSeenBy = [&](int64_t position) {
      return op.getWindow() > 0 ? std::max<int64_t>(position + 1 - op.getWindow(), 0) : 0;
    };
    const int64_t own = length - queries + row % queries, first = firstSeenBy(own);
    const int64_t begin = leavesOutMasked ? first : firstSeenBy(length - queries) / slots * slots;
    const int64_t end = leavesOutMasked ? own + 1 : length;
    // Of a page and a head, among all of them.
    auto sheetOf = [&](int64_t position) {
      const double page = table[text * width + position / slots];
      if (page < 0 || page >= static_cast<double>(pool[0])) fail("an index is out of range");
      return static_cast<int64_t>(page) * heads + head;
    };
    auto scaled = [&](double code, size_t side, int64_t position) {
      if (op.getScales().empty()) return code;
      return arithmetic.apply(Mul, code,
                              operands[5 + side][sheetOf(position) * slots + position % slots]);
    };
    std::vector<double> weights(end - begin, -INFINITY);
    for (int64_t n = first; n <= own; ++n)
      weights[n - begin] = arithmetic.type.toDouble(scoreOf(arithmetic.dot(depth, [&](int64_t d) {
        return std::pair(query[row * depth + d],
                         scaled(keys[(sheetOf(n) * depth + d) * slots + n % slots], 0, n));
      }))[0]);
    arithmetic.softmax(weights, ir::ZeroedRows::Masked);
    for (int64_t f = 0; f < features; ++f)
      result.set(row * features + f, arithmetic.dot(end - begin, [&](int64_t i) {
        const int64_t n = begin + i;
        return std::pair(weights[i],
                         scaled(values[(sheetOf(n) * slots + n % slots) * features + f], 1, n));
      }));
  }
  return result.tensor;
}

}  // namespace ingot::reference
