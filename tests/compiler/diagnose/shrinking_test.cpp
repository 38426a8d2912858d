// Plants faults in a device, and sees them found.
#include "compiler/diagnose/shrinking.h"

#include <llvm/Support/Parallel.h>

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "compiler/diagnose/reproducer.h"
#include "compiler/diagnose/smaller_shapes.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Kind = Finding::Kind;

/// A hundred layers with dynamic sizes. Only layer 61 has an Atan, on a view of the one before.
Case deepCase() {
  const Array input = scrambled({3, 4});
  auto body = [](Builder& b, ArrayRef<Tensor> x) {
    Tensor y = concat({x[0], x[0]}, 0);
    for (int layer = 0; layer < 100; ++layer) {
      b.setLocation(
          mlir::NameLoc::get(b.tensorOps().getStringAttr(fmt::format("layer {}", layer))));
      if (layer == 61)
        y = map(reverse(y, 0), atan) * 3;
      else if (layer % 10 == 0)
        y = matmul(y, b.constant(scrambled({4, 4}).toHost())) / 3;
      else
        y = y * 0.9 + layer % 3;
    }
    return Tensors{x[0], y};
  };
  return {buildProgram({input}, body, true), {input.toHost()}};
}

/// The reference, but for what `fault` does with each Atan.
Judge faulty(void (*fault)(ir::ApplyOp)) {
  return {[=](ir::Program program, std::span<const HostTensor> inputs) {
            program.module->walk([&](ir::ApplyOp op) {
              if (op.getPrimitive() == Primitive::Atan) fault(op);
            });
            return DeviceRun{interpret(program, inputs), {}};
          },
          nullptr};
}

void confuse(ir::ApplyOp op) { op.setPrimitive(Primitive::Tanh); }

TEST(Shrinking, NarrowsEachKindOfFaultToItsOp) {
  const std::vector<std::pair<Kind, Judge>> faults = {
      {Kind::Differs, faulty(confuse)},
      {Kind::DeviceFails, faulty([](ir::ApplyOp) { fail("cannot compile this"); })},
      {Kind::Crashes, faulty([](ir::ApplyOp) { std::abort(); })}};
  const Case deep = deepCase();
  for (const auto& [kind, judge] : faults) {
    const Finding finding = judge(deep);
    ASSERT_EQ(finding.kind, kind) << finding.text;
    const ShrunkCase shrunk = shrinkOps(deep, finding, judge);
    EXPECT_THAT(shrunk.sources, ElementsAre("layer 61"));
    int maps = 0;
    shrunk.small.program.module.get().walk([&](ir::MapOp) { ++maps; });
    EXPECT_EQ(maps, 1);
    const Case saved{readReproducer(writeReproducer(shrunk.small.program)), shrunk.small.inputs};
    EXPECT_EQ(judge(saved).text, shrunk.finding.text);
  }
}

/// The CPU, with the same fault.
DeviceRun runConfusedKernels(ir::Program program, std::span<const HostTensor> inputs) {
  // The threads of earlier tests are not in this process.
  llvm::parallel::strategy = llvm::hardware_concurrency(1);
  program.module->walk([](ir::ApplyOp op) {
    if (op.getPrimitive() == Primitive::Atan) confuse(op);
  });
  return {compileAndRun(std::move(program), inputs), {}};
}

int64_t countElements(const Case& counted) {
  int64_t count = 0;
  for (const HostTensor& input : counted.inputs) count += std::ssize(Array::from(input).values);
  counted.program.module.get().walk(
      [&](ir::ConstantOp constant) { count += product(ir::shapeOf(constant)).value(); });
  return count;
}

