// Selection and sorting by value. Each element becomes a signed integer key, so that every
// algorithm here puts integers in ascending order, with equal ones in the order of their positions.
#include "compiler/builder/elementwise.h"
#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/access.h"
#include "compiler/optimize/decompose/decompose.h"
#include "compiler/optimize/raise/expression.h"

namespace ingot {
namespace {

using enum ElementType;

/// Up to this length, comparing all pairs in vectors is quicker than any branching.
constexpr int64_t kShortLine = 64, kShortestNetwork = 8;
/// Up to this many of the best entries stay in registers, which a vector of lines shares. A heap
/// does less for each element of a line that is longer than kLongLine.
constexpr int64_t kMostInRegisters = 10, kManyLines = 8, kLongLine = 2048;
/// Of insertion in short lines, which then spills.
constexpr int64_t kLongestList = 32;
/// A heap is used for at most this share of a line.
constexpr double kHeapShare = 1.0 / 16;
/// Elements whose least key decides whether the heap looks at any of them.
constexpr int64_t kBlock = 32;
/// Blocks whose least keys are all compared with each other.
constexpr int64_t kMostRivals = 64;
constexpr int64_t kDigitBits = 8, kDigits = 1 << kDigitBits;

Scalar keyOf(Scalar x, bool largest) {
  const bool isWide = bitWidth(x.type()) == 64;
  const ElementType type = isWide ? I64 : I32;
  Scalar key;
  if (isFloat(x.type())) {
    const Scalar bits = bitcast(cast(x, computeType(x.type())), type),
                 size = bits & highestBits(type);
    key = select(size > encode(INFINITY, isWide ? F64 : F32), highestBits(type),
                 select(bits < 0, -size, size));
  } else {
    key = cast(x, type);
    if (x.type() == U32 || x.type() == U64)
      key = key ^ key.builder().literalBits(type, lowestBits(type));
  }
  return largest ? ~key : key;
}

/// Each element is read more than once, and a copy that is computed anew might round otherwise.
/// Signs and conversions do not.
void computeOnce(mlir::Value tensor) {
  while (auto map = Access::whole(tensor).source.getDefiningOp<ir::MapOp>()) {
    const auto loads = ir::loadsOf(map);
    auto isExact = [](mlir::Operation& op) {
      auto apply = mlir::dyn_cast<ir::ApplyOp>(op);
      return apply ? llvm::is_contained({Primitive::Neg, Primitive::Abs, Primitive::Convert},
                                        apply.getPrimitive())
                   : mlir::isa<ir::LoadOp, ir::YieldOp>(op);
    };
    if (loads.size() != 1 || !llvm::all_of(map.getBody().front(), isExact))
      return map.setRole(ir::MapRole::Packing);
    tensor = ir::LoadOp(loads[0]).getSource();
  }
}

std::optional<Access> operandOfNegation(Tensor x) {
  const std::optional<Expression> element = Expression::of(Access::whole(x.value()));
  if (!element) return std::nullopt;
  const auto operands = element->operandsOf(Primitive::Neg);
  return operands.empty() ? std::nullopt : operands[0].asLoad();
}

/// Whether insertion in `lanes` lines at once is quicker than a heap for each. The heap's time
/// grows with the count and hardly with the length. Lines along memory must be gathered for
/// insertion.
bool beatsHeap(int64_t length, int64_t count, bool isAlongMemory, int64_t lanes) {
  return count <= kLongestList && length <= lanes * (isAlongMemory ? 28 + count * 7 / 2 : 160);
}

class Selector {
 public:
  Selector(Builder& builder, ir::TopKOp op)
      : builder_(builder),
        x_(builder, op.getInput()),
        axis_(op.getAxis()),
        largest_(op.getLargest()),
        shape_(ir::shapeOf(op)),
        length_(x_.shape()[axis_]),
        count_(shape_[axis_]),
        keyType_(bitWidth(x_.type()) == 64 ? I64 : I32),
        positionType_(rangeOf(length_).high < INT32_MAX ? I32 : I64) {
    computeOnce(op.getInput());
  }

