// Structured ops: what is raised to them, the versions that dynamic sizes get, and their schedules.
#include <numbers>

#include "compiler/builder/contractions.h"
#include "compiler/builder/counted_loop.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/sequences.h"
#include "compiler/codegen/cpu/schedule.h"
#include "compiler/codegen/gpu/schedule.h"
#include "compiler/lowering.h"
#include "compiler/optimize/passes.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/compiler/steering.h"

namespace ingot {
namespace {

using enum ElementType;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// The structured ops after raising. The test also fails unless the results stay the same.
std::vector<std::string> raised(const Arrays& inputs, const FunctionBody& body) {
  run(inputs, body);
  ir::Program program = buildProgram(inputs, body);
  raiseStructure(program);
  std::vector<std::string> names;
  program.module->walk([&](mlir::Operation* op) {
    if (mlir::isa<ir::ContractOp, ir::AttentionOp>(op))
      names.push_back(op->getName().stripDialect().str());
  });
  return names;
}

Arrays heads() {
  return {scrambled({2, 9, 4}), scrambled({2, 11, 4}), scrambled({2, 11, 5}), scrambled({9, 11})};
}
Tensor scoresOf(ArrayRef<Tensor> x) { return matmul(x[0], swapAxes(x[1], 1, 2)) * 0.05 + x[3]; }

TEST(Raising, FindsAttentionHoweverTheSoftmaxIsWritten) {
  EXPECT_THAT(raised(heads(), RESULTS(matmul(softmax(scoresOf(x), -1), x[2]))),
              ElementsAre("attention"));
  const FunctionBody inPieces = [](Builder&, ArrayRef<Tensor> x) {
    const Tensor scores = scoresOf(x);
    auto perRow = [&](Tensor y, Reduction kind) {
      return reshape(reduce(y, kind, -1), with(scores.shape(), 2, 1));
    };
    const Tensor powers =
        map(scores - perRow(scores, Reduction::Max), [](Scalar a) { return exp(a); });
    return Tensors{matmul(powers / perRow(powers, Reduction::Sum), x[2])};
  };
  EXPECT_THAT(raised(heads(), inPieces), ElementsAre("attention"));
}

TEST(Raising, LeavesASoftmaxOverQueriesOrWithOtherReaders) {
  EXPECT_THAT(raised(heads(), RESULTS(matmul(softmax(scoresOf(x), 1), x[2]))),
              ElementsAre("contract", "contract"));
  const FunctionBody withWeights = [](Builder&, ArrayRef<Tensor> x) {
    const Tensor weights = softmax(scoresOf(x), -1);
    return Tensors{matmul(weights, x[2]), weights};
  };
  EXPECT_THAT(raised(heads(), withWeights), ElementsAre("contract", "contract"));
}

TEST(Raising, FindsAMatmulInASumOfProducts) {
  const Arrays inputs = {scrambled({6, 7, 1}), scrambled({7, 9})};
  EXPECT_THAT(raised({inputs[0], inputs[1]},
                     RESULTS(reduce(assumeShape(x[0], {6, 7, 1}) * x[1], Reduction::Sum, 1))),
              ElementsAre("contract"));
  EXPECT_THAT(raised({inputs[1], inputs[1]}, RESULTS(reduce(x[0] * x[1], Reduction::Sum, 1))),
              ElementsAre());
}

std::shared_ptr<const runtime::Module> compiled(ir::Program program,
                                                const CompileOptions& options = {}) {
  return runtime::Module::load(runtime::join(compileProgram(std::move(program), options)),
                               "module");
}

/// The schedules of the kernels that a call runs, whose result must be the reference's.
std::vector<std::string> schedulesRun(runtime::Instance& instance, const Arrays& inputs,
                                      const FunctionBody& body) {
  const auto data = llvm::map_to_vector(inputs, std::mem_fn(&Array::toHost));
  HostTensor result;
  runtime::Profile profile;
  instance.call(0, data, {&result, 1}, &profile);
  EXPECT_EQ(Array::from(result), Array::from(interpret(buildProgram(inputs, body), data)[0]));
  std::vector<std::string> schedules;
  for (auto [dispatch, times] : llvm::zip(instance.variant().functions[0]->dispatches, profile))
    if (!times.runs.empty())
      schedules.push_back(instance.variant().kernels[dispatch->kernel]->schedule);
  return schedules;
}

TEST(Versions, OneDynamicRowRunsTheStaticGemv) {
  const FunctionBody body = RESULTS(matmul(x[0], b.constant(scrambled({64, 96}).toHost())));
  runtime::Instance dynamic(compiled(buildProgram({scrambled({1, 64})}, body, true)));
  runtime::Instance fixed(compiled(buildProgram({scrambled({1, 64})}, body)));
  auto rowsInTile = [&](runtime::Instance& instance, int64_t rows) {
    const std::vector<std::string> all = schedulesRun(instance, {scrambled({rows, 64})}, body);
    EXPECT_EQ(all.size(), 1);
    return cpu::Schedule::parse(all.at(0)).rows;
  };
  EXPECT_EQ(rowsInTile(dynamic, 1), 1);
  EXPECT_EQ(rowsInTile(fixed, 1), 1);
  for (const int64_t rows : {2, 31, 32, 33, 200}) EXPECT_GT(rowsInTile(dynamic, rows), 1) << rows;
}

TEST(Versions, ManyRowsShareTheUnpackingOfNarrowWeights) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Tensor codes = b.constant(scrambled({64, 75}, I4).toHost());
    const Tensor scales = spreadOver(codes, b.constant(scrambled({2, 75}).toHost()), 0, 32);
    return Tensors{matmul(x[0], dequantize(codes, scales, {}, F32)) + 1};
  };
  runtime::Instance instance(compiled(buildProgram({scrambled({1, 1, 64})}, body, true)));
  const int64_t many = chooseTarget("cpu", {}).costs.stages.rowsToUnpack;
  for (const int64_t texts : {1, 2, 8})
    for (const int64_t rows : {1, 2, 4, 5, 20, 21, 300}) {
      const auto schedules = schedulesRun(instance, {scrambled({texts, rows, 64})}, body);
      EXPECT_EQ(cpu::Schedule::parse(schedules.back()).stages.size(), texts * rows < many ? 0 : 2);
    }
}

