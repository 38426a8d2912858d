// Ops that exchange tensors among the shards of a mesh, and the lockstep that they need.
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/builder/elementwise.h"
#include "compiler/import/mlir/inlining_limits.h"
#include "compiler/import/mlir/parsed_model.h"
#include "compiler/import/stablehlo/mesh.h"
#include "compiler/import/stablehlo/rules.h"

namespace ingot::mlir_import::stablehlo {
namespace {

/// Gives the result of the member at `own` of a group, from one operand of each member.
using Collective = Tensor (*)(const Node& node, ArrayRef<Tensor> group, int64_t own);

Tensor pieceOf(Tensor x, int64_t axis, int64_t own, size_t count) {
  const Dim size = floorDiv(x.dim(axis), static_cast<int64_t>(count));
  return slice(x, axis, size * own, size);
}

Tensor allReduce(const Node& node, ArrayRef<Tensor> group, int64_t /*own*/) {
  Tensor total = promoteFor(node, node.region(), group[0])[0];
  for (const Tensor& next : group.drop_front())
    total = map(total, cast(next, total.type()),
                [&](Scalar a, Scalar b) { return runCombiner(node, node.region(), a, b)[0]; });
  return total;
}

Tensor allGather(const Node& node, ArrayRef<Tensor> group, int64_t /*own*/) {
  return concat(group, axisNamed(node, "all_gather_dim", group[0].rank()));
}

Tensor reduceScatter(const Node& node, ArrayRef<Tensor> group, int64_t own) {
  const int64_t axis = axisNamed(node, "scatter_dimension", group[0].rank());
  return pieceOf(allReduce(node, group, own), axis, own, group.size());
}

Tensor allToAll(const Node& node, ArrayRef<Tensor> group, int64_t own) {
  const int64_t axis = axisNamed(node, "split_dimension", group[0].rank());
  Tensors pieces;
  for (const Tensor& x : group) pieces.push_back(pieceOf(x, axis, own, group.size()));
  return concat(pieces, axisNamed(node, "concat_dimension", group[0].rank()));
}

/// Its group is the one sender, or nobody.
Tensor permute(const Node& node, ArrayRef<Tensor> group, int64_t /*own*/) {
  return group.empty() ? node.builder().full(node.result().shape(), node.result().type, 0)
                       : group[0];
}

const std::map<std::string_view, Collective> kCollectives = {
    {"all_gather", allGather},       {"all_reduce", allReduce},
    {"all_to_all", allToAll},        {"collective_broadcast", permute},
    {"collective_permute", permute}, {"reduce_scatter", reduceScatter}};

Collective collectiveOf(mlir::Operation* op) {
  llvm::StringRef name = op->getName().getStringRef();
  const auto found =
      name.consume_front("stablehlo.") ? kCollectives.find(name) : kCollectives.end();
  return found == kCollectives.end() ? nullptr : found->second;
}

/// The ids of the devices whose operands the current shard gets.
Axes groupOf(const Node& node, const Shards& shards) {
  const int64_t own = shards.idOf(shards.current);
  if (node.has("source_target_pairs")) {
    const Axes pairs = node.integers("source_target_pairs");
    for (size_t i = 0; i + 1 < pairs.size(); i += 2)
      if (pairs[i + 1] == own) return {pairs[i]};
    return {};
  }
  if (auto named = mlir::dyn_cast<mlir::OpaqueAttr>(node.attribute("replica_groups"))) {
    if (named.getAttrData().contains("sub_axis")) fail("parts of a mesh's axis are not supported");
    llvm::SmallVector<llvm::StringRef> quoted;
    named.getAttrData().split(quoted, '"');
    std::vector<std::string> along, across = shards.axes;
    for (size_t i = 1; i < quoted.size(); i += 2) std::erase(across, along.emplace_back(quoted[i]));
    std::map<int64_t, int64_t> members;
    for (size_t shard = 0; shard < shards.places.size(); ++shard)
      if (shards.positionOf(shard, across) == shards.positionOf(shards.current, across))
        members[shards.positionOf(shard, along).first] = shards.idOf(shard);
    return llvm::to_vector<4>(llvm::make_second_range(members));
  }
  const Axes ids = node.integers("replica_groups");
  const auto table = node.attribute<mlir::DenseIntElementsAttr>("replica_groups").getType();
  const auto* found = llvm::find(ids, own);
  if (ids.empty() && shards.places.size() == 1) return {own};
  if (table.getRank() != 2 || found == ids.end()) fail("device {} is in no group", own);
  const int64_t width = table.getDimSize(1);
  return Axes(ArrayRef(ids).slice((found - ids.begin()) / width * width, width));
}

/// The current shard's results, from the operands of all.
Values exchange(const Node& node, const Sharded& operands) {
  Translator& translator = node.translator();
  const Shards& shards = translator.state<Shards>();
  Axes ids = groupOf(node, shards);
  if (node.op()->getName().stripDialect() == "collective_broadcast" && !ids.empty()) ids.resize(1);
  const int64_t own = llvm::find(ids, shards.idOf(shards.current)) - ids.begin();
  Values results;
  for (size_t index = 0; index < node.size(); ++index) {
    Tensors group;
    for (const int64_t id : ids) {
      size_t shard = 0;
      while (shard < operands.size() && shards.idOf(shard) != id) ++shard;
      if (shard == operands.size()) fail("device {} is not among those of a `shard_map`", id);
      group.push_back(translator.tensor(operands[shard][index]));
    }
    results.push_back(collectiveOf(node.op())(node, group, own));
  }
  return results;
}

class Lockstep {
 public:
  explicit Lockstep(Translator& translator)
      : translator_(translator), shards_(translator.state<Shards>()) {}

