// The contraction op, and the matmuls that are made of it.
#include "compiler/builder/contractions.h"

#include <llvm/ADT/StringExtras.h>

#include "compiler/builder/broadcasting.h"
#include "compiler/builder/elementwise.h"

namespace ingot {
namespace {

/// Letters are their own labels. The axes of an ellipsis are -1, -2, ... from its end.
Axes parseLabels(std::string_view term, int64_t ellipsisRank) {
  Axes labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term.substr(i).starts_with("...") && i == term.find("...")) {
      llvm::append_range(labels, axisRange(-ellipsisRank, 0));
      i += 2;
    } else if (llvm::isAlpha(term[i])) {
      labels.push_back(term[i]);
    } else {
      fail("`{}` is not a valid term of an einsum equation", term);
    }
  }
  return labels;
}

/// What NumPy returns when the equation has no arrow.
Axes implicitResult(ArrayRef<Axes> terms) {
  std::map<int64_t, int> uses;
  for (const Axes& term : terms)
    for (const int64_t label : term) ++uses[label];
  Axes labels;
  for (const auto [label, count] : uses)
    if (label < 0 || count == 1) labels.push_back(label);
  return labels;
}

/// Broadcasts the axes of two operands' ellipses, whose dynamic sizes may turn out to be 1.
void broadcastEllipses(Tensor& a, ArrayRef<int64_t> aLabels, Tensor& b, ArrayRef<int64_t> bLabels) {
  Shape aShape(a.shape()), bShape(b.shape());
  for (auto [aLabel, aSize] : llvm::zip(aLabels, aShape))
    for (auto [bLabel, bSize] : llvm::zip(bLabels, bShape)) {
      if (aLabel < 0 && aLabel == bLabel && aSize != 1 && bSize != 1)
        aSize = bSize = broadcastSize(a.builder(), aSize, bSize);
    }
  a = broadcastTo(a, aShape);
  b = broadcastTo(b, bShape);
}

}  // namespace

Tensor contract(ArrayRef<Dim> domain, size_t rank, Tensor lhs, ArrayRef<Dim> lhsIndices, Tensor rhs,
                ArrayRef<Dim> rhsIndices, std::optional<ElementType> type) {
  Builder& builder = lhs.builder();
  const ElementType result = type.value_or(lhs.type()), inner = computeType(result);
  const ArrayRef<Dim> shape = domain.take_front(rank), reduction = domain.drop_front(rank);
  if (product(domain) == 0) return builder.full(shape, result, 0);
  lhs = cast(lhs, inner);
  rhs = cast(rhs, inner);
  if (isInteger(inner) || isFloat(inner)) {
    const ir::TensorType resultType = builder.tensorType(inner, shape);
    auto op = ir::ContractOp::create(builder.tensorOps(), builder.location(), resultType,
                                     lhs.value(), rhs.value(), lhsIndices, rhsIndices, reduction);
    return cast(Tensor(builder, op), result);
  }
  return builder.generate(shape, [&](ArrayRef<Dim> outer) {
    auto step = [&](ArrayRef<Dim> summed, ArrayRef<Scalar> total) {
      Indices at(outer);
      llvm::append_range(at, summed);
      return Scalars{total[0] + lhs(compose(lhsIndices, at)) * rhs(compose(rhsIndices, at))};
    };
    return builder.loops(reduction, builder.literal(inner, 0), step)[0];
  });
}

Tensor einsum(Tensor lhs, ArrayRef<int64_t> lhsLabels, Tensor rhs, ArrayRef<int64_t> rhsLabels,
              ArrayRef<int64_t> resultLabels, std::optional<ElementType> type) {
  Axes labels(resultLabels);
  std::map<int64_t, Dim> sizes;
  for (auto [x, own] : {std::pair(lhs, lhsLabels), std::pair(rhs, rhsLabels)}) {
    if (own.size() != x.shape().size())
      fail("there are {} labels for a tensor of rank {}", own.size(), x.rank());
    for (auto [label, size] : llvm::zip(own, x.shape())) {
      if (!llvm::is_contained(labels, label)) labels.push_back(label);
      Dim& known = sizes.try_emplace(label, 1).first->second;
      if (size == 1) continue;
      known = known == 1 ? size : x.builder().requireEqual(known, size, "sizes of matched axes");
    }
  }
  Shape domain;
  for (const int64_t label : labels) {
    if (!sizes.contains(label) || llvm::count(labels, label) > 1)
      fail("each axis of the result must be a different axis of an operand");
    domain.push_back(sizes[label]);
  }
  const Indices axes = axesOf(domain);
  auto indicesOf = [&](Tensor x, ArrayRef<int64_t> own) {
    Indices indices;
    for (auto [label, size] : llvm::zip(own, x.shape()))
      indices.push_back(size == 1 ? 0 : axes[llvm::find(labels, label) - labels.begin()]);
    return indices;
  };
  return contract(domain, resultLabels.size(), lhs, indicesOf(lhs, lhsLabels), rhs,
                  indicesOf(rhs, rhsLabels), type);
}

