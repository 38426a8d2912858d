#include "compiler/builder/evaluate.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

class Evaluate : public testing::Test {
 protected:
  static std::string dimsOf(Tensor x) {
    const std::optional<Shape> dims = knownDims(x);
    return dims ? toString(*dims) : "unknown";
  }
  Tensor size(int64_t axis) { return take(shape, b.integers(axis), 0, OutOfRange::WrapOrFail); }

  ir::Program program;
  Builder b{program};
  Tensor shape = b.fromDims({Dim::symbol("batch"), Dim::symbol("length"), 768});
};

TEST_F(Evaluate, SeesThroughTheShapeArithmeticOfExporters) {
  EXPECT_EQ(dimsOf(concat({size(0), size(-2) * 2 + 1, b.integers(-1), size(2) / 12}, 0)),
            "[batch, 2*length+1, -1, 64]");
  EXPECT_EQ(dimsOf(reduce(shape, Reduction::Product, 0)), "[768*batch*length]");
  EXPECT_EQ(dimsOf(where(map(shape, [](Scalar x) { return eq(x, -1); }), 1, shape)),
            "[batch, length, 768]");
  EXPECT_EQ(dimsOf(take(shape, b.integers({1, 0}), 0, OutOfRange::WrapOrFail)), "[length, batch]");
  EXPECT_EQ(dimsOf(map(size(1), [](Scalar x) { return floorDivide(x, 2); })), "[(length/2)]");
  EXPECT_EQ(dimsOf(map(size(1), [](Scalar x) { return floorModulo(x, 2); })), "[(length%2)]");
}

TEST_F(Evaluate, FindsTheStaticPartOfADynamicShapeConstant) {
  EXPECT_THAT(constantReals(cast(size(2), ElementType::F32) / 512), Optional(ElementsAre(1.5)));
  EXPECT_EQ(constantIntegers(size(0)), std::nullopt);
}

TEST_F(Evaluate, LeavesOpaqueValuesAndNarrowIntegersAlone) {
  EXPECT_EQ(dimsOf(b.opaque(b.integers(3))), "unknown");
  EXPECT_EQ(dimsOf(cast(size(0), ElementType::I8)), "unknown");
  EXPECT_EQ(dimsOf(cast(size(2) + 200, ElementType::I8)), "[-56]");
}

TEST_F(Evaluate, MeasuresOnlyWhatIsUnknownAndOnlyOnce) {
  const Tensor data = b.opaque(b.integers(3));
  EXPECT_EQ(toString(toDims(concat({size(0), data, b.integers(-1)}, 0), {0, 9})), "[batch, ?, -1]");
  EXPECT_TRUE(toDim(data) == toDim(data));
}

TEST(KnownDims, AgreeWithWhatTheProgramComputes) {
  for (int64_t length : {0, 2, 7}) {
    const Arrays results = run({counting({length})}, [](Builder& b, ArrayRef<Tensor> x) {
      const Tensor below = cast(b.fromDim(x[0].dim(0)), ElementType::I32) - 5;
      const Tensor all =
          stack({below / 2, below / -2, map(below, abs), map(below, [](Scalar a) { return a % 3; }),
                 map(below, [](Scalar a) { return a >> 1; }),
                 map(below, [](Scalar a) { return floorDivide(a, 4); })},
                0);
      return Tensors{b.fromDims(knownDims(all).value()), cast(all, ElementType::I64)};
    });
    EXPECT_EQ(results[0], results[1]);
  }
}

TEST_F(Evaluate, KeepsProductsOfSizesIn32Bits) {
  const Tensor count = cast(size(0), ElementType::I32) * cast(size(1), ElementType::I32) * 768;
  EXPECT_EQ(toDim(count / 12).str(), "64*batch*length");
}

TEST(KnownDims, LeaveArithmeticThatWrapsToTheProgram) {
  auto remainder = [](Tensor x, ElementType type, int64_t factor) {
    Builder& b = x.builder();
    const Tensor n = cast(b.fromDim(x.dim(0)), type);
    return b.fromDim(toDim(map(n * n * factor, [](Scalar a) { return a % 1000; })));
  };
  // 70000^2 is 2^32 + 605032704, and 2^31 times it is 2^64 - 7924074198509551616.
  EXPECT_EQ(run({counting({70000})}, RESULTS(remainder(x[0], ElementType::I32, 1),
                                             remainder(x[0], ElementType::I64, int64_t{1} << 31))),
            (Arrays{integers({}, {704}), integers({}, {-616})}));
}

TEST(KnownDims, FailACallInWhichASizeOverflows32Bits) {
  const Array empty = counting({int64_t{1} << 31, 0});
  const ir::Program program = buildProgram(
      {empty}, RESULTS(b.fromDim(toDim(cast(b.fromDim(x[0].dim(0)), ElementType::I32)))), true);
  EXPECT_THAT([&] { interpret(program, std::array{empty.toHost()}); },
              testing::ThrowsMessage<Error>(HasSubstr("2147483648 does not fit in i32")));
}

}  // namespace
}  // namespace ingot
