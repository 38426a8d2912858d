// Writes a kernel's statements for the points that one thread computes, in lock step.
#pragma once

#include "compiler/codegen/gpu/memory_access.h"
#include "compiler/codegen/gpu/reduction_nest.h"

namespace ingot::gpu {

struct Point {
  Indices axes;
  std::vector<Value> values;
  /// Whether it stores. A thread with nothing to do repeats a point of another, and so still
  /// reaches each barrier and loads only what is there.
  Value owned;
  /// Negative once an index has no place to point to.
  Indices guards;
};
/// Each run of kVec4 points may be neighbours in memory.
using Points = llvm::MutableArrayRef<Point>;

/// exp(score - largest), or 0 while the largest score is not finite.
Value softmaxWeight(Value score, Value largest);

class BodyEmitter {
 public:
  BodyEmitter(ShaderBuilder& code, const codegen::Kernel& kernel, bool checked)
      : code(code), kernel(kernel), indexing(code), memory(code, indexing, kernel, checked) {}

  /// With all axes at 0.
  Point origin() const;
  void emit(ArrayRef<const codegen::Statement*> statements, Points points);
  /// One step of a reduction, at a position among all its steps.
  void step(const ReductionNest& nest, const Dim& position, Points points, Values& carried);

  static void moveTo(const ReductionNest& nest, const Dim& position, Point& point);
  /// What a load or a store touches at each point.
  static llvm::SmallVector<Element, kVec4> elementsOf(const codegen::Statement& s,
                                                      ArrayRef<Point> points);
  static Values gather(ArrayRef<Point> points, ArrayRef<codegen::ValueId> ids);
  static void scatter(Points points, ArrayRef<codegen::ValueId> ids, ArrayRef<Value> values);

  ShaderBuilder& code;
  const codegen::Kernel& kernel;
  Indexing indexing;
  MemoryAccess memory;

 private:
  void emitSimple(const codegen::Statement& s, Points points);
  void emitLet(const codegen::Statement& s, Point& point);
  void emitControl(const codegen::Statement& s, Points points);
  /// Returns what the block yields for each point.
  Values run(const codegen::Block& block, Points points, ArrayRef<Value> arguments);
};

}  // namespace ingot::gpu
