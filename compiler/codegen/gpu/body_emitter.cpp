#include "compiler/codegen/gpu/body_emitter.h"

#include "compiler/codegen/gpu/math_functions.h"
#include "compiler/codegen/gpu/primitives.h"

namespace ingot::gpu {

using codegen::Statement;
using codegen::ValueId;
using Kind = Statement::Kind;

namespace {

/// Keeps the device's compiler from treating the floats of `s` as real numbers. Regrouping
/// (a - a) + b loses the digits of b. Factoring a sum, or dropping a product with the zero of
/// padding, loses the NaN of an infinite factor.
Value keptFromAlgebra(const Statement& s, Value result) {
  using enum Primitive;
  if (s.kind == Kind::Load && !s.guards.empty() && result.code->target().assumesFinite)
    return hidden(result);
  const bool adds = s.kind == Kind::Accumulate ||
                    (s.kind == Kind::Apply && llvm::is_contained({Add, Sub, MulAdd}, s.primitive));
  return adds ? settled(result) : result;
}

/// For one key at a time. A tile takes a block of them.
Values onlineSoftmax(ArrayRef<Value> inputs) {
  auto f32 = [](Primitive primitive, ArrayRef<Value> x) {
    return apply(primitive, ElementType::F32, ElementType::F32, x);
  };
  const Value score = inputs[0], largest = f32(Primitive::Max, {inputs[2], score});
  const Value earlier = inputs[3] * softmaxWeight(inputs[2], largest),
              weight = softmaxWeight(score, largest);
  const Value total = settled(earlier + weight), divisor = select(total < 1, 1, total);
  return {largest, total,
          settled(f32(Primitive::MulAdd,
                      {weight / divisor, inputs[1], inputs[4] * (earlier / divisor)}))};
}

}  // namespace

Value softmaxWeight(Value score, Value largest) {
  const Value weight = apply(Primitive::Exp, ElementType::F32, ElementType::F32, score - largest);
  return select(isBeyondFinite(largest), weight.like(0), weight);
}

Point BodyEmitter::origin() const {
  return {Indices(kernel.axes.size()), std::vector<Value>(kernel.types.size()), code.truth(true)};
}

llvm::SmallVector<Element, kVec4> BodyEmitter::elementsOf(const Statement& s,
                                                          ArrayRef<Point> points) {
  return llvm::map_to_vector<kVec4>(points, [&](const Point& point) {
    return Element{recombine(s.dim.at(point.axes)),
                   join({compose(s.guards, point.axes), point.guards})};
  });
}

Values BodyEmitter::gather(ArrayRef<Point> points, ArrayRef<ValueId> ids) {
  Values values;
  for (const Point& point : points)
    for (const ValueId id : ids) values.push_back(point.values[id]);
  return values;
}

void BodyEmitter::scatter(Points points, ArrayRef<ValueId> ids, ArrayRef<Value> values) {
  for (Point& point : points)
    for (const ValueId id : ids) point.values[id] = values.consume_front();
}

/// Between loops, each vec4 of points is finished before the next, which keeps few values alive.
void BodyEmitter::emit(ArrayRef<const Statement*> statements, Points points) {
  while (!statements.empty()) {
    const auto simple = statements.take_while([](const Statement* s) { return s->blocks.empty(); });
    for (size_t first = 0; first < points.size(); first += kVec4)
      for (const Statement* s : simple) emitSimple(*s, points.drop_front(first).take_front(kVec4));
    statements = statements.drop_front(simple.size());
    if (statements.empty()) break;
    const Statement& s = *statements.consume_front();
    if (s.kind == Kind::Loop && !s.dim.varies())
      emitControl(s, points);
    else
      for (Point& point : points) emitControl(s, point);
  }
}

void BodyEmitter::emitSimple(const Statement& s, Points points) {
  llvm::SmallVector<Element, kVec4> stored;
  for (Point& point : points) {
    if (s.kind == Kind::Let) {
      emitLet(s, point);
      continue;
    }
    Values inputs = gather(point, s.inputs);
    if (s.kind == Kind::Accumulate || s.kind == Kind::OnlineSoftmax)
      for (auto [input, id] : llvm::zip(inputs, s.inputs))
        if (isNarrowFloat(kernel.types[id])) input = widenFloat(input, kernel.types[id]);
    const Element element = elementsOf(s, point)[0];
    if (s.kind == Kind::Store) {
      stored.push_back({element.position, element.guards, inputs[0], point.owned});
      continue;
    }
    if (s.kind == Kind::OnlineSoftmax) {
      scatter(point, s.results, onlineSoftmax(inputs));
      continue;
    }
    const ElementType type = kernel.types[s.results[0]];
    Value& result = point.values[s.results[0]];
    if (s.kind == Kind::Literal) result = literal(code, type, s.bits);
    if (s.kind == Kind::Index) result = indexing.asLong(element.position);
    if (s.kind == Kind::Load) result = memory.load(s.binding, element, s.bits);
    if (s.kind == Kind::Apply || s.kind == Kind::Accumulate)
      result = apply(s.primitive, kernel.types[s.inputs.back()], type, inputs);
    if (isFloat(type) && !isNarrowFloat(type)) result = keptFromAlgebra(s, result);
  }
  if (!stored.empty()) memory.store(s.binding, stored);
}

/// A thread cannot stop by itself, so after a bad index it goes on with 0.
void BodyEmitter::emitLet(const Statement& s, Point& point) {
  const Dim extent = s.dim.at(point.axes);
  const Value index = point.values[s.inputs[0]];
  const Value valid = index < resize(indexing.count(max(extent, 0)), Type::Long);
  memory.failIf(~valid, s.bits);
  point.axes[s.axis] = indexing.bind(select(valid, index.part(0), 0), extent);
  if (!provablyLess(0, extent)) point.guards.push_back(extent - 1);
}

Values BodyEmitter::run(const codegen::Block& block, Points points, ArrayRef<Value> arguments) {
  std::vector<Point> inner = points.vec();
  scatter(inner, block.arguments, arguments);
  emit(statementsOf(block), inner);
  return gather(inner, block.yields);
}

void BodyEmitter::emitControl(const Statement& s, Points points) {
  const Values inputs = gather(points, s.inputs);
  Values results;
  if (s.kind == Kind::If) {
    results = code.branch(
        inputs[0], [&] { return run(s.blocks[0], points, {}); },
        [&] { return run(s.blocks[1], points, {}); });
  } else if (s.kind == Kind::While) {
    results = code.repeat(
        inputs, [&](ArrayRef<Value> state) { return run(s.blocks[0], points, state)[0]; },
        [&](ArrayRef<Value> state) { return run(s.blocks[1], points, state); });
  } else {
    const Dim extent = s.dim.at(points[0].axes);
    results = code.loop(code.word(0), indexing.count(extent), 1, inputs,
                        [&](Value index, ArrayRef<Value> state) {
                          const Dim named = indexing.bind(index, extent);
                          for (Point& point : points) point.axes[s.axis] = named;
                          return run(s.blocks[0], points, state);
                        });
    for (auto [i, result] : llvm::enumerate(results))
      if (kernel.types[s.results[i % s.results.size()]] == ElementType::F32)
        result = settled(result);
  }
  scatter(points, s.results, results);
}

void BodyEmitter::moveTo(const ReductionNest& nest, const Dim& position, Point& point) {
  for (auto [loop, index] : llvm::zip(nest.loops, delinearize(position, nest.extents)))
    point.axes[loop->axis] = index;
}

void BodyEmitter::step(const ReductionNest& nest, const Dim& position, Points points,
                       Values& carried) {
  std::vector<Point> inner = points.vec();
  for (Point& point : inner) moveTo(nest, position, point);
  scatter(inner, nest.innermost().arguments, carried);
  emit(nest.steps, inner);
  carried = gather(inner, nest.innermost().yields);
}

}  // namespace ingot::gpu
