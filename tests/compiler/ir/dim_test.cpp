// Checks every simplification, bound and proof of Dims against plain integer arithmetic.
#include "compiler/ir/dim.h"

#include <gmock/gmock.h>

#include "format/error.h"
#include "tests/fuzz/dice.h"

namespace ingot {
namespace {

using fuzz::Dice;

/// The values of three symbols, and then of three axes.
using Point = std::array<int64_t, 6>;
constexpr size_t kFirstAxis = 3;

int64_t plainQuotient(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<long double>(a) / b));
}

/// A Dim, and its values at the sample points, worked out with no simplification. There is none
/// where it divides by zero.
struct Sampled {
  Dim dim;
  std::vector<std::optional<int64_t>> values;
  std::string text;
};

class Samples {
 public:
  explicit Samples(uint64_t seed) : dice_(seed) {
    leaves_ = {Dim::symbol("n"), Dim::symbol("p", {1, 40}), Dim::symbol("s", {})};
    const std::array<Dim, 3> extents = {dice_.oneOf({2, 3, 4, 6, 12, 24}),
                                        leaves_[0] * dice_.oneOf({1, 1, 2, 6}),
                                        leaves_[1] + dice_.below(3)};
    for (auto [i, extent] : llvm::enumerate(extents)) leaves_.push_back(Dim::axis(i, extent));
    for (int i = 0; i < 24; ++i) {
      Point point = {dice_.between(1, 9), dice_.between(1, 9), dice_.between(-20, 20)};
      for (auto [axis, extent] : llvm::enumerate(extents)) {
        const int64_t end = valueAt(extent, point);
        point[kFirstAxis + axis] = dice_.oneOf({int64_t{0}, end - 1, dice_.below(end)});
      }
      points_.push_back(point);
    }
    // Sizes may be 0 too, where no axis exists.
    withAxes_ = dice_.percent(70);
    for (Point& point : points_)
      if (!withAxes_ && dice_.percent(30)) point[0] = 0;
  }

  Dice& dice() { return dice_; }
  const std::vector<Point>& points() const { return points_; }
  const Dim& leaf(size_t i) const { return leaves_[i]; }

  int64_t valueAt(const Dim& dim, const Point& point) const {
    return dim.evaluate([&](const Atom& atom) {
      const bool isAxis = atom.kind == Atom::Kind::Axis;
      return point[isAxis ? kFirstAxis + atom.id : atom.id - leaves_[0].asAtom()->id];
    });
  }

  bool isDefined(const Dim& dim, const Point& point) const {
    for (const Term& term : dim.terms())
      for (const auto& atom : term.factors) {
        if (atom->isLeaf()) continue;
        const bool divides = atom->kind == Atom::Kind::FloorDiv || atom->kind == Atom::Kind::Mod;
        if (!isDefined(atom->left, point) || !isDefined(atom->right, point) ||
            (divides && valueAt(atom->right, point) == 0))
          return false;
      }
    return true;
  }

  Sampled expression(int depth) {
    if (depth == 0 || dice_.percent(10)) return leafOrConstant(25);
    const int64_t choice = dice_.below(16);
    const Sampled a = expression(depth - 1);
    // Products and divisions are mostly by constants and sizes, which the rules are made for.
    const bool scales = choice >= 5 && choice < 12, divides = scales && choice >= 7;
    const Sampled b = scales && dice_.percent(80) ? leafOrConstant(70) : expression(depth - 1);
    auto make = [&](const char* name, const Dim& dim, auto plain) {
      Sampled result{dim, {}, fmt::format("{}({}, {})", name, a.text, b.text)};
      for (auto [x, y] : llvm::zip(a.values, b.values))
        result.values.push_back(
            x && y && (y != 0 || !divides) ? std::optional<int64_t>(plain(*x, *y)) : std::nullopt);
      return result;
    };
    using I = int64_t;
    if (choice < 4) return make("add", a.dim + b.dim, std::plus());
    if (choice < 5) return make("sub", a.dim - b.dim, std::minus());
    if (choice < 7) return make("mul", a.dim * b.dim, std::multiplies());
    if (choice < 9) return make("floorDiv", floorDiv(a.dim, b.dim), plainQuotient);
    if (choice < 11)
      return make("mod", mod(a.dim, b.dim), [](I x, I y) { return x - y * plainQuotient(x, y); });
    if (choice < 12)
      return make("ceilDiv", ceilDiv(a.dim, b.dim), [](I x, I y) { return -plainQuotient(-x, y); });
    if (choice < 13) return make("min", min(a.dim, b.dim), [](I x, I y) { return std::min(x, y); });
    if (choice < 14) return make("max", max(a.dim, b.dim), [](I x, I y) { return std::max(x, y); });
    if (choice < 15) return make("less", lessThan(a.dim, b.dim), std::less());
    return make("equal", equalTo(a.dim, b.dim), std::equal_to());
  }

