#include "compiler/builder/pages.h"

#include <llvm/ADT/ScopeExit.h>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/views.h"

namespace ingot {
namespace {

using enum ElementType;

PageTable checked(const PageTable& table, const Dim& texts) {
  if (table.pages.rank() != 2 || table.lengths.rank() != 1 || !isInteger(table.pages.type()) ||
      !isInteger(table.lengths.type()))
    fail("a table of pages must be a matrix of integers, and its lengths a vector of them");
  return {assumeShape(table.pages, {texts, table.pages.dim(1)}, "the counts of texts"),
          assumeShape(table.lengths, {texts}, "the counts of texts")};
}

/// Errors that named their layer would keep the layers of a model from sharing kernels.
[[nodiscard]] auto locatedAt(Builder& builder, llvm::StringRef name) {
  const mlir::Location layer = builder.location();
  builder.setLocation(mlir::NameLoc::get(builder.tensorOps().getStringAttr(name)));
  return llvm::scope_exit([&builder, layer] { builder.setLocation(layer); });
}

void checkRanks(ArrayRef<Tensor> tensors) {
  for (const Tensor& x : tensors)
    if (x.rank() != 4) fail("pages, and what meets them, must have 4 axes and not {}", x.rank());
}

}  // namespace

Tensor writePages(Tensor pool, int64_t slotAxis, Tensor rows, const PageTable& given) {
  checkRanks({pool, rows});
  slotAxis = pool.axis(slotAxis);
  if (slotAxis < 2) fail("the slots must be one of the last two axes of a pool");
  const Dim texts = rows.dim(0), count = rows.dim(2), slots = pool.dim(slotAxis);
  const Shape row = {pool.dim(1), pool.dim(5 - slotAxis)};
  rows = assumeShape(cast(rows, pool.type()), {texts, row[0], count, row[1]});
  const PageTable table = checked(given, texts);
  const auto located = locatedAt(pool.builder(), "the writing of pages");
  // Checked once for each position, and not for each element.
  const Tensors places = pool.builder().generateAll({texts, count}, [&](ArrayRef<Dim> at) {
    Builder& builder = pool.builder();
    const Scalar position = cast(table.lengths(at[0]), I64) + builder.index(at[1] - count);
    const Dim index = builder.checkedIndex(position, table.pages.dim(1) * slots);
    return Scalars{cast(table.pages({at[0], floorDiv(index, slots)}), I64),
                   builder.index(mod(index, slots))};
  });
  auto place = [&](ArrayRef<Dim> element, ArrayRef<Dim>, ArrayRef<Dim> to) {
    return slotAxis == 2 ? Indices{to[0], element[0], to[1], element[1]}
                         : Indices{to[0], element[0], element[1], to[1]};
  };
  auto update = [&](ArrayRef<Dim> element, ArrayRef<Dim> at) {
    return Update{{places[0](at), places[1](at)}, {rows({at[0], element[0], at[1], element[1]})}};
  };
  return scatter(pool, {row, {texts, count}, {pool.dim(0), slots}, place}, update, nullptr);
}

Tensor pagedAttention(Tensor query, Tensor keys, Tensor values, const PageTable& given,
                      const PagedAttentionOptions& options) {
  checkRanks({query, keys, values});
  Builder& builder = query.builder();
  for (const Tensor& x : {query, keys, values})
    if (x.type() != F32 && !isSixteenBitFloat(x.type()) && (x.type() != I8 || !options.keyScales))
      fail("paged attention takes floats of 16 or 32 bits, or i8 with scales, and not {}",
           nameOf(x.type()));
  if (!options.keyScales != !options.valueScales)
    fail("keys and values both need scales, or neither");
  if (options.window < 0 || options.window > UINT32_MAX) fail("the window is out of range");
  const Dim texts = query.dim(0), heads = keys.dim(1), slots = keys.dim(3);
  if (!isStatic({heads, slots, query.dim(1)}) || heads == 0 || slots == 0 ||
      mod(query.dim(1), heads) != 0)
    fail("the heads and slots must be fixed, and the pools' heads must divide the query's");
  const PageTable table = checked(given, texts);
  const Shape places = {keys.dim(0), heads, slots};
  const Shape grouped = {texts, heads, floorDiv(query.dim(1), heads), query.dim(2)};
  llvm::SmallVector<mlir::Value> scales;
  for (const Tensor& x : {options.keyScales, options.valueScales})
    if (x) scales.push_back(reshape(x, places).value());

  const Tensor wide = reshape(cast(query, F32), join({grouped, keys.dim(2)}));
  values = assumeShape(values, join({places, values.dim(3)}), "the sizes of the keys and values");
  mlir::Region score;
  builder.scalarRegion(score, F32, [&](ArrayRef<Scalar> product) {
    const Scalar x = product[0] * options.scale;
    return Scalars{options.softCap > 0 ? tanh(x / options.softCap) * options.softCap : x};
  });
  const auto located = locatedAt(builder, "paged attention");
  auto op = ir::PagedAttentionOp::create(
      builder.tensorOps(), builder.location(),
      builder.tensorType(F32, join({grouped, values.dim(3)})), wide.value(), keys.value(),
      values.value(), table.pages.value(), table.lengths.value(), scales, options.window);
  op.getScore().takeBody(score);
  return cast(flatten({builder, op}, 1, 3), query.type());
}

}  // namespace ingot
