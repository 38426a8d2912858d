// Imports a module: its globals and initializers, and then each public function as an entry point.
#include "compiler/import/import.h"
#include "compiler/import/mlir/inlining_limits.h"
#include "compiler/import/mlir/parsed_model.h"

namespace ingot {
namespace mlir_import {
namespace {

bool isEntryPoint(mlir::Operation& op) {
  return op.getName().stripDialect() == "func" && op.getNumRegions() == 1 &&
         !op.getRegion(0).empty() && Attributes(&op).word("sym_visibility", "public") == "public";
}

/// The name that an exporter gave to an argument or a result.
std::string portName(mlir::Operation* function, std::string_view list, size_t index) {
  auto all = mlir::dyn_cast_if_present<mlir::ArrayAttr>(Attributes(function).find(list));
  auto own = all && index < all.size() ? mlir::dyn_cast<mlir::DictionaryAttr>(all[index]) : nullptr;
  for (const char* key : {"iree.abi.name", "ml_program.identifier", "tf_saved_model.index_path"}) {
    mlir::Attribute name = Attributes(own).find(key);
    if (auto path = mlir::dyn_cast_if_present<mlir::ArrayAttr>(name); path && path.size() == 1)
      name = path[0];
    if (auto text = mlir::dyn_cast_if_present<mlir::StringAttr>(name)) return text.str();
  }
  auto entry =
      mlir::dyn_cast_if_present<mlir::DictionaryAttr>(function->getAttr("tf.entry_function"));
  std::string names = Attributes(entry).word(list == "arg_attrs" ? "inputs" : "outputs", "");
  llvm::SmallVector<llvm::StringRef> each;
  llvm::StringRef(names).split(each, ',');
  return index < each.size() ? each[index].str() : "";
}

class EntryPoint {
 public:
  EntryPoint(Translator& translator, mlir::Operation* function)
      : translator_(translator), function_(function), frontEnds_(translator.model().frontEnds()) {}

  void import(std::string name) {
    mlir::Region& body = function_->getRegion(0);
    for (mlir::BlockArgument argument : body.getArguments()) {
      types_.push_back(typeOf(argument));
      addInputs(types_.back(), portName(function_, "arg_attrs", argument.getArgNumber()));
    }
    for (const FrontEnd* frontEnd : frontEnds_)
      if (frontEnd->refineInputs) frontEnd->refineInputs(translator_, body, inputs_);
    for (auto [index, input] : llvm::enumerate(inputs_)) applyGivenSizes(input, index);

    translator_.builder().function(std::move(name), inputs_, [&](ArrayRef<Tensor> tensors) {
      Values arguments;
      for (mlir::Type type : types_) arguments.push_back(takeArgument(type, tensors));
      Values returned = translator_.run(body, arguments);
      mlir::TypeRange types = body.front().back().getOperandTypes();
      for (auto [index, value] : llvm::enumerate(returned))
        addResults(value, types[index], portName(function_, "res_attrs", index));
      for (const FrontEnd* frontEnd : frontEnds_)
        if (frontEnd->extraResults)
          llvm::append_range(results_, frontEnd->extraResults(translator_, body));
      return results_;
    });
  }

 private:
  mlir::Type typeOf(mlir::BlockArgument argument) {
    auto opaque = mlir::dyn_cast<mlir::OpaqueType>(argument.getType());
    const FrontEnd* owner =
        opaque ? translator_.model().frontEnd(opaque.getDialectNamespace()) : nullptr;
    return owner && owner->typeFromUses ? owner->typeFromUses(translator_, argument)
                                        : argument.getType();
  }

  void addInputs(mlir::Type type, const std::string& name) {
    if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type))
      for (mlir::Type element : tuple) addInputs(element, "");
    std::optional<Declared> declared = translator_.declared(type);
    if (!declared) return;
    if (!declared->sizes)
      fail("input {} has the type {}, but needs a rank", inputs_.size(), spelling(type));
    Input input{{name, declared->plainScalar, declared->signless}, declared->type, {}};
    for (auto [axis, size] : llvm::enumerate(*declared->sizes))
      input.shape.push_back(size >= 0 ? size : Dim::symbol(sizeName(inputs_.size(), axis)));
    inputs_.push_back(std::move(input));
  }

  static std::string sizeName(size_t input, size_t axis) {
    return fmt::format("arg{}_{}", input, axis);
  }

