// An op is [name, source, operands, results, attributes, regions], a region [arguments, ops], and a
// value its type: [element] or [element, shape]. Operands count values in the order of their
// definition. A Dim is a number, or an operator with its operands.
#include "compiler/diagnose/reproducer.h"

#include <random>

#include <llvm/Support/Base64.h>
#include <llvm/Support/JSON.h>
#include <mlir/IR/Verifier.h>

#include "compiler/builder/ports.h"
#include "reference/environment.h"
#include "reference/scalars.h"

namespace ingot {
namespace {

using Json = llvm::json::Value;
using List = llvm::json::Array;

constexpr int kMaxNesting = 200;
/// A larger constant counts as weights.
constexpr size_t kSmallBytes = 4096;
/// In the order of Atom::Kind.
constexpr auto kAtomNames =
    std::to_array<llvm::StringLiteral>({"symbol", "axis", "variable", "/", "%", "min", "max"});

template <typename Range, typename Function>
Json listOf(Range&& range, Function function) {
  List list;
  for (auto&& item : range) list.push_back(function(item));
  return list;
}

Json jsonOf(const Dim& dim);

Json jsonOfAtom(const Atom& atom) {
  const llvm::StringRef name = kAtomNames[static_cast<size_t>(atom.kind)];
  if (atom.kind == Atom::Kind::Symbol)
    return List{name,           atom.id,         llvm::json::fixUTF8(atom.name),
                atom.range.low, atom.range.high, List(atom.typical)};
  if (atom.isLeaf()) return List{name, atom.id, jsonOf(atom.extent())};
  return List{name, jsonOf(atom.left), jsonOf(atom.right)};
}

Json jsonOf(const Dim& dim) {
  if (dim.isConstant()) return dim.offset();
  if (dim.asAtom()) return jsonOfAtom(*dim.asAtom());
  List sum{"+", dim.offset()};
  for (const Term& term : dim.terms()) {
    List factors{"*", term.coefficient};
    for (const auto& factor : term.factors) factors.push_back(jsonOfAtom(*factor));
    sum.push_back(std::move(factors));
  }
  return sum;
}

Json jsonOfAttribute(const mlir::NamedAttribute& attribute) {
  auto tagged = [&](const char* kind, Json value) {
    return List{attribute.getName().str(), kind, std::move(value)};
  };
  return llvm::TypeSwitch<mlir::Attribute, Json>(attribute.getValue())
      .Case([&](ir::DimAttr dim) { return tagged("dim", jsonOf(dim.getValue())); })
      .Case([&](ir::DimsAttr dims) { return tagged("dims", listOf(dims.getValue(), jsonOf)); })
      .Case([&](ir::BufferAttr buffer) {
        return tagged("bytes", llvm::encodeBase64(buffer.getKey().bytes.text()));
      })
      .Case([&](ir::PrimitiveAttr primitive) {
        return tagged("primitive", std::string(nameOf(primitive.getValue())));
      })
      .Case([&](mlir::StringAttr text) { return tagged("text", llvm::json::fixUTF8(text)); })
      .Case([&](mlir::UnitAttr) { return tagged("flag", true); })
      .Case([&](mlir::IntegerAttr integer) {
        const char* kind = integer.getValue().getBitWidth() == 32 ? "u32" : "u64";
        return tagged(integer.getType().isSignlessInteger() ? "enum" : kind,
                      static_cast<int64_t>(integer.getValue().getZExtValue()));
      });
}

/// Small floats, or zeros and ones, which are valid as indices too.
Bytes noise(ElementType type, int64_t count) {
  const reference::NewTensor filled = reference::allocate(type, {count});
  const reference::Encoding part(realType(type));
  const size_t size = byteSize(part.type());
  std::minstd_rand random;
  std::uniform_real_distribution<double> small(-0.1, 0.1);
  for (size_t offset = 0; offset < filled.tensor.bytes.size(); offset += size)
    (isFloat(part.type()) ? part.fromDouble(small(random)) : part.fromBits(random() % 2))
        .write(filled.data + offset, size);
  return filled.tensor.bytes;
}

class Writer {
 public:
  explicit Writer(Weights weights) : weights_(weights) {}

  Json write(mlir::Operation& op) {
    Json operands = listOf(op.getOperands(), [&](mlir::Value used) { return numbers_.at(used); });
    Json regions = listOf(op.getRegions(), [&](mlir::Region& region) {
      Json arguments = define(region.getArguments());
      return List{std::move(arguments),
                  listOf(region.front(), [&](mlir::Operation& inner) { return write(inner); })};
    });
    return List{op.getName().stripDialect().str(),
                llvm::json::fixUTF8(ir::describe(op.getLoc())),
                std::move(operands),
                define(op.getResults()),
                attributesOf(op),
                std::move(regions)};
  }

