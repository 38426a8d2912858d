// Walks an ONNX model: its inputs, its graphs and their scopes, and calls of its own functions.
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/builder/elementwise.h"
#include "compiler/import/import.h"
#include "compiler/import/onnx/inlining_limits.h"
#include "compiler/import/onnx/model_file.h"
#include "compiler/import/onnx/node.h"
#include "compiler/import/onnx/node_order.h"
#include "compiler/import/onnx/rank_choices.h"

namespace ingot::onnx {
namespace {

/// With twice the graph's own, how many nodes may be built again for the cases of a rank.
constexpr int kSpareNodes = 1000;
/// Each rank that depends on sizes or data takes a level of recursion.
constexpr int kMaxRankChoices = 64;

using Opsets = google::protobuf::RepeatedPtrField<proto::Opset>;
using Attributes = decltype(Node::attributes);

/// An error that already names its node.
struct NodeError : Error {
  using Error::Error;
};

/// The values of one graph, or of one call of a function.
struct Scope {
  const Scope* outer = nullptr;
  const Opsets* opsets = nullptr;
  /// Of the call that this scope is in, if any.
  const Attributes* arguments = nullptr;
  llvm::StringMap<Value> values;

  Value operator[](const std::string& name) const {
    if (name.empty()) return {};
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer)
      if (auto found = scope->values.find(name); found != scope->values.end()) return found->second;
    fail("the value \"{}\" is never defined", name);
  }
};

bool isDefaultDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualifiedName(const std::string& domain, const std::string& name) {
  return isDefaultDomain(domain) ? name : domain + "." + name;
}

int64_t opsetOf(const std::string& domain, const Opsets& opsets) {
  if (!isDefaultDomain(domain)) return 1;
  for (const proto::Opset& opset : opsets) {
    if (!isDefaultDomain(opset.domain())) continue;
    if (opset.version() > kNewestOpset)
      fail("opset {} is not supported; export with opset {} or older", opset.version(),
           kNewestOpset);
    return opset.version();
  }
  fail("the model does not say which ONNX opset it uses");
}

/// Those that are not also initializers, which are constants.
std::vector<const proto::ValueInfo*> trueInputs(const proto::Graph& graph) {
  std::set<std::string_view> constants;
  for (const auto& tensor : graph.initializers()) constants.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializers()) constants.insert(tensor.values().name());
  std::vector<const proto::ValueInfo*> inputs;
  for (const proto::ValueInfo& input : graph.inputs())
    if (!constants.contains(input.name())) inputs.push_back(&input);
  return inputs;
}

bool isProduct(llvm::StringRef op) {
  return llvm::any_of(std::array{"MatMul", "Gemm", "Conv", "Einsum", "Attention"},
                      [&](const char* word) { return op.contains(word); });
}

std::vector<int64_t> declaredRanks(const proto::Graph& graph) {
  std::vector<int64_t> ranks;
  for (const proto::ValueInfo& output : graph.outputs()) {
    const proto::Type::TensorType& type = output.type().tensor();
    ranks.push_back(type.has_shape() ? type.shape().dimensions_size() : -1);
  }
  return ranks;
}

class ModelImporter {
 public:
  ModelImporter(const Source& source, const ImportOptions& options, Builder& builder)
      : source_(source),
        options_(options),
        builder_(builder),
        file_(source),
        rankChoices_(kSpareNodes + int64_t{2} * file_.model().graph().nodes_size()) {
    for (const proto::Function& function : file_.model().functions())
      functions_[{qualifiedName(function.domain(), function.name()), function.overload()}] =
          &function;
  }

  void run() {
    const proto::Graph& graph = file_.model().graph();
    checkInliningLimits(graph, [&](const proto::Node& node) { return functionCalledBy(node); });
    surveyOps();
    setLocation(source_.name);
    builder_.function("main", signature(graph), [&](ArrayRef<Tensor> arguments) {
      Values values = buildGraph(graph, {.opsets = &file_.model().opsets()}, arguments);
      std::vector<Result> results;
      for (auto [output, value] : llvm::zip(graph.outputs(), values)) {
        if (!value.tensor) fail("the output \"{}\" must be a tensor", output.name());
        results.push_back({{output.name()}, value.tensor});
      }
      return results;
    });
  }

 private:
  // ---- Checks and the signature

  /// Ingot's own implementation of an op goes before the model's.
  const proto::Function* functionCalledBy(const proto::Node& node) const {
    std::string name = qualifiedName(node.domain(), node.op());
    auto found = functions_.find({name, node.overload()});
    return found == functions_.end() || isSupported(name) ? nullptr : found->second;
  }

