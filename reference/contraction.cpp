// Runs `contract`. Floats are summed with more digits than they have. For speed, one axis along
// which the elements are evenly spaced is taken a whole row at a time, with the indices checked at
// both ends.
#include "reference/rounding_noise.h"
#include "reference/tensor_ops.h"

namespace ingot::reference {
namespace {

/// Evenly spaced elements.
struct Row {
  int64_t start, stride;
};
using Rows = std::array<Row, 3>;

/// Whether `axis` is in no operator, and in no term twice.
bool isLinearIn(const Dim& index, const Dim& axis) {
  return llvm::all_of(index.terms(), [&](const Term& term) {
    int degree = 0;
    for (const auto& factor : term.factors)
      if (toDim(factor).dependsOn(axis)) degree += factor->isLeaf() ? 1 : 2;
    return degree <= 1;
  });
}

class Contraction {
 public:
  Contraction(ir::ContractOp op, const Environment& environment, Cursor& cursor)
      : lhs_(environment[op.getLhs()]),
        rhs_(environment[op.getRhs()]),
        cursor_(cursor),
        addresses_{Address(lhs_.shape, op.getLhsIndices(), cursor),
                   Address(rhs_.shape, op.getRhsIndices(), cursor),
                   Address(environment.shapeOf(op), axesOf(ir::shapeOf(op)), cursor)} {
    double leastCost = INFINITY;
    for (size_t position = 0; position < cursor.domain().size(); ++position) {
      const int64_t length = cursor.domain()[position];
      auto isLinear = [&](const Dim& index) {
        return isLinearIn(index, Dim::axis(position, length));
      };
      if (length == 1 || !llvm::all_of(op.getLhsIndices(), isLinear) ||
          !llvm::all_of(op.getRhsIndices(), isLinear))
        continue;
      // Roughly in nanoseconds for each product: finding a row, and missing the cache.
      double cost = 100.0 / static_cast<double>(length);
      for (const Row& row : rowsAlong(position)) cost += std::abs(row.stride) > 8 ? 3 : 0;
      if (cost < leastCost) leastCost = cost, inner_ = position;
    }
  }

  /// Integers wrap, so their signs make no difference.
  template <typename Element>
  void runOnIntegers(const NewTensor& result) {
    const Encoding type(result.tensor.type);
    run<Element, uint64_t>(
        result, [](uint64_t a, uint64_t b) { return a * b; },
        [&](uint64_t sum) { return type.fromBits(sum); });
  }

  template <typename Element>
  void runOnFloats(const NewTensor& result, RoundingNoise* noise) {
    const Encoding type(result.tensor.type);
    if (noise)
      run<Element, Terms>(
          result, [&](double a, double b) { return noise->product(a, b, type); },
          [&](const Terms& terms) { return noise->total(terms, type); });
    else if (type.bits() == 64)
      run<Element, PreciseSum>(
          result, [](double a, double b) { return a * b; },
          [&](const PreciseSum& sum) { return type.fromDouble(sum.value()); });
    else
      run<Element, double>(
          result, [](double a, double b) { return a * b; },
          [&](double sum) { return type.fromDouble(sum); });
  }

 private:
  static constexpr size_t kNoAxis = -1;

  template <typename Element, typename Sum>
  void run(const NewTensor& result, auto multiply, auto finish) {
    std::vector<Sum> sums(result.tensor.bytes.size() / sizeof(Element));
    const int64_t length = inner_ == kNoAxis ? 1 : cursor_.domain()[inner_];
    const std::byte *left = lhs_.bytes.data(), *right = rhs_.bytes.data();
    auto read = [](const std::byte* data, Row row, int64_t i) {
      Element element;
      std::memcpy(&element, data + (row.start + i * row.stride) * sizeof(Element), sizeof(Element));
      return element;
    };
    for (bool more = true; more; more = cursor_.advance(inner_)) {
      const auto [lhs, rhs, out] = rowsAlong(inner_);
      if (out.stride == 0) {
        Sum sum = sums[out.start];
        for (int64_t i = 0; i < length; ++i)
          sum += multiply(read(left, lhs, i), read(right, rhs, i));
        sums[out.start] = sum;
      } else {
        for (int64_t i = 0; i < length; ++i)
          sums[out.start + i * out.stride] += multiply(read(left, lhs, i), read(right, rhs, i));
      }
    }
    for (auto [i, sum] : llvm::enumerate(sums))
      finish(sum).write(result.data + i * sizeof(Element), sizeof(Element));
  }

  /// Of lhs, rhs and the result, through the cursor's point.
  Rows rowsAlong(size_t position) {
    Rows rows{};
    for (size_t i = 0; i < rows.size(); ++i) rows[i].start = addresses_[i]();
    if (position == kNoAxis) return rows;
    const int64_t last = cursor_.axis(position) = cursor_.domain()[position] - 1;
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i].stride = (addresses_[i]() - rows[i].start) / last;
    cursor_.axis(position) = 0;
    return rows;
  }

  const HostTensor& lhs_;
  const HostTensor& rhs_;
  Cursor& cursor_;
  std::array<Address, 3> addresses_;
  size_t inner_ = kNoAxis;
};

}  // namespace

HostTensor evaluate(ir::ContractOp op, const Environment& environment) {
  const NewTensor result = environment.allocate(op);
  std::vector<int64_t> domain = result.tensor.shape;
  llvm::append_range(domain, environment.symbols.evaluate(op.getReduction()));
  Cursor cursor(environment.symbols, domain);
  if (cursor.isEmpty()) return result.tensor;
  Contraction contraction(op, environment, cursor);
  const ElementType type = result.tensor.type;
  if (type == ElementType::F32)
    contraction.runOnFloats<float>(result, environment.noise);
  else if (type == ElementType::F64)
    contraction.runOnFloats<double>(result, environment.noise);
  else if (!isInteger(type))
    fail("internal error: a contraction has the type {}", nameOf(type));
  else if (byteSize(type) == 1)
    contraction.runOnIntegers<uint8_t>(result);
  else if (byteSize(type) == 2)
    contraction.runOnIntegers<uint16_t>(result);
  else if (byteSize(type) == 4)
    contraction.runOnIntegers<uint32_t>(result);
  else
    contraction.runOnIntegers<uint64_t>(result);
  return result.tensor;
}

}  // namespace ingot::reference
