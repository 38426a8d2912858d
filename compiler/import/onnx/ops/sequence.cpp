// Sequences and optionals. A sequence is a list of tensors while its length and the positions in it
// are known, and otherwise a table. Whether an optional is empty must be known.
#include "compiler/builder/counted_loop.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/loop_rows.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

using Sequence = std::vector<Tensor>;

/// A split into more pieces gives a table.
constexpr int64_t kMaxListed = 4096;

Values single(Sequence sequence) { return {Value(std::move(sequence))}; }

Dim lengthOf(const Value& sequence) {
  return sequence.table ? sequence.table->length() : Dim(std::ssize(*sequence.sequence));
}

SequenceTable tableOf(Node& node, size_t input, SequenceKind ifEmpty = {}) {
  const Value& sequence = node.sequenceInput(input);
  return sequence.asTable(node.builder, sequence.sequenceKind().value_or(ifEmpty));
}

/// Below the length plus `beyond`. By default the last.
Dim position(Node& node, size_t input, int64_t beyond) {
  const Dim length = lengthOf(node.sequenceInput(0)), last = length + beyond - 1;
  const Dim given = node.optionalInput(input) ? toDim(node.scalarInput(input)) : last;
  for (const Dim& margin : {given + length, last - given})
    node.builder.require(margin, "a sequence of {} has no position {}", {length, given});
  return given + lessThan(given, 0) * length;
}

Values construct(Node& node) {
  Tensors elements = node.inputsFrom(0);
  return single({elements.begin(), elements.end()});
}

Values empty(Node& node) {
  node.ignore({"dtype"});
  return single({});
}

Values length(Node& node) { return node.builder.fromDim(lengthOf(node.sequenceInput(0))); }

Values at(Node& node) {
  const std::optional<Sequence>& list = node.sequenceInput(0).sequence;
  const Dim place = position(node, 1, 0);
  if (list && place.isConstant() && place.value() >= 0 && place.value() < std::ssize(*list))
    return (*list)[place.value()];
  return tableOf(node, 0).at(node.builder.fromDim(place));
}

Values insert(Node& node) {
  std::optional<Sequence> list = node.sequenceInput(0).sequence;
  const Tensor x = node.input(1);
  const Dim place = position(node, 2, 1);
  if (!list || !place.isConstant() || place.value() < 0 || place.value() > std::ssize(*list))
    return {Value(tableOf(node, 0, {x.type(), x.rank()}).inserted(x, place))};
  list->insert(list->begin() + place.value(), x);
  return single(*list);
}

Values erase(Node& node) {
  std::optional<Sequence> list = node.sequenceInput(0).sequence;
  const Dim place = position(node, 1, 0);
  if (!list || !place.isConstant() || place.value() < 0 || place.value() >= std::ssize(*list))
    return {Value(tableOf(node, 0).erased(place))};
  list->erase(list->begin() + place.value());
  return single(*list);
}

Values join(Node& node) {
  const int64_t axis = node.integer("axis");
  const bool isNew = node.flag("new_axis");
  const std::optional<Sequence>& list = node.sequenceInput(0).sequence;
  if (!list) return tableOf(node, 0).joined(axis, isNew);
  return isNew ? stack(*list, axis) : concat(*list, axis);
}

Values splitToSequence(Node& node) {
  Builder& builder = node.builder;
  Tensor x = node.input(0);
  int64_t axis = x.axis(node.integer("axis", 0));
  Tensor given = node.optionalInput(1);
  bool keep = node.flag("keepdims", true) || given;
  const bool isListed = given && given.rank() > 0;
  const Dim step = given && !isListed ? toDim(given, {1, kMaxSize}) : 1;
  const Dim count = isListed ? node.input(1, 1).dim(0) : ceilDiv(x.dim(axis), step);
  constexpr const char* kSum = "the sum of the pieces and the size of the axis";
  if (!count.isConstant() || count.value() > kMaxListed) {
    const Tensor lengths =
        isListed ? cast(given, I64) : builder.generate({count}, [&](ArrayRef<Dim> at) {
          return builder.index(min(step, x.dim(axis) - at[0] * step));
        });
    if (isListed) {
      builder.require(toDim(reduce(lengths, Reduction::Min, 0)), "a piece has a negative size");
      builder.requireEqual(toDim(reduce(lengths, Reduction::Sum, 0)), x.dim(axis), kSum);
    }
    return {Value(SequenceTable::split(x, axis, lengths, keep))};
  }
  Shape sizes = isListed ? toDims(given, {0, kMaxSize}) : Shape();
  for (int64_t piece = std::ssize(sizes); piece < count.value(); ++piece)
    sizes.push_back(min(step, x.dim(axis) - piece * step));
  Sequence pieces;
  Dim start = 0;
  for (const Dim& size : sizes) {
    Tensor piece = slice(x, axis, start, size);
    pieces.push_back(keep ? piece : squeeze(piece, {axis}));
    start += size;
  }
  builder.requireEqual(start, x.dim(axis), kSum);
  return single(pieces);
}

