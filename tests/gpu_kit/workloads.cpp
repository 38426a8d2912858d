#include "tests/gpu_kit/workloads.h"

#include <random>

#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/reductions.h"
#include "compiler/builder/sequences.h"
#include "runtime/system.h"

namespace ingot::kit {
namespace {

using enum ElementType;
using Sizes = ArrayRef<int64_t>;

constexpr int64_t kBlockOfFourBits = 32, kHeadSize = 64;

class WorkloadBuilder {
 public:
  explicit WorkloadBuilder(Workload& workload, ElementType type)
      : workload_(workload), b_(workload.program), type_(type) {}

  void matmul(Sizes s) { multiply(s, false); }
  void dynamicMatmul(Sizes s) { multiply(s, true); }

  void attention(Sizes s) {
    const int64_t heads = s[0], queries = s[1], keys = s[2], depth = s[3];
    const auto seenKeys = static_cast<double>(2 * keys - queries + 1) / 2;
    workload_.operations = 4 * static_cast<double>(heads * queries * depth) * seenKeys;
    workload_.bytes = static_cast<double>(2 * heads * (queries + keys) * depth * byteSize(type_));
    define({{heads, queries, depth}, {heads, keys, depth}, {heads, keys, depth}}, [&](auto x) {
      return ingot::attention(x[0], x[1], x[2], {.causalOffset = keys - queries});
    });
  }

  void convolution(Sizes s) {
    workload_.operations = 2 * static_cast<double>(s[0] * s[1] * s[1] * s[2] * s[3] * s[4] * s[4]);
    define({{s[0], s[1], s[1], s[2]}}, [&](auto x) { return convolved(x[0], s[3], s[4], 1); });
  }

  void topK(Sizes s) {
    define({{1, s[0]}}, [&](auto x) { return ingot::topK(x[0], s[1], 1, true).first; });
  }

  void sum(Sizes s) {
    workload_.bytes = static_cast<double>(s[0] * byteSize(type_));
    define({{s[0]}}, [&](auto x) { return reduce(x[0] * x[0], Reduction::Sum, {0}); });
  }

  /// ResNet-18, with its batch normalizations folded away.
  void resnet(Sizes s) {
    define({{s[0], s[1], s[1], 3}}, [&](auto inputs) {
      const Window halving{.size = 3, .stride = 2, .padding = {1, 1}};
      Tensor x = pool(relu(convolved(inputs[0], s[2], 7, 2)), Reduction::Max,
                      {Window{}, halving, halving, Window{}});
      for (int64_t block = 0; block < 8; ++block) {
        const int64_t features = s[2] << (block / 2), stride = block > 0 && block % 2 == 0 ? 2 : 1;
        const Tensor y = convolved(relu(convolved(x, features, 3, stride)), features, 3, 1);
        x = relu(y + (stride == 1 ? x : convolved(x, features, 1, stride)));
      }
      return linear(mean(x, {1, 2}), 1000);
    });
  }

  /// The layers of BERT.
  void encoder(Sizes s) {
    const int64_t batch = s[0], tokens = s[1], width = s[2];
    auto normalized = [&](Tensor x) { return cast(normalize(x, {-1}, 1e-5).value, type_); };
    auto heads = [&](Tensor x) {
      return swapAxes(reshape(linear(x, width), {batch, tokens, width / kHeadSize, kHeadSize}), 1,
                      2);
    };
    define({{batch, tokens, width}}, [&](auto inputs) {
      Tensor x = inputs[0];
      for (int64_t layer = 0; layer < s[3]; ++layer) {
        const Tensor query = heads(x), key = heads(x), value = heads(x);
        const Tensor mixed =
            reshape(swapAxes(ingot::attention(query, key, value), 1, 2), x.shape());
        x = normalized(x + linear(mixed, width));
        const Tensor y = linear(x, 4 * width);
        x = normalized(x + linear(y * 0.5 * (map(y * std::sqrt(0.5), erf) + 1), width));
      }
      return x;
    });
  }

