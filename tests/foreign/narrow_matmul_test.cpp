// Batches of i8 matmuls of every small size under AArch64's emulator, where the dot instructions
// take more of each axis than such an operand has.
#include <random>

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/quantize.h"
#include "compiler/lowering.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/fuzz/remote.h"

namespace ingot {
namespace {

constexpr int64_t kLargest = 17;

Array anyBytes(std::vector<int64_t> shape, ElementType type) {
  static std::mt19937 random;
  Array array = counting(std::move(shape), 0, type);
  for (double& value : array.values) value = static_cast<int8_t>(random());
  return array;
}

Arrays operands(int64_t m, int64_t n, int64_t k) {
  using enum ElementType;
  return {anyBytes({2, m, k}, I8), anyBytes({2, k, n}, I8), anyBytes({2, m, n}, I32)};
}

Tensors productsAndSums(Builder&, ArrayRef<Tensor> x) {
  Tensors results;
  for (; !x.empty(); x = x.drop_front(3))
    results.push_back(matmul(x[0], x[1], ElementType::I32) + x[2]);
  return results;
}

/// With several calls the sizes are dynamic.
void expectExact(const std::vector<Arrays>& calls) {
  const ir::Program program = buildProgram(calls[0], productsAndSums, calls.size() > 1);
  const CompileOptions options = {.cpu = "neoverse-v1", .triple = "aarch64", .checked = true};
  fuzz::Remote remote("aarch64", runtime::join(compileProgram(copyOf(program), options)), 2);
  for (const Arrays& call : calls) {
    const auto inputs = llvm::map_to_vector(call, std::mem_fn(&Array::toHost));
    for (auto [actual, expected] : llvm::zip_equal(remote.call(inputs), interpret(program, inputs)))
      ASSERT_EQ(Array::from(actual).values, Array::from(expected).values);
  }
}

TEST(NarrowMatmuls, OfDynamicSizesStayInBounds) {
  std::vector<Arrays> calls;
  for (int64_t m = 1; m <= kLargest; ++m)
    for (int64_t n = 1; n <= kLargest; ++n)
      for (int64_t k = 1; k <= kLargest; ++k) calls.push_back(operands(m, n, k));
  expectExact(calls);
}

TEST(NarrowMatmuls, OfStaticSizesStayInBounds) {
  for (int64_t m = 1; m <= kLargest; ++m) {
    Arrays inputs;
    for (int64_t n = 1; n <= kLargest; ++n)
      for (int64_t k = 1; k <= kLargest; ++k) llvm::append_range(inputs, operands(m, n, k));
    expectExact({inputs});
  }
}

TEST(NarrowMatmuls, RoundedRowsMeetBlocksOfBytesExactly) {
  using enum ElementType;
  // Each block has the largest code, and so is rounded to itself.
  Array rows = anyBytes({7, 64}, F32);
  for (auto [i, value] : llvm::enumerate(rows.values))
    value = i % 32 == 0 ? 127 : std::max(value, -127.0);
  const ir::Program program = buildProgram({rows}, [](Builder& b, ArrayRef<Tensor> x) {
    const Tensor codes = b.constant(anyBytes({64, 40}, I8).toHost());
    const Tensor scales = spreadOver(codes, b.constant(scrambled({2, 40}).toHost()), 0, 32);
    return Tensors{matmul(x[0], dequantize(codes, scales, {}, F32))};
  });
  const std::vector<HostTensor> inputs = {rows.toHost()};
  for (const char* cpu : {"neoverse-n1", "neoverse-v1"}) {
    const CompileOptions options = {.cpu = cpu, .triple = "aarch64", .precision = Precision::Fast};
    fuzz::Remote remote("aarch64", runtime::join(compileProgram(copyOf(program), options)), 2);
    EXPECT_EQ(Array::from(remote.call(inputs)[0]).values,
              Array::from(interpret(program, inputs)[0]).values)
        << cpu;
  }
}

}  // namespace
}  // namespace ingot