  /// A front end that has renamed a size looks after it.
  void applyGivenSizes(Input& input, size_t index) {
    for (auto [axis, size] : llvm::enumerate(input.shape)) {
      std::string name = sizeName(index, axis);
      if (!size.asAtom() || size.asAtom()->name != name) continue;
      if (std::optional<int64_t> given = translator_.givenSize(name)) size = *given;
    }
  }

  Value takeArgument(mlir::Type type, ArrayRef<Tensor>& tensors) {
    if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type)) {
      std::vector<Value> elements;
      for (mlir::Type element : tuple) elements.push_back(takeArgument(element, tensors));
      return Value::list(std::move(elements));
    }
    return translator_.declared(type) ? Value(tensors.consume_front()) : Value();
  }

  /// `type` is null for the elements of a front end's own list.
  void addResults(Value value, mlir::Type type, const std::string& name) {
    for (const FrontEnd* frontEnd : frontEnds_) {
      bool isPayload = !value.isNothing() && !value.as<Tensor>() && !value.as<Dim>() &&
                       !value.as<std::vector<Value>>();
      if (isPayload && frontEnd->exportResult) value = frontEnd->exportResult(translator_, value);
    }
    if (value.isNothing()) return;
    if (const auto* list = value.as<std::vector<Value>>()) {
      auto tuple = mlir::dyn_cast_if_present<mlir::TupleType>(type);
      for (auto [index, element] : llvm::enumerate(*list))
        addResults(element, tuple ? tuple.getType(index) : nullptr, "");
      return;
    }
    Declared unknown{.type = ElementType::I64, .plainScalar = !value.as<Tensor>()};
    unknown.signless = !value.as<Tensor>() || isSigned(value.as<Tensor>()->type());
    Declared declared = type ? translator_.declared(type).value_or(unknown) : unknown;
    results_.push_back({{name, declared.plainScalar, declared.signless},
                        translator_.tensor(value, declared.type)});
  }

  Translator& translator_;
  mlir::Operation* function_;
  std::vector<const FrontEnd*> frontEnds_;
  llvm::SmallVector<mlir::Type> types_;
  std::vector<Input> inputs_;
  std::vector<Result> results_;
};

using EntryPoints = std::vector<std::pair<std::string, mlir::Operation*>>;

EntryPoints entryPointsOf(const ParsedModel& model, mlir::ModuleOp module) {
  EntryPoints all;
  for (mlir::Operation& op : *module.getBody()) {
    model.blame(&op, [&] {
      if (isEntryPoint(op)) all.emplace_back(Attributes(&op).word("sym_name"), &op);
    });
  }
  // Every call can be asynchronous, so the twin that takes fences adds nothing.
  EntryPoints kept;
  llvm::copy_if(all, std::back_inserter(kept), [&](const auto& entry) {
    llvm::StringRef plain = entry.first;
    return !plain.consume_back("$async") || !llvm::is_contained(llvm::make_first_range(all), plain);
  });
  return kept;
}

void importModule(Translator& translator, mlir::ModuleOp module) {
  const ParsedModel& model = translator.model();
  const EntryPoints entryPoints = entryPointsOf(model, module);
  auto roots = llvm::to_vector(llvm::make_second_range(entryPoints));
  for (mlir::Operation& op : *module.getBody())
    if (op.getName().stripDialect() == "initializer") roots.push_back(&op);
  checkInliningLimits(translator, roots);

  Builder& builder = translator.builder();
  if (std::optional<llvm::StringRef> name = module.getName()) builder.program().name = *name;
  builder.initialize([&] {
    // An initializer may use a global that is declared after it.
    for (bool declarations : {true, false})
      for (mlir::Operation& op : *module.getBody())
        if (Attributes(&op).has("sym_name") == declarations) translator.runOp(&op);
  });

  if (entryPoints.empty()) model.failAt(module.getLoc(), "the model has no public function");
  for (const auto& [name, function] : entryPoints) {
    builder.setLocation(model.locate(function->getLoc(), builder.program().context.get()));
    model.blame(function, [&] { EntryPoint(translator, function).import(name); });
  }
}

}  // namespace
}  // namespace mlir_import

void importMlir(const Source& source, const ImportOptions& options, Builder& builder) {
  auto model = std::make_shared<mlir_import::ParsedModel>(source);
  mlir_import::Translator translator(model, options, builder);
  mlir::ModuleOp module = model->module();
  while (llvm::hasSingleElement(*module.getBody()) &&
         mlir::isa<mlir::ModuleOp>(module.getBody()->front()))
    module = mlir::cast<mlir::ModuleOp>(module.getBody()->front());
  mlir_import::importModule(translator, module);
  translator.checkGivenSizesWereUsed();
}

}  // namespace ingot
