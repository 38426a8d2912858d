// The ops of object detectors: pooling over regions, and choosing among overlapping boxes.
#include "compiler/builder/indexing.h"
#include "compiler/builder/resample.h"
#include "compiler/builder/special.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

/// The most samples along one side of a bin, so that a wild box cannot stall the call.
constexpr int64_t kMaxSamples = 1 << 14;

/// One bin of a region, along one axis.
struct Bin {
  Scalar start, step;
  Dim samples;

  Scalar at(const Dim& sample) const {
    return start + (cast(start.builder().index(sample), start.type()) + 0.5) * step;
  }
};

/// ONNX takes the largest of the four weighted corners, not their sum.
Scalar largestCorner(Tensor x, ArrayRef<Dim> leading, ArrayRef<Scalar> point) {
  Scalar largest;
  for (int corner = 0; corner < 4; ++corner) {
    Scalars pixel;
    Scalar weight = point[0].like(1);
    for (int axis = 0; axis < 2; ++axis) {
      Scalar inside = clamp(point[axis], 0, cast(x.builder().index(x.dim(2 + axis) - 1), x.type()));
      pixel.push_back(floor(inside) + ((corner >> axis) & 1));
      weight = weight * (1 - abs(inside - pixel.back()));
    }
    Scalar value = weight * sampleAt(x, leading, pixel, {Interpolation::Nearest, Outside::Edge});
    largest = largest ? maximum(largest, value) : value;
  }
  return largest;
}

Values roiAlign(Node& node) {
  Builder& builder = node.builder;
  Tensor x = widen(floats(node.input(0, 4)));
  Tensor images = node.input(2, 1);
  Tensor regions =
      assumeShape(cast(node.input(1, 2), x.type()), {images.dim(0), 4}, "the regions' sizes");
  bool averages = node.choice("mode", {"avg", "max"}) == 0;
  bool halfPixel =
      node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0 &&
      node.opset >= 16;
  int64_t ratio = node.integer("sampling_ratio", 0);
  double scale = node.real("spatial_scale", 1);
  Shape shape = {images.dim(0), x.dim(1), node.integer("output_height", 1),
                 node.integer("output_width", 1)};
  auto real = [&](const Dim& value) { return cast(builder.index(value), x.type()); };

  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    auto bin = [&](int64_t axis) -> Bin {
      Scalar start = regions({at[0], 1 - axis}) * scale;
      Scalar length = regions({at[0], 3 - axis}) * scale - start;
      Scalar size = (halfPixel ? length : maximum(length, 1)) / real(shape[2 + axis]);
      Dim samples =
          ratio > 0 ? ratio : builder.checkedIndex(cast(maximum(ceil(size), 0), I64), kMaxSamples);
      return {start - (halfPixel ? 0.5 : 0) + real(at[2 + axis]) * size, size / real(samples),
              samples};
    };
    std::array<Bin, 2> bins = {bin(0), bin(1)};
    Indices leading = {toIndex(images({at[0]}), x.dim(0), OutOfRange::Fail), at[1]};
    auto add = [&](ArrayRef<Dim> sample, ArrayRef<Scalar> soFar) -> Scalars {
      Scalars point = {bins[0].at(sample[0]), bins[1].at(sample[1])};
      Scalar outside = (minimum(point[0], point[1]) < -1) | (point[0] > real(x.dim(2))) |
                       (point[1] > real(x.dim(3)));
      if (averages)
        return {soFar[0] +
                select(outside, 0, sampleAt(x, leading, point, {.outside = Outside::Edge}))};
      Scalar value = select(outside, 0, largestCorner(x, leading, point));
      return {select(eq(builder.index(sample[0] + sample[1]), 0), value, maximum(soFar[0], value))};
    };
    Scalar total = builder.loops({bins[0].samples, bins[1].samples}, {real(0)}, add)[0];
    return cast(averages ? total / maximum(real(bins[0].samples * bins[1].samples), 1) : total,
                node.input(0).type());
  });
}

