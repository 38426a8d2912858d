// One ONNX node with its operands already built. Both protobuf models and `torch.operator "onnx.*"`
// fill one in and call `importNode`.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include <llvm/Support/JSON.h>

#include "compiler/import/onnx/sequence_table.h"

namespace ingot::onnx {

inline constexpr int64_t kNewestOpset = 29;

/// What flows along an edge. With none of the first three members it is an omitted input or an
/// empty optional; any other optional is just what it holds.
struct Value {
  Value() = default;
  Value(Tensor given) : tensor(given) {}
  explicit Value(std::vector<Tensor> elements) : sequence(std::move(elements)) {}

  explicit Value(SequenceTable given) : table(given) {}

  bool isSequence() const { return sequence || table; }
  bool present() const { return tensor || isSequence(); }
  /// Nothing unless it is a sequence that may have a tensor.
  std::optional<SequenceKind> sequenceKind() const;
  SequenceTable asTable(Builder& builder, SequenceKind kind) const;

  Tensor tensor;
  std::optional<std::vector<Tensor>> sequence;
  std::optional<SequenceTable> table;
  /// See strings.h.
  bool holdsStrings = false;
  /// For a list of maps: the key of each column of `tensor`.
  std::shared_ptr<const llvm::json::Array> mapKeys;
};

struct Values : std::vector<Value> {
  Values() = default;
  Values(std::initializer_list<Value> values) : vector(values) {}
  Values(Tensor only) : vector{only} {}
  Values(ArrayRef<Tensor> tensors) : vector(tensors.begin(), tensors.end()) {}
  Values(const Tensors& tensors) : vector(tensors.begin(), tensors.end()) {}
};

/// All the tensors in these values.
Tensors tensorsOf(ArrayRef<Value> values);
/// Values like these, from the tensors that `tensorsOf` would give. With `allPresent`, any that is
/// no sequence takes a tensor.
Values withTensors(Values like, ArrayRef<Tensor> tensors, bool allPresent = false);

/// Builds a subgraph on the given inputs, and fails if their number is wrong. It may be called any
/// number of times, and leaves the builder's location as it found it.
using Subgraph = std::function<Values(const Values&)>;

/// An empty list may have any of the three list types. A type attribute is a monostate.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, Tensor, Subgraph>;

class RankChoices;
class Vocabulary;

class Node {
 public:
  explicit Node(Builder& target) : builder(target) {}

  Builder& builder;
  /// `Conv` in the default domain, otherwise such as `com.microsoft.Attention`.
  std::string op;
  /// The version of the op's domain.
  int64_t opset = kNewestOpset;
  Values inputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  /// One for each output: false where it is omitted.
  std::vector<bool> outputs;
  /// Null where the rest of the graph cannot be built again.
  RankChoices* rankChoices = nullptr;
  /// Null where there can be no strings.
  Vocabulary* vocabulary = nullptr;
  /// The attributes that are tensors of strings.
  std::set<std::string, std::less<>> stringTensors;
  /// Whether the model has matmuls or convolutions, which are only fast with plain sizes.
  bool needsPlainSizes = true;

  // ---- For the ops. Each fails when what it finds is of the wrong kind.

  Tensor input(size_t index) const;
  /// Null when omitted.
  Tensor optionalInput(size_t index) const;
  /// With its rank checked.
  Tensor input(size_t index, int64_t rank) const;
  /// Of one element, as rank 0.
  Tensor scalarInput(size_t index) const;
  Tensors inputsFrom(size_t first) const;
  const Value& sequenceInput(size_t index) const;
  bool wants(size_t output) const { return output < outputs.size() && outputs[output]; }
  /// An operand that was an attribute in older opsets. Null when there is neither.
  Tensor operand(size_t index, std::string_view attribute);

  bool has(std::string_view name) const { return attributes.contains(name); }
  /// Without a fallback the attribute is required.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {});
  std::string text(std::string_view name, std::optional<std::string> fallback = {});
  /// Lists are empty when missing.
  std::vector<int64_t> integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  std::vector<std::string> texts(std::string_view name);
  Tensor tensor(std::string_view name);
  Subgraph graph(std::string_view name);
  /// A TensorProto.DataType, where 0 counts as missing.
  ElementType type(std::string_view name, std::optional<ElementType> fallback = {});
  /// The position of a string attribute among `words`. The first is the default.
  size_t choice(std::string_view name, ArrayRef<std::string_view> words);
  /// The same, for an enum whose values are in the order of `words`.
  template <typename Enum>
  Enum choice(std::string_view name, ArrayRef<std::string_view> words) {
    return static_cast<Enum>(choice(name, words));
  }

  /// Accepts attributes that cannot change the result.
  void ignore(ArrayRef<std::string_view> names);
  /// Fails if one of these inputs is given.
  void refuseInputs(ArrayRef<size_t> indices) const;
  /// Fails for an attribute that the op never asked for.
  void refuseUnreadAttributes() const;

 private:
  template <typename T>
  T get(std::string_view name, std::optional<T> fallback, std::string_view kind);

  std::set<std::string, std::less<>> read_;
};

/// From a TensorProto.DataType.
ElementType elementType(int64_t code);

bool isSupported(std::string_view op);
/// One value for each of `node.outputs`. The caller sets the location, and adds it to errors.
Values importNode(Node& node);

}  // namespace ingot::onnx

namespace ingot {

/// Sorted, and spelt as in `Node::op`.
std::vector<std::string> supportedOnnxOps();

}  // namespace ingot