  Dim affine() { return leafOrConstant(10).dim * leafOrConstant(100).dim + leafOrConstant(50).dim; }

 private:
  Sampled leafOrConstant(int constantChance) {
    Dim dim = leaves_[dice_.below(withAxes_ ? 6 : kFirstAxis)];
    if (dice_.percent(constantChance)) dim = dice_.oneOf({0, 1, 2, 2, 3, 4, 6, 8, 12, -1, -2, -6});
    Sampled result{dim, {}, dim.str()};
    for (const Point& point : points_) result.values.push_back(valueAt(dim, point));
    return result;
  }

  Dice dice_;
  Shape leaves_;
  std::vector<Point> points_;
  bool withAxes_;
};

/// `holds` takes a random expression, one point, and the expression's plain value there.
template <typename Prepare>
void forRandomExpressions(Prepare prepare) {
  const char* more = std::getenv("INGOT_DIM_SAMPLES");
  for (int seed = 0, count = more ? std::stoi(more) : 2000; seed < count; ++seed) {
    Samples samples(seed);
    const Sampled x = samples.expression(static_cast<int>(samples.dice().between(1, 4)));
    const auto holds = prepare(samples, x.dim);
    for (auto [point, value] : llvm::zip(samples.points(), x.values))
      ASSERT_TRUE(!value || holds(point, *value))
          << fmt::format("seed {}: {} became {}; it is {} where n, p, s, i0, i1, i2 = {}", seed,
                         x.text, x.dim.str(), *value, point);
  }
}

TEST(Dim, SimplifyingKeepsTheValue) {
  forRandomExpressions([](Samples& samples, const Dim& x) {
    return [&, joined = recombine(x)](const Point& point, int64_t value) {
      return samples.valueAt(x, point) == value && samples.valueAt(joined, point) == value;
    };
  });
}

TEST(Dim, ARangeHoldsTheValue) {
  forRandomExpressions([](Samples&, const Dim& x) {
    return [range = rangeOf(x)](const Point&, int64_t value) {
      return range.low <= value && value <= range.high;
    };
  });
}

TEST(Dim, BoundsHoldTheValue) {
  forRandomExpressions([](Samples& samples, const Dim& x) {
    return [&](const Point& point, int64_t value) {
      try {
        const Dim low = lowerBound(x), high = upperBound(x);
        return !low.varies() && !high.varies() && samples.valueAt(low, point) <= value &&
               value <= samples.valueAt(high, point);
      } catch (const Error&) {  // Some divisors leave a quotient with no bound in 64 bits.
        return countOperators(x) > 0;
      }
    };
  });
}

TEST(Dim, AProductOfTwoNegativeFactorsIsBoundedFromAbove) {
  const Dim i = Dim::axis(0, 4), j = Dim::axis(1, 5), k = Dim::axis(2, 30);
  EXPECT_EQ(upperBound(i * j * ceilDiv(k, 5)), 3 * 4 * 6);
}

