// If, Loop and Scan.
#include "compiler/import/onnx/loop_rows.h"
#include "compiler/import/onnx/op_table.h"
#include "compiler/import/onnx/rank_choices.h"

namespace ingot::onnx {
namespace {

/// A loop that carries a sequence is unrolled for up to so many trips and ops, so that the shapes
/// of its tensors stay known.
constexpr int64_t kMaxUnrolled = 1024, kMaxUnrolledOps = 100'000;
constexpr int64_t kFirstCapacity = 16;

std::optional<bool> knownTruth(Tensor condition) {
  std::optional<Shape> known = knownDims(condition);
  if (!known || !known->front().isConstant()) return std::nullopt;
  return known->front() != 0;
}

Tensor asCondition(const Value& value) {
  if (!value.tensor || value.tensor.type() != Bool) fail("a condition must be a bool tensor");
  return reshape(value.tensor, {});
}

/// What must agree between two branches, or between two trips of a loop.
struct Layout {
  explicit Layout(const Value& value)
      : tensors(tensorsOf(value).size()),
        isList(value.sequence),
        isTable(value.table),
        holdsStrings(value.holdsStrings) {}
  bool operator==(const Layout&) const = default;

  size_t tensors;
  bool isList, isTable, holdsStrings;
};

bool haveOneLayout(const Values& a, const Values& b) {
  return std::ranges::equal(a, b,
                            [](const Value& x, const Value& y) { return Layout(x) == Layout(y); });
}

void requireOneLayout(const Values& a, const Values& b) {
  if (!haveOneLayout(a, b))
    fail(
        "the count or the kinds of values, or the presence of an optional, would only be known at "
        "run time, which is not supported");
}

/// For each value that must become a table, the kind of its tensors.
struct TableKinds : std::vector<std::optional<SequenceKind>> {
  TableKinds() = default;
  TableKinds(const Values& a, const Values& b) {
    for (const auto [x, y] : llvm::zip(a, b))
      if (x.isSequence() && y.isSequence())
        push_back(x.sequenceKind() ? x.sequenceKind() : y.sequenceKind());
      else
        emplace_back();
  }

  bool hasAny() const {
    return llvm::any_of(*this, [](auto kind) { return kind.has_value(); });
  }
  Values applyTo(Builder& builder, Values values) const {
    for (auto [value, kind] : llvm::zip(values, *this))
      if (kind) value = Value(value.asTable(builder, *kind));
    return values;
  }
};

bool haveEqualRanks(ArrayRef<Tensor> a, ArrayRef<Tensor> b) {
  return std::ranges::equal(a, b, {}, &Tensor::rank, &Tensor::rank);
}

/// Builds only the branch that is taken, if that is known: the other may not even fit these shapes.
Values branch(Node& node) {
  Subgraph then = node.graph("then_branch");
  Subgraph otherwise = node.graph("else_branch");
  Tensor condition = asCondition(node.input(0));
  std::optional<bool> known = knownTruth(condition);
  if (!known && node.rankChoices != nullptr) known = node.rankChoices->assumed(node.input(0));
  if (known) return *known ? then({}) : otherwise({});
  auto build = [&](const TableKinds& kinds) {
    Values first;
    const Tensors results = node.builder.ifElse(
        condition, [&] { return tensorsOf(first = kinds.applyTo(node.builder, then({}))); },
        [&] {
          const Values second = kinds.applyTo(node.builder, otherwise({}));
          if (const TableKinds needed(first, second);
              kinds.empty() && needed.hasAny() && !haveOneLayout(first, second))
            throw TableKinds(needed);
          requireOneLayout(first, second);
          if (node.rankChoices != nullptr && !haveEqualRanks(tensorsOf(first), tensorsOf(second)))
            throw Undecided{node.input(0)};
          return tensorsOf(second);
        });
    return withTensors(first, results);
  };
  try {
    return build({});
  } catch (const TableKinds& kinds) {
    return build(kinds);
  }
}

struct RowType {
  ElementType element;
  Shape shape;
};

/// The types of what `build` gives, whose ops are thrown away. A size that only those ops define
/// becomes 0.
std::vector<RowType> probe(Builder& builder, function_ref<Tensors()> build) {
  uint64_t firstInnerSymbol = Dim::symbol("").asAtom()->id;
  auto outer = [&](const Dim& size) {
    bool inner = false;
    size.forEachLeaf(
        [&](const Dim& leaf) { inner = inner || leaf.asAtom()->id > firstInnerSymbol; });
    return inner ? 0 : size;
  };
  std::vector<RowType> types;
  dryRun(builder, [&] {
    for (Tensor x : build()) types.push_back({x.type(), llvm::map_to_vector<4>(x.shape(), outer)});
  });
  return types;
}

/// What Loop and Scan share. The body takes the step's number, a condition and the states. It gives
/// the next condition, the next states, and one row for each stacked output.
class Iteration {
 public:
  /// `limit` may be null. `steps` is given when the loop is sure to take just so many.
  Iteration(Node& node, Subgraph body, Tensor limit, std::optional<Dim> steps)
      : builder_(node.builder),
        body_(std::move(body)),
        resultCount_(node.outputs.size()),
        limit_(limit),
        steps_(std::move(steps)) {}

