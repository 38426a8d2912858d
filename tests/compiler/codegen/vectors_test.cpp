// Kernels that take unusual ways into a CPU's vectors: short rows, bytes, complex numbers, and
// loops that end when their data says so.
#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/sequences.h"
#include "compiler/builder/views.h"
#include "compiler/codegen/cpu/schedule.h"
#include "compiler/lowering.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

using enum ElementType;

/// That of the last kernel, with AVX2. The test also fails unless the CPU has the right results.
cpu::Schedule scheduleOf(const Arrays& inputs, const FunctionBody& body) {
  run(inputs, body);
  cpu::Schedule last;
  CompileOptions options = forProcessor("haswell");
  options.reschedule = [&](const ScheduleChoice& choice) {
    last = cpu::Schedule::parse(choice.candidates[0]);
    return choice.candidates[0];
  };
  compileProgram(buildProgram(inputs, body), options);
  return last;
}

TEST(Vectors, EndARowWithTheTargetsMaskedInstructions) {
  auto assemblyFor = [](const CompileOptions& options) {
    return dumpOf(buildProgram({counting({5})}, RESULTS(x[0] + x[0]), true), options, ".s");
  };
  using testing::ContainsRegex;
  EXPECT_THAT(assemblyFor(forProcessor("haswell")), ContainsRegex("vmaskmovps"));
  EXPECT_THAT(assemblyFor(forProcessor("skylake-avx512")), ContainsRegex("vmovups.%zmm[^\n]*%k"));
  EXPECT_THAT(assemblyFor(forProcessor("sifive-x280", "riscv64")),
              ContainsRegex("vse32[^\n]*v0.t"));
}

TEST(Vectors, GoThroughWholeRowsOfALargeScan) {
  for (const bool reverse : {false, true}) {
    const FunctionBody body = RESULTS(cumulative(x[0], Reduction::Sum, 0, false, reverse));
    EXPECT_EQ(scheduleOf({scrambled({33, 4201})}, body).tripsPerSweep, 1);
    EXPECT_EQ(scheduleOf({scrambled({4201, 33})}, body).tripsPerSweep, 0);
  }
}

TEST(Vectors, GoThroughAFewWholeRowsOfALargeReductionAtOnce) {
  // 32 rows make a sweep, and 5 are left over.
  const Array batches = scrambled({5, 69, 515});
  for (const Reduction kind : {Reduction::Sum, Reduction::Max})
    EXPECT_EQ(scheduleOf({batches}, RESULTS(reduce(x[0], kind, 1))).tripsPerSweep, 32);
  EXPECT_GT(scheduleOf({scrambled({5, 1, 69}), batches, scrambled({515})},
                       RESULTS(matmul(x[0], x[1]) + x[2]))
                .tripsPerSweep,
            0);
  EXPECT_GT(scheduleOf({scrambled({5, 69, 2100}, I8)},
                       RESULTS(reduce(cast(x[0] * x[0] * x[0], Bool), Reduction::Min, 1)))
                .tripsPerSweep,
            0);
}

TEST(Vectors, SweepNoRowsInALoopOfNegativeLength) {
  // The maximum of all but the first 20 rows.
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    return Tensors{b.generate(x[0].dim(1), [&](ArrayRef<Dim> at) {
      return b.loop(x[0].dim(0) - 20, b.literal(F32, -1), [&](const Dim& i, ArrayRef<Scalar> most) {
        return Scalars{maximum(most[0], x[0]({i + 20, at[0]}))};
      })[0];
    })};
  };
  const Arrays inputs = {counting({19, 40})};
  const CompileOptions options = {.adjustTarget = [](Target& target) {
    target.cpu->wideRowBytes = target.cpu->bytesToSweep = 0;
    target.cpu->streamsOfReduction = 8;
  }};
  const auto module = runtime::Module::load(
      runtime::join(compileProgram(buildProgram(inputs, body, true), options)), "module");
  runtime::Instance instance(module);
  ASSERT_EQ(cpu::Schedule::parse(instance.variant().kernels.back()->schedule).tripsPerSweep, 8);
  EXPECT_THAT(Array::from(instance.call(0, {{inputs[0].toHost()}})[0]).values, testing::Each(-1));
}

TEST(Vectors, LoadRunsOfAPaddedTensorThatIsReshaped) {
  // The shift by which Transformer-XL aligns its relative positions.
  for (const int64_t rows : {5, 21, 50}) {
    const FunctionBody shift = [&](Builder& b, ArrayRef<Tensor> x) {
      const Tensor folded =
          reshape(pad(x[0], {{0, 0}, {1, 0}}, b.constant(counting({}).toHost())), {2 * rows, rows});
      return Tensors{
          slice(reshape(slice(folded, 0, 1, 2 * rows - 1), {rows, 2 * rows - 1}), 1, 0, rows + 3)};
    };
    const Arrays shifted = run({counting({rows, 2 * rows - 1})}, shift);
    EXPECT_EQ(shifted[0].values[0], rows - 1);
    EXPECT_EQ(shifted[0].values[rows], 0);
  }
}

