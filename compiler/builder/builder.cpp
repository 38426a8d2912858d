// The builder's functions, globals, sizes and sources of tensors.
#include "compiler/builder/builder.h"

#include "compiler/builder/broadcasting.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/ports.h"
#include "compiler/builder/views.h"

namespace ingot {
namespace {

std::string fillIn(std::string_view message, ArrayRef<Dim> values) {
  std::string text;
  for (const Dim& value : values) {
    const size_t hole = message.find("{}");
    if (hole == std::string_view::npos) break;
    text += std::string(message.substr(0, hole)) + value.str();
    message.remove_prefix(hole + 2);
  }
  return text + std::string(message);
}

}  // namespace

std::unique_ptr<format::PortT> makePort(const PortInfo& info, ElementType type,
                                        ArrayRef<Dim> shape) {
  auto port = std::make_unique<format::PortT>();
  port->name = info.name;
  port->type = type;
  port->plain_scalar = info.plainScalar;
  port->signless = info.signless;
  for (const Dim& size : shape) {
    auto& dimension = port->shape.emplace_back(std::make_unique<format::DimensionT>());
    dimension->size = size.constant().value_or(-1);
    if (!size.isConstant()) dimension->text = size.str();
  }
  return port;
}

llvm::SmallVector<mlir::Value, 2> valuesOf(ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector<2>(tensors, std::mem_fn(&Tensor::value));
}

llvm::SmallVector<ElementType> typesOf(ArrayRef<Tensor> tensors, int times) {
  llvm::SmallVector<ElementType> types;
  while (times-- > 0)
    llvm::append_range(types, llvm::map_range(tensors, std::mem_fn(&Tensor::type)));
  return types;
}

int64_t Tensor::axis(int64_t axis) const { return normalizeAxis(axis, rank()); }

Builder::Builder(ir::Program& program)
    : program_(program),
      tensorOps_(program.initializer.getBody().front().getTerminator()),
      scalarOps_(program.context.get()),
      location_(tensorOps_.getUnknownLoc()) {}

void Builder::function(std::string name, ArrayRef<Input> inputs,
                       function_ref<std::vector<Result>(ArrayRef<Tensor>)> body) {
  const mlir::OpBuilder::InsertionGuard guard(tensorOps_);
  tensorOps_.setInsertionPointToEnd(program_.module->getBody());
  auto op = ir::FunctionOp::create(tensorOps_, location_);
  mlir::Block* block = tensorOps_.createBlock(&op.getBody());
  format::SignatureT signature;
  signature.name = std::move(name);
  Tensors arguments;
  for (const Input& input : inputs) {
    arguments.emplace_back(*this,
                           block->addArgument(tensorType(input.type, input.shape), location_));
    signature.inputs.push_back(makePort(input.port, input.type, input.shape));
  }

  llvm::SmallVector<mlir::Value> yielded;
  auto addResult = [&](const PortInfo& port, Tensor tensor) {
    signature.results.push_back(makePort(port, tensor.type(), tensor.shape()));
    yielded.push_back(tensor.value());
    return static_cast<uint32_t>(yielded.size() - 1);
  };
  const std::vector<Result> results = body(arguments);
  settleBroadcasts(*block);
  for (const Result& result : results) addResult(result.port, result.tensor);
  for (PendingCheck& check : std::exchange(checks_, {})) {
    check.assertion.actual = addResult({}, check.actual);
    check.assertion.expected =
        check.expected ? addResult({}, check.expected) : check.assertion.actual;
    signature.assertions.push_back(std::make_unique<format::AssertionT>(check.assertion));
  }
  ir::YieldOp::create(tensorOps_, location_, yielded);
  program_.functions.push_back(op);
  program_.signatures.push_back(std::move(signature));
}

Tensors Builder::call(std::string_view name, std::string_view config, ArrayRef<Tensor> inputs,
                      ArrayRef<mlir::Type> results, bool hasEffects) {
  if (name.empty()) fail("a custom op needs a name");
  return resultsOf(ir::CallOp::create(tensorOps_, location_, results, valuesOf(inputs), name,
                                      config, hasEffects));
}

void Builder::initialize(function_ref<void()> body) {
  const mlir::OpBuilder::InsertionGuard guard(tensorOps_);
  tensorOps_.setInsertionPoint(program_.initializer.getBody().front().getTerminator());
  body();
}

unsigned Builder::global(std::string name, ElementType type, ArrayRef<Dim> shape) {
  program_.globals.push_back({std::move(name), type, Shape(shape)});
  return program_.globals.size() - 1;
}

Tensor Builder::getGlobal(unsigned global) {
  const ir::Global& declared = program_.globals[global];
  Shape shape = declared.shape;
  for (auto [i, size] : llvm::enumerate(shape))
    if (!size.isConstant()) size = Dim::symbol(fmt::format("{}.{}", declared.name, i));
  return {*this,
          ir::GetGlobalOp::create(tensorOps_, location_, tensorType(declared.type, shape), global)};
}

void Builder::setGlobal(unsigned global, Tensor value) {
  const ir::Global& declared = program_.globals[global];
  if (value.type() != declared.type || value.shape().size() != declared.shape.size())
    fail("the global `{}` is {} {}, and cannot hold {} {}", declared.name, toString(declared.shape),
         nameOf(declared.type), toString(value.shape()), nameOf(value.type()));
  Shape shape(value.shape());
  for (auto [size, fixed] : llvm::zip(shape, declared.shape))
    if (fixed.isConstant()) size = fixed;
  value = assumeShape(value, shape, "the sizes of a global and its new value");
  ir::SetGlobalOp::create(tensorOps_, location_, value.value(), global);
}

void Builder::check(format::AssertionT assertion, Tensor actual, Tensor expected) {
  if (controlDepth_ > 0) fail("a check cannot be inside control flow");
  assertion.location = ir::describe(location_);
  checks_.push_back({std::move(assertion), actual, expected});
}

void Builder::require(const Dim& condition, std::string_view message, ArrayRef<Dim> values) {
  if (provablyNonNegative(condition)) return;
  if (controlDepth_ == 0 && rangeOf(condition).high < 0) fail("{}", fillIn(message, values));
  ir::RequireOp::create(tensorOps_, location_, condition, llvm::StringRef(message), values);
}

Dim Builder::requireEqual(const Dim& a, const Dim& b, std::string_view what) {
  if (a == b) return a;
  const std::string message = fmt::format("{}: {{}} and {{}} must be equal", what);
  require(a - b, message, {a, b});
  require(b - a, message, {a, b});
  auto weight = [](const Dim& dim) { return std::pair(countOperators(dim), dim.terms().size()); };
  return weight(b) < weight(a) ? b : a;
}

void Builder::requireInRange(const Dim& index, const Dim& extent, ArrayRef<Dim> domain,
                             std::string_view what) {
  const Dim count = product(domain);
  if (count == 0 || (provablyNonNegative(index) && provablyLess(index, extent))) return;
  const std::string message = fmt::format("{}: index {{}} is outside an axis of size {{}}", what);
  const Dim low = lowerBound(index), high = upperBound(index);
  const Dim excused = count.isConstant() ? Dim(-1) : -count;
  require(max(low, excused), message, {low, extent});
  require(max(extent - 1 - high, excused), message, {high, extent});
}

Dim Builder::define(std::string name, const Dim& value, Interval range,
                    std::vector<int64_t> typical) {
  if (const std::optional<int64_t> known = value.constant();
      known && *known >= range.low && *known <= range.high)
    return value;
  const Dim symbol = Dim::symbol(std::move(name), range, std::move(typical));
  ir::DefineOp::create(tensorOps_, location_, symbol, value, nullptr);
  return symbol;
}

Dim Builder::abbreviate(const Dim& size) {
  // In terms and operators. The sizes of a U-Net with dynamic sides stay below it.
  constexpr size_t kLongFormula = 24;
  if (size.terms().size() + countOperators(size) <= kLongFormula) return size;
  const auto [low, high] = rangeOf(size);
  Dim symbol = Dim::symbol("?", {low, std::max(low, std::min(high, kMaxSize))});
  // Equal formulas share a symbol, so that their tensors are known to fit each other. One that is
  // defined under control flow means nothing outside it.
  if (controlDepth_ == 0) symbol = abbreviations_.try_emplace(size, symbol).first->second;
  ir::DefineOp::create(tensorOps_, location_, symbol, size, nullptr);
  return symbol;
}

Shape Builder::measure(Tensor integers, Interval range) {
  Shape symbols;
  for (int64_t i = 0, count = integers.count().value(); i < count; ++i)
    symbols.push_back(Dim::symbol("?", range));
  if (!symbols.empty())
    ir::MeasureOp::create(tensorOps_, location_, cast(integers, ElementType::I64).value(), symbols);
  return symbols;
}

ir::TensorType Builder::tensorType(ElementType type, ArrayRef<Dim> shape) {
  if (shape.size() > kMaxRank) fail("rank {} is beyond the limit of {}", shape.size(), kMaxRank);
  double bytes = static_cast<double>(byteSize(type));
  Shape sizes(shape);
  for (Dim& size : sizes) {
    require(size, "a size cannot be negative, but is {}", size);
    if (!size.isConstant()) continue;
    size = std::max<int64_t>(size.offset(), 0);  // Under control flow, `require` has let it pass.
    bytes *= static_cast<double>(std::max<int64_t>(size.offset(), 1));
  }
  if (bytes > kMaxSize)
    fail("a tensor of shape {} is beyond the limit of 2^48 bytes", toString(shape));
  return ir::TensorType::get(program_.context.get(), type, sizes);
}

Tensor Builder::constant(const HostTensor& data) {
  const Shape shape(data.shape.begin(), data.shape.end());
  const ir::TensorType type = tensorType(data.type, shape);
  const size_t count = product(shape).value();
  if (data.bytes.size() != count * byteSize(data.type))
    fail("a constant of shape {} and type {} needs {} bytes, but has {}", toString(shape),
         nameOf(data.type), count * byteSize(data.type), data.bytes.size());
  if (count != 1 || isComplex(data.type))
    return {*this, ir::ConstantOp::create(tensorOps_, location_, type, data.bytes)};
  uint64_t bits = 0;
  std::memcpy(&bits, data.bytes.data(), data.bytes.size());
  if (data.type == ElementType::Bool) bits = bits != 0;
  return generate(shape, [&](ArrayRef<Dim>) { return literalBits(data.type, bits); });
}

Tensor Builder::integers(ArrayRef<int64_t> values) {
  return constant(
      {ElementType::I64, {static_cast<int64_t>(values.size())}, Bytes::holding(values.vec())});
}

Tensor Builder::parameter(std::string_view scope, std::string_view key, ElementType type,
                          ArrayRef<Dim> shape) {
  if (!isStatic(shape)) fail("the parameter `{}` must have a static shape", key);
  return {*this, ir::ParameterOp::create(tensorOps_, location_, tensorType(type, shape),
                                         llvm::StringRef(scope), llvm::StringRef(key))};
}

Tensor Builder::full(ArrayRef<Dim> shape, ElementType type, Number value) {
  return generate(shape, [&](ArrayRef<Dim>) { return literal(type, value); });
}

Tensor Builder::iota(ArrayRef<Dim> shape, int64_t axis, ElementType type) {
  axis = normalizeAxis(axis, static_cast<int64_t>(shape.size()));
  return generate(shape, [&](ArrayRef<Dim> at) { return cast(index(at[axis]), type); });
}

Tensor Builder::fromDims(ArrayRef<Dim> dims) {
  if (isStatic(dims)) return integers(llvm::map_to_vector(dims, std::mem_fn(&Dim::value)));
  return stack(llvm::map_to_vector(dims, [&](const Dim& dim) { return fromDim(dim); }), 0);
}

Tensor Builder::fromDim(const Dim& dim) {
  return generate({}, [&](ArrayRef<Dim>) { return index(dim); });
}

Tensor Builder::empty(ArrayRef<Dim> shape, ElementType type) {
  return {*this, ir::EmptyOp::create(tensorOps_, location_, tensorType(type, shape))};
}

Tensor Builder::opaque(Tensor x) {
  return {*this, ir::OpaqueOp::create(tensorOps_, location_, x.value().getType(), x.value())};
}

Tensor Builder::view(Tensor source, ArrayRef<Dim> shape, ArrayRef<Dim> indices,
                     ArrayRef<Dim> guards, uint64_t fill) {
  if (indices.size() != source.shape().size())
    fail("{} indices do not fit a tensor of rank {}", indices.size(), source.rank());
  const ir::TensorType type = tensorType(source.type(), shape);
  const Indices needed = llvm::filter_to_vector(guards, std::not_fn(provablyNonNegative));
  if (needed.empty() && shape == source.shape() && indices == ArrayRef(axesOf(shape)))
    return source;
  return {*this, ir::ViewOp::create(tensorOps_, location_, type, source.value(), indices, needed,
                                    needed.empty() ? 0 : fill)};
}

}  // namespace ingot