  /// Gives the last states and the stacked outputs.
  Values run(Tensor condition, const Values& states) {
    Values now = {builder_.fromDim(0), condition};
    llvm::append_range(now, states);
    firstOutput_ = now.size();
    if (resultCount_ > states.size()) llvm::append_range(now, firstRoom(now));
    now = repeat(unroll(now));

    if (!steps_ && now.size() > firstOutput_) {
      Dim count = toDim(now[0].tensor, {0, kMaxSize});
      for (Value& output : llvm::drop_begin(now, firstOutput_))
        output = slice(output.tensor, 0, 0, count);
    }
    now.erase(now.begin(), now.begin() + kFirstState);
    return now;
  }

 private:
  // The values are the step's number, the condition, the states, and room for each output.
  static constexpr int64_t kFirstState = 2;

  Tensor proceeds(const Values& now) const {
    if (!limit_) return now[1].tensor;
    return map(
        now[0].tensor, limit_, now[1].tensor,
        [](Scalar step, Scalar limit, Scalar condition) { return (step < limit) & condition; });
  }

  /// The next values, but with a row in the place of each output's room.
  Values callBody(Values now) const {
    now.resize(firstOutput_);
    Values next = body_(now);
    next.insert(next.begin(), now[0].tensor + 1);
    if (next.size() < firstOutput_) fail("the body gives too few outputs");
    next[1] = asCondition(next[1]);
    next.resize(std::max<int64_t>(firstOutput_, kFirstState + resultCount_));
    for (const Value& row : llvm::drop_begin(next, firstOutput_))
      if (!row.tensor || row.holdsStrings)
        fail("the body must give numbers for each stacked output");
    return next;
  }

  Tensors firstRoom(const Values& first) const {
    Tensors room;
    for (RowType& row : probe(builder_, [&] {
           return tensorsOf(ArrayRef<Value>(callBody(first)).drop_front(firstOutput_));
         })) {
      row.shape.insert(row.shape.begin(), steps_.value_or(kFirstCapacity));
      room.push_back(builder_.full(row.shape, row.element, 0));
    }
    return room;
  }

  /// The first step may settle the sizes of a row, and full room doubles.
  Tensor roomFor(Tensor row, Tensor rows, Tensor number) const {
    auto replaceAt = [&](const Dim& step, function_ref<Tensor()> replacement) {
      rows = builder_.ifElse(
          map(number, builder_.fromDim(step), eq), [&] { return Tensors{replacement()}; },
          [&] { return Tensors{rows}; })[0];
    };
    if (row.shape() != rows.shape().drop_front())
      replaceAt(0, [&] { return rowsLike(row, rows.dim(0)); });
    if (!steps_) replaceAt(rows.dim(0), [&] { return concat({rows, rows}, 0); });
    return rows;
  }

  Values step(const Values& now) const {
    Tensor number = now[0].tensor;
    Values next = callBody(now);
    for (size_t index = firstOutput_; index < next.size(); ++index) {
      Tensor row = next[index].tensor;
      next[index] = withRow(roomFor(row, now[index].tensor, number), number, row);
    }
    return next;
  }

  Values unroll(Values now) const {
    const std::optional<Shape> trips = limit_ ? knownDims(limit_) : std::nullopt;
    // Exporters give a `while` loop the largest integer as its limit, and its condition ends it.
    if (const int64_t count = trips ? trips->front().constant().value_or(0) : 0;
        count > kMaxUnrolled && count < INT32_MAX)
      return now;
    auto isCarried = [](const Value& value) { return value.tensor || value.table; };
    mlir::Block* block = builder_.tensorOps().getInsertionBlock();
    int64_t mostSteps = kMaxUnrolled;
    for (int64_t steps = 1;
         steps <= mostSteps && !llvm::all_of(now, isCarried) && knownTruth(proceeds(now)) == true;
         ++steps) {
      const size_t opsBefore = steps == 1 ? block->getOperations().size() : 0;
      now = step(now);
      if (steps == 1)
        mostSteps = std::min<int64_t>(
            mostSteps, kMaxUnrolledOps / (block->getOperations().size() - opsBefore + 1));
      now[0] = builder_.fromDim(steps);
    }
    return now;
  }