TEST(Vectors, LoadRunsBetweenTheBreaksOfABorder) {
  for (const Border border : {Border::Edge, Border::Reflect, Border::Wrap})
    for (const int64_t edge : {3, 45}) {
      for (const int64_t width : {1, 2, 9, 17, 100}) {
        SCOPED_TRACE(fmt::format("{} beside {}", edge, width));
        run({counting({3, width})}, RESULTS(pad(x[0], {{1, 2}, {edge, edge + 1}}, border)));
      }
    }
}

TEST(Vectors, EndAStridedRowOfAnyLength) {
  for (const int64_t step : {2, 3, 5}) {
    for (const int64_t width : {2, 7, 31, 32, 33, 34, 99}) {
      std::vector<double> expected;
      const Array input = counting({2, width});
      for (const int64_t row : {0, 1})
        for (int64_t i = 1; i < width; i += step) expected.push_back(input.values[row * width + i]);
      EXPECT_EQ(run({input}, RESULTS(sliceClamped(x[0], 1, 1, kMaxSize, step)))[0].values,
                expected);
    }
  }
}

TEST(Vectors, SumARowThatEndsInVectorsAndOneScalar) {
  for (const int64_t length : {1, 7, 8, 9, 129, 137, 145, 153, 161, 177}) {
    const int64_t sum = length * (length - 1) / 2;
    EXPECT_THAT(
        run({counting({length}, 0, I32)}, RESULTS(reduce(x[0], Reduction::Sum, 0)))[0].values,
        testing::ElementsAre(sum));
  }
}

TEST(Vectors, LoadARowThatMayTurnOutToBeBroadcast) {
  for (const ElementType type : {F32, I8})
    for (const int64_t width : {1, 5, 8, 45, 300})
      for (const int64_t own : {int64_t{1}, width})
        run({scrambled({3, width}, type), scrambled({3, own}, type)},
            RESULTS(x[0] - x[1], x[1] - x[0]));
}

TEST(Vectors, ZipShortRows) {
  for (const int64_t width : {2, 3, 4, 5, 6, 7}) {
    SCOPED_TRACE(width);
    for (const ElementType type : {F32, U8, I64})
      run({counting({width, 83}, 0, type == U8 ? I32 : type)},
          RESULTS(swapAxes(cast(x[0], type), 0, 1)));
    run({scrambled({83, width})}, RESULTS(softmax(x[0], 1)));
    const cpu::Schedule schedule =
        scheduleOf({counting({2, width, 83})}, RESULTS(swapAxes(x[0], 1, 2)));
    EXPECT_EQ(schedule.rows, width);
    EXPECT_EQ(schedule.lanes, 8);
  }
}

TEST(Vectors, PickEachFieldOfShortRows) {
  for (const int64_t width : {2, 3, 5, 7}) {
    EXPECT_EQ(scheduleOf({counting({80, width})}, RESULTS(swapAxes(x[0], 0, 1))).lanes, 8);
    run({counting({80, width})}, RESULTS(reverse(slice(x[0], 1, width - 1, 1), 0)));
  }
}

TEST(Vectors, GatherAtSharedIndicesWhetherNearOrFar) {
  const FunctionBody gather = RESULTS(take(x[0], x[1], 1, OutOfRange::Fail));
  for (const int64_t size : {5, 8, 14, 17, 32, 50, 70})
    for (const double step : {0.4, 1.7, 11.0}) {
      Array places = counting({45}, 0, I64);
      for (double& place : places.values)
        place = std::fmod(std::floor(place * step), static_cast<double>(size));
      EXPECT_TRUE(scheduleOf({counting({11, size}), places}, gather).sharesIndices);
    }
  EXPECT_THAT(failureOf({counting({11, 20}), counting({21}, 0, I64)}, gather),
              testing::HasSubstr("out of range"));
}

TEST(Vectors, TestForPaddingAtTheEndsOfARow) {
  for (const int64_t width : {96, 100, 160}) {
    const Window window{.size = 3, .padding = {1, 1}};
    EXPECT_TRUE(
        scheduleOf({scrambled({4, width})}, RESULTS(pool(x[0], Reduction::Max, {window, window})))
            .peelsEnds);
  }
}