Values maxRoiPool(Node& node) {
  Builder& builder = node.builder;
  Tensor x = floats(node.input(0, 4));
  Tensor regions =
      assumeShape(cast(node.input(1, 2), F32), {node.input(1).dim(0), 5}, "the regions' sizes");
  std::vector<int64_t> bins = node.integers("pooled_shape");
  if (bins.size() != 2) fail("`pooled_shape` must have two values");
  double scale = node.real("spatial_scale", 1);
  return builder.generate({regions.dim(0), x.dim(1), bins[0], bins[1]}, [&](ArrayRef<Dim> at) {
    Indices first;
    Shape counts;
    for (int64_t axis = 0; axis < 2; ++axis) {
      Scalar start = roundAway(regions({at[0], 2 - axis}) * scale);
      Scalar size =
          maximum(roundAway(regions({at[0], 4 - axis}) * scale) - start + 1, 1) / bins[axis];
      Scalar bin = cast(builder.index(at[2 + axis]), F32);
      auto edge = [&](Scalar offset) {
        return toIndex(cast(start + offset, I64), x.dim(2 + axis) + 1, OutOfRange::Clamp);
      };
      first.push_back(edge(floor(bin * size)));
      counts.push_back(max(edge(ceil((bin + 1) * size)) - first.back(), 0));
    }
    Dim image = toIndex(cast(regions({at[0], 0}), I64), x.dim(0), OutOfRange::Fail);
    auto step = [&](ArrayRef<Dim> inBin, ArrayRef<Scalar> soFar) -> Scalars {
      return {maximum(soFar[0], x({image, at[1], first[0] + inBin[0], first[1] + inBin[1]}))};
    };
    Scalar largest =
        builder.loops(counts, {identityOf(builder, Reduction::Max, x.type())}, step)[0];
    return select(eq(builder.index(product(counts)), 0), 0, largest);
  });
}

/// Boxes as their low corners and their high corners, each [batch, boxes, 2].
std::pair<Tensor, Tensor> corners(Tensor boxes, bool centred) {
  Tensor a = slice(boxes, 2, 0, 2);
  Tensor b = slice(boxes, 2, 2, 2);
  if (centred) return {a - b / 2, a + b / 2};
  return {map(a, b, minimum), map(a, b, maximum)};
}

/// In a body: the low corner of a box, and then its high corner.
using Box = std::array<Scalar, 4>;

/// The area that two boxes share, over the area that they cover.
Scalar overlap(const Box& a, const Box& b) {
  auto shared = [](const Box& first, const Box& second) {
    auto side = [&](size_t axis) {
      Scalar low = maximum(first[axis], second[axis]);
      return maximum(minimum(first[2 + axis], second[2 + axis]) - low, 0);
    };
    return side(0) * side(1);
  };
  Scalar both = shared(a, b);
  return both / (shared(a, a) + shared(b, b) - both);
}

/// In a nest's body: the boxes of one image and class, from the greatest key down. Few of them are
/// usually wanted, so they stand in a tournament tree and are not sorted.
class Ranking {
 public:
  /// An integer in the order of the scores, of which NaN is the best.
  static Scalar keyOf(Scalar score) {
    const Scalar key = totalOrderKey(select(eq(score, 0), 0, score));
    return select(isNaN(score), ~leftOut(key.builder(), key.type()), key);
  }
  static Scalar leftOut(Builder& builder, ElementType key) {
    return identityOf(builder, Reduction::Max, key);
  }
  static Dim nodesFor(const Dim& boxes) { return 4 * boxes + 2; }

  /// Node i of a tree has the greater of nodes 2i and 2i + 1. The leaves follow the other nodes,
  /// and their number is a power of two.
  Ranking(Builder& builder, Tensor trees, ArrayRef<Dim> at, Tensor keys)
      : builder_(builder),
        trees_(trees),
        image_(at[0]),
        class_(at[1]),
        count_(keys.dim(2)),
        nobody_(leftOut(builder, keys.type())) {
    const Scalar height = 64 - leadingZeros(builder.index(max(count_ - 1, 0)));
    leaves_ = builder.checkedIndex(height.like(1) << height, 2 * count_ + 2);
    fill(count_, [&](const Dim& i) { set(leaves_ + i, keys({image_, class_, i})); });
    fill(leaves_ - count_, [&](const Dim& i) { set(leaves_ + count_ + i, nobody_); });
    fill(leaves_ - 1, [&](const Dim& i) {
      const Dim node = leaves_ - 1 - i;
      set(node, maximum(get(2 * node), get(2 * node + 1)));
    });
  }

  Scalar hasMore() const { return get(1) > nobody_; }

  /// Of equal keys, the first.
  Dim takeBest() const {
    const Scalar best = get(1), leaves = builder_.index(leaves_);
    const Scalar leaf = builder_.repeatWhile(
        {leaves.like(1)}, [&](ArrayRef<Scalar> node) { return node[0] < leaves; },
        [&](ArrayRef<Scalar> node) -> Scalars {
          return {node[0] * 2 + cast(get(checked(node[0] * 2)) < best, I64)};
        })[0];
    set(1, builder_.repeatWhile(
               {leaf, nobody_}, [](ArrayRef<Scalar> now) { return now[0] > 1; },
               [&](ArrayRef<Scalar> now) -> Scalars {
                 set(checked(now[0]), now[1]);
                 return {now[0] >> 1, maximum(now[1], get(checked(now[0] ^ 1)))};
               })[1]);
    return builder_.checkedIndex(leaf - leaves, count_);
  }

