// RNN, GRU and LSTM. The inputs of all steps are multiplied by their weights at once, and a loop on
// the host does the rest.
#include "compiler/builder/contractions.h"
#include "compiler/builder/counted_loop.h"
#include "compiler/builder/indexing.h"
#include "compiler/import/onnx/loop_rows.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

/// One direction of a layer.
struct Cell {
  Node& node;
  Dim width;
  /// [width, gates * width], and the vectors [gates * width] and [3 * width].
  Tensor weights, bias, peepholes;
  std::function<Tensor(size_t, Tensor)> activation;

  /// `count` gates from `first` on, along the last axis.
  Tensor gates(Tensor all, int64_t first, int64_t count = 1) const {
    return slice(all, -1, first * width, count * width);
  }
  Tensor recur(Tensor hidden, int64_t first, int64_t count) const {
    return matmul(hidden, gates(weights, first, count)) + gates(bias, first, count);
  }
  Tensor gate(size_t function, Tensor x) const {
    if (!node.has("clip")) return activation(function, x);
    double limit = node.real("clip");
    return activation(function, map(x, [&](Scalar value) { return clamp(value, -limit, limit); }));
  }
};

struct Kind {
  int64_t gates;
  int64_t states;
  std::vector<std::string> activations;
  /// From the weighted input and the states to the next states. The first is the output.
  Tensors (*step)(const Cell&, Tensor, ArrayRef<Tensor>);
};

Tensors plainStep(const Cell& cell, Tensor x, ArrayRef<Tensor> states) {
  return {cell.gate(0, x + cell.recur(states[0], 0, 1))};
}

Tensors gruStep(const Cell& cell, Tensor x, ArrayRef<Tensor> states) {
  Tensor hidden = states[0];
  Tensor gates = cell.gate(0, cell.gates(x, 0, 2) + cell.recur(hidden, 0, 2));
  Tensor update = cell.gates(gates, 0);
  Tensor reset = cell.gates(gates, 1);
  Tensor recalled = cell.node.flag("linear_before_reset") ? reset * cell.recur(hidden, 2, 1)
                                                          : cell.recur(reset * hidden, 2, 1);
  return {(1 - update) * cell.gate(1, cell.gates(x, 2) + recalled) + update * hidden};
}

Tensors lstmStep(const Cell& cell, Tensor x, ArrayRef<Tensor> states) {
  Tensor sums = x + cell.recur(states[0], 0, 4);
  auto gate = [&](int64_t index, Tensor memory) {
    Tensor sum = cell.gates(sums, index);
    return cell.gate(0, cell.peepholes ? sum + cell.gates(cell.peepholes, index) * memory : sum);
  };
  Tensor input = gate(0, states[1]);
  Tensor forget = cell.node.flag("input_forget") ? 1 - input : gate(2, states[1]);
  Tensor memory = forget * states[1] + input * cell.gate(1, cell.gates(sums, 3));
  return {gate(1, memory) * cell.activation(2, memory), memory};
}

class Layer {
 public:
  Layer(Node& node, const Kind& kind)
      : node_(node),
        kind_(kind),
        batchFirst_(node.flag("layout")),
        order_(node.choice<Order>("direction", {"forward", "reverse", "bidirectional"})),
        directions_(order_ == Order::Both ? 2 : 1),
        x_(timeFirst(widen(floats(node.input(0, 3))))),
        width_(node.input(2, 3).dim(2)),
        names_(node.texts("activations")),
        alphas_(node.reals("activation_alpha")),
        betas_(node.reals("activation_beta")) {
    if (node.has("hidden_size"))
      node.builder.requireEqual(node.integer("hidden_size"), width_, "the hidden sizes");
    node.ignore(
        {"clip", "linear_before_reset", "input_forget"});  // With no steps they are not read.
    if (names_.empty()) names_ = kind.activations;
    if (names_.size() % kind.activations.size() != 0) fail("the count of activations is wrong");
    if (node.optionalInput(4)) lengths_ = cast(reshape(node.input(4), {x_.dim(1), 1}), I64);
  }

  Values build() {
    std::vector<Tensors> outputs(1 + kind_.states);
    for (int64_t direction = 0; direction < directions_; ++direction)
      for (auto [output, part] : llvm::zip(outputs, run(direction)))
        output.push_back(cast(part, node_.input(0).type()));
    Tensor y = stack(outputs[0], 1);
    Values results = {batchFirst_ ? moveAxis(y, 2, 0) : y};
    for (const Tensors& state : llvm::drop_begin(outputs))
      results.emplace_back(timeFirst(stack(state, 0)));
    return results;
  }