Values mapSequence(Node& node) {
  Builder& builder = node.builder;
  const Subgraph body = node.graph("body");
  const Dim count = lengthOf(node.sequenceInput(0));
  for (const Value& input : node.inputs)
    if (input.isSequence()) builder.requireEqual(lengthOf(input), count, "the sequences' lengths");
  auto resultsAt = [&](function_ref<Tensor(size_t)> elementOf) {
    Values arguments = node.inputs;
    for (auto [index, argument] : llvm::enumerate(arguments))
      if (argument.isSequence()) argument = elementOf(index);
    Values results = body(arguments);
    results.resize(node.outputs.size());
    if (!llvm::all_of(results, [](const Value& x) { return x.tensor && !x.holdsStrings; }))
      fail("the body must give a tensor for each output");
    return tensorsOf(results);
  };

  Values outputs;
  if (llvm::none_of(node.inputs, [](const Value& input) { return input.table.has_value(); })) {
    outputs.assign(node.outputs.size(), Value(Sequence()));
    for (int64_t place = 0; place < count.value(); ++place)
      for (auto [output, result] : llvm::zip(outputs, resultsAt([&](size_t input) {
                                               return (*node.inputs[input].sequence)[place];
                                             })))
        output.sequence->push_back(result);
    return outputs;
  }
  auto resultsOfStep = [&](Tensor step) {
    return resultsAt([&](size_t input) { return tableOf(node, input).at(step); });
  };
  std::vector<SequenceKind> kinds;
  dryRun(builder, [&] {
    for (const Tensor& x : resultsOfStep(builder.fromDim(0))) kinds.push_back({x.type(), x.rank()});
  });
  for (const SequenceKind kind : kinds) outputs.emplace_back(SequenceTable::of(builder, {}, kind));
  auto append = [&](const Dim& step, ArrayRef<Tensor> now) {
    Values next = withTensors(outputs, now);
    for (auto [output, result] : llvm::zip(next, resultsOfStep(builder.fromDim(step))))
      output.table = output.table->inserted(result, output.table->length());
    return tensorsOf(next);
  };
  return withTensors(outputs, countedLoop(builder, count, tensorsOf(outputs), append));
}

Value held(const Node& node) { return node.inputs.empty() ? Value() : node.inputs[0]; }

Values optional(Node& node) {
  node.ignore({"type"});
  return {held(node)};
}

Values hasElement(Node& node) { return node.builder.full({}, Bool, held(node).present()); }

Values getElement(Node& node) {
  if (!held(node).present()) fail("the optional is empty");
  return {held(node)};
}

}  // namespace

Ops sequenceOps() {
  return {
      {"ConcatFromSequence", 1, join},
      {"Optional", 1, optional},
      {"OptionalGetElement", 1, getElement},
      {"OptionalHasElement", 1, hasElement},
      {"SequenceAt", 2, at},
      {"SequenceConstruct", kVariadic, construct},
      {"SequenceEmpty", 0, empty},
      {"SequenceErase", 2, erase},
      {"SequenceInsert", 3, insert},
      {"SequenceLength", 1, length},
      {"SequenceMap", kVariadic, mapSequence},
      {"SplitToSequence", 2, splitToSequence},
  };
}

}  // namespace ingot::onnx