TEST(Vectors, PickStridedElementsBesidePadding) {
  for (const int64_t width : {9, 16, 77})
    for (const int64_t stride : {2, 3}) {
      const Window window{.size = 4, .stride = stride, .padding = {3, 2}};
      run({scrambled({3, width})}, RESULTS(pool(x[0], Reduction::Max, {window, window}),
                                           pool(x[0], Reduction::Sum, {window, window})));
    }
}

TEST(Vectors, CopyATiledTensorInRuns) {
  EXPECT_EQ(scheduleOf({counting({5, 21})}, RESULTS(tile(x[0], {1, 3}))).batchAxes.size(), 2);
  EXPECT_EQ(scheduleOf({counting({2, 10, 3})}, RESULTS(tile(x[0], {1, 4, 1}))).lanes, 8);
}

TEST(Vectors, TransposeInSquaresThoughTheOtherAxisFillsThemBetter) {
  EXPECT_TRUE(scheduleOf({counting({3, 18, 23})}, RESULTS(swapAxes(x[0], 1, 2))).transposed);
}

TEST(Vectors, TransposeFewerRowsOrColumnsThanLanes) {
  const FunctionBody body = RESULTS(swapAxes(x[0], 0, 2));
  for (const int64_t few : {3, 5, 7, 11, 19}) {
    EXPECT_TRUE(scheduleOf({counting({37, 4, few})}, body).transposed) << few;
    run({counting({few, 4, 37})}, body);
  }
}

TEST(Vectors, TakeSeveralShortRowsAtOnce) {
  const Window window{.size = 2, .padding = {1, 1}};
  EXPECT_EQ(
      scheduleOf({scrambled({7, 12})}, RESULTS(pool(x[0], Reduction::Max, {window, window}))).rows,
      4);
}

TEST(Vectors, DivideWideIntegersOnBothSidesOfAWord) {
  Array dividends = integers({0}, {}), divisors = dividends, quotients = dividends;
  // Each divisor has whole vectors to itself, and small dividends come before large ones.
  for (const int64_t divisor : {3LL, -7LL, (1LL << 31) - 1, -(1LL << 31), 1LL << 31, 1LL << 32})
    for (const int64_t around : {0LL, (1LL << 31) - 8, 8 - (1LL << 31), 1LL << 31, -(1LL << 45)})
      for (int64_t dividend = around - 8; dividend < around + 8; ++dividend) {
        const int64_t quotient = dividend / divisor;
        dividends.values.push_back(static_cast<double>(dividend));
        divisors.values.push_back(static_cast<double>(divisor));
        quotients.values.push_back(static_cast<double>(quotient));
      }
  dividends.shape = divisors.shape = quotients.shape = {std::ssize(quotients.values)};
  const Arrays results = run({dividends, divisors, quotients}, RESULTS(x[0] / x[1] - x[2]));
  EXPECT_THAT(results[0].values, testing::Each(0));
}

TEST(Vectors, DivideWordsOnBothSidesOfWhatAFloatHolds) {
  Array dividends{{0}, {}, I32}, divisors = dividends, quotients = dividends, rests = dividends;
  for (const int64_t divisor :
       {1, 3, -7, 4097, (1 << 23) + 1, -(1 << 24) - 1, INT32_MAX, INT32_MIN})
    for (const int64_t around :
         {0, (1 << 23) - 8, -(1 << 23), 1 << 24, (1 << 25) + 8, INT32_MIN + 8, INT32_MAX - 7})
      for (int64_t dividend = around - 8; dividend < around + 8; ++dividend) {
        const int64_t quotient = dividend / divisor;
        dividends.values.push_back(static_cast<double>(dividend));
        divisors.values.push_back(static_cast<double>(divisor));
        quotients.values.push_back(static_cast<double>(quotient));
        rests.values.push_back(static_cast<double>(dividend % divisor));
      }
  dividends.shape = divisors.shape = quotients.shape = rests.shape = {std::ssize(rests.values)};
  EXPECT_EQ(run({dividends, divisors}, RESULTS(x[0] / x[1], map(x[0], x[1], operator%))),
            (Arrays{quotients, rests}));
}

TEST(Vectors, LoadAKnownRunOfLanesWithoutAMaskWhereMasksAreSlow) {
  const Window window{.size = 4, .padding = {3, 2}};
  const FunctionBody body = RESULTS(pool(x[0], Reduction::Max, {{}, window}));
  for (const int64_t width : llvm::seq(2, 20)) {
    const Arrays inputs = {scrambled({5, width})};
    const Array expected = run(inputs, body)[0];
    for (const std::string& machine : cpusToTest())
      EXPECT_EQ(Array::from(compileAndRun(buildProgram(inputs, body),
                                          std::vector{inputs[0].toHost()}, machine)[0]),
                expected)
          << width << " on " << machine;
  }
  Arrays rows = {scrambled({5, 14})};
  rows[0].fixed = true;
  EXPECT_THAT(dumpOf(buildProgram(rows, body, true), forProcessor("znver3"), ".s"),
              testing::HasSubstr("vmaskmov"));
  EXPECT_THAT(dumpOf(buildProgram(rows, body, true), forProcessor("znver1"), ".s"),
              testing::Not(testing::HasSubstr("vmaskmov")));
}