 private:
  enum class Order : uint8_t { Forward, Backward, Both };

  Tensor timeFirst(Tensor x) const { return batchFirst_ ? swapAxes(x, 0, 1) : x; }

  /// One direction's part of an input, or zeros.
  Tensor part(Tensor given, int64_t direction, Shape shape) const {
    if (!given) return node_.builder.full(shape, x_.type(), 0);
    shape.insert(shape.begin(), directions_);
    return squeeze(slice(assumeShape(widen(given), shape), 0, direction, 1), {0});
  }

  /// Activations take their parameters from the lists in order.
  Tensor activate(size_t index, Tensor x) const {
    ArrayRef<double> alphas = alphas_;
    ArrayRef<double> betas = betas_;
    index %= names_.size();
    if (!alphas.empty() || !betas.empty())
      for (size_t before = 0; before < index; ++before)
        activationNamed(names_[before], x, alphas, betas);
    return activationNamed(names_[index], x, alphas, betas);
  }

  /// The outputs of all steps, then the last states.
  Tensors run(int64_t direction) {
    Builder& builder = node_.builder;
    Dim gates = kind_.gates * width_;
    Tensor biases = part(node_.optionalInput(3), direction, {2 * gates});
    Cell cell{node_,
              width_,
              transpose(part(node_.input(2), direction, {gates, width_}), {1, 0}),
              slice(biases, 0, gates, gates),
              node_.optionalInput(7) ? part(node_.input(7), direction, {3 * width_}) : Tensor(),
              [&](size_t function, Tensor x) {
                return activate(direction * kind_.activations.size() + function, x);
              }};
    Tensor weighted =
        matmul(x_, transpose(part(node_.input(1), direction, {gates, x_.dim(2)}), {1, 0})) +
        slice(biases, 0, 0, gates);

    Tensors values;
    for (int64_t state = 0; state < kind_.states; ++state) {
      Tensor given = node_.optionalInput(5 + state);
      values.push_back(part(given ? timeFirst(given) : given, direction, {x_.dim(1), width_}));
    }
    values.insert(values.begin(), rowsLike(values[0], x_.dim(0)));
    bool backwards = order_ == Order::Backward || direction == 1;
    return countedLoop(builder, x_.dim(0), values, [&](const Dim& step, ArrayRef<Tensor> now) {
      Tensor time = builder.fromDim(backwards ? x_.dim(0) - 1 - step : step);
      Tensors next = kind_.step(cell, rowAt(weighted, time), now.drop_front());
      Tensor output = next[0];
      if (lengths_) {
        Tensor inside = map(time, lengths_, operator<);
        output = where(inside, output, 0);
        for (auto [state, before] : llvm::zip(next, now.drop_front()))
          state = where(inside, state, before);
      }
      next.insert(next.begin(), withRow(now[0], time, output));
      return next;
    });
  }

  Node& node_;
  const Kind& kind_;
  bool batchFirst_;
  Order order_;
  int64_t directions_;
  /// [steps, batch, features]
  Tensor x_;
  Dim width_;
  std::vector<std::string> names_;
  std::vector<double> alphas_, betas_;
  Tensor lengths_;
};

Values rnn(Node& node) { return Layer(node, {1, 1, {"Tanh"}, plainStep}).build(); }
Values gru(Node& node) { return Layer(node, {3, 1, {"Sigmoid", "Tanh"}, gruStep}).build(); }
Values lstm(Node& node) {
  return Layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, lstmStep}).build();
}

/// Only the weights are quantized here, so this is closer to the float model than ONNX Runtime is.
Values quantizedLstm(Node& node) {
  for (size_t input : {1, 2}) {
    auto perColumn = [&](size_t index) {
      return reshape(cast(node.input(index), F32), {node.input(input).dim(0), 1, -1});
    };
    Tensor weights =
        (cast(node.input(input, 3), F32) - perColumn(7 + 2 * input)) * perColumn(6 + 2 * input);
    node.inputs[input] = swapAxes(weights, 1, 2);
  }
  return lstm(node);
}

}  // namespace

Ops recurrentOps() {
  return {
      {"GRU", 6, gru},
      {"LSTM", 8, lstm},
      {"RNN", 6, rnn},
      {"com.microsoft.DynamicQuantizeLSTM", 12, quantizedLstm},
  };
}

}  // namespace ingot::onnx