TEST(Versions, RoundedRowsGetTheSameBitsInAnyBatch) {
  auto waves = [](std::vector<int64_t> shape) {
    Array array = counting(std::move(shape));
    for (double& value : array.values) value = std::sin(value * value);
    return array.toHost();
  };
  const FunctionBody body = [&](Builder& b, ArrayRef<Tensor> x) {
    const Tensor codes = b.constant(scrambled({256, 48}, I4).toHost());
    const Tensor scales = spreadOver(codes, b.constant(waves({8, 48})), 0, 32);
    return Tensors{matmul(x[0], dequantize(codes, scales, {}, F32))};
  };
  // These vectors come with every dot product.
  runtime::Instance instance(compiled(buildProgram({scrambled({1, 256})}, body, true),
                                      withVectorsOf(64, {.precision = Precision::Fast})));
  auto firstRow = [&](int64_t rows) {
    std::vector<double> values = Array::from(instance.call(0, {{waves({rows, 256})}})[0]).values;
    values.resize(48);
    return values;
  };
  for (const int64_t rows : {2, 8, 70}) EXPECT_EQ(firstRow(rows), firstRow(1)) << rows;
}

TEST(Versions, TheHostBranchesOnASizeWithNoKernel) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const Tensor doubled = b.opaque(x[0] * 2);
    return b.ifElse(
        cast(b.fromDim(x[0].dim(0) - 3), Bool), [&] { return Tensors{doubled + 1}; },
        [&] { return Tensors{doubled - 1}; });
  };
  runtime::Instance instance(compiled(buildProgram({scrambled({2})}, body, true)));
  for (const int64_t size : {2, 3, 4})
    EXPECT_EQ(schedulesRun(instance, {scrambled({size})}, body).size(), 2);
}

