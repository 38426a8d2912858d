#include "compiler/import/stablehlo/mesh.h"

#include <llvm/Support/SaveAndRestore.h>

#include "compiler/import/stablehlo/rules.h"
#include "compiler/import/stablehlo/syntax.h"

namespace ingot::mlir_import::stablehlo {
namespace {

/// The region is translated once for each.
constexpr int64_t kMostShards = 256;

/// Reads `<@mesh, [{"x"}, {?}]>` or `<["x"=2]>` as a flat list of its symbols, strings and numbers,
/// with a unit for the start of each `{`.
mlir::ArrayAttr readPlacement(Syntax& syntax) {
  llvm::SmallVector<mlir::Attribute> parts;
  mlir::Builder& make = syntax.builder();
  syntax.read("<");
  for (int depth = 1; depth > 0;) {
    const auto accept = [&](std::initializer_list<const char*> words) {
      return llvm::any_of(words, [&](const char* word) { return syntax.accept(word); });
    };
    std::string text;
    llvm::StringRef word;
    int64_t number = 0;
    mlir::StringAttr symbol;
    mlir::OpAsmParser& parser = syntax.parser();
    if (accept({"<"})) {
      ++depth;
    } else if (accept({">"})) {
      --depth;
    } else if (accept({"{"})) {
      parts.push_back(make.getUnitAttr());
    } else if (mlir::succeeded(parser.parseOptionalString(&text))) {
      parts.push_back(make.getStringAttr(text));
    } else if (mlir::succeeded(parser.parseOptionalSymbolName(symbol))) {
      parts.push_back(mlir::FlatSymbolRefAttr::get(symbol));
    } else if (!accept({"[", "]", "}", "(", ")", ",", "=", "?", ":"}) &&
               mlir::failed(parser.parseOptionalKeyword(&word))) {
      Syntax::check(parser.parseInteger(number));
      parts.push_back(make.getI64IntegerAttr(number));
    }
  }
  return make.getArrayAttr(parts);
}

void parseMesh(Syntax& syntax) {
  mlir::StringAttr name;
  Syntax::check(syntax.parser().parseSymbolName(name));
  syntax.set("sym_name", name);
  syntax.read("=");
  syntax.set("parts", readPlacement(syntax));
  syntax.read("<attrs>");
}

void parsePlaced(Syntax& syntax) {
  syntax.read("%");
  readPlacement(syntax);
  syntax.read("<attrs> : <same>");
}

void parseManual(Syntax& syntax) {
  auto list = [&](const char* name, const char* start, const char* end, auto element) {
    syntax.read(fmt::format("{} = {}", name, start));
    llvm::SmallVector<mlir::Attribute> elements;
    for (; !syntax.accept(end); syntax.accept(",")) elements.push_back(element());
    syntax.set(name, syntax.builder().getArrayAttr(elements));
  };
  syntax.read("( %* )");
  for (const char* name : {"in_shardings", "out_shardings"})
    list(name, "[", "]", [&] { return readPlacement(syntax); });
  list("manual_axes", "{", "}", [&] {
    std::string name;
    Syntax::check(syntax.parser().parseString(&name));
    return syntax.builder().getStringAttr(name);
  });
  llvm::SmallVector<Syntax::Argument> arguments;
  for (syntax.read("("); !syntax.accept(")"); syntax.accept(","))
    arguments.push_back(syntax.argument(true));
  syntax.region(arguments);
  syntax.read("<attrs> : <signature>");
}

class ManualComputation {
 public:
  explicit ManualComputation(Node& node) : node_(node) {
    for (const mlir::Attribute axis : node.attribute<mlir::ArrayAttr>("manual_axes"))
      if (auto name = mlir::dyn_cast<mlir::StringAttr>(axis)) manual_.push_back(name.str());
    if (node.size() + node.resultCount() > 0)
      readMesh(sharding(node.size() > 0 ? "in_shardings" : "out_shardings", 0)[0]);
  }

  Values run() {
    Translator& translator = node_.translator();
    if (translator.state<Shards>().places.size() > 1)
      fail("it cannot be inside another that has several devices");
    const llvm::SaveAndRestore inside(translator.state<Shards>(), shards_);
    Sharded arguments(shards_.places.size());
    for (auto [shard, own] : llvm::enumerate(arguments))
      for (size_t index = 0; index < node_.size(); ++index)
        own.push_back(node_.value(index).isNothing() ? Value() : partOf(index, shard));
    const Sharded parts = runInLockstep(translator, node_.region(), arguments);
    Values results;
    for (const auto [index, first] : llvm::enumerate(parts[0]))
      results.push_back(first.isNothing() ? Value() : joined(parts, index));
    return results;
  }

 private:
  using Splits = std::vector<std::vector<std::string>>;

  mlir::ArrayAttr sharding(const char* list, size_t index) const {
    const auto all = node_.attribute<mlir::ArrayAttr>(list);
    const auto own = index < all.size() ? mlir::dyn_cast<mlir::ArrayAttr>(all[index]) : nullptr;
    if (!own || own.empty()) fail("'{}' lacks an entry", list);
    return own;
  }

