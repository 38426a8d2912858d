#include "compiler/builder/evaluate.h"

#include "compiler/builder/symbolic_elements.h"
#include "compiler/builder/views.h"
#include "reference/interpreter.h"

namespace ingot {
namespace {

using reference::Cell;
using reference::Encoding;

/// A tensor with more elements than this is data, and no list of sizes.
constexpr int64_t kSmall = 1024;

bool isSmall(Tensor x) { return isStatic(x.shape()) && x.count().value() <= kSmall; }
bool isIntegral(ElementType type) { return isInteger(type) || type == ElementType::Bool; }

/// For a tensor such as the static part of a shape, which comes from a tensor that is not constant.
std::optional<HostTensor> constantElementByElement(Tensor x) {
  if (!isSmall(x)) return std::nullopt;
  const size_t size = byteSize(x.type()), count = x.count().value();
  std::vector<std::byte> bytes(count * size);
  SymbolicElements elements;
  for (size_t i = 0; i < count; ++i) {
    const std::optional<Cell> cell =
        elements.constant(x.value(), delinearize(static_cast<int64_t>(i), x.shape()));
    if (!cell) return std::nullopt;
    cell->write(&bytes[i * size], size);
  }
  HostTensor result{x.type(), {}, Bytes::holding(std::move(bytes))};
  for (const Dim& dim : x.shape()) result.shape.push_back(dim.value());
  return result;
}

template <typename T, typename Convert>
std::optional<std::vector<T>> constantElements(Tensor x, Convert convert) {
  const std::optional<HostTensor> value = constantValue(x);
  if (!value) return std::nullopt;
  const size_t size = byteSize(x.type());
  std::vector<T> elements;
  for (size_t offset = 0; offset < value->bytes.size(); offset += size)
    elements.push_back(convert(Cell::read(value->bytes.data() + offset, size)));
  return elements;
}

/// The symbols that an earlier `measure`, which is sure to have run, gave to the elements of `x`.
std::optional<Shape> measuredBefore(Tensor x, Interval range) {
  mlir::Block* here = x.builder().tensorOps().getInsertionBlock();
  for (mlir::Operation* user : x.value().getUsers()) {
    auto measure = mlir::dyn_cast<ir::MeasureOp>(user);
    if (!measure || user->getBlock() != here) continue;
    if (llvm::all_of(measure.getSymbols(), [&](const Dim& symbol) {
          return rangeOf(symbol).low >= range.low && rangeOf(symbol).high <= range.high;
        }))
      return Shape(measure.getSymbols());
  }
  return std::nullopt;
}

}  // namespace

std::optional<HostTensor> constantValue(Tensor x) {
  std::optional<HostTensor> value = reference::evaluateConstant(x.value());
  return value ? value : constantElementByElement(x);
}

std::optional<std::vector<int64_t>> constantIntegers(Tensor x) {
  if (!isIntegral(x.type())) return std::nullopt;
  const Encoding type(x.type());
  return constantElements<int64_t>(x, [&](Cell cell) { return type.toInteger(cell); });
}

std::optional<std::vector<double>> constantReals(Tensor x) {
  if (isComplex(x.type())) return std::nullopt;
  const Encoding type(x.type());
  return constantElements<double>(x, [&](Cell cell) { return type.toDouble(cell); });
}

std::optional<Shape> knownDims(Tensor x) {
  if (!isIntegral(x.type()) || !isSmall(x)) return std::nullopt;
  SymbolicElements elements;
  Shape dims;
  for (int64_t i = 0, count = x.count().value(); i < count; ++i) {
    const std::optional<Dim> dim = elements.dim(x.value(), delinearize(i, x.shape()));
    if (!dim) return std::nullopt;
    dims.push_back(*dim);
  }
  elements.requireAssumptions(x.builder());
  return dims;
}

Shape toDims(Tensor x, Interval range) {
  if (!isIntegral(x.type()))
    fail("sizes and positions must be integers, but these are {}", nameOf(x.type()));
  if (!isStatic(x.shape()))
    fail("a list of sizes or positions must have a fixed length, but has the shape {}",
         toString(x.shape()));
  const int64_t count = x.count().value();
  if (!isSmall(x)) {
    if (const auto integers = constantIntegers(x)) return {integers->begin(), integers->end()};
    fail("a list of sizes or positions has {} elements; the limit is {}", count, kSmall);
  }

  SymbolicElements elements(/*areSizes=*/true);
  Shape dims(count);
  std::vector<int64_t> unknown;
  for (int64_t i = 0; i < count; ++i) {
    if (const std::optional<Dim> dim = elements.dim(x.value(), delinearize(i, x.shape())))
      dims[i] = *dim;
    else
      unknown.push_back(i);
  }
  Builder& builder = x.builder();
  elements.requireAssumptions(builder);
  if (unknown.empty()) return dims;
  if (unknown.size() == dims.size()) {
    const std::optional<Shape> earlier = measuredBefore(x, range);
    return earlier ? *earlier : builder.measure(x, range);
  }
  const Tensor flat = reshape(x, {count});
  Tensors pieces;
  for (int64_t i : unknown) pieces.push_back(slice(flat, 0, i, 1));
  for (auto [i, symbol] : llvm::zip(unknown, builder.measure(concat(pieces, 0), range)))
    dims[i] = symbol;
  return dims;
}

Dim toDim(Tensor x, Interval range) {
  if (x.count().isConstant() && x.count() != 1)
    fail("expected one number, but the shape is {}", toString(x.shape()));
  return toDims(isStatic(x.shape()) ? x : reshape(x, {}), range)[0];
}

}  // namespace ingot
