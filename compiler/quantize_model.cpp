#include "compiler/quantize_model.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/ports.h"
#include "compiler/builder/reductions.h"
#include "compiler/ir/rewriting.h"
#include "compiler/optimize/encoding.h"
#include "compiler/optimize/quantize_weights.h"
#include "format/signature.h"
#include "runtime/instance.h"
#include "runtime/system.h"

namespace ingot {
namespace {

using enum ElementType;
using Calls = std::vector<std::vector<HostTensor>>;
using Ranges = llvm::DenseMap<mlir::Value, std::pair<double, double>>;

std::unique_ptr<runtime::Instance> loadHere(ir::Program program) {
  const Bytes file = runtime::join(compileProgram(std::move(program), {}));
  return std::make_unique<runtime::Instance>(runtime::Module::load(file, "quantization"));
}

double numberAt(const HostTensor& tensor, size_t index = 0) {
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.bytes.data() + index * byteSize(tensor.type), byteSize(tensor.type));
  return decode(bits, tensor.type);
}

/// Sums of squares.
struct Deviation {
  double error = 0, size = 0;

  double percent() const { return size > 0 ? 100 * std::sqrt(error / size) : 0; }
};

/// Gives the codes, the scales and the two sums of a Deviation.
std::unique_ptr<runtime::Instance> quantizerFor(mlir::Value weights, const Grouping& grouping) {
  ir::Program program;
  Builder builder(program);
  const Input input = {{}, ir::elementOf(weights), Shape(ir::shapeOf(weights))};
  builder.function("main", input, [&](ArrayRef<Tensor> x) {
    auto squares = [](Tensor each) {
      const Tensor wide = cast(each, F64);
      return reduce(wide * wide, Reduction::Sum, axisRange(0, each.rank()));
    };
    const auto [codes, scales] = quantizeWeights(x[0], grouping);
    const Tensor error = dequantizeWeights(codes, scales, grouping) - cast(x[0], F32);
    return std::vector<Result>{
        {{}, codes}, {{}, scales}, {{}, squares(error)}, {{}, squares(x[0])}};
  });
  return loadHere(std::move(program));
}

/// Returns a sentence about them. Those that are not finite are taken out of `found`.
std::string replaceWeights(Builder& builder, FloatWeights& found, const CompileOptions& options) {
  std::map<std::tuple<const void*, Axes, int64_t>, std::unique_ptr<runtime::Instance>> quantizers;
  Deviation all;
  std::pair<double, std::string> worst;
  double before = 0, after = 0;
  size_t count = 0;
  for (auto [index, entry] : llvm::enumerate(found.tensors)) {
    if (options.progress) options.progress("quantizing", index, found.tensors.size());
    mlir::Value weights = entry.first;
    const auto grouping =
        Grouping::of(ir::shapeOf(weights), entry.second, options.quantize == Quantization::Int4);
    auto& quantizer =
        quantizers[{weights.getType().getAsOpaquePointer(), grouping.axes, grouping.block}];
    if (!quantizer) quantizer = quantizerFor(weights, grouping);
    HostTensor data{ir::elementOf(weights), {}, weights.getDefiningOp<ir::ConstantOp>().getBytes()};
    for (const Dim& size : ir::shapeOf(weights)) data.shape.push_back(size.value());
    const std::vector<HostTensor> made = quantizer->call(0, {&data, 1});
    const Deviation own{numberAt(made[2]), numberAt(made[3])};
    auto isOwn = [&](const WeightedSum& sum) { return sum.weights == weights; };
    if (!std::isfinite(own.error)) {
      std::erase_if(found.sums, isOwn);
      continue;
    }
    const auto user = llvm::find_if(found.sums, isOwn);
    worst = std::max(
        worst, {own.percent(),
                user == found.sums.end() ? "an embedding" : ir::describe(user->op->getLoc())});
    all = {all.error + own.error, all.size + own.size};
    before += static_cast<double>(data.bytes.size());
    after += static_cast<double>(made[0].bytes.size()) / (grouping.block > 0 ? 2 : 1) +
             static_cast<double>(made[1].bytes.size());
    ++count;

    builder.tensorOps().setInsertionPointAfterValue(weights);
    builder.setLocation(weights.getLoc());
    const Tensor codes = builder.constant(made[0]), scales = builder.constant(made[1]);
    const Tensor wide = dequantizeWeights(codes, scales, grouping);
    // What widens 16-bit weights takes the new ones as they are, and not rounded to 16 bits first.
    for (mlir::Operation* reader : llvm::to_vector(weights.getUsers()))
      if (auto map = mlir::dyn_cast<ir::MapOp>(reader->getParentOp());
          map && map.getNumResults() == 1 && ir::shapeOf(map.getResult(0)) == wide.shape()) {
        const Access whole = Access::whole(map.getResult(0)), narrow = beforeWidening(whole);
        if (narrow.source == weights && narrow.indices == whole.indices)
          map.getResult(0).replaceAllUsesWith(wide.value());
      }
    weights.replaceAllUsesWith(cast(wide, data.type).value());
  }
  if (count == 0)
    fail(
        "there are no weights to quantize. They must be floats, and in the model or given to "
        "`ingot compile` with --parameters");
  return fmt::format(
      "quantized {} tensors of weights from {:.3g} MB to {:.3g} MB. Their error is {:.2f}%, and at "
      "most {:.2f}% for {}",
      count, before / 1e6, after / 1e6, all.percent(), worst.first, worst.second);
}

/// Runs the samples, and notes the range of each activation that is not under control flow.
Calls calibrate(const ir::Program& program, size_t function, const Calls& samples,
                const FloatWeights& found, Ranges& ranges) {
  ir::Program observed = copyOf(program);
  Builder builder(observed);
  mlir::Block& body = observed.functions[function].getBody().front();
  builder.tensorOps().setInsertionPoint(body.getTerminator());
  const size_t declared = body.getTerminator()->getNumOperands();
  std::vector<mlir::Value> watched;
  for (const auto& [own, copy] : llvm::zip(found.sums, findFloatWeights(observed).sums)) {
    const Tensor x(builder, copy.activations.source);
    if (x.value().getParentBlock() != &body ||
        !ranges.try_emplace(own.activations.source, 0, 0).second)
      continue;
    watched.push_back(own.activations.source);
    for (const Reduction kind : {Reduction::Min, Reduction::Max}) {
      body.getTerminator()->insertOperands(body.getTerminator()->getNumOperands(),
                                           reduce(x, kind, axisRange(0, x.rank())).value());
      observed.signatures[function].results.push_back(makePort({}, F32, {}));
    }
  }

  const auto instance = loadHere(std::move(observed));
  Calls results;
  for (const std::vector<HostTensor>& sample : samples) {
    std::vector<HostTensor>& made = results.emplace_back(instance->call(function, sample));
    for (auto [i, value] : llvm::enumerate(watched)) {
      auto& [low, high] = ranges[value];
      const double least = numberAt(made[declared + 2 * i]),
                   most = numberAt(made[declared + 2 * i + 1]);
      if (!(least > -INFINITY && most < INFINITY))
        fail("calibration sample {} makes an infinity or a NaN at {}", results.size(),
             ir::describe(value.getLoc()));
      low = std::min(low, least);
      high = std::max(high, most);
    }
    made.resize(declared);
  }
  return results;
}

std::string describeResults(const ir::Program& program, size_t function, const Calls& samples,
                            const Calls& expected) {
  const format::SignatureT& signature = program.signatures[function];
  const auto instance = loadHere(copyOf(program));
  std::vector<Deviation> deviations(signature.results.size());
  for (const auto& [sample, wanted] : llvm::zip(samples, expected))
    for (auto [deviation, got, want] :
         llvm::zip(deviations, instance->call(function, sample), wanted))
      for (size_t i = 0; isFloat(want.type) && got.shape == want.shape &&
                         i < want.bytes.size() / byteSize(want.type);
           ++i) {
        deviation.error += std::pow(numberAt(got, i) - numberAt(want, i), 2);
        deviation.size += std::pow(numberAt(want, i), 2);
      }
  std::string text;
  for (auto [index, deviation] : llvm::enumerate(deviations))
    if (deviation.size > 0)
      text += fmt::format(
          "\non the {} calibration samples, the error of result {} {}is {:.2f}%", samples.size(),
          index,
          signature.results[index]->name.empty() ? "" : "(" + signature.results[index]->name + ") ",
          deviation.percent());
  return text;
}

}  // namespace

void quantizeModel(ir::Program& program, const CompileOptions& options) {
  ir::removeDeadCode(program);
  FloatWeights found = findFloatWeights(program);
  size_t function = 0;
  Calls samples, expected;
  Ranges ranges;
  if (options.calibration) {
    const auto names = llvm::map_to_vector(
        program.signatures, [](const auto& each) { return std::string_view(each.name); });
    function = findFunction(names, "");
    samples = options.calibration(program.signatures[function]);
    expected = calibrate(program, function, samples, found, ranges);
  }
  Builder builder(program);
  std::string report = replaceWeights(builder, found, options);
  if (options.quantize == Quantization::W8A8) quantizeActivations(builder, found.sums, ranges);
  ir::removeDeadCode(program);
  if (options.calibration) report += describeResults(program, function, samples, expected);
  if (options.report) options.report(report);
}

}  // namespace ingot