TEST(Shrinking, FindsAWrongSecondResultOfAKernelAmongAHundredOps) {
  const Array input = scrambled({37, 50});
  auto body = [](Builder& b, ArrayRef<Tensor> x) {
    Tensors pair = {x[0], x[0]};
    for (int layer = 0; layer < 100; ++layer) {
      b.setLocation(
          mlir::NameLoc::get(b.tensorOps().getStringAttr(fmt::format("layer {}", layer))));
      pair = b.generateAll(x[0].shape(), [&](ArrayRef<Dim> at) {
        const Scalar second = pair[1](at) + 0.01;
        return Scalars{pair[0](at) + 1, layer == 61 ? atan(second) : second};
      });
    }
    return pair;
  };
  const Case deep{buildProgram({input}, body), {input.toHost()}};
  const Judge judge{runConfusedKernels, nullptr};
  const Finding finding = judge(deep);
  ASSERT_THAT(finding.text, testing::StartsWith("result 1, from layer 99, differs"));
  ShrunkCase shrunk = shrinkOps(deep, finding, judge);
  EXPECT_THAT(shrunk.sources, ElementsAre("layer 61"));
  shrinkStaticSizes(shrunk.small, shrunk.finding, judge);
  EXPECT_THAT(shrunk.finding.text, testing::StartsWith("result 1, from layer 61, differs"));
  EXPECT_EQ(countElements(shrunk.small), 2);
}

TEST(Shrinking, CropsAPaddedConvolutionToTheCornerThatFails) {
  const Array input = scrambled({1, 30, 30, 16});
  auto body = [](Builder& b, ArrayRef<Tensor> x) {
    const Window same{.padding = {1, 1}};
    const Tensor weights = b.constant(scrambled({3, 3, 16, 24}).toHost());
    const Tensor y = convolve(concat({x[0], x[0]}, 0), weights, {same, same});
    const Tensor sums = reduce(y, Reduction::Max, 3);
    // Only the rows from the fourth on go wrong.
    return Tensors{b.generate(sums.shape(), [&](ArrayRef<Dim> at) {
      return select(b.index(at[1]) < 3, sums(at), atan(sums(at) + 0.5));
    })};
  };
  Case failing{buildProgram({input}, body), {input.toHost()}};
  const Judge judge = faulty(confuse);
  Finding finding = judge(failing);
  shrinkStaticSizes(failing, finding, judge);
  ir::verify(failing.program, "cropping");
  EXPECT_THAT(finding.text, HasSubstr("of 1x5x1xf32"));
  EXPECT_LT(countElements(failing), 200);
}

TEST(Shrinking, CutsDynamicSizesShort) {
  Array input{{100}, std::vector<double>(100)};
  input.values[6] = input.values[70] = 9;
  Case failing{buildProgram({input, input}, RESULTS(map(x[0] + x[1], atan)), true),
               {input.toHost(), input.toHost()}};
  const Judge judge = faulty(confuse);
  Finding finding = judge(failing);
  shrinkDynamicSizes(failing, finding, judge);
  EXPECT_THAT(finding.text, HasSubstr("element [6] of 9xf32"));
}

TEST(Judge, NamesTheWorstElement) {
  const Array input{{2, 2}, {0, 0.1, 50, 1}};
  const Case one{buildProgram({input}, RESULTS(map(x[0], atan))), {input.toHost()}};
  EXPECT_THAT(faulty(confuse)(one).text, HasSubstr("element [1, 0] of 2x2xf32 is 1 and not 1.55"));
}

TEST(Judge, AllowsTheRoundingOfALongSumButNoLostTerm) {
  Array input = counting({64, 4096});
  for (double& value : input.values) value = std::sin(value * value);
  const Case sums{buildProgram({input}, RESULTS(reduce(x[0], Reduction::Sum, 1))),
                  {input.toHost()}};
  auto summingFrom = [&](size_t first) {
    return Judge{[&, first](ir::Program, auto) {
      Array result{{64}, {}};
      for (const double* row = input.values.data(); result.values.size() < 64; row += 4096)
        result.values.push_back(std::accumulate(row + first, row + 4096, 0.0F, std::plus<float>()));
      return DeviceRun{{result.toHost()}, {}};
    }};
  };
  EXPECT_EQ(summingFrom(0)(sums).text, "");
  EXPECT_EQ(summingFrom(1)(sums).kind, Kind::Differs);
}

/// What the judge says of a device that gives `result`.
Kind verdictOn(const Array& input, const FunctionBody& body, const Array& result) {
  const Judge judge{[&](ir::Program, auto) { return DeviceRun{{result.toHost()}, {}}; }};
  return judge({buildProgram({input}, body), {input.toHost()}}).kind;
}