TEST(Loops, TheHostCountsWithNoKernelAndNoWait) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    return countedLoop(b, x[0].dim(0), b.full({1, 3}, F32, 0),
                       [&](const Dim& step, ArrayRef<Tensor> now) {
                         return Tensors{now[0] * 2 + slice(x[0], 0, step, 1)};
                       });
  };
  runtime::Instance instance(compiled(buildProgram({counting({2, 3})}, body, true)));
  const format::FunctionT& function = *instance.variant().functions[0];
  EXPECT_EQ(function.dispatches.size(), 2);
  for (const format::Instruction& instruction : function.instructions)
    EXPECT_THAT(instruction.opcode(),
                testing::Not(testing::AnyOf(format::Opcode::Read, format::Opcode::ReadByte)));
  auto resultFor = [&](int64_t rows) {
    return Array::from(instance.call(0, {{counting({rows, 3}, 1).toHost()}})[0]).values;
  };
  EXPECT_THAT(resultFor(0), ElementsAre(0, 0, 0));
  EXPECT_THAT(resultFor(1), ElementsAre(1, 2, 3));
  EXPECT_THAT(resultFor(3), ElementsAre(19, 26, 33));
}

TEST(Versions, AttentionIsRightOnBothSidesOfFusing) {
  const FunctionBody body =
      RESULTS(attention(x[0], x[1], x[2], {.causalOffset = x[1].dim(1) - x[0].dim(1)}));
  auto sized = [](int64_t queries) {
    return Arrays{scrambled({2, queries, 4}), scrambled({2, 60, 4}), scrambled({2, 60, 5})};
  };
  runtime::Instance instance(compiled(buildProgram(sized(1), body, true)));
  auto isStaged = [](const std::string& text) {
    return !cpu::Schedule::parse(text).stages.empty();
  };
  for (const int64_t queries : {1, 3, 4, 59})
    EXPECT_EQ(llvm::count_if(schedulesRun(instance, sized(queries), body), isStaged), queries >= 4);
}

TEST(Schedules, AreParsedAsTheyArePrinted) {
  for (const char* text :
       {"plain", "tile=6,2,8 rows=0,1 columns=2 groups_first block=3,512 prefetch=4",
        "batch=0; tile=1,4,8 columns=1; vectorize=2,8"})
    EXPECT_EQ(cpu::Schedule::parse(text).str(), text);
  EXPECT_EQ(cpu::Schedule::parse("tile=6,2,8").vectors, 2);
  EXPECT_EQ(gpu::Schedule::parse("reducers=32 interleaved").str(), "reducers=32 interleaved");
  for (const auto& [text, message] :
       {std::pair("tiles=1", "no field `tiles`"), std::pair("tile=6,2", "wrong count"),
        std::pair("grain=-1", "not a whole number")})
    EXPECT_THAT([&] { cpu::Schedule::parse(text); }, ThrowsMessage<Error>(HasSubstr(message)));
}

TEST(Schedules, ThatAreGivenTakeThePlaceOfTheChosen) {
  const Arrays inputs = {scrambled({20, 9})};
  const FunctionBody body = RESULTS(matmul(x[0], b.constant(scrambled({9, 40}).toHost())));
  auto withTwoRows = [](const ScheduleChoice& choice) {
    cpu::Schedule schedule = cpu::Schedule::parse(choice.candidates[0]);
    schedule.rows = 2;
    return schedule.str();
  };
  runtime::Instance instance(compiled(buildProgram(inputs, body), {.reschedule = withTwoRows}));
  EXPECT_THAT(schedulesRun(instance, inputs, body), ElementsAre(HasSubstr("tile=2,")));
}

TEST(Fourier, OfAnyLengthFindsAToneAtItsFrequency) {
  // A prime beyond every radix, small primes, and a product of several.
  for (const int64_t length : {131, 7, 1, 360}) {
    Array tone{{length}, {}, C64}, spike{{length}, std::vector<double>(2 * length), C64};
    const int64_t frequency = 5 % length;
    for (int64_t i = 0; i < length; ++i) {
      const double angle =
          2 * std::numbers::pi * static_cast<double>(frequency * i) / static_cast<double>(length);
      tone.values.insert(tone.values.end(), {std::cos(angle), std::sin(angle)});
    }
    spike.values[2 * frequency] = static_cast<double>(length);
    EXPECT_EQ(run({tone}, RESULTS(fourier(x[0], 0, false))), Arrays{spike}) << length;
  }
}

}  // namespace
}  // namespace ingot