Tensor einsum(std::string_view equation, ArrayRef<Tensor> operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const auto [left, right] = llvm::StringRef(text).split("->");
  llvm::SmallVector<llvm::StringRef> pieces;
  left.split(pieces, ',');
  if (pieces.size() != operands.size())
    fail("the equation has {} terms for {} operands", pieces.size(), operands.size());
  std::vector<Axes> terms;
  int64_t widest = 0;
  for (auto [piece, x] : llvm::zip(pieces, operands)) {
    const int64_t spare = x.rank() - static_cast<int64_t>(parseLabels(piece, 0).size());
    terms.push_back(parseLabels(piece, spare));
    widest = std::max(widest, spare);
  }
  const Axes result =
      left.size() < text.size() ? parseLabels(right, widest) : implicitResult(terms);

  Tensor total = operands[0];
  if (operands.size() == 1)
    return einsum(total, terms[0], total.builder().full({}, total.type(), 1), {}, result);
  Axes labels = terms[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    Axes kept;
    for (const int64_t label : llvm::concat<int64_t>(labels, terms[i])) {
      auto has = [&](const Axes& term) { return llvm::is_contained(term, label); };
      if (!has(kept) && (has(result) || llvm::any_of(ArrayRef(terms).drop_front(i + 1), has)))
        kept.push_back(label);
    }
    if (i + 1 == operands.size()) kept = result;
    Tensor next = operands[i];
    broadcastEllipses(total, labels, next, terms[i]);
    total = einsum(total, labels, next, terms[i], kept);
    labels = kept;
  }
  return total;
}

Tensor matmul(Tensor lhs, Tensor rhs, std::optional<ElementType> type) {
  if (lhs.rank() == 0 || rhs.rank() == 0) fail("the operands of a matmul cannot have rank 0");
  if (lhs.rank() == 1)
    return squeeze(matmul(unsqueeze(lhs, 0), rhs, type), rhs.rank() == 1 ? -1 : -2);
  if (rhs.rank() == 1) return squeeze(matmul(lhs, unsqueeze(rhs, 1), type), -1);
  Builder& builder = lhs.builder();
  const Dim depth = builder.requireEqual(lhs.dim(-1), rhs.dim(-2), "the inner sizes of a matmul");
  Shape domain(std::max(lhs.rank(), rhs.rank()) - 2, 1);
  for (const Tensor& x : {lhs, rhs})
    for (auto [size, own] : llvm::zip(llvm::reverse(domain), llvm::reverse(x.shape().drop_back(2))))
      size = broadcastSize(builder, size, own);
  const size_t batch = domain.size();
  domain.append({lhs.dim(-2), rhs.dim(-1), depth});
  const Indices axes = axesOf(domain);
  const ElementType result = type.value_or(lhs.type());
  auto indicesOf = [&](Tensor& x, const Dim& row, const Dim& column) {
    Shape shape(ArrayRef(domain).take_front(batch));
    llvm::append_range(shape, x.shape().take_back(2));
    x = broadcastTo(cast(x, computeType(result)), shape);
    Indices indices(ArrayRef(axes).take_front(batch));
    indices.append({row, column});
    return indices;
  };
  const Indices left = indicesOf(lhs, axes[batch], axes[batch + 2]);
  const Indices right = indicesOf(rhs, axes[batch + 2], axes[batch + 1]);
  return contract(domain, batch + 2, lhs, left, rhs, right, result);
}

}  // namespace ingot
