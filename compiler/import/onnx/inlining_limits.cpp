#include "compiler/import/onnx/inlining_limits.h"

#include "compiler/import/onnx/node_order.h"
#include "format/error.h"

namespace ingot::onnx {
namespace {

/// Of a list of nodes. The counts are floats because they can grow exponentially.
struct Inlined {
  double nodes = 0;
  int depth = 1;
  /// How often each attribute of the function around the nodes is used. One may be a graph.
  std::map<std::string, double> uses;

  void add(const Inlined& inner, double times) {
    nodes += inner.nodes * times;
    depth = std::max(depth, inner.depth + 1);
  }
};

class InliningCounter {
 public:
  explicit InliningCounter(CalleeLookup calleeOf) : calleeOf_(calleeOf) {}

  /// `depth` counts these nodes too. A function that calls itself ends at its limit.
  Inlined measure(const NodeList& nodes, int depth) {
    if (depth > kMaxInliningDepth) failAsTooDeep();
    Inlined whole{static_cast<double>(nodes.size())};
    for (const proto::Node& node : nodes) {
      if (whole.nodes > kMaxInlinedNodes) break;
      addNode(node, depth, whole);
    }
    if (whole.nodes > kMaxInlinedNodes) failAsTooManyNodes();
    if (depth - 1 + whole.depth > kMaxInliningDepth) failAsTooDeep();
    return whole;
  }

 private:
  void addNode(const proto::Node& node, int depth, Inlined& whole) {
    const Inlined* callee = measureCallee(node, depth);
    if (callee) whole.add(*callee, 1);
    for (const proto::Attribute& attribute : node.attributes()) {
      if (callee && !callee->uses.contains(attribute.name())) continue;
      const double times = callee ? callee->uses.at(attribute.name()) : 1;
      if (!attribute.reference().empty()) whole.uses[attribute.reference()] += times;
      if (!attribute.has_graph()) continue;
      const Inlined graph = measure(attribute.graph().nodes(), depth + 1);
      whole.add(graph, times);
      for (const auto& [name, count] : graph.uses) whole.uses[name] += count * times;
    }
  }

  const Inlined* measureCallee(const proto::Node& node, int depth) {
    const proto::Function* function = calleeOf_(node);
    if (!function) return nullptr;
    if (!functions_.contains(function))
      functions_.emplace(function, measure(function->nodes(), depth + 1));
    return &functions_.at(function);
  }

  CalleeLookup calleeOf_;
  std::map<const proto::Function*, Inlined> functions_;
};

}  // namespace

void failAsTooManyNodes() {
  fail("the model has over {} nodes once its functions are inlined", kMaxInlinedNodes);
}

void failAsTooDeep() { fail("functions and graphs are nested over {} deep", kMaxInliningDepth); }

void checkInliningLimits(const proto::Graph& graph, CalleeLookup calleeOf) {
  InliningCounter(calleeOf).measure(graph.nodes(), 1);
}

}  // namespace ingot::onnx
