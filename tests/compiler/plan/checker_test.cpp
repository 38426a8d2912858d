// Plants faults in plans and kernels, and sees each caught and located.
#include "compiler/plan/checker.h"

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/lowering.h"
#include "compiler/optimize/passes.h"
#include "compiler/plan/fusion.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"

namespace ingot {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

void name(Builder& b, const char* op) {
  b.setLocation(mlir::NameLoc::get(b.tensorOps().getStringAttr(op)));
}

/// first = x x, second = first first, third = second first, and the result is third x.
class PlanChecker : public testing::Test {
 protected:
  void SetUp() override {
    chooseLayouts(program, chooseTarget("cpu"), Precision::Model);
    fuseKernels(program);
    plan = planMemory(program);
    for (const ir::NestOp nest : program.functions[0].getBody().getOps<ir::NestOp>())
      kernels.push_back(nest);
    ASSERT_EQ(kernels.size(), 4);
  }

  void expectRejected(const char* culprit, const char* fault, const char* other) {
    EXPECT_THAT(
        [&] { checkPlan(program, plan); },
        ThrowsMessage<Error>(AllOf(HasSubstr(culprit), HasSubstr(fault), HasSubstr(other))));
  }

  ir::Program program = buildProgram({counting({8, 8})}, [](Builder& b, ArrayRef<Tensor> x) {
    name(b, "first");
    const Tensor first = matmul(x[0], x[0]);
    name(b, "second");
    const Tensor second = matmul(first, first);
    name(b, "third");
    const Tensor third = matmul(second, first);
    name(b, "last");
    return Tensors{matmul(third, x[0])};
  });
  MemoryPlan plan;
  std::vector<ir::NestOp> kernels;
};

TEST_F(PlanChecker, AcceptsThePlannersPlan) { EXPECT_NO_THROW(checkPlan(program, plan)); }

TEST_F(PlanChecker, FindsAMissingBarrier) {
  plan.barriers.erase(kernels[1]);
  expectRejected("second", "does not wait", "first");
}

TEST_F(PlanChecker, FindsLiveBuffersThatOverlap) {
  plan.cellOf[kernels[2].getResult(0)] = plan.cellOf[kernels[0].getResult(0)];
  expectRejected("third", "writes over one of its own operands", "third");
}

TEST_F(PlanChecker, FindsACellThatIsTooSmall) {
  plan.segments.at(&program.functions[0].getBody().front())[0].cells[0] = {255};
  expectRejected("first", "has no room", "first");
}

/// Fills `filled` of a tensor of `shape`, and returns the call's error.
std::string failureOfFilling(const Shape& shape, const Shape& filled, bool checked) {
  const FunctionBody body = [&](Builder& b, ArrayRef<Tensor>) {
    name(b, "narrow");
    return b.nest(b.empty(shape, ElementType::F32), filled,
                  [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
                    out[0].store(at, b.literal(ElementType::F32, 1));
                  });
  };
  const Bytes file = runtime::join(compileProgram(
      buildProgram({}, body), {.import = {.opaqueConstants = true}, .checked = checked}));
  try {
    runtime::Instance(runtime::Module::load(file, "module")).call(0, {});
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(Bounds, AWholeTileStoredPastANarrowResultIsCaught) {
  for (const bool checked : {false, true})
    EXPECT_THAT(failureOfFilling({3, 2}, {4, 8}, checked),
                AllOf(HasSubstr("narrow"), HasSubstr("kernel k"),
                      HasSubstr("stores outside elements [0, 6)")));
}

TEST(Bounds, GuardBytesCatchAKernelThatIsWrongAboutItsRange) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    name(b, "ones");
    const Tensor ones = b.opaque(b.full(x[0].shape(), ElementType::F32, 1));
    name(b, "sum");
    return Tensors{ones + x[0]};
  };
  const Bytes file =
      runtime::join(compileProgram(buildProgram({counting({6})}, body, true), {.checked = true}));
  runtime::Instance instance(runtime::Module::load(file, "module"));
  const std::array inputs = {counting({6}).toHost()};
  EXPECT_EQ(Array::from(instance.call(0, inputs)[0]), counting({6}, 1));

  // The kernel is told a size of 8, which it tests its stores against.
  format::FunctionT& function = *instance.variant().functions[0];
  const auto filling = llvm::find_if(function.dispatches, [](const auto& dispatch) {
    return dispatch->bindings.size() == 2 && dispatch->sources[0] == "ones";
  });
  ASSERT_NE(filling, function.dispatches.end());
  (*filling)->scalars = {static_cast<uint32_t>(function.registers.size())};
  function.registers.push_back(8);
  EXPECT_THAT([&] { instance.call(0, inputs); },
              ThrowsMessage<Error>(AllOf(HasSubstr("ones"), HasSubstr("past bytes [0, 4*n)"))));
}

TEST(Bounds, CheckedFindsAResultThatWasNeverWritten) {
  EXPECT_THAT(failureOfFilling({3, 2}, {2, 2}, true),
              AllOf(HasSubstr("narrow"), HasSubstr("never written")));
  EXPECT_EQ(failureOfFilling({3, 2}, {3, 2}, true), "");
}

}  // namespace
}  // namespace ingot