 private:
  /// Floats are uniform in [-largest, largest], and integers take any value.
  HostTensor random(std::vector<int64_t> shape, ElementType type, double largest) {
    const size_t size = byteSize(type), count = llvm::product_of(shape);
    runtime::Memory memory(count * size);
    std::uniform_real_distribution<double> uniform(-largest, largest);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t bits = type == U4   ? generator_() % 16
                            : type == I8 ? generator_()
                                         : encode(uniform(generator_), type);
      std::memcpy(memory.data() + i * size, &bits, size);
    }
    return {type, std::move(shape), std::move(memory).freeze()};
  }

  /// They keep the variance of what they multiply.
  Tensor weights(std::vector<int64_t> shape) {
    const auto terms = static_cast<double>(llvm::product_of(ArrayRef(shape).drop_back()));
    return b_.constant(random(std::move(shape), type_, std::sqrt(3 / terms)));
  }

  static Tensor relu(Tensor x) {
    return map(x, [](Scalar each) { return maximum(each, 0); });
  }
  Tensor linear(Tensor x, int64_t features) {
    return ingot::matmul(x, weights({x.dim(-1).value(), features}));
  }
  Tensor convolved(Tensor x, int64_t features, int64_t size, int64_t stride) {
    const Window window{.stride = stride, .padding = {size / 2, size / 2}};
    return convolve(x, weights({size, size, x.dim(-1).value(), features}), {window, window});
  }

  void multiply(Sizes s, bool hasDynamicRows) {
    const int64_t rows = s[0], depth = s[1], columns = s[2];
    const ElementType stored = type_;
    const double bytesOfWeight = stored == U4 ? 0.5 + 2.0 / kBlockOfFourBits : byteSize(stored);
    workload_.operations = 2 * static_cast<double>(rows * depth * columns);
    workload_.bytes = static_cast<double>(depth * columns) * bytesOfWeight;
    if (stored == U4) type_ = F16;
    auto scaled = [&](Tensor codes) {
      return dequantize(codes, b_.full({}, F32, 0x1p-7), {}, F32);
    };
    define(
        {{rows, depth}},
        [&](auto x) {
          if (stored == I8) return ingot::matmul(scaled(x[0]), scaled(weights({depth, columns})));
          if (stored != U4) return linear(x[0], columns);
          const Tensor codes = b_.constant(random({depth, columns}, U4, 0));
          const Tensor scales = weights({depth / kBlockOfFourBits, columns});
          return ingot::matmul(x[0],
                               dequantize(codes, spreadOver(codes, scales, 0, kBlockOfFourBits),
                                          b_.full({}, U4, 8), F16));
        },
        hasDynamicRows);
  }

  void define(const std::vector<std::vector<int64_t>>& shapes,
              function_ref<Tensor(ArrayRef<Tensor>)> body, bool hasDynamicRows = false) {
    std::vector<Input> inputs;
    for (const std::vector<int64_t>& shape : shapes) {
      workload_.inputs.push_back(random(shape, type_, 1));
      inputs.push_back({{fmt::format("x{}", inputs.size())}, type_, {shape.begin(), shape.end()}});
      if (hasDynamicRows) inputs.back().shape[0] = Dim::symbol("rows");
    }
    b_.function("main", inputs,
                [&](ArrayRef<Tensor> x) { return std::vector<Result>{{{"y"}, body(x)}}; });
  }

  Workload& workload_;
  Builder b_;
  ElementType type_;
  std::minstd_rand generator_{1};  // NOLINT(bugprone-random-generator-seed): the same in each run.
};

}  // namespace

Workload buildWorkload(std::string_view kind, ElementType type, ArrayRef<int64_t> sizes) {
  using W = WorkloadBuilder;
  const std::map<std::pair<std::string_view, size_t>, void (W::*)(Sizes)> kinds = {
      {{"matmul", 3}, &W::matmul},       {{"dynamic-matmul", 3}, &W::dynamicMatmul},
      {{"attention", 4}, &W::attention}, {{"convolution", 5}, &W::convolution},
      {{"top-k", 2}, &W::topK},          {{"sum", 1}, &W::sum},
      {{"resnet", 3}, &W::resnet},       {{"encoder", 4}, &W::encoder}};
  const auto found = kinds.find({kind, sizes.size()});
  if (found == kinds.end()) fail("there is no workload '{}' with {} sizes", kind, sizes.size());
  Workload workload;
  WorkloadBuilder builder(workload, type);
  std::invoke(found->second, builder, sizes);
  return workload;
}

}  // namespace ingot::kit
