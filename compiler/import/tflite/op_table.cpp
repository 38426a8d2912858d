#include "compiler/import/tflite/op_table.h"

namespace ingot::tflite {
namespace {

using enum schema::Code;

Tensors branch(const Operator& op) {
  const auto& graphs = op.options<schema::Integers>(schema::Options::If);
  const Tensor condition = op.stored(0);
  const ArrayRef<Tensor> rest = ArrayRef(op.inputs).drop_front();
  return op.builder.ifElse(
      condition, [&] { return op.subgraph(graphs.first(), rest); },
      [&] { return op.subgraph(graphs.second(), rest); });
}

Tensors loop(const Operator& op) {
  const auto& graphs = op.options<schema::Integers>(schema::Options::While);
  for (size_t index = 0; index < op.inputs.size(); ++index) op.stored(index);
  auto goesOn = [&](ArrayRef<Tensor> now) {
    const Tensors results = op.subgraph(graphs.first(), now);
    if (results.size() != 1) fail("its condition must give one value");
    return results[0];
  };
  return op.builder.whileLoop(
      op.inputs, goesOn, [&](ArrayRef<Tensor> now) { return op.subgraph(graphs.second(), now); });
}

Tensors composite(const Operator& op) {
  const schema::Composite* options = op.source.more_options_as_Composite();
  if (options == nullptr) fail("it names no decomposition");
  return op.subgraph(options->subgraph(), op.inputs);
}

const std::map<schema::Code, Build>& opTable() {
  static const auto kTable = [] {
    std::map<schema::Code, Build> table = {
        {IF, branch}, {WHILE, loop}, {STABLEHLO_COMPOSITE, composite}};
    for (auto family : {arithmeticOps, layerOps, layoutOps})
      for (const Op& op : family()) table.emplace(op.code, op.build);
    return table;
  }();
  return kTable;
}

}  // namespace

Op::Op(schema::Code code, Scalar (*formula)(Scalar))
    : code(code),
      build([formula](const Operator& op) { return Tensors{map(op.real(0), formula)}; }) {}

Op::Op(schema::Code code, Scalar (*formula)(ScalarOperand, ScalarOperand))
    : code(code), build([formula](const Operator& op) {
        return Tensors{map(op.real(0), op.real(1), formula)};
      }) {}

const Build* findOp(schema::Code code) {
  const auto found = opTable().find(code);
  return found == opTable().end() ? nullptr : &found->second;
}

}  // namespace ingot::tflite

std::vector<std::string> ingot::supportedTfliteOps() {
  std::vector<std::string> names;
  for (const auto& [code, build] : tflite::opTable()) names.emplace_back(EnumNameCode(code));
  return names;
}
