// A merge sort in which each element has a thread. A pass merges groups of sorted runs: an element
// counts what precedes it in each run of its group, by binary search, and goes to that place. Only
// as many as are wanted are kept of each run, so the passes of a top-k shrink.
#include "compiler/builder/views.h"
#include "compiler/optimize/decompose/decompose.h"

namespace ingot {
namespace {

using enum ElementType;

/// The runs of a group in the first pass, whose runs are single elements, and in later ones.
constexpr int64_t kFirstGroup = 32, kGroup = 8;
/// A line of dynamic length has this many later passes, with groups as large as that takes.
constexpr int64_t kDynamicPasses = 4;

/// Tensors are [lines..., runs, kept]. A GPU's sizes have 32 bits, and so have the positions.
class Merger {
 public:
  Merger(Builder& builder, Shape lines, Dim length, Dim count, ElementType keyType,
         function_ref<Scalar(ArrayRef<Dim>, const Dim&)> key)
      : builder_(builder),
        lines_(std::move(lines)),
        length_(std::move(length)),
        count_(std::move(count)),
        keyType_(keyType),
        key_(key) {}

  /// The positions, as [lines..., 1, count].
  Tensor sort() {
    merge(kFirstGroup);
    if (length_.isConstant()) {
      while (span_ != length_) merge(min(runsOf(span_), kGroup));
      return sorted_[1];
    }
    Dim group = 1;
    for (int64_t size = 1; size < 128; size *= 2)
      group += size * lessThan(kFirstGroup * std::llround(std::pow(size, kDynamicPasses)), length_);
    group = builder_.define("group", group, {1, 128});
    for (int64_t pass = 0; pass < kDynamicPasses; ++pass) merge(group);
    return sorted_[1];
  }

 private:
  Dim runsOf(const Dim& span) const { return ceilDiv(length_, span); }
  Scalar integer(const Dim& value) const { return cast(builder_.index(value), I32); }
  /// The entries that a run has.
  Dim sizeOf(const Dim& run) const {
    return max(min(length_ - run * span_, min(span_, count_)), 0);
  }

  Entry entryAt(ArrayRef<Dim> line, const Dim& run, const Dim& i) const {
    if (sorted_.empty()) return {key_(line, run), integer(run)};
    const Scalars both = elementsOf(sorted_, join({line, {run, i}}));
    return {both[0], both[1]};
  }

  Scalar countBefore(const Entry& own, ArrayRef<Dim> line, const Dim& run) const {
    const Dim existing = min(run, runsOf(span_) - 1);
    if (sorted_.empty())
      return cast((builder_.index(run - existing) < 1) & own.follows(entryAt(line, existing, 0)),
                  I32);
    auto halve = [&](ArrayRef<Scalar> range) {
      const Scalar middle = range[0] + ((range[1] - range[0]) >> 1);
      const Dim i = builder_.checkedIndex(middle, sorted_[0].dim(-1));
      const Scalar isAfter = own.follows(entryAt(line, existing, i));
      return Scalars{select(isAfter, middle + 1, range[0]), select(isAfter, range[1], middle)};
    };
    return builder_.repeatWhile(
        {integer(0), integer(sizeOf(run))},
        [](ArrayRef<Scalar> range) { return range[0] < range[1]; }, halve)[0];
  }

  void merge(const Dim& group) {
    Dim span = max(min(span_ * group, length_), 1);
    if (!span.isConstant()) span = builder_.define("span", span, {1, kMaxSize});
    const Dim kept = min(span, count_);
    const Shape shape = join({lines_, {runsOf(span), kept}});
    auto place = [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
      const ArrayRef<Dim> line = at.drop_back(2);
      const Dim run = at[line.size()], merged = floorDiv(run, group);
      when(builder_, builder_.index(at.back() - sizeOf(run)) < 0, [&] {
        const Entry own = entryAt(line, run, at.back());
        const Scalar rank =
            builder_.loop(group, integer(0), [&](const Dim& i, ArrayRef<Scalar> before) {
              return Scalars{before[0] + countBefore(own, line, merged * group + i)};
            })[0];
        when(builder_, rank < integer(kept), [&] {
          const Indices to = join({line, {merged, builder_.checkedIndex(rank, kept)}});
          out[0].store(to, own.key);
          out[1].store(to, own.position);
        });
      });
    };
    sorted_ = builder_.nest({builder_.empty(shape, keyType_), builder_.empty(shape, I32)},
                            join({lines_, {runsOf(span_), min(span_, count_)}}), place);
    span_ = span;
  }

  Builder& builder_;
  const Shape lines_;
  const Dim length_, count_;
  const ElementType keyType_;
  const function_ref<Scalar(ArrayRef<Dim>, const Dim&)> key_;
  /// The elements of the line that each run comes from.
  Dim span_ = 1;
  /// The keys and their positions. Empty before the first pass.
  Tensors sorted_;
};

}  // namespace

Tensor mergeRanks(Builder& builder, ArrayRef<Dim> shape, size_t axis, const Dim& count,
                  ElementType keyType, function_ref<Scalar(ArrayRef<Dim>)> key) {
  auto lineOf = [&](ArrayRef<Dim> at) {
    return join({at.take_front(axis), at.drop_front(axis + 1)});
  };
  auto keyAt = [&](ArrayRef<Dim> line, const Dim& i) {
    return key(join({line.take_front(axis), i, line.drop_front(axis)}));
  };
  const Tensor positions =
      Merger(builder, lineOf(shape), shape[axis], count, keyType, keyAt).sort();
  return builder.generate(with(shape, axis, count), [&](ArrayRef<Dim> at) {
    return cast(positions(join({lineOf(at), {0, at[axis]}})), I64);
  });
}

}  // namespace ingot