  /// The least key, and then the first position that has it.
  Tensor first() {
    const Tensor least = builder_.generate(with(shape_, axis_, 1), [&](ArrayRef<Dim> at) {
      return smallest(length_, keyType_, [&](const Dim& i) { return key(at, i); });
    });
    return builder_.generate(shape_, [&](ArrayRef<Dim> at) {
      const Scalar wanted = least(with(at, axis_, 0));
      return firstWhere([&](const Dim& i) { return eq(key(at, i), wanted); });
    });
  }

  /// The same without keys, which take longer to make than floats do to compare. A NaN wins.
  Tensor firstLargestFloat() {
    // The negation that argmin has would be stored for its two readers.
    const std::optional<Access> negated = operandOfNegation(x_);
    const Tensor wide =
        cast(negated ? negated->view(builder_, x_.shape()) : x_, computeType(x_.type()));
    const Tensor best =
        reduce(wide, negated ? Reduction::Min : Reduction::Max, static_cast<int64_t>(axis_), true);
    return builder_.generate(shape_, [&](ArrayRef<Dim> at) {
      const Scalar wanted = best(with(at, axis_, 0));
      return firstWhere([&](const Dim& i) {
        const Scalar own = wide(with(at, axis_, i));
        return eq(own, wanted) | isNaN(own);
      });
    });
  }

  /// Each element passes along a sorted list, with no branch.
  Tensor byInsertion() {
    const int64_t slots = count_.value();
    return builder_.nest(
        builder_.empty(shape_, I64), with(shape_, axis_, 1),
        [&](ArrayRef<Tensor> out, ArrayRef<Dim> line) {
          Scalars empty;
          for (int64_t slot = 0; slot < slots; ++slot)
            empty.append({builder_.literalBits(keyType_, highestBits(keyType_)), position(slot)});
          auto insert = [&](const Dim& i, ArrayRef<Scalar> list, bool isFilling) {
            const Entry own{key(line, i), position(i)};
            Entry moving = own;
            Scalars next;
            for (int64_t slot = 0; slot < slots; ++slot) {
              const Entry old{list[2 * slot], list[2 * slot + 1]};
              const Scalar takes =
                  isFilling ? (own.key < old.key) | (builder_.index(i) <= slot) : own.key < old.key;
              next.append(
                  {minimum(moving.key, old.key), select(takes, moving.position, old.position)});
              moving = {maximum(moving.key, old.key), select(takes, old.position, own.position)};
            }
            return next;
          };
          const Scalars full = builder_.loop(
              slots, empty,
              [&](const Dim& i, ArrayRef<Scalar> list) { return insert(i, list, true); });
          const Scalars best = builder_.loop(
              length_ - slots, full,
              [&](const Dim& i, ArrayRef<Scalar> list) { return insert(i + slots, list, false); });
          for (int64_t slot = 0; slot < slots; ++slot)
            out[0].store(with(line, axis_, slot), cast(best[2 * slot + 1], I64));
        })[0];
  }

  /// An element's rank is the number of smaller keys, and of equal ones that were placed before it.
  Tensor byCounting() {
    const Tensor keys =
        builder_.generate(x_.shape(), [&](ArrayRef<Dim> at) { return key(at, at[axis_]); });
    const Tensor smaller = builder_.generate(x_.shape(), [&](ArrayRef<Dim> at) {
      const Scalar own = keys(at);
      return builder_.loop(length_, builder_.literal(I32, 0),
                           [&](const Dim& i, ArrayRef<Scalar> sum) {
                             return Scalars{sum[0] + cast(keys(with(at, axis_, i)) < own, I32)};
                           })[0];
    });
    smaller.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
    const Shape lines = with(shape_, axis_, 1), apart = join({lines, length_});
    const Tensors room = {builder_.empty(apart, I32), builder_.full(apart, I32, 0)};
    const Tensor order = builder_.nest(room, lines, [&](ArrayRef<Tensor> out, ArrayRef<Dim> line) {
      forEach(builder_, length_, [&](const Dim& i) {
        const Scalar least = smaller(with(line, axis_, i));
        const Indices counter = join({line, builder_.checkedIndex(least, length_)});
        const Scalar placed = out[1](counter);
        out[1].store(counter, placed + 1);
        out[0].store(join({line, builder_.checkedIndex(least + placed, length_)}), position(i));
      });
    })[0];
    return builder_.generate(shape_, [&](ArrayRef<Dim> at) {
      return cast(order(join({with(at, axis_, 0), at[axis_]})), I64);
    });
  }