  /// Fails for those that are not supported.
  void surveyOps() {
    std::set<std::string> unsupported;
    std::set<const proto::Function*> seen;
    std::vector<const NodeList*> lists = {&file_.model().graph().nodes()};
    for (size_t next = 0; next < lists.size(); ++next) {
      for (const proto::Node& node : *lists[next]) {
        std::string name = qualifiedName(node.domain(), node.op());
        const proto::Function* function = functionCalledBy(node);
        if (function == nullptr && !isSupported(name)) unsupported.insert(name);
        hasProducts_ = hasProducts_ || isProduct(name);
        if (function != nullptr && seen.insert(function).second)
          lists.push_back(&function->nodes());
        for (const proto::Attribute& attribute : node.attributes())
          if (attribute.has_graph()) lists.push_back(&attribute.graph().nodes());
      }
    }
    if (!unsupported.empty())
      fail("these ONNX ops are not supported: {}", fmt::join(unsupported, ", "));
  }

  Dim inputDim(const proto::Type::Dimension& dimension, std::string fallbackName) {
    if (dimension.has_size() && dimension.size() >= 0) return dimension.size();
    // Some exporters give all unknown sizes one of these names, though they are unrelated.
    bool named = !llvm::is_contained<std::string_view>({"", "?", "-1", "None"}, dimension.name());
    std::string name = named ? dimension.name() : std::move(fallbackName);
    auto given = options_.dims.find(name);
    Dim dim = given != options_.dims.end() ? given->second : Dim::symbol(name);
    return dims_.try_emplace(name, dim).first->second;
  }

  std::vector<Input> signature(const proto::Graph& graph) {
    std::vector<Input> inputs;
    for (const proto::ValueInfo* input : trueInputs(graph)) {
      const std::string& name = input->name();
      const proto::Type::TensorType& type = input->type().tensor();
      if (!input->type().has_tensor()) fail("the input \"{}\" must be a tensor", name);
      if (!type.has_shape())
        fail("the input \"{}\" has no rank; give it a shape, whose sizes may be dynamic", name);
      Shape shape;
      for (const proto::Type::Dimension& dimension : type.shape().dimensions())
        shape.push_back(inputDim(dimension, fmt::format("{}.{}", name, shape.size())));
      inputs.push_back({{name}, retyped(elementType(type.element())), shape});
    }
    for (const auto& [name, size] : options_.dims)
      if (!dims_.contains(name))
        fail("there is no dynamic dimension \"{}\"; the model has {}", name,
             dims_.empty() ? "none" : llvm::join(llvm::make_first_range(dims_), ", "));
    return inputs;
  }

  // ---- Types and constants

  ElementType retyped(ElementType type) const {
    auto found = options_.retype.find(type);
    return found == options_.retype.end() ? type : found->second;
  }

  /// Integers saturate, because the ends of i64 stand for "to the end".
  Tensor retyped(Tensor x) const {
    ElementType type = retyped(x.type());
    if (isSigned(x.type()) && isSigned(type) && bitWidth(type) < bitWidth(x.type()))
      x = map(x, [&](Scalar value) {
        return clamp(value, llvm::minIntN(bitWidth(type)), llvm::maxIntN(bitWidth(type)));
      });
    return type == x.type() ? x : cast(x, type);
  }

  template <typename Proto>
  void addInitializer(const std::string& name, const Proto& tensor, Scope& scope) {
    try {
      scope.values[name] = retyped(builder_.constant(file_.read(tensor)));
    } catch (const Error& error) {
      fail("initializer \"{}\": {}", name, error.what());
    }
  }

  Attribute convert(const proto::Attribute& attribute, const Scope& scope) {
    switch (attribute.kind()) {
      case proto::Attribute::REAL:
        return double{attribute.real()};
      case proto::Attribute::INTEGER:
        return attribute.integer();
      case proto::Attribute::TEXT:
        return attribute.text();
      case proto::Attribute::REALS:
        return std::vector<double>(attribute.reals().begin(), attribute.reals().end());
      case proto::Attribute::INTEGERS:
        return std::vector<int64_t>(attribute.integers().begin(), attribute.integers().end());
      case proto::Attribute::TEXTS:
        return std::vector<std::string>(attribute.texts().begin(), attribute.texts().end());
      case proto::Attribute::TENSOR:
        return builder_.constant(file_.read(attribute.tensor()));
      case proto::Attribute::SPARSE_TENSOR:
        return builder_.constant(file_.read(attribute.sparse_tensor()));
      case proto::Attribute::GRAPH:
        return Subgraph([this, &attribute, &scope](const Values& inputs) {
          return buildGraph(attribute.graph(), {&scope, scope.opsets, scope.arguments}, inputs);
        });
      default:
        return {};
    }
  }

  // ---- Graphs

  Values buildGraph(const proto::Graph& graph, Scope scope, const Values& arguments) {
    std::vector<const proto::ValueInfo*> inputs = trueInputs(graph);
    if (inputs.size() != arguments.size())
      fail("the subgraph has {} inputs, but must have {}", inputs.size(), arguments.size());
    for (auto [input, value] : llvm::zip(inputs, arguments)) scope.values[input->name()] = value;
    for (const auto& tensor : graph.initializers()) addInitializer(tensor.name(), tensor, scope);
    for (const auto& tensor : graph.sparse_initializers())
      addInitializer(tensor.values().name(), tensor, scope);
    return buildNodes(graph.nodes(), outputNames(graph), declaredRanks(graph), scope);
  }