 private:
  Json attributesOf(mlir::Operation& op) const {
    auto constant = mlir::dyn_cast<ir::ConstantOp>(op);
    if (!constant || weights_ == Weights::Kept || constant.getBytes().size() <= kSmallBytes)
      return listOf(op.getAttrDictionary(), jsonOfAttribute);
    const Json what =
        List{std::string(nameOf(ir::elementOf(constant))), product(ir::shapeOf(constant)).value()};
    return List{Json(List{"bytes", "noise", what})};
  }

  Json define(mlir::ValueRange values) {
    return listOf(values, [&](mlir::Value value) {
      numbers_.try_emplace(value, numbers_.size());
      List type{std::string(nameOf(ir::elementOf(value)))};
      if (mlir::isa<ir::TensorType>(value.getType()))
        type.push_back(listOf(ir::shapeOf(value), jsonOf));
      return type;
    });
  }

  Weights weights_;
  llvm::DenseMap<mlir::Value, int64_t> numbers_;
};

template <typename Optional>
decltype(auto) present(const Optional& value) {
  if (!value) fail("it is damaged");
  return *value;
}

/// A part of the JSON. Asking for what it is not fails.
class Node {
 public:
  Node(const Json& json) : json_(json) {}

  bool isList() const { return json_.getAsArray() != nullptr; }
  std::vector<Node> items() const {
    const List& list = present(json_.getAsArray());
    return {list.begin(), list.end()};
  }
  Node operator[](size_t i) const {
    const List& list = present(json_.getAsArray());
    return present(i < list.size() ? &list[i] : nullptr);
  }
  int64_t integer() const { return present(json_.getAsInteger()); }
  llvm::StringRef text() const { return present(json_.getAsString()); }
  ElementType type() const { return present(elementTypeNamed(text())); }

 private:
  const Json& json_;
};

class Reader {
 public:
  explicit Reader(ir::Program& program) : builder_(program.context.get()) {
    builder_.setInsertionPointToEnd(program.module->getBody());
  }

  ir::FunctionOp function(Node node) {
    const auto op = mlir::dyn_cast<ir::FunctionOp>(read(node));
    const mlir::ScopedDiagnosticHandler quiet(builder_.getContext(), [](mlir::Diagnostic&) {});
    if (!op || mlir::failed(mlir::verify(op))) fail("it is damaged");
    return op;
  }

  Shape dims(Node list) {
    return llvm::map_to_vector<4>(list.items(), [&](Node each) { return dim(each); });
  }

 private:
  static Dim symbol(Node node) {
    std::vector<int64_t> typical;
    for (Node value : node[5].items()) typical.push_back(value.integer());
    return Dim::symbol(node[2].text().str(), {node[3].integer(), node[4].integer()}, typical);
  }

  Dim dim(Node node) {
    if (!node.isList()) return node.integer();
    const llvm::StringRef name = node[0].text();
    if (name == "+" || name == "*") {
      Dim total = name == "+" ? 0 : 1;
      const std::vector<Node> parts = node.items();
      for (Node part : llvm::drop_begin(parts))
        total = name == "+" ? total + dim(part) : total * dim(part);
      return total;
    }
    if (name == "axis") return Dim::axis(node[1].integer(), dim(node[2]));
    if (name == "symbol" || name == "variable") {
      const auto [place, isNew] = leaves_.try_emplace(node[1].integer());
      if (isNew) place->second = name == "variable" ? Dim::variable(dim(node[2])) : symbol(node);
      return place->second;
    }
    const Dim a = dim(node[1]), b = dim(node[2]);
    if (name == "/" || name == "%") return name == "/" ? floorDiv(a, b) : mod(a, b);
    return name == "min" ? min(a, b) : max(a, b);
  }

  mlir::Type type(Node node) {
    if (node.items().size() == 1) return builder_.getType<ir::ScalarType>(node[0].type());
    const Shape shape = dims(node[1]);
    return builder_.getType<ir::TensorType>(node[0].type(), ArrayRef(shape));
  }