  /// The best entries so far are in a heap with the last of them on top. Few blocks of a line have
  /// a key that beats it, and vectors find those.
  Tensor byHeap() {
    const Dim blocks = ceilDiv(length_, kBlock);
    const Tensor least = leastOfBlocks(blocks), bounds = boundsOfBest(least);
    const Shape lines = with(shape_, axis_, min(count_, 1)), heaps = join({lines, count_});
    const Tensors room = {builder_.empty(shape_, I64), builder_.empty(heaps, keyType_),
                          builder_.empty(heaps, positionType_)};
    return builder_.nest(room, lines, [&](ArrayRef<Tensor> out, ArrayRef<Dim> line) {
      const Heap heap{builder_, out[1], out[2], Indices(line), count_};
      const Scalar lastKey = builder_.literalBits(keyType_, highestBits(keyType_));
      forEach(builder_, count_, [&](const Dim& i) { heap.store(i, {lastKey, position(length_)}); });
      const Scalar bound = bounds(with(line, axis_, 0));
      auto whenBelowTop = [&](Scalar candidate, function_ref<void()> then) {
        when(builder_, candidate <= bound, [&] {
          const Entry top = heap.load(0);
          // Until the heap is full, even the largest key goes in.
          when(builder_, (candidate < top.key) | eq(top.position, position(length_)), then);
        });
      };
      forEach(builder_, blocks, [&](const Dim& block) {
        whenBelowTop(least(with(line, axis_, block)), [&] {
          forEach(builder_, min(length_ - block * kBlock, kBlock), [&](const Dim& inner) {
            const Dim i = block * kBlock + inner;
            const Scalar own = key(line, i);
            whenBelowTop(own, [&] { heap.replaceTop({own, position(i)}); });
          });
        });
      });
      forEach(builder_, count_, [&](const Dim& i) {
        out[0].store(with(line, axis_, count_ - 1 - i), cast(heap.load(0).position, I64));
        heap.replaceTop({~lastKey, position(-1)});
      });
    })[0];
  }

  Tensor byMerging() {
    return mergeRanks(builder_, x_.shape(), axis_, count_, keyType_,
                      [&](ArrayRef<Dim> at) { return key(at, at[axis_]); });
  }

  Tensor byNetwork() {
    return sortByNetwork(builder_, x_.shape(), axis_, count_,
                         [&](ArrayRef<Dim> at) { return key(at, at[axis_]); });
  }

  /// A radix sort from the lowest digit up, between the two sides of a buffer.
  Tensor byRadix(int64_t mostSorters) {
    const Shape lineShape = with(shape_, axis_, min(count_, 1));
    const Dim lines = product(lineShape), sorters = min(lines, mostSorters);
    const Shape sides = {sorters, 2, length_};
    const Tensors room = {builder_.empty(shape_, I64), builder_.empty(sides, keyType_),
                          builder_.empty(sides, positionType_),
                          builder_.empty({sorters, kDigits}, positionType_)};
    return builder_.nest(room, sorters, [&](ArrayRef<Tensor> out, ArrayRef<Dim> sorter) {
      const Dim share = ceilDiv(lines, max(sorters, 1)), begin = sorter[0] * share;
      forEach(builder_, max(min(lines - begin, share), 0), [&](const Dim& nth) {
        const Indices line =
            delinearize(builder_.checkedIndex(builder_.index(begin + nth), lines), lineShape);
        // Keys count from the least, and a digit that is then 0 in all of them is skipped.
        const Scalar least = smallest(length_, keyType_, [&](auto& i) { return key(line, i); });
        auto copy = [&](const Dim& i, ArrayRef<Scalar> bits) {
          const Scalar own = key(line, i) - least;
          out[1].store({sorter[0], 0, i}, own);
          out[2].store({sorter[0], 0, i}, position(i));
          return Scalars{bits[0] | own};
        };
        const Scalar usedBits = builder_.loop(length_, least.like(0), copy)[0];
        auto pass = [&](const Dim& digit, ArrayRef<Scalar> side) {
          const Scalar shift = cast(builder_.index(digit * kDigitBits), keyType_);
          auto sort = [&] {
            sortByDigit(out.drop_front(), sorter[0], shift, builder_.checkedIndex(side[0], 2));
            return Scalars{1 - side[0]};
          };
          return builder_.branch(ne(digitOf(usedBits, shift), 0), sort,
                                 [&] { return Scalars(side); });
        };
        const Scalar side =
            builder_.loop(bitWidth(keyType_) / kDigitBits, builder_.index(0), pass)[0];
        const Dim sorted = builder_.checkedIndex(side, 2);
        forEach(builder_, count_, [&](const Dim& i) {
          out[0].store(with(line, axis_, i), cast(out[2]({sorter[0], sorted, i}), I64));
        });
      });
    })[0];
  }

