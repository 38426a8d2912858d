// The builder's ops that have regions: scalar bodies, what goes in them, and host control flow.
// A region is built on its own and then moved into its op, whose types may depend on it.
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/builder/builder.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/splat.h"
#include "compiler/builder/views.h"
#include "compiler/ir/rewriting.h"

namespace ingot {
namespace {

using Values = llvm::SmallVector<mlir::Value, 2>;
using Types = llvm::SmallVector<mlir::Type, 2>;

template <typename Handles>
Values unwrap(const Handles& handles) {
  Values values;
  for (const auto& handle : handles) values.push_back(handle.value());
  return values;
}

template <typename Handle>
llvm::SmallVector<Handle, 2> wrap(Builder& builder, mlir::ValueRange values) {
  llvm::SmallVector<Handle, 2> handles;
  for (mlir::Value value : values) handles.emplace_back(builder, value);
  return handles;
}

Types mlirTypesOf(mlir::ValueRange values) { return Types(values.getTypes()); }

/// Gives `region` a block with arguments of `types`, and yields what `body` returns for them.
template <typename Handle, typename Body>
Values fill(Builder& builder, mlir::OpBuilder& ops, mlir::Region& region,
            ArrayRef<mlir::Type> types, const Body& body) {
  const mlir::OpBuilder::InsertionGuard guard(ops);
  const mlir::Location location = builder.location();
  mlir::Block* block = ops.createBlock(&region, {}, types,
                                       llvm::SmallVector<mlir::Location>(types.size(), location));
  Values yielded = unwrap(body(wrap<Handle>(builder, block->getArguments())));
  builder.setLocation(location);
  ir::YieldOp::create(ops, location, yielded);
  return yielded;
}

/// Sizes may differ.
void requireAlike(mlir::ValueRange a, mlir::ValueRange b, std::string_view what) {
  if (a.size() != b.size()) fail("{} have {} and {} values", what, a.size(), b.size());
  for (auto [x, y] : llvm::zip(a, b)) {
    if (ir::elementOf(x) != ir::elementOf(y))
      fail("{} have different types: {} and {}", what, nameOf(ir::elementOf(x)),
           nameOf(ir::elementOf(y)));
    if (mlir::isa<ir::TensorType>(x.getType()) && ir::shapeOf(x).size() != ir::shapeOf(y).size())
      fail("{} have different ranks: {} and {}", what, toString(ir::shapeOf(x)),
           toString(ir::shapeOf(y)));
  }
}

Scalar asCondition(Scalar condition) {
  if (condition.type() != ElementType::Bool)
    fail("a condition must be i1, not {}", nameOf(condition.type()));
  return condition;
}

Tensor asCondition(Tensor condition) {
  if (condition.type() != ElementType::Bool)
    fail("a condition must be i1, not {}", nameOf(condition.type()));
  return reshape(condition, {});
}

}  // namespace

Scalar Tensor::operator()(ArrayRef<Dim> indices) const {
  if (indices.size() != shape().size())
    fail("{} indices do not fit a tensor of rank {}", indices.size(), rank());
  if (const std::optional<uint64_t> bits = splatBits(*this))
    return builder_->literalBits(type(), *bits);
  return {*builder_, ir::LoadOp::create(builder_->scalarOps(), builder_->location(),
                                        ir::ScalarType::get(value_.getContext(), type()), value_,
                                        indices, ArrayRef<Dim>(), 0)};
}

void Tensor::store(ArrayRef<Dim> indices, Scalar value) const {
  if (indices.size() != shape().size())
    fail("{} indices do not fit a tensor of rank {}", indices.size(), rank());
  if (value.type() != type())
    fail("{} cannot be stored in a tensor of {}", nameOf(value.type()), nameOf(type()));
  ir::StoreOp::create(builder_->scalarOps(), builder_->location(), value.value(), value_, indices);
}

Tensor Builder::generate(ArrayRef<Dim> shape, function_ref<Scalar(ArrayRef<Dim>)> element) {
  return generateAll(shape, [&](ArrayRef<Dim> at) { return Scalars{element(at)}; })[0];
}

Tensors Builder::generateAll(ArrayRef<Dim> shape, function_ref<Scalars(ArrayRef<Dim>)> elements) {
  shape = tensorType(ElementType::Bool, shape).getShape();
  mlir::Region body;
  Types types;
  for (mlir::Value value : fill<Scalar>(*this, scalarOps_, body, {},
                                        [&](ArrayRef<Scalar>) { return elements(axesOf(shape)); }))
    types.push_back(ir::TensorType::get(program_.context.get(), ir::elementOf(value), shape));
  if (types.empty()) return {};
  auto op = ir::MapOp::create(tensorOps_, location_, types, ir::MapRole::Model);
  op.getBody().takeBody(body);
  return wrap<Tensor>(*this, op.getResults());
}

Tensors Builder::nest(ArrayRef<Tensor> inits, ArrayRef<Dim> domain,
                      function_ref<void(ArrayRef<Tensor>, ArrayRef<Dim>)> body) {
  domain = tensorType(ElementType::Bool, domain).getShape();
  const Values operands = unwrap(inits);
  mlir::Region region;
  fill<Tensor>(*this, scalarOps_, region, mlirTypesOf(operands), [&](ArrayRef<Tensor> results) {
    body(results, axesOf(domain));
    return Tensors();
  });
  auto op = ir::NestOp::create(tensorOps_, location_, mlirTypesOf(operands), operands, domain);
  op.getBody().takeBody(region);
  return wrap<Tensor>(*this, op.getResults());
}

Tensors Builder::ifElse(Tensor condition, function_ref<Tensors()> then,
                        function_ref<Tensors()> otherwise) {
  condition = asCondition(condition);
  if (const std::optional<Shape> known = knownDims(condition); known && isStatic(*known))
    return known->front() != 0 ? then() : otherwise();
  const llvm::SaveAndRestore inside(controlDepth_, controlDepth_ + 1);
  mlir::Region first, second;
  const Values a = fill<Tensor>(*this, tensorOps_, first, {}, [&](auto) { return then(); });
  const Values b = fill<Tensor>(*this, tensorOps_, second, {}, [&](auto) { return otherwise(); });
  requireAlike(a, b, "the branches");
  Types types;
  for (auto [x, y] : llvm::zip(a, b)) {
    Shape shape(ir::shapeOf(x));
    for (auto [size, other] : llvm::zip(shape, ir::shapeOf(y)))
      if (size != other) size = Dim::symbol("?");
    types.push_back(ir::TensorType::get(program_.context.get(), ir::elementOf(x), shape));
  }
  auto op = ir::IfOp::create(tensorOps_, location_, types, condition.value());
  op.getThenRegion().takeBody(first);
  op.getElseRegion().takeBody(second);
  return wrap<Tensor>(*this, op.getResults());
}

Tensors Builder::whileLoop(ArrayRef<Tensor> inits, function_ref<Tensor(ArrayRef<Tensor>)> condition,
                           function_ref<Tensors(ArrayRef<Tensor>)> body,
                           ArrayRef<std::pair<size_t, size_t>> varying) {
  const llvm::SaveAndRestore inside(controlDepth_, controlDepth_ + 1);
  const Values operands = unwrap(inits);
  std::set<std::pair<size_t, size_t>> changing(varying.begin(), varying.end());
  while (true) {
    Types types;
    for (auto [i, init] : llvm::enumerate(inits)) {
      Shape shape(init.shape());
      for (auto [axis, size] : llvm::enumerate(shape))
        if (changing.contains({i, axis})) size = Dim::symbol("?");
      types.push_back(ir::TensorType::get(program_.context.get(), init.type(), shape));
    }
    mlir::Region test, step;
    fill<Tensor>(*this, tensorOps_, test, types, [&](ArrayRef<Tensor> carried) {
      return Tensors{asCondition(condition(carried))};
    });
    const Values next = fill<Tensor>(*this, tensorOps_, step, types, body);
    requireAlike(operands, next, "the start of the loop and its next step");
    const size_t known = changing.size();
    for (auto [i, value] : llvm::enumerate(next))
      for (auto [axis, size] : llvm::enumerate(ir::shapeOf(value)))
        if (size != inits[i].shape()[axis]) changing.emplace(i, axis);
    if (changing.size() > known) continue;
    auto op = ir::WhileOp::create(tensorOps_, location_, types, operands);
    op.getCondition().takeBody(test);
    op.getBody().takeBody(step);
    return wrap<Tensor>(*this, op.getResults());
  }
}

Scalar Builder::literal(ElementType type, Number value) {
  if (!isComplex(type)) return literalBits(type, encode(value, type));
  return makeComplex(literal(realType(type), value), literal(realType(type), 0));
}

Scalar Builder::literalBits(ElementType type, uint64_t bits) {
  return {*this, ir::LiteralOp::create(scalarOps_, location_,
                                       ir::ScalarType::get(program_.context.get(), type),
                                       bits & llvm::maskTrailingOnes<uint64_t>(bitWidth(type)))};
}

Scalar Builder::index(const Dim& value) {
  if (value.isConstant()) return literal(ElementType::I64, value.offset());
  return {*this, ir::IndexOp::create(scalarOps_, location_,
                                     ir::ScalarType::get(program_.context.get(), ElementType::I64),
                                     value)};
}

Dim Builder::checkedIndex(Scalar value, const Dim& extent) {
  if (!isInteger(value.type())) fail("an index must be an integer, not {}", nameOf(value.type()));
  value = cast(value, ElementType::I64);
  std::optional<Dim> known;
  if (auto op = value.value().getDefiningOp<ir::IndexOp>()) known = op.getValue();
  if (auto op = value.value().getDefiningOp<ir::LiteralOp>())
    known = static_cast<int64_t>(op.getBits());
  if (known && provablyNonNegative(*known) && provablyLess(*known, extent)) return *known;
  const Dim variable = Dim::variable(extent);
  ir::LetOp::create(scalarOps_, location_, value.value(), variable, nullptr);
  return variable;
}

Scalar Builder::apply(Primitive primitive, ElementType result, ArrayRef<Scalar> inputs) {
  return {*this, ir::ApplyOp::create(scalarOps_, location_,
                                     ir::ScalarType::get(program_.context.get(), result), primitive,
                                     unwrap(inputs))};
}

Scalars Builder::loop(const Dim& extent, ArrayRef<Scalar> inits,
                      function_ref<Scalars(const Dim&, ArrayRef<Scalar>)> step) {
  if (extent.isConstant() && extent.offset() <= 0) return Scalars(inits);
  if (extent == 1) return step(0, inits);
  const Values operands = unwrap(inits);
  const Dim variable = Dim::variable(extent);
  mlir::Region body;
  const Values next =
      fill<Scalar>(*this, scalarOps_, body, mlirTypesOf(operands),
                   [&](ArrayRef<Scalar> carried) { return step(variable, carried); });
  requireAlike(operands, next, "the start of the loop and its next step");
  auto op = ir::LoopOp::create(scalarOps_, location_, mlirTypesOf(operands), operands, variable);
  op.getBody().takeBody(body);
  return wrap<Scalar>(*this, op.getResults());
}

Scalars Builder::loops(ArrayRef<Dim> extents, ArrayRef<Scalar> inits,
                       function_ref<Scalars(ArrayRef<Dim>, ArrayRef<Scalar>)> step) {
  if (extents.empty()) return step({}, inits);
  return loop(extents[0], inits, [&](const Dim& first, ArrayRef<Scalar> outer) {
    return loops(extents.drop_front(), outer, [&](ArrayRef<Dim> rest, ArrayRef<Scalar> carried) {
      Indices all = {first};
      llvm::append_range(all, rest);
      return step(all, carried);
    });
  });
}

Scalars Builder::scalarRegion(mlir::Region& region, ArrayRef<ElementType> arguments,
                              function_ref<Scalars(ArrayRef<Scalar>)> body) {
  Types types;
  for (const ElementType type : arguments) types.push_back(scalarType(type));
  return wrap<Scalar>(*this, fill<Scalar>(*this, scalarOps_, region, types, body));
}

Scalars Builder::inlineRegion(mlir::Region& region, ArrayRef<Dim> axes,
                              ArrayRef<Scalar> arguments) {
  mlir::IRMapping given;
  given.map(region.getArguments(), unwrap(arguments));
  return wrap<Scalar>(*this, ir::inlineBody(scalarOps_, region, axes, given));
}

Tensors Builder::resultsOf(mlir::Operation* op) { return wrap<Tensor>(*this, op->getResults()); }

Scalars Builder::branch(Scalar condition, function_ref<Scalars()> then,
                        function_ref<Scalars()> otherwise) {
  mlir::Region first, second;
  const Values a = fill<Scalar>(*this, scalarOps_, first, {}, [&](auto) { return then(); });
  const Values b = fill<Scalar>(*this, scalarOps_, second, {}, [&](auto) { return otherwise(); });
  requireAlike(a, b, "the branches");
  auto op = ir::IfOp::create(scalarOps_, location_, mlirTypesOf(a), asCondition(condition).value());
  op.getThenRegion().takeBody(first);
  op.getElseRegion().takeBody(second);
  return wrap<Scalar>(*this, op.getResults());
}

Scalars Builder::repeatWhile(ArrayRef<Scalar> inits,
                             function_ref<Scalar(ArrayRef<Scalar>)> condition,
                             function_ref<Scalars(ArrayRef<Scalar>)> step) {
  const Values operands = unwrap(inits);
  mlir::Region test, body;
  fill<Scalar>(*this, scalarOps_, test, mlirTypesOf(operands),
               [&](ArrayRef<Scalar> carried) { return Scalars{asCondition(condition(carried))}; });
  requireAlike(operands, fill<Scalar>(*this, scalarOps_, body, mlirTypesOf(operands), step),
               "the start of the loop and its next step");
  auto op = ir::WhileOp::create(scalarOps_, location_, mlirTypesOf(operands), operands);
  op.getCondition().takeBody(test);
  op.getBody().takeBody(body);
  return wrap<Scalar>(*this, op.getResults());
}

}  // namespace ingot