  Sharded run(mlir::Region& region, const Sharded& arguments) {
    const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
    if (depth_ > kMaxNesting) failAsTooDeep();
    if (!region.hasOneBlock() || region.front().empty()) fail("its region must have one block");
    define(region.getArguments(), arguments);
    for (mlir::Operation& op : llvm::drop_end(region.front()))
      translator_.model().blame(&op, [&] { define(op.getResults(), step(&op)); });
    return operandsOf(&region.front().back());
  }

 private:
  Sharded forEachShard(function_ref<Values()> work) {
    Sharded results;
    for (size_t shard = 0; shard < shards_.places.size(); ++shard) {
      const llvm::SaveAndRestore current(shards_.current, shard);
      results.push_back(work());
    }
    return results;
  }

  void define(mlir::ValueRange sources, const Sharded& values) {
    if (sources.size() != values[0].size())
      fail("expected {} values, but there are {}", sources.size(), values[0].size());
    for (const auto [index, source] : llvm::enumerate(sources)) {
      values_[source].clear();
      for (const Values& own : values)
        values_[source].push_back(translator_.conform(own[index], source.getType()));
    }
  }

  /// Gives the current shard's values to all that `op` reads.
  Node enter(mlir::Operation* op) {
    op->walk([&](mlir::Operation* user) {
      for (const mlir::Value operand : user->getOperands())
        if (const auto found = values_.find(operand); found != values_.end())
          translator_.bind(operand, found->second[shards_.current]);
    });
    return {translator_, op};
  }

  Sharded operandsOf(mlir::Operation* op) {
    return forEachShard([&] { return enter(op).values(); });
  }

  Sharded step(mlir::Operation* op) {
    const Node node(translator_, op);
    const llvm::StringRef name = op->getName().getStringRef();
    if (collectiveOf(op) != nullptr) {
      const Sharded operands = operandsOf(op);
      return forEachShard([&] { return exchange(enter(op), operands); });
    }
    if (name == "func.call") {
      const Node callee(translator_, translator_.symbol(op, node.word("callee")));
      if (!callee.region().empty()) return run(callee.region(), operandsOf(op));
    }
    if (name == "stablehlo.while" && communicates(op)) return loop(node);
    return forEachShard([&] {
      translator_.runOp(enter(op).op());
      return Values(llvm::map_range(op->getResults(),
                                    [&](mlir::Value each) { return translator_.lookup(each); }));
    });
  }

  bool communicates(mlir::Operation* op) {
    if (const auto [known, isNew] = communicates_.try_emplace(op, false); !isNew)
      return known->second;
    bool found = false;
    op->walk([&](mlir::Operation* inner) {
      found |= collectiveOf(inner) != nullptr ||
               (inner->getName().getStringRef() == "func.call" &&
                communicates(translator_.symbol(inner, Attributes(inner).word("callee"))));
    });
    return communicates_[op] = found;
  }

  /// Shards that communicate in a loop must all take the same number of trips.
  Sharded loop(const Node& node) {
    auto pack = [&](const Sharded& all) {
      Tensors tensors;
      for (const Values& own : all)
        for (const Value& value : own) tensors.push_back(translator_.tensor(value));
      return tensors;
    };
    auto unpack = [&](ArrayRef<Tensor> tensors) {
      return forEachShard(
          [&] { return Values(tensors.slice(shards_.current * node.size(), node.size())); });
    };
    return unpack(node.builder().whileLoop(
        pack(operandsOf(node.op())),
        [&](ArrayRef<Tensor> now) {
          const Tensors conditions = pack(run(node.region(0), unpack(now)));
          if (conditions.empty()) fail("its condition must return one value");
          return conditions[0];
        },
        [&](ArrayRef<Tensor> now) { return pack(run(node.region(1), unpack(now))); }));
  }

  Translator& translator_;
  Shards& shards_;
  llvm::DenseMap<mlir::Value, Values> values_;
  llvm::DenseMap<mlir::Operation*, bool> communicates_;
  unsigned depth_ = 0;
};

Values alone(Node& node) {
  if (node.translator().state<Shards>().places.size() > 1)
    fail("with several devices, it cannot be in a branch");
  return exchange(node, {node.values()});
}

}  // namespace

Sharded runInLockstep(Translator& translator, mlir::Region& region, const Sharded& arguments) {
  return Lockstep(translator).run(region, arguments);
}

OpRules collectiveOps() {
  const auto partition = [](Node& node) -> Values {
    const Shards& shards = node.translator().state<Shards>();
    return node.builder().full({}, ElementType::U32, shards.idOf(shards.current));
  };
  const auto replica = [](Node& node) -> Values {
    return node.builder().full({}, ElementType::U32, 0);
  };
  OpRules rules = {{"partition_id", partition, "<attrs> : <result>"},
                   {"replica_id", replica, "<attrs> : <result>"}};
  for (const auto& [name, collective] : kCollectives) rules.push_back({std::string(name), alone});
  return rules;
}

}  // namespace ingot::mlir_import::stablehlo
