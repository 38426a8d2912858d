// A scan goes along each line in order. Where lines are too few, it goes along blocks of them, each
// of which starts from the scanned totals of the blocks before.
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/decompose/decompose.h"

namespace ingot {
namespace {

/// Elements of a block, and the most blocks of a line whose length is dynamic.
constexpr int64_t kBlock = 32, kMostBlocks = 1024;

class Scanner {
 public:
  Scanner(Builder& builder, ir::ScanOp op) : builder_(builder), op_(op), axis_(op.getAxis()) {}

  Tensors inOrder(ArrayRef<Tensor> inputs, bool reverse) {
    auto scanLine = [&](ArrayRef<Tensor> results, ArrayRef<Dim> at) {
      const Line line{at, inputs[0].shape()[axis_], reverse};
      scanRun(inputs, results, line, 0, line.length, elementsOf(inputs, place(line, 0)));
    };
    return builder_.nest(roomFor(inputs), linesOf(inputs[0], axis_), scanLine);
  }

  Tensor inBlocks(Tensor x, bool reverse, int64_t longestInOrder) {
    const Dim length = x.shape()[axis_];
    if (rangeOf(length).high <= std::max(longestInOrder, kBlock)) return inOrder(x, reverse)[0];
    const Dim size = length.isConstant()
                         ? kBlock
                         : builder_.define("block", max(ceilDiv(length, kMostBlocks), kBlock),
                                           {kBlock, kMaxSize});
    const Dim blocks = ceilDiv(length, size), earlier = max(blocks - 1, 0);
    const Tensor totals = builder_.generate(with(x.shape(), axis_, earlier), [&](ArrayRef<Dim> at) {
      auto element = [&](const Dim& i) {
        return x(place({at, length, reverse}, at[axis_] * size + i));
      };
      return builder_.loop(size - 1, element(0), [&](const Dim& i, ArrayRef<Scalar> total) {
        return combine(total, element(i + 1));
      })[0];
    });
    const Tensor scanned =
        length.isConstant() ? inBlocks(totals, false, longestInOrder) : inOrder(totals, false)[0];
    const Shape domain = with(x.shape(), axis_, blocks);
    const Indices axes = axesOf(domain);
    const Tensor before =
        builder_.view(scanned, domain, with(axes, axis_, axes[axis_] - 1), axes[axis_] - 1);
    auto scanBlock = [&](ArrayRef<Tensor> results, ArrayRef<Dim> at) {
      const Line line{at, length, reverse};
      const Dim begin = at[axis_] * size;
      const Scalar own = x(place(line, begin));
      const Scalar first = select(builder_.index(at[axis_]) < 1, own, combine(before(at), own)[0]);
      scanRun(x, results, line, begin, min(length - begin, size), first);
    };
    return builder_.nest(roomFor(x), domain, scanBlock)[0];
  }

 private:
  struct Line {
    ArrayRef<Dim> at;
    Dim length;
    bool reverse;
  };

  Indices place(const Line& line, const Dim& i) const {
    return with(line.at, axis_, line.reverse ? line.length - 1 - i : i);
  }

  Tensors roomFor(ArrayRef<Tensor> inputs) const {
    return llvm::map_to_vector<2>(inputs,
                                  [&](Tensor x) { return builder_.empty(x.shape(), x.type()); });
  }

  Scalars combine(ArrayRef<Scalar> before, ArrayRef<Scalar> next) {
    Scalars operands(before);
    llvm::append_range(operands, next);
    return builder_.inlineRegion(op_.getCombiner(), {}, operands);
  }

  /// Stores `count` results from `begin` on, of which `first` is the first.
  void scanRun(ArrayRef<Tensor> inputs, ArrayRef<Tensor> results, const Line& line,
               const Dim& begin, const Dim& count, ArrayRef<Scalar> first) {
    auto store = [&](const Dim& i, ArrayRef<Scalar> values) {
      for (auto [result, value] : llvm::zip(results, values))
        result.store(place(line, begin + i), value);
      return Scalars(values);
    };
    builder_.loop(count - 1, store(0, first), [&](const Dim& i, ArrayRef<Scalar> before) {
      return store(i + 1, combine(before, elementsOf(inputs, place(line, begin + i + 1))));
    });
  }

  Builder& builder_;
  ir::ScanOp op_;
  const size_t axis_;
};

}  // namespace

Tensors decompose(Builder& builder, ir::ScanOp op, const Costs& costs) {
  const Tensors inputs = tensorsOf(builder, op.getInputs());
  Scanner scanner(builder, op);
  if (ir::combinerOf(op) && ir::estimateCount(linesOf(inputs[0], op.getAxis())) < costs.busyThreads)
    return {scanner.inBlocks(inputs[0], op.getReverse(), costs.longestSerialScan)};
  return scanner.inOrder(inputs, op.getReverse());
}

}  // namespace ingot
