#include "compiler/builder/symbolic_elements.h"

#include <llvm/ADT/ScopeExit.h>

#include "compiler/ir/size_cases.h"
#include "reference/interpreter.h"

namespace ingot {
namespace {

using reference::Cell;
using reference::Encoding;
using Known = SymbolicElements::Known;

// Beyond these, an element is left for run time.
constexpr unsigned kMaxDepth = 256;
constexpr int64_t kMaxTrips = 256;
constexpr int64_t kMaxSteps = 200'000;
constexpr size_t kMaxTerms = 64, kMaxOperators = 256;

bool isIntegral(ElementType type) { return isInteger(type) || type == ElementType::Bool; }

std::optional<Dim> asDim(const Known& known, ElementType type) {
  if (const auto* dim = std::get_if<Dim>(&known)) return *dim;
  const auto* cell = std::get_if<Cell>(&known);
  if (!cell || !isIntegral(type)) return std::nullopt;
  const int64_t value = Encoding(type).toInteger(*cell);
  return value < 0 && isUnsigned(type) ? std::nullopt : std::optional<Dim>(value);
}

/// Within 62 bits, so that a Dim can be compared with either end.
Interval valuesOf(ElementType type) {
  const unsigned digits = std::min(bitWidth(type) - (isSigned(type) ? 1 : 0), 62U);
  const auto high = static_cast<int64_t>((uint64_t{1} << digits) - 1);
  return {isSigned(type) ? -high - 1 : 0, high};
}

bool fits(Interval range, ElementType type) {
  return range.low >= valuesOf(type).low && range.high <= valuesOf(type).high;
}

/// Whether `value` overflows its type only for sizes so large that the call may as well fail.
/// `size` is the size of a tensor that is computed from it, or null.
bool isUnlikelyToWrap(const Dim& value, ElementType type, const Dim* size) {
  // As powers of two: a long axis, the axes of a large tensor together, and a short axis.
  constexpr int kLongAxis = 26, kAllAxes = 40, kShortAxis = 6;
  if (bitWidth(type) == 64)
    return fits(rangeForSizesUpTo(value, kAllAxes / std::max(countLeaves(value), 2)), type);
  int bits = kLongAxis;
  while (bits >= kShortAxis && !fits(rangeForSizesUpTo(value, bits), type)) --bits;
  if (bits == kLongAxis) return true;
  // A product of sizes is itself a size, unless a remainder or a comparison makes it small again.
  return size != nullptr && bits >= kShortAxis &&
         rangeForSizesUpTo(*size, bits + 1).high >= int64_t{1} << (kLongAxis - 2);
}

/// Rounds towards zero. No source format gives a meaning to dividing a size by zero.
std::optional<Dim> quotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (provablyNonNegative(b)) return floorDiv(max(a, 0), b) - floorDiv(max(-a, 0), b);
  if (provablyNonNegative(-b)) return quotient(-a, -b);
  return std::nullopt;
}

std::optional<Dim> onBools(Primitive primitive, const Dim& a, const Dim& b) {
  if (primitive == Primitive::And) return a * b;
  return a + b - (primitive == Primitive::Or ? 1 : 2) * a * b;
}

/// As if integers had no limits. `type` is the result's.
std::optional<Dim> onDims(Primitive primitive, ArrayRef<Dim> inputs, ElementType type) {
  const Dim &a = inputs.front(), &b = inputs.back();
  const bool isShortShift = b.isConstant() && b.offset() >= 0 && b.offset() < 32;
  const Dim power = isShortShift ? int64_t{1} << b.offset() : 0;
  using enum Primitive;
  // clang-format off
  switch (primitive) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Neg: return -a;
    case Abs: return max(a, -a);
    case Min: return min(a, b);
    case Max: return max(a, b);
    case Div: return quotient(a, b);
    case Rem:
      if (provablyNonNegative(a) && provablyNonNegative(b)) return mod(a, b);
      if (const std::optional<Dim> whole = quotient(a, b)) return a - b * *whole;
      return std::nullopt;
    case And: case Or: case Xor:
      return type == ElementType::Bool ? onBools(primitive, a, b) : std::nullopt;
    case ShiftLeft: return isShortShift ? std::optional(a * power) : std::nullopt;
    case ShiftRight: return isShortShift ? std::optional(floorDiv(a, power)) : std::nullopt;
    case Equal: return equalTo(a, b);
    case NotEqual: return 1 - equalTo(a, b);
    case Less: return lessThan(a, b);
    case LessEqual: return 1 - lessThan(b, a);
    case Select: return b + a * (inputs[1] - b);
    case Convert: case Bitcast: return type == ElementType::Bool ? 1 - equalTo(a, 0) : a;
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace

std::optional<Dim> SymbolicElements::dim(mlir::Value tensor, ArrayRef<Dim> indices) {
  const Known known = tryElement(tensor, indices);
  if (const auto* cell = std::get_if<Cell>(&known))
    return Encoding(ir::elementOf(tensor)).toInteger(*cell);
  return asDim(known, ir::elementOf(tensor));
}

std::optional<Cell> SymbolicElements::constant(mlir::Value tensor, ArrayRef<Dim> indices) {
  const Known known = tryElement(tensor, indices);
  const auto* cell = std::get_if<Cell>(&known);
  return cell ? std::optional(*cell) : std::nullopt;
}

void SymbolicElements::requireAssumptions(Builder& builder) const {
  for (const auto& [value, type] : assumptions_) {
    const std::string message = fmt::format("the size {{}} does not fit in {}", nameOf(type));
    builder.require(valuesOf(type).high - value, message, value);
    builder.require(value - valuesOf(type).low, message, value);
  }
}

Dim SymbolicElements::Frame::resolve(const Dim& dim) const {
  return dim.substitute([&](const Atom& leaf) -> std::optional<Dim> {
    if (leaf.kind == Atom::Kind::Axis) return axes[leaf.id];
    if (leaf.kind == Atom::Kind::Variable) return variables.lookup(leaf.id);
    return std::nullopt;
  });
}

size_t SymbolicElements::ElementHash::operator()(const Element& element) const {
  return llvm::hash_combine(element.first, llvm::hash_combine_range(element.second));
}

Known SymbolicElements::tryElement(mlir::Value tensor, ArrayRef<Dim> indices) {
  const size_t before = assumptions_.size();
  Known known;
  try {
    known = element(tensor, indices);
  } catch (const Error&) {  // A Dim overflows, where the program's own arithmetic wraps.
    known = {};
  }
  const Dim* size = areSizes_ ? std::get_if<Dim>(&known) : nullptr;
  for (const auto& [value, type] : llvm::drop_begin(assumptions_, before))
    if (!isUnlikelyToWrap(value, type, size)) {
      known = {};
      break;
    }
  if (!std::holds_alternative<std::monostate>(known)) return known;
  // What it assumed on the way must not fail a call, nor can what rests on that be kept.
  if (assumptions_.size() > before) elements_.clear();
  assumptions_.resize(before);
  return known;
}

Known SymbolicElements::element(mlir::Value tensor, ArrayRef<Dim> indices) {
  const Element key(tensor, indices);
  if (const auto found = elements_.find(key); found != elements_.end()) return found->second;
  const llvm::scope_exit leave([&] { --depth_; });
  if (++depth_ > kMaxDepth || steps_ > kMaxSteps) return fromWholeTensor(tensor, indices);
  return elements_[key] = compute(tensor, indices);
}

Known SymbolicElements::compute(mlir::Value tensor, ArrayRef<Dim> indices) {
  Frame frame;
  frame.axes = indices;
  if (auto view = tensor.getDefiningOp<ir::ViewOp>()) return read(view, frame);
  if (auto concat = tensor.getDefiningOp<ir::ConcatOp>()) {
    Indices inPiece(indices);
    Dim& index = inPiece[concat.getAxis()];
    for (mlir::Value piece : concat.getPieces()) {
      const Dim& length = ir::shapeOf(piece)[concat.getAxis()];
      if (provablyLess(index, length)) return element(piece, inPiece);
      index = index - length;
      if (!provablyNonNegative(index)) break;
    }
    return {};
  }
  if (auto map = tensor.getDefiningOp<ir::MapOp>(); map && run(map.getBody(), frame))
    return frame.values.lookup(
        ir::yieldedBy(map.getBody())[mlir::cast<mlir::OpResult>(tensor).getResultNumber()]);
  return fromWholeTensor(tensor, indices);
}

Known SymbolicElements::fromWholeTensor(mlir::Value tensor, ArrayRef<Dim> indices) {
  if (!isStatic(indices)) return {};
  const auto [place, isNew] = wholeTensors_.try_emplace(tensor);
  if (isNew) place->second = reference::evaluateConstant(tensor);
  const std::optional<HostTensor>& whole = place->second;
  if (!whole) return {};
  const size_t size = byteSize(whole->type);
  const size_t offset = linearize(indices, ir::shapeOf(tensor)).value() * size;
  return Cell::read(whole->bytes.slice(offset, size).data(), size);
}

template <typename Op>
Known SymbolicElements::read(Op op, const Frame& frame) {
  for (const Dim& written : op.getGuards()) {
    const Dim guard = frame.resolve(written);
    if (provablyLess(guard, 0)) return Encoding(ir::elementOf(op)).fromBits(op.getFill());
    if (!provablyNonNegative(guard)) return {};
  }
  Indices indices;
  for (const Dim& index : op.getIndices()) indices.push_back(frame.resolve(index));
  return element(op.getSource(), indices);
}

bool SymbolicElements::run(mlir::Region& body, Frame& frame) {
  for (mlir::Operation& op : body.front().without_terminator()) {
    if (++steps_ > kMaxSteps) return false;
    Known result;
    if (auto literal = mlir::dyn_cast<ir::LiteralOp>(op)) {
      result = Encoding(ir::elementOf(literal)).fromBits(literal.getBits());
    } else if (auto index = mlir::dyn_cast<ir::IndexOp>(op)) {
      result = fit(frame.resolve(index.getValue()), ElementType::I64);
    } else if (auto load = mlir::dyn_cast<ir::LoadOp>(op)) {
      result = read(load, frame);
    } else if (auto primitive = mlir::dyn_cast<ir::ApplyOp>(op)) {
      result = apply(primitive, frame);
    } else if (auto let = mlir::dyn_cast<ir::LetOp>(op)) {
      const Dim variable = let.getVariable();
      const std::optional<Dim> value = asDim(frame.values.lookup(let.getValue()), ElementType::I64);
      if (!value || !provablyNonNegative(*value) ||
          !provablyLess(*value, frame.resolve(variable.asAtom()->extent())))
        return false;
      frame.variables[variable.asAtom()->id] = *value;
    } else if (auto loop = mlir::dyn_cast<ir::LoopOp>(op); !loop || !run(loop, frame)) {
      return false;
    }
    if (op.getNumRegions() == 0 && op.getNumResults() == 1) frame.values[op.getResult(0)] = result;
  }
  return true;
}

bool SymbolicElements::run(ir::LoopOp loop, Frame& frame) {
  auto assign = [&](mlir::ValueRange targets, mlir::ValueRange sources) {
    const auto values =
        llvm::map_to_vector(sources, [&](mlir::Value value) { return frame.values.lookup(value); });
    for (auto [target, value] : llvm::zip(targets, values)) frame.values[target] = value;
  };
  const Dim variable = loop.getVariable();
  const std::optional<int64_t> trips = frame.resolve(variable.asAtom()->extent()).constant();
  if (!trips || *trips > kMaxTrips) return false;
  mlir::Region& body = loop.getBody();
  assign(body.getArguments(), loop.getInits());
  for (int64_t trip = 0; trip < *trips; ++trip) {
    frame.variables[variable.asAtom()->id] = trip;
    if (!run(body, frame)) return false;
    assign(body.getArguments(), ir::yieldedBy(body));
  }
  assign(loop.getResults(), body.getArguments());
  return true;
}

Known SymbolicElements::apply(ir::ApplyOp op, const Frame& frame) {
  const ElementType type = ir::elementOf(op);
  llvm::SmallVector<Known, 3> inputs;
  llvm::SmallVector<Cell, 3> cells;
  Shape dims;
  for (mlir::Value input : op.getInputs()) {
    inputs.push_back(frame.values.lookup(input));
    if (const auto* cell = std::get_if<Cell>(&inputs.back())) cells.push_back(*cell);
    if (const auto dim = asDim(inputs.back(), ir::elementOf(input))) dims.push_back(*dim);
  }
  if (cells.size() == inputs.size()) {
    cells.resize(3);
    const reference::Operation operation{
        op.getPrimitive(), Encoding(ir::elementOf(op.getInputs()[0])), Encoding(type)};
    return operation(cells[0], cells[1], cells[2]);
  }
  if (op.getPrimitive() == Primitive::Select && std::holds_alternative<Cell>(inputs[0]))
    return inputs[cells[0].low != 0 ? 1 : 2];
  if (op.getPrimitive() == Primitive::And && llvm::is_contained(dims, 0)) return Cell{};
  if (dims.size() != inputs.size() || !isIntegral(type)) return {};
  const std::optional<Dim> value = onDims(op.getPrimitive(), dims, type);
  return value ? fit(*value, type) : Known{};
}

Known SymbolicElements::fit(const Dim& value, ElementType type) {
  if (value.isConstant()) return Encoding(type).fromBits(value.offset());
  if (value.terms().size() > kMaxTerms || countOperators(value) > kMaxOperators) return {};
  if (type == ElementType::Bool || fits(rangeOf(value), type)) return value;
  // Programs mean narrow and unsigned integers to wrap.
  if (bitWidth(type) < 32 || (isUnsigned(type) && !provablyNonNegative(value))) return {};
  if (bitWidth(type) == 64 && fitsIn64Bits(value)) return value;
  const std::pair assumption(value, type);
  if (!llvm::is_contained(assumptions_, assumption)) assumptions_.push_back(assumption);
  return value;
}

}  // namespace ingot
