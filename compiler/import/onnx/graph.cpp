// Walks an ONNX model: its graphs and their scopes, and calls of its own functions.
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/views.h"
#include "compiler/import/import.h"
#include "compiler/import/onnx/custom_ops.h"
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
  Declarations declarations;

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
    interface_.emplace(file_.model(), options_);
    builder_.function("main", interface_->ports(), [&](ArrayRef<Tensor> tensors) {
      Values arguments = interface_->arguments(tensors);
      Scope scope{.opsets = &file_.model().opsets()};
      for (const std::string& name : llvm::reverse(options_.overrides)) {
        scope.values[name] = arguments.back();
        arguments.pop_back();
      }
      return interface_->results(builder_, buildGraph(graph, std::move(scope), arguments));
    });
    builder_.program().description = interface_->description(vocabulary_);
  }

 private:
  // ---- Checks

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
        if (function == nullptr && !isSupported(name) && !isCustomDomain(node.domain()))
          unsupported.insert(name);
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

  Value constant(const proto::SparseTensor& tensor) {
    return builder_.constant(file_.read(tensor));
  }

  Value constant(const proto::Tensor& tensor) {
    if (tensor.element() != kStringType) return builder_.constant(file_.read(tensor));
    std::vector<int64_t> ids;
    for (const std::string& text : tensor.texts()) ids.push_back(vocabulary_.idOf(text));
    return asStrings(
        reshape(builder_.integers(ids), Shape(tensor.dims().begin(), tensor.dims().end())));
  }

  void define(const std::string& name, Value value, Scope& scope) const {
    if (value.tensor) value.tensor = retyped(value.tensor);
    scope.values[name] = std::move(value);
  }

  template <typename Proto>
  void addInitializer(const std::string& name, const Proto& tensor, Scope& scope) {
    try {
      // It may have been overridden.
      if (!scope.values.contains(name)) define(name, constant(tensor), scope);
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
        return constant(attribute.tensor()).tensor;
      case proto::Attribute::SPARSE_TENSOR:
        return constant(attribute.sparse_tensor()).tensor;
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
    scope.declarations = declarationsOf(graph);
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
    node.vocabulary = &vocabulary_;
    node.op = qualifiedName(source.domain(), source.op());
    node.opset = opsetOf(source.domain(), *scope.opsets);
    for (const std::string& name : source.inputs()) node.inputs.push_back(scope[name]);
    for (const std::string& name : source.outputs()) node.outputs.push_back(!name.empty());
    for (const proto::Attribute& attribute : source.attributes()) {
      if (attribute.tensor().element() == kStringType) node.stringTensors.insert(attribute.name());
      if (attribute.reference().empty())
        node.attributes[attribute.name()] = convert(attribute, scope);
      else if (scope.arguments != nullptr && scope.arguments->contains(attribute.reference()))
        node.attributes[attribute.name()] = scope.arguments->at(attribute.reference());
    }

    const proto::Function* function = functionCalledBy(source);
    const Values results = function != nullptr ? call(*function, node, scope)
                           : isSupported(node.op)
                               ? importNode(node)
                               : callCustomOp(node, source, scope.declarations, *interface_);
    for (auto [name, value] : llvm::zip(source.outputs(), results)) define(name, value, scope);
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
  std::optional<Interface> interface_;
  Vocabulary vocabulary_;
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