 private:
  void fill(const Dim& count, function_ref<void(const Dim&)> step) const {
    builder_.loop(count, {}, [&](const Dim& i, ArrayRef<Scalar>) {
      step(i);
      return Scalars();
    });
  }
  Dim checked(Scalar node) const { return builder_.checkedIndex(node, nodesFor(count_)); }
  Scalar get(const Dim& node) const { return trees_({image_, class_, node}); }
  void set(const Dim& node, Scalar key) const { trees_.store({image_, class_, node}, key); }

  Builder& builder_;
  Tensor trees_;
  Dim image_, class_, count_, leaves_;
  Scalar nobody_;
};

Values nonMaxSuppression(Node& node) {
  Builder& builder = node.builder;
  const ElementType real = node.input(0, 3).type() == F64 ? F64 : F32;
  Tensor scores = cast(node.input(1, 3), real);
  Dim count = scores.dim(2);
  auto boxes = corners(
      assumeShape(cast(node.input(0, 3), real), {scores.dim(0), count, 4}, "the boxes' sizes"),
      node.flag("center_point_box"));
  auto setting = [&](size_t index, ElementType type) {
    Tensor given = node.optionalInput(index);
    return given && given.count() != 0 ? cast(node.scalarInput(index), type) : Tensor();
  };
  Tensor most = setting(2, I64), allowedOverlap = setting(3, real), leastScore = setting(4, real);
  if (!most) most = builder.full({}, I64, 0);
  if (!allowedOverlap) allowedOverlap = builder.full({}, real, 0);
  Tensor keys = map(scores, [&](Scalar score) {
    const Scalar key = Ranking::keyOf(score);
    if (!leastScore) return key;
    return select(score > leastScore({}), key, Ranking::leftOut(builder, key.type()));
  });

  // Each image and class lists its chosen boxes, and then -1. It keeps their corners side by side.
  auto chooseBoxes = [&](ArrayRef<Tensor> lists, ArrayRef<Dim> at) {
    const Ranking ranking(builder, lists[2], at, keys);
    auto wantsMore = [&](ArrayRef<Scalar> listed) {
      return (listed[0] < most({})) & ranking.hasMore();
    };
    builder.repeatWhile({builder.index(0)}, wantsMore, [&](ArrayRef<Scalar> listed) -> Scalars {
      Dim candidate = ranking.takeBest();
      Dim end = builder.checkedIndex(listed[0], count);
      Box own;
      for (int64_t i = 0; i < 4; ++i) {
        own[i] = (i < 2 ? boxes.first : boxes.second)({at[0], candidate, i % 2});
        lists[1].store({at[0], at[1], i, end}, own[i]);
      }
      auto compare = [&](const Dim& slot, ArrayRef<Scalar> hidden) -> Scalars {
        Box chosen;
        for (int64_t i = 0; i < 4; ++i) chosen[i] = lists[1]({at[0], at[1], i, slot});
        return {hidden[0] | cast(overlap(own, chosen) > allowedOverlap({}), I32)};
      };
      Scalar hidden = builder.loop(end, {builder.literal(I32, 0)}, compare)[0] > 0;
      lists[0].store({at[0], at[1], end}, select(hidden, -1, builder.index(candidate)));
      return {select(hidden, listed[0], listed[0] + 1)};
    });
  };
  Tensor lists = builder.nest(
      {builder.full(scores.shape(), I64, -1),
       builder.empty({scores.dim(0), scores.dim(1), 4, count}, real),
       builder.empty({scores.dim(0), scores.dim(1), Ranking::nodesFor(count)}, keys.type())},
      scores.shape().take_front(2), chooseBoxes)[0];
  Tensor places = nonZero(lists + 1);
  return concat(
      {slice(places, 1, 0, 2), unsqueeze(gatherSlices(lists, places, 0, OutOfRange::Fail), {1})},
      1);
}

}  // namespace

Ops detectionOps() {
  return {
      {"MaxRoiPool", 2, maxRoiPool},
      {"NonMaxSuppression", 5, nonMaxSuppression},
      {"RoiAlign", 3, roiAlign},
  };
}

}  // namespace ingot::onnx
