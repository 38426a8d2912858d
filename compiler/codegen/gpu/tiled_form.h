// The contractions of a kernel, as a workgroup's tile takes them.
#pragma once

#include "compiler/codegen/contraction.h"
#include "compiler/codegen/gpu/reduction_nest.h"

namespace ingot::gpu {

/// A contraction with sums of 32 bits, of which only the second factor moves along the columns.
struct TiledSum {
  ReductionNest sum;
  std::array<codegen::Factor, 2> factors;
  /// The axes that only the first factor moves with, and the others but the last.
  llvm::SmallVector<unsigned> rowAxes, batchAxes;
  unsigned columnAxis = 0;
  Dim columns;
  /// That of the factors.
  ElementType type = {};
  /// Whether the second factor is stored with its terms side by side, and not its columns.
  bool liesAlongTerms = false;
};

/// What flash attention has beside the sum of its values.
struct Scoring {
  codegen::ValueId score;
  /// All that comes before a score, in the loop over the keys and outside it.
  Statements statements;
  /// The sum among those, if it is one whose columns are the keys.
  std::optional<TiledSum> product;
  /// A key may be left out where one of these is negative.
  Indices guards;
};

struct TiledForm {
  /// Null unless the kernel's one loop is a contraction or flash attention.
  static std::optional<TiledForm> of(const codegen::Kernel& kernel);

  /// It gives the kernel's result. In attention no statements give its first factor, the weights,
  /// and its rows are those of both sums.
  TiledSum outer;
  std::optional<Scoring> attention;
};

/// Whether a factor is a plain load of `type`, which takes whole vec4s along the terms, or else
/// along the columns.
bool comesInVec4s(const codegen::Kernel& kernel, const TiledSum& c, size_t side, ElementType type,
                  bool alongTerms);

/// The load among `statements` whose tensor has the most bytes. Null if there is none.
const codegen::Statement* largestLoad(const codegen::Kernel& kernel, const Statements& statements);
/// Whether that load goes through neighbouring elements in the innermost loop of `nest`.
bool liesAlong(const codegen::Kernel& kernel, const Statements& statements,
               const ReductionNest& nest);

/// The sizes of some of a kernel's axes.
Shape sizesOf(const codegen::Kernel& kernel, ArrayRef<unsigned> axes);

}  // namespace ingot::gpu
