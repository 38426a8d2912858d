// A matmul for each group, on as many rows as the host finds it to have. So each matrix is packed
// and quantized as any other weights are, and one with no rows is not read.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"

namespace ingot {

Tensor groupedMatmul(Tensor rows, Tensor matrices, Tensor ends) {
  constexpr int64_t kMostGroups = 1024;
  if (rows.rank() != 2 || matrices.rank() != 3 || ends.rank() != 1 || !isInteger(ends.type()))
    fail("only groups of the rows of one matrix are supported");
  const std::optional<int64_t> groups = matrices.dim(0).constant();
  if (!groups || *groups > kMostGroups)
    fail("the number of groups must be fixed, and at most {}", kMostGroups);
  ends = assumeShape(ends, {*groups}, "the counts of matrices and groups");
  Builder& builder = rows.builder();
  // The start and the length of each.
  const Shape spans = builder.measure(
      builder.generate({*groups, 2},
                       [&](ArrayRef<Dim> at) {
                         const Scalar before = cast(ends(max(at[0] - 1, 0)), ElementType::I64);
                         const Scalar start = select(builder.index(at[0]) > 0, before, 0);
                         return select(builder.index(at[1]) > 0,
                                       cast(ends(at[0]), ElementType::I64) - start, start);
                       }),
      {0, rangeOf(rows.dim(0)).high});
  Tensor result = builder.full({rows.dim(0), matrices.dim(2)}, rows.type(), 0);
  // Widened once, so that the groups share one tensor of weights.
  matrices = cast(matrices, computeType(matrices.type()));
  for (int64_t group = 0; group < *groups; ++group) {
    const Dim &start = spans[2 * group], &count = spans[2 * group + 1];
    const Tensor matrix = squeeze(slice(matrices, 0, group, 1), 0);
    result = updateSlice(result, matmul(slice(rows, 0, start, count), matrix), {start, 0});
  }
  return result;
}

}  // namespace ingot
