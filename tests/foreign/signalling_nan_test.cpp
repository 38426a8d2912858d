// Arm's instructions for a maximum tell a signalling NaN from a quiet one, and Ingot's ops do not.
#include "compiler/builder/elementwise.h"
#include "compiler/lowering.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/fuzz/remote.h"

namespace ingot {
namespace {

TEST(SignallingNaNs, FailComparisonsAndConvertToZero) {
  using enum ElementType;
  const Array bits{{9}, std::vector<double>(9, 0x7F800001), I32};
  const FunctionBody body = [](Builder&, ArrayRef<Tensor> x) {
    const Tensor nans = bitcast(x[0], F32);
    return Tensors{cast(nans, U8), cast(nans, U32),
                   map(nans, [](Scalar e) { return select(e > 0, e, 0); })};
  };
  const CompileOptions options = {.triple = "aarch64"};
  fuzz::Remote remote("aarch64", runtime::join(compileProgram(buildProgram({bits}, body), options)),
                      1);
  const std::vector<HostTensor> inputs = {bits.toHost()};
  for (const HostTensor& result : remote.call(inputs))
    EXPECT_THAT(Array::from(result).values, testing::Each(0));
}

}  // namespace
}  // namespace ingot