TEST(Vectors, AreGatheredByOneInstructionOnlyWhereThatOverlapsCacheMisses) {
  const FunctionBody body = RESULTS(takeAlongAxis(x[0], x[1], 0, OutOfRange::Clamp));
  auto inputsOf = [](int64_t rows, ElementType type) {
    Array indices = counting({3, 101}, 0, I32);
    for (double& index : indices.values) index = std::fmod(index * 7919, rows + 2) - 1;
    return Arrays{counting({rows, 101}, 0, type), indices};
  };
  auto gathers = [&](const Arrays& inputs, const std::string& cpu) {
    run(inputs, body);
    return llvm::StringRef(dumpOf(buildProgram(inputs, body), forProcessor(cpu), ".s"))
        .contains("gatherd");
  };
  EXPECT_TRUE(gathers(inputsOf(2500, F32), "znver5"));
  EXPECT_TRUE(gathers(inputsOf(2500, I32), "znver5"));
  EXPECT_FALSE(gathers(inputsOf(2500, F64), "znver5"));
  EXPECT_FALSE(gathers(inputsOf(250, F32), "znver5"));
  EXPECT_FALSE(gathers(inputsOf(2500, F32), "znver4"));
}

TEST(Vectors, DoNotTakeASumOverWrappedIndicesForASlidingWindow) {
  auto body = [](Builder&, ArrayRef<Tensor> x) {
    const Shape domain = {32, 23, 64};
    const Indices i = axesOf(domain);
    return Tensors{contract(domain, 2, x[0], {i[2], i[0]}, x[1],
                            {mod(i[0] + 32 * i[1] + 736 * i[2], x[1].dim(0))})};
  };
  const Arrays inputs = {scrambled({64, 32}), scrambled({1001})};
  const std::string kernels = dumpOf(buildProgram(inputs, body), forProcessor("znver5"), ".txt");
  EXPECT_THAT(kernels, testing::HasSubstr("accumulate"));
  EXPECT_THAT(kernels, testing::Not(testing::HasSubstr("unroll")));
}

TEST(Vectors, OfLargePanelsThatChangeAreReadByTheCoreThatPackedThem) {
  const Array rows = scrambled({100, 512}), large = scrambled({512, 520});
  const FunctionBody body = RESULTS(matmul(x[0], x[1]));
  EXPECT_EQ(scheduleOf({rows, large}, body).tilesPerGroup, 0);
  EXPECT_NE(scheduleOf({rows, scrambled({512, 104})}, body).tilesPerGroup, 0);
  const FunctionBody withWeights = [&](Builder& b, ArrayRef<Tensor> x) {
    return Tensors{matmul(x[0], b.constant(large.toHost()))};
  };
  EXPECT_GT(scheduleOf({rows}, withWeights).tilesPerGroup, 1);
}

TEST(Vectors, AreFilledWithBytes) {
  const Array bytes = scrambled({1001}, I8), halves = scrambled({1001}, I16);
  EXPECT_EQ(scheduleOf({bytes, bytes}, RESULTS(x[0] * x[1] - x[0])).lanes, 32);
  EXPECT_EQ(scheduleOf({bytes, halves}, RESULTS(cast(x[0], I16) / x[1])).lanes, 16);
}

TEST(Vectors, HoldComplexNumbers) {
  for (const ElementType type : {C64, C128}) {
    Array z = scrambled({83, 2});
    z.shape = {83};
    z.type = type;
    EXPECT_GT(scheduleOf({z}, RESULTS(x[0] * reverse(x[0], 0) + x[0])).lanes, 1);
  }
}

TEST(Vectors, LoopUntilEveryLaneIsDone) {
  const Array base = {{9}, {2, -3, 1, -1, 7, 0, 0, 5, 2}, I32},
              exponent = {{9}, {30, 3, -4, -5, 0, 0, 9, -1, 32}, I32};
  const FunctionBody power = RESULTS(map(x[0], x[1], [](Scalar a, Scalar b) { return pow(a, b); }));
  EXPECT_EQ(run({base, exponent}, power)[0],
            (Array{{9}, {1 << 30, -27, 1, -1, 1, 1, 0, 0, 0}, I32}));
  EXPECT_EQ(scheduleOf({scrambled({83}, I32), counting({83}, 0, I32)}, power).lanes, 8);
}

}  // namespace
}  // namespace ingot