  mlir::Attribute attribute(llvm::StringRef kind, Node value) {
    mlir::MLIRContext* context = builder_.getContext();
    if (kind == "dim") return ir::DimAttr::get(context, dim(value));
    if (kind == "dims") return ir::DimsAttr::get(context, dims(value));
    if (kind == "text") return builder_.getStringAttr(value.text());
    if (kind == "flag") return builder_.getUnitAttr();
    if (kind == "enum") return builder_.getI32IntegerAttr(static_cast<int32_t>(value.integer()));
    if (kind == "u32" || kind == "u64")
      return builder_.getIntegerAttr(builder_.getIntegerType(kind == "u32" ? 32 : 64, false),
                                     value.integer());
    if (kind == "noise")
      return ir::BufferAttr::get(context, {noise(value[0].type(), value[1].integer())});
    std::vector<char> bytes;
    if (kind == "bytes" && !llvm::errorToBool(llvm::decodeBase64(value.text(), bytes)))
      return ir::BufferAttr::get(context, {Bytes::holding(std::move(bytes))});
    for (int i = 0; i <= static_cast<int>(Primitive::Imaginary); ++i)
      if (const auto primitive = static_cast<Primitive>(i);
          value.text() == llvm::StringRef(nameOf(primitive)))
        return ir::PrimitiveAttr::get(context, primitive);
    fail("it is damaged");
  }

  mlir::Operation* read(Node node) {
    const mlir::Location location = mlir::NameLoc::get(builder_.getStringAttr(node[1].text()));
    const auto name = mlir::RegisteredOperationName::lookup("ingot." + node[0].text().str(),
                                                            builder_.getContext());
    mlir::OperationState state(location, present(name));
    for (Node operand : node[2].items()) {
      const size_t number = operand.integer();
      state.operands.push_back(present(number < values_.size() ? &values_[number] : nullptr));
    }
    for (Node result : node[3].items()) state.types.push_back(type(result));
    for (Node each : node[4].items())
      state.addAttribute(each[0].text(), attribute(each[1].text(), each[2]));
    for (size_t i = node[5].items().size(); i > 0; --i) state.addRegion();
    mlir::Operation* op = builder_.create(state);
    for (auto [region, content] : llvm::zip(op->getRegions(), node[5].items())) {
      const mlir::OpBuilder::InsertionGuard guard(builder_);
      mlir::Block* block = builder_.createBlock(&region);
      for (Node argument : content[0].items())
        values_.push_back(block->addArgument(type(argument), location));
      for (Node inner : content[1].items()) read(inner);
    }
    llvm::append_range(values_, op->getResults());
    return op;
  }

  mlir::OpBuilder builder_;
  std::vector<mlir::Value> values_;
  std::map<int64_t, Dim> leaves_;
};

/// The parser recurses, and has no limit of its own.
void checkNesting(std::string_view text) {
  int depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (inString && text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      inString = !inString;
    else if (!inString)
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    if (depth > kMaxNesting) fail("it is nested more than {} deep", kMaxNesting);
  }
}

std::vector<std::unique_ptr<format::PortT>> portsOf(mlir::ValueRange values) {
  std::vector<std::unique_ptr<format::PortT>> ports;
  for (mlir::Value value : values) {
    if (!mlir::isa<ir::TensorType>(value.getType())) fail("it is damaged");
    ports.push_back(makePort({}, ir::elementOf(value), ir::shapeOf(value)));
  }
  return ports;
}

}  // namespace

std::string writeReproducer(const ir::Program& program, Weights weights) {
  Writer writer(weights);
  Json globals = listOf(program.globals, [](const ir::Global& global) {
    return List{llvm::json::fixUTF8(global.name), std::string(nameOf(global.type)),
                listOf(global.shape, jsonOf)};
  });
  Json functions =
      listOf(program.allFunctions(), [&](ir::FunctionOp op) { return writer.write(*op); });
  Json names = listOf(program.signatures, [](const format::SignatureT& signature) {
    return llvm::json::fixUTF8(signature.name);
  });
  return llvm::formatv("{0}{1}}\n", kReproducerStart,
                       Json(List{std::move(globals), std::move(functions), std::move(names)}));
}

ir::Program readReproducer(std::string_view text) {
  checkNesting(text);
  llvm::Expected<Json> json = llvm::json::parse(text);
  if (!json) fail("{}", llvm::toString(json.takeError()));
  const Node root = present(present(json->getAsObject()).get("ingot-reproducer"));
  ir::Program program;
  Reader reader(program);
  for (Node global : root[0].items())
    program.globals.push_back({global[0].text().str(), global[1].type(), reader.dims(global[2])});
  std::exchange(program.initializer, reader.function(root[1][0])).erase();
  for (Node name : root[2].items()) {
    ir::FunctionOp function = reader.function(root[1][program.functions.size() + 1]);
    program.functions.push_back(function);
    format::SignatureT& signature = program.signatures.emplace_back();
    signature.name = name.text();
    signature.inputs = portsOf(function.getBody().getArguments());
    signature.results = portsOf(ir::yieldedBy(function.getBody()));
  }
  ir::verify(program, "reading");
  return program;
}

}  // namespace ingot