  void readMesh(mlir::Attribute symbol) {
    const auto name = mlir::dyn_cast<mlir::FlatSymbolRefAttr>(symbol);
    if (!name) fail("its shardings must name a mesh");
    const Attributes mesh(node_.translator().symbol(node_.op(), name.getValue()));
    for (const mlir::Attribute part : mesh.attribute<mlir::ArrayAttr>("parts"))
      if (auto axis = mlir::dyn_cast<mlir::StringAttr>(part))
        shards_.axes.push_back(axis.str());
      else if (auto size = mlir::dyn_cast<mlir::IntegerAttr>(part))
        shards_.sizes.push_back(size.getValue().trySExtValue().value_or(0));
    if (shards_.sizes.size() != shards_.axes.size())
      fail("a mesh that lists its devices is not supported");
    int64_t devices = 1;
    for (const auto [axis, size] : llvm::zip(shards_.axes, shards_.sizes)) {
      if (size < 1 || llvm::MulOverflow(devices, size, devices)) fail("the mesh has a bad size");
      const int64_t count = llvm::is_contained(manual_, axis) ? size : 1;
      if (count > kMostShards / std::ssize(shards_.places))
        fail("it may have at most {} devices", kMostShards);
      for (const Axes& place : std::exchange(shards_.places, {}))
        for (int64_t coordinate = 0; coordinate < count; ++coordinate)
          shards_.places.emplace_back(place).push_back(coordinate);
    }
  }

  /// For each axis of a tensor, the manual axes of the mesh that it is split along.
  Splits splitsOf(const char* list, size_t index, int64_t rank) const {
    Splits splits;
    for (const mlir::Attribute part : sharding(list, index)) {
      const auto name = mlir::dyn_cast<mlir::StringAttr>(part);
      if (mlir::isa<mlir::UnitAttr>(part)) splits.emplace_back();
      if (mlir::isa<mlir::IntegerAttr>(part)) fail("parts of a mesh's axis are not supported");
      if (name && !splits.empty() && llvm::is_contained(manual_, name.str()))
        splits.back().push_back(name.str());
    }
    // Lists of replicated axes may follow.
    splits.resize(rank);
    return splits;
  }

  Tensor partOf(size_t index, size_t shard) const {
    Tensor x = node_.tensor(index);
    const Splits splits = splitsOf("in_shardings", index, x.rank());
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const auto [position, count] = shards_.positionOf(shard, splits[axis]);
      const Dim size = floorDiv(x.dim(axis), count);
      node_.builder().requireEqual(size * count, x.dim(axis), "a size and the sum of its shards");
      x = slice(x, axis, size * position, size);
    }
    return x;
  }

  Tensor joined(const Sharded& parts, size_t index) const {
    Translator& translator = node_.translator();
    const int64_t rank = translator.tensor(parts[0][index]).rank();
    const Splits splits = splitsOf("out_shardings", index, rank);
    // By their positions. Of shards that hold the same part, the first counts.
    std::map<Axes, Tensor> blocks;
    for (const auto [shard, own] : llvm::enumerate(parts)) {
      const auto position = [&](const auto& along) {
        return shards_.positionOf(shard, along).first;
      };
      blocks.try_emplace(llvm::map_to_vector<4>(splits, position), translator.tensor(own[index]));
    }
    for (int64_t axis = rank - 1; axis >= 0; --axis) {
      std::map<Axes, Tensors> rows;
      for (const auto& [position, block] : std::exchange(blocks, {}))
        rows[Axes(ArrayRef(position).drop_back())].push_back(block);
      for (const auto& [position, row] : rows) blocks[position] = concat(row, axis);
    }
    return blocks.begin()->second;
  }

  Node& node_;
  std::vector<std::string> manual_;
  Shards shards_;
};

}  // namespace

size_t Shards::axisNamed(llvm::StringRef name) const {
  const auto found = llvm::find(axes, name);
  if (found == axes.end()) fail("the mesh has no axis \"{}\"", name.str());
  return found - axes.begin();
}

std::pair<int64_t, int64_t> Shards::positionOf(size_t shard, ArrayRef<std::string> along) const {
  int64_t position = 0, count = 1;
  for (const auto [index, name] : llvm::enumerate(along)) {
    if (llvm::is_contained(along.take_front(index), name)) fail("\"{}\" is named twice", name);
    const size_t axis = axisNamed(name);
    position = position * sizes[axis] + places[shard][axis];
    count *= sizes[axis];
  }
  return {position, count};
}

OpRules shardyOps() {
  return {
      {"constant", constant, parseConstant},
      {"manual_computation", [](Node& node) { return ManualComputation(node).run(); }, parseManual},
      {"mesh", ignoreOp, parseMesh},
      {"reshard", forwardOperands, parsePlaced},
      {"return", nullptr, "%* <attrs> (? : <types> ?)"},
      {"sharding_constraint", forwardOperands, parsePlaced},
      {"sharding_group", ignoreOp, "% group_id = $group_id:int <attrs> : <type>"},
  };
}

}  // namespace ingot::mlir_import::stablehlo