 private:
  struct Heap {
    Builder& builder;
    Tensor keys, positions;
    Indices line;
    Dim size;

    Entry load(const Dim& i) const {
      const Scalar key = keys(join({line, i}));
      return {key, positions(join({line, i}))};
    }
    void store(const Dim& i, const Entry& entry) const {
      keys.store(join({line, i}), entry.key);
      positions.store(join({line, i}), entry.position);
    }

    void replaceTop(const Entry& entry) const {
      const Scalar last = builder.index(size - 1);
      auto sink = [&](ArrayRef<Scalar> state) {
        const Scalar node = state[0], left = minimum(node * 2 + 1, last),
                     right = minimum(node * 2 + 2, last);
        const Entry a = load(builder.checkedIndex(left, size)),
                    b = load(builder.checkedIndex(right, size));
        const Scalar isRight = b.follows(a);
        const Entry child = Entry::choose(isRight, b, a);
        const Scalar goesOn = (node * 2 < last) & child.follows(entry);
        store(builder.checkedIndex(node, size), Entry::choose(goesOn, child, entry));
        return Scalars{select(isRight, right, left), goesOn};
      };
      builder.repeatWhile(
          {builder.index(0), builder.literal(Bool, 1)},
          [](ArrayRef<Scalar> state) { return state[1]; }, sink);
    }
  };

  Scalar key(ArrayRef<Dim> line, const Dim& i) const {
    return keyOf(x_(with(line, axis_, i)), largest_);
  }
  Scalar position(const Dim& i) const { return cast(builder_.index(i), positionType_); }

  Scalar smallest(const Dim& extent, ElementType type,
                  function_ref<Scalar(const Dim&)> term) const {
    return builder_.loop(
        extent, identityOf(builder_, Reduction::Min, type),
        [&](const Dim& i, ArrayRef<Scalar> old) { return Scalars{minimum(old[0], term(i))}; })[0];
  }

  Scalar firstWhere(function_ref<Scalar(const Dim&)> holds) const {
    auto candidate = [&](const Dim& i) {
      return select(holds(i), position(i), highestBits(positionType_));
    };
    return cast(smallest(length_, positionType_, candidate), I64);
  }

  /// A last block that is not whole reaches back into the one before, which can only lower its key.
  Tensor leastOfBlocks(const Dim& blocks) const {
    return builder_.generate(with(shape_, axis_, blocks), [&](ArrayRef<Dim> at) {
      const Dim size = min(length_, kBlock), begin = min(at[axis_] * kBlock, length_ - size);
      return smallest(size, keyType_, [&](const Dim& i) { return key(at, begin + i); });
    });
  }

  /// For each line, a key that none of its best exceeds: the least that enough blocks reach.
  Tensor boundsOfBest(Tensor least) const {
    const Dim rivals = min(floorDiv(length_, kBlock), kMostRivals);
    const Tensor reached = builder_.generate(with(shape_, axis_, rivals), [&](ArrayRef<Dim> at) {
      const Scalar own = least(at);
      const Scalar count =
          builder_.loop(rivals, own.like(0), [&](const Dim& i, ArrayRef<Scalar> sum) {
            return Scalars{sum[0] + cast(least(with(at, axis_, i)) <= own, keyType_)};
          })[0];
      return select(cast(count, I64) < builder_.index(count_), highestBits(keyType_), own);
    });
    return reduce(reached, Reduction::Min, axis_, true);
  }

  static Scalar digitOf(Scalar key, Scalar shift) {
    return cast((key >> shift) & (kDigits - 1), I64);
  }