  Values call(const proto::Function& function, Node& node, const Scope& caller) {
    if (node.inputs.size() > function.inputs_size() ||
        node.outputs.size() > function.outputs_size())
      fail("the function has only {} inputs and {} outputs", function.inputs_size(),
           function.outputs_size());
    Scope scope{nullptr, function.opsets().empty() ? caller.opsets : &function.opsets(),
                &node.attributes};
    node.inputs.resize(function.inputs_size());
    for (auto [name, value] : llvm::zip(function.inputs(), node.inputs)) scope.values[name] = value;
    for (const proto::Attribute& attribute : function.defaults())
      node.attributes.try_emplace(attribute.name(), convert(attribute, scope));
    return buildNodes(function.nodes(), {function.outputs().begin(), function.outputs().end()}, {},
                      scope);
  }

  Values buildNodes(const NodeList& nodes, const std::vector<std::string>& results,
                    ArrayRef<int64_t> ranks, Scope& scope) {
    llvm::SaveAndRestore depth(depth_, depth_ + 1);
    if (depth_ > kMaxInliningDepth) failAsTooDeep();
    mlir::Location outer = builder_.location();
    Values values = buildInOrder(nodeOrder(nodes, results), results, ranks, scope);
    builder_.setLocation(outer);
    return values;
  }

  Values buildInOrder(ArrayRef<const proto::Node*> nodes, const std::vector<std::string>& results,
                      ArrayRef<int64_t> ranks, Scope& scope) {
    for (; !nodes.empty(); nodes.consume_front()) {
      const proto::Node& node = *nodes.front();
      std::string place =
          fmt::format("{}: node \"{}\" ({})", source_.name,
                      node.name().empty() ? node.outputs(0) : node.name(), node.op());
      setLocation(place);
      try {
        buildNode(node, scope);
      } catch (const Undecided& undecided) {
        llvm::SaveAndRestore choices(choices_, choices_ + 1);
        if (choices_ > kMaxRankChoices)
          throw NodeError(
              fmt::format("{}: over {} ranks depend on sizes or data", place, kMaxRankChoices));
        return rankChoices_.explore(undecided.condition, nodes.size(), ranks,
                                    [&] { return buildInOrder(nodes, results, ranks, scope); });
      } catch (const NodeError&) {
        throw;
      } catch (const Error& error) {
        throw NodeError(fmt::format("{}: {}", place, error.what()));
      }
    }
    Values values;
    for (const std::string& name : results) values.push_back(scope[name]);
    return values;
  }

  void buildNode(const proto::Node& source, Scope& scope) {
    // An unrolled loop builds its nodes more often than checkInliningLimits counts them.
    if (++builtNodes_ > kMaxInlinedNodes) failAsTooManyNodes();
    Node node(builder_);
    node.rankChoices = &rankChoices_;
    node.needsPlainSizes = hasProducts_;
    node.builtNodes = &builtNodes_;
    node.op = qualifiedName(source.domain(), source.op());
    node.opset = opsetOf(source.domain(), *scope.opsets);
    for (const std::string& name : source.inputs()) node.inputs.push_back(scope[name]);
    for (const std::string& name : source.outputs()) node.outputs.push_back(!name.empty());
    for (const proto::Attribute& attribute : source.attributes()) {
      if (attribute.reference().empty())
        node.attributes[attribute.name()] = convert(attribute, scope);
      else if (scope.arguments != nullptr && scope.arguments->contains(attribute.reference()))
        node.attributes[attribute.name()] = scope.arguments->at(attribute.reference());
    }

    const proto::Function* function = functionCalledBy(source);
    Values results = function != nullptr ? call(*function, node, scope) : importNode(node);
    for (auto [name, value] : llvm::zip(source.outputs(), results))
      scope.values[name] = value.tensor ? retyped(value.tensor) : value;
  }

  void setLocation(const std::string& name) {
    builder_.setLocation(
        mlir::NameLoc::get(mlir::StringAttr::get(builder_.program().context.get(), name)));
  }

  const Source& source_;
  const ImportOptions& options_;
  Builder& builder_;
  ModelFile file_;
  RankChoices rankChoices_;
  bool hasProducts_ = false;
  /// By name and overload.
  std::map<std::pair<std::string, std::string>, const proto::Function*> functions_;
  std::map<std::string, Dim> dims_;
  int depth_ = 0;
  int choices_ = 0;
  int builtNodes_ = 0;
};

}  // namespace
}  // namespace ingot::onnx

void ingot::importOnnx(const Source& source, const ImportOptions& options, Builder& builder) {
  try {
    onnx::ModelImporter(source, options, builder).run();
  } catch (const onnx::NodeError&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", source.name, error.what());
  }
}