TEST(Judge, JudgesEachElementByItsOwnTerms) {
  const Array rows{{5, 3}, {1e9, 0.5, -1e9, 0.1, 0.2, 0.3, 0, 0, 0, 1, 2, 3, 0.5, INFINITY, 1}};
  const FunctionBody sums = RESULTS(reduce(x[0], Reduction::Sum, 1));
  const Array right{{5}, {0.5, 0.6, 0, 6, INFINITY}};
  auto verdictWith = [&](size_t row, double sum) {
    Array result = right;
    result.values[row] = sum;
    return verdictOn(rows, sums, result);
  };
  // In the order of the row, the half is lost.
  EXPECT_EQ(verdictWith(0, 0), Kind::Agrees);
  EXPECT_EQ(verdictWith(0, 1e5), Kind::Differs);
  EXPECT_EQ(verdictWith(1, 0.6000001), Kind::Agrees);
  EXPECT_EQ(verdictWith(1, 0.6001), Kind::Differs);
  EXPECT_EQ(verdictWith(2, 1e-30), Kind::Differs);
  EXPECT_EQ(verdictWith(3, 6.0000005), Kind::Differs);
  EXPECT_EQ(verdictWith(4, NAN), Kind::Differs);
}

TEST(Judge, AllowsASumThatDrownsInItsTermsToBeZero) {
  // The middle term is lost in the order of the row, and tanh hides any other rounding of the sum.
  const Array row{{3}, {1e20, -20.5, -1e20}};
  const FunctionBody body =
      RESULTS(map(reduce(x[0], Reduction::Sum, 0), [](Scalar a) { return tanh(abs(a)); }));
  EXPECT_EQ(verdictOn(row, body, {{}, {0}}), Kind::Agrees);
  EXPECT_EQ(verdictOn({{3}, {1.5, -20.5, -1.5}}, body, {{}, {0}}), Kind::Differs);
}

TEST(Judge, HasAReferenceWhoseLongSumsOfDoublesDoNotDrift) {
  const Array tenths{{100'000}, std::vector<double>(100'000, 0.1), ElementType::F64};
  const ir::Program sum = buildProgram({tenths}, RESULTS(reduce(x[0], Reduction::Sum, 0)));
  // Added one after another they give 10000.000000018848.
  EXPECT_EQ(Array::from(interpret(sum, {{tenths.toHost()}})[0]).values[0], 10000);
}

TEST(Judge, WantsMathFunctionsAtTheirLimits) {
  const Array input{{2}, {-1000.5, 0.5}};
  EXPECT_EQ(verdictOn(input, RESULTS(map(x[0], erf)), {{2}, {-1, 0.5204999}}), Kind::Agrees);
  EXPECT_EQ(verdictOn(input, RESULTS(map(x[0], erf)), {{2}, {-0.99999994, 0.5204999}}),
            Kind::Differs);
}

TEST(Reproducer, KeepsControlFlowGlobalsAndMeasuredSizes) {
  const Array input = scrambled({5});
  const ir::Program program = buildProgram(
      {input},
      [](Builder& b, ArrayRef<Tensor> x) {
        const unsigned bias = b.global("bias", ElementType::I64, {1});
        b.initialize([&] { b.setGlobal(bias, b.integers(-2)); });
        return b.whileLoop(
            nonZero(x[0]) + b.getGlobal(bias),
            [&](auto v) { return map(b.fromDim(v[0].dim(0)), [](Scalar n) { return n < 9; }); },
            [](auto v) { return Tensors{pad(v[0], {Padding{1, 2}, {}}, Border::Reflect)}; });
      },
      true);
  const std::array inputs = {input.toHost()};
  const std::string text = writeReproducer(program);
  EXPECT_EQ(Array::from(interpret(readReproducer(text), inputs)[0]),
            Array::from(interpret(program, inputs)[0]));
  EXPECT_THROW(readReproducer(text.substr(0, text.size() / 2)), Error);
  EXPECT_THROW(readReproducer(R"({"ingot-reproducer":[[],[]]})"), Error);
  EXPECT_THROW(readReproducer(std::string(100'000, '[')), Error);
}

}  // namespace
}  // namespace ingot