TEST(Dim, WhatIsProvedIsTrue) {
  forRandomExpressions([](Samples& samples, const Dim& x) {
    const Dim other = samples.affine();
    return [&samples, other, sign = provablyNonNegative(x), less = provablyLess(x, other),
            more = provablyLess(other, x)](const Point& point, int64_t value) {
      const int64_t that = samples.valueAt(other, point);
      return (!sign || value >= 0) && (!less || value < that) && (!more || that < value);
    };
  });
}

TEST(Dim, SubstitutingKeepsTheValue) {
  forRandomExpressions([](Samples& samples, const Dim& x) {
    Indices indices;
    for (size_t axis = kFirstAxis; axis < 6; ++axis)
      indices.push_back(mod(samples.affine(), samples.leaf(axis).asAtom()->extent()));
    return [&, indices, moved = compose(x, indices)[0]](const Point& point, int64_t) {
      Point there = point;
      for (auto [i, index] : llvm::enumerate(indices))
        there[kFirstAxis + i] = samples.valueAt(index, point);
      return !samples.isDefined(x, there) ||
             samples.valueAt(moved, point) == samples.valueAt(x, there);
    };
  });
}

TEST(Dim, AStrideIsTheStepAlongAnAxis) {
  forRandomExpressions([](Samples& samples, const Dim& x) {
    return [&, stride = strideOf(x, samples.leaf(4))](Point point, int64_t value) {
      const int64_t steps = std::exchange(point[4], 0);
      return !stride || !samples.isDefined(x, point) ||
             value == samples.valueAt(x, point) + steps * samples.valueAt(*stride, point);
    };
  });
}

TEST(Dim, APositionSurvivesBeingSplitIntoIndices) {
  const Dim n = Dim::symbol("n"), m = Dim::symbol("m");
  for (const Shape& shape : {Shape{2, 3, 4}, Shape{n, 12, 64}, Shape{n, m, 8}, Shape{5, 1, n}}) {
    const Dim position = Dim::axis(0, product(shape));
    EXPECT_EQ(linearize(delinearize(position, shape), shape).str(), position.str());
    EXPECT_EQ(toString(delinearize(linearize(axesOf(shape), shape), shape)),
              toString(axesOf(shape)));
  }
}

TEST(Dim, ADynamicSizeCancelsFromADivision) {
  const Dim n = Dim::symbol("n");
  for (const Dim& size : {n, 4 * n, n + 3}) {
    const Dim channel = Dim::axis(0, 12), pixel = Dim::axis(1, size);
    EXPECT_EQ(floorDiv(channel * size + pixel, 6 * size), floorDiv(channel, 6));
    EXPECT_EQ(mod(channel * size + pixel, 6 * size), mod(channel, 6) * size + pixel);
    // The last pixel then belongs to the next channel.
    EXPECT_TRUE(floorDiv(channel * size + pixel + 1, 6 * size).dependsOn(pixel));
  }
}

TEST(Dim, TheOrderOfTermsDoesNotDependOnHowManySymbolsCameBefore) {
  auto text = [] {
    const Dim a = Dim::symbol("a"), b = Dim::symbol("b");
    return (floorDiv(a, 3) + floorDiv(b, 5) + floorDiv(a + b, 7) + floorDiv(b, 3)).str();
  };
  const std::string first = text();
  for (int i = 0; i < 20; ++i) EXPECT_EQ(text(), first);
}

TEST(Dim, OverflowFails) {
  const Dim large = Dim::symbol("n") * (int64_t{1} << 62);
  EXPECT_THROW(large * 4, Error);
  EXPECT_THROW(large.evaluate([](const Atom&) { return 2; }), Error);
}

TEST(Dim, RecombiningLeavesWhatWouldOverflow) {
  constexpr int64_t kLarge = int64_t{1} << 40;
  const Dim x = Dim::symbol("x"), step = Dim::symbol("n", {1, 4}) * kLarge;
  const Dim position = mod(x, step) * kLarge + floorDiv(x, step);
  EXPECT_EQ(recombine(position), position);
}

}  // namespace
}  // namespace ingot