  /// One pass of the radix sort, from one side of the buffers to the other.
  void sortByDigit(ArrayRef<Tensor> buffers, const Dim& sorter, Scalar shift,
                   const Dim& from) const {
    const Tensor keys = buffers[0], positions = buffers[1], counts = buffers[2];
    auto counterOf = [&](Scalar own) {
      return Indices{sorter, builder_.checkedIndex(digitOf(own, shift), kDigits)};
    };
    auto increment = [&](const Indices& counter) {
      const Scalar old = counts(counter);
      counts.store(counter, old + 1);
      return old;
    };
    forEach(builder_, kDigits,
            [&](const Dim& digit) { counts.store({sorter, digit}, position(0)); });
    forEach(builder_, length_,
            [&](const Dim& i) { increment(counterOf(keys({sorter, from, i}))); });
    builder_.loop(kDigits, position(0), [&](const Dim& digit, ArrayRef<Scalar> before) {
      const Scalar own = counts({sorter, digit});
      counts.store({sorter, digit}, before[0]);
      return Scalars{before[0] + own};
    });
    forEach(builder_, length_, [&](const Dim& i) {
      const Scalar own = keys({sorter, from, i});
      const Indices to = {sorter, 1 - from,
                          builder_.checkedIndex(increment(counterOf(own)), length_)};
      keys.store(to, own);
      positions.store(to, positions({sorter, from, i}));
    });
  }

  Builder& builder_;
  const Tensor x_;
  const size_t axis_;
  const bool largest_;
  const Shape shape_;
  const Dim length_, count_;
  const ElementType keyType_, positionType_;
};

}  // namespace

Tensors decompose(Builder& builder, ir::TopKOp op, const Target& target) {
  const Costs& costs = target.costs;
  const Dim length = ir::shapeOf(op.getInput())[op.getAxis()],
            count = ir::shapeOf(op)[op.getAxis()];
  if (product(ir::shapeOf(op)) == 0) return {builder.full(ir::shapeOf(op), I64, 0)};
  Selector selector(builder, op);
  const double lines = estimate(product(with(ir::shapeOf(op), op.getAxis(), 1)));
  if (lines < costs.busyThreads && rangeOf(length).high > kShortLine && rangeOf(count).high > 1)
    return {selector.byMerging()};
  // A vector holds half as many wide keys.
  const bool isWide = bitWidth(ir::elementOf(op.getInput())) == 64;
  const int64_t longest = isWide ? kLongLine / 4 : kLongLine;
  const bool areLinesShort = length.isConstant() && length.offset() <= longest;
  const double stride =
      estimateStride(Access::whole(op.getInput()).position(), Dim::axis(op.getAxis(), length));
  const bool isAlongMemory = stride <= 1;
  // A GPU may take subnormal floats for zeros. One vector of lines would wait for each comparison.
  if (rangeOf(count).high == 1 && op.getLargest() && isFloat(ir::elementOf(op.getInput())) &&
      target.cpu && (isAlongMemory || stride > kManyLines))
    return {selector.firstLargestFloat()};
  const bool takesFew = length.isConstant()
                            ? count.isConstant() && estimate(count) <= kHeapShare * estimate(length)
                            : count.isConstant();
  bool inserts = count.isConstant() && count.offset() <= kMostInRegisters &&
                 (!isAlongMemory || (areLinesShort && count != 1));
  if (target.cpu && takesFew && length.isConstant() && count != 1)
    inserts = beatsHeap(length.offset(), count.offset(), isAlongMemory,
                        target.cpu->isa->lanes(ElementType::I32) / (isWide ? 4 : 1));
  if (inserts && lines >= kManyLines && provablyNonNegative(length - count))
    return {selector.byInsertion()};
  if (rangeOf(count).high <= 1) return {selector.first()};
  const bool isShort = rangeOf(length).high <= kShortLine;
  if ((isShort || !takesFew) && !isWide && lines >= kManyLines && length.isConstant() &&
      length.offset() >= kShortestNetwork && length.offset() <= costs.longestNetwork)
    return {selector.byNetwork()};
  if (isShort) return {selector.byCounting()};
  if (takesFew && !length.isConstant() && count.offset() > kLongestList) {
    const Dim spare = length - static_cast<int64_t>(estimate(count) / kHeapShare);
    return builder.ifElse(
        cast(builder.fromDim(max(spare, 0)), Bool), [&] { return Tensors{selector.byHeap()}; },
        [&] { return Tensors{selector.byRadix(costs.sorters)}; });
  }
  return {takesFew ? selector.byHeap() : selector.byRadix(costs.sorters)};
}

}  // namespace ingot