  Values repeat(Values first) const {
    if (knownTruth(proceeds(first)) == false) return first;
    TableKinds kinds;
    if (llvm::any_of(first, [](const Value& value) { return value.isSequence(); }))
      dryRun(builder_, [&] {
        if (const Values next = step(first); !haveOneLayout(first, next)) kinds = {first, next};
      });
    first = kinds.applyTo(builder_, first);
    Tensors last = builder_.whileLoop(
        tensorsOf(first), [&](ArrayRef<Tensor> now) { return proceeds(withTensors(first, now)); },
        [&](ArrayRef<Tensor> now) {
          const Values next = kinds.applyTo(builder_, step(withTensors(first, now)));
          requireOneLayout(first, next);
          return tensorsOf(next);
        });
    return withTensors(first, last);
  }

  Builder& builder_;
  Subgraph body_;
  size_t resultCount_;
  Tensor limit_;
  std::optional<Dim> steps_;
  size_t firstOutput_ = 0;
};

Values loop(Node& node) {
  Tensor limit = node.optionalInput(0) ? cast(node.scalarInput(0), I64) : Tensor();
  Tensor always = node.builder.full({}, Bool, 1);
  Values states;
  if (node.inputs.size() > 2) states.assign(node.inputs.begin() + 2, node.inputs.end());
  Subgraph body = node.graph("body");
  return Iteration(node, body, limit, std::nullopt)
      .run(node.optionalInput(1) ? asCondition(node.input(1)) : always, states);
}

/// Entry `index` of a list that may be left out.
int64_t entry(Node& node, std::string_view list, size_t index) {
  std::vector<int64_t> values = node.integers(list);
  if (values.empty()) return 0;
  if (index >= values.size()) fail("the attribute `{}` is too short", list);
  return values[index];
}

Values scanOver(Node& node, Tensors inputs) {
  Builder& builder = node.builder;
  int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > inputs.size()) fail("`num_scan_inputs` cannot be {}", scanned);
  size_t stateCount = inputs.size() - scanned;
  auto sequences = llvm::MutableArrayRef(inputs).take_back(scanned);
  for (auto [index, x] : llvm::enumerate(sequences)) {
    x = moveAxis(x, entry(node, "scan_input_axes", index), 0);
    if (entry(node, node.opset < 9 ? "directions" : "scan_input_directions", index) != 0)
      x = reverse(x, {0});
    builder.requireEqual(x.dim(0), sequences[0].dim(0), "the lengths of the scanned inputs");
  }

  Subgraph body = node.graph("body");
  auto step = [&](const Values& now) {
    Values arguments;
    arguments.assign(now.begin() + 2, now.end());
    for (Tensor x : sequences) arguments.emplace_back(rowAt(x, now[0].tensor));
    Values results = body(arguments);
    results.insert(results.begin(), now[1]);
    return results;
  };
  Dim length = sequences[0].dim(0);
  Values results = Iteration(node, step, builder.fromDim(length), length)
                       .run(builder.full({}, Bool, 1), ArrayRef(inputs).take_front(stateCount));
  for (auto [index, output] : llvm::enumerate(llvm::drop_begin(results, stateCount))) {
    Tensor y = output.tensor;
    if (entry(node, "scan_output_directions", index) != 0) y = reverse(y, {0});
    output = moveAxis(y, 0, entry(node, "scan_output_axes", index));
  }
  return results;
}

Values scanInputs(Node& node) {
  if (node.opset >= 9) return scanOver(node, node.inputsFrom(0));
  // In opset 8 everything has a batch axis, and input 0 may hold the lengths.
  node.refuseInputs({0});
  Tensors inputs = node.inputsFrom(1);
  Dim batch = node.input(1).dim(0);
  auto item = [&](const Values& now) {
    Tensors rows;
    for (Tensor x : inputs) rows.push_back(rowAt(x, now[0].tensor));
    Values results = scanOver(node, rows);
    results.insert(results.begin(), now[1]);
    return results;
  };
  return Iteration(node, item, node.builder.fromDim(batch), batch)
      .run(node.builder.full({}, Bool, 1), {});
}

}  // namespace

Ops controlFlowOps() {
  return {{"If", 1, branch}, {"Loop", kVariadic, loop}, {"Scan", kVariadic, scanInputs}};
}

}  // namespace ingot::onnx
