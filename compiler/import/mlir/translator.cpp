// Running regions, and converting between the kinds of values.
#include "compiler/import/mlir/translator.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/SaveAndRestore.h>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/import/mlir/inlining_limits.h"
#include "compiler/import/mlir/parsed_model.h"

namespace ingot::mlir_import {
namespace {

mlir::Block& onlyBlock(mlir::Region& region) {
  if (!region.hasOneBlock()) fail("its region must have one block");
  return region.front();
}

mlir::Operation* needed(mlir::Operation* terminator) {
  if (!terminator) fail("its region does not end with a terminator");
  return terminator;
}

/// The type that a Dim takes as this operand.
ElementType typeOfOperand(Translator& translator, mlir::Operation* op, size_t operand) {
  if (operand >= op->getNumOperands()) fail("it has too few operands");
  std::optional<Declared> declared = translator.declared(op->getOperand(operand).getType());
  return declared ? declared->type : ElementType::I64;
}

}  // namespace

Translator::Translator(std::shared_ptr<ParsedModel> model, const ImportOptions& options,
                       Builder& builder)
    : model_(std::move(model)), options_(options), builder_(builder) {}

mlir::MLIRContext* Translator::context() const { return model_->context(); }

std::optional<int64_t> Translator::givenSize(const std::string& name) {
  askedSizes_.insert(name);
  auto found = options_.dims.find(name);
  return found == options_.dims.end() ? std::nullopt : std::optional(found->second);
}

void Translator::checkGivenSizesWereUsed() const {
  for (const auto& [name, size] : options_.dims) {
    if (askedSizes_.contains(name)) continue;
    if (askedSizes_.empty()) fail("--dim names '{}', but the model has no dynamic dimension", name);
    fail("--dim names '{}', but the model's dynamic dimensions are {}", name,
         fmt::join(askedSizes_, ", "));
  }
}

Values Translator::run(mlir::Region& region, ArrayRef<Value> arguments) {
  return Node(*this, needed(runBlock(onlyBlock(region), arguments))).values();
}

Tensors Translator::runTensors(mlir::Region& region, ArrayRef<Tensor> arguments) {
  return Node(*this, needed(runBlock(onlyBlock(region), Values(arguments)))).tensors();
}

Scalars Translator::runScalars(mlir::Region& region, ArrayRef<Value> arguments) {
  llvm::SaveAndRestore inside(inBody_, true);
  mlir::Block& block = onlyBlock(region);
  if (arguments.size() == block.getNumArguments())
    for (auto [argument, type] : llvm::zip(arguments, block.getArgumentTypes()))
      conform(argument, type);
  mlir::Operation* terminator = needed(runBlock(block, arguments));
  Scalars results;
  for (size_t i = 0; i < terminator->getNumOperands(); ++i)
    results.push_back(scalar(terminator, i));
  return results;
}

void Translator::runScalarOps(ArrayRef<mlir::Operation*> ops) {
  llvm::SaveAndRestore inside(inBody_, true);
  for (mlir::Operation* op : ops) runOp(op);
}

mlir::Operation* Translator::runBlock(mlir::Block& block, ArrayRef<Value> arguments) {
  llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  if (depth_ > kMaxNesting) failAsTooDeep();
  if (arguments.size() != block.getNumArguments())
    fail("a region takes {} arguments, but is given {}", block.getNumArguments(), arguments.size());
  for (auto [source, value] : llvm::zip(block.getArguments(), arguments)) bind(source, value);
  for (mlir::Operation& op : block) {
    const OpRule* rule = model_->rule(op.getName().getStringRef());
    if (rule && !rule->handler && &op == &block.back()) return &op;
    runOp(&op);
  }
  return nullptr;
}

void Translator::runOp(mlir::Operation* op) {
  mlir::Location outer = builder_.location();
  llvm::scope_exit restore([&] { builder_.setLocation(outer); });
  builder_.setLocation(model_->locate(op->getLoc(), outer.getContext()));
  model_->blame(op, [&] {
    // A loop may run its ops more often than checkInliningLimits counts them.
    if (++opsRun_ > kMaxInlinedOps) failAsTooManyOps();
    const OpRule* rule = model_->rule(op->getName().getStringRef());
    if (!rule) fail("it is not supported");
    if (!rule->handler) fail("it must be the last op of a region");
    Node node(*this, op);
    Values results = rule->handler(node);
    if (results.size() != op->getNumResults())
      fail("it gives {} results, but declares {}", results.size(), op->getNumResults());
    for (auto [source, value] : llvm::zip(op->getResults(), results))
      bind(source, conform(value, source.getType()));
  });
}

mlir::Operation* Translator::symbol(mlir::Operation* user, std::string_view name) {
  mlir::Operation* found = symbols_.lookupSymbolIn(user->getParentOfType<mlir::ModuleOp>(),
                                                   mlir::StringAttr::get(context(), name));
  if (!found) fail("@{} is not defined", name);
  return found;
}

Values Translator::call(mlir::Operation* caller, std::string_view function,
                        ArrayRef<Value> arguments) {
  mlir::Operation* callee = symbol(caller, function);
  if (callee->getNumRegions() != 1 || callee->getRegion(0).empty())
    fail("@{} has no body", function);
  if (llvm::is_contained(calls_, callee))
    fail("@{} calls itself, which is not supported", function);
  calls_.push_back(callee);
  llvm::scope_exit leave([&] { calls_.pop_back(); });
  Values passed(arguments);
  for (auto [value, type] : llvm::zip(passed, callee->getRegion(0).getArgumentTypes()))
    value = conform(value, type);
  return run(callee->getRegion(0), passed);
}

Value Translator::lookup(mlir::Value source) const {
  auto found = values_.find(source);
  if (found == values_.end()) fail("an operand is not defined here");
  return found->second;
}

void Translator::bind(mlir::Value source, Value value) { values_[source] = std::move(value); }

Value Translator::conform(const Value& value, mlir::Type type) {
  if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type)) {
    std::vector<Value> elements = value.elements();
    if (elements.size() != tuple.size())
      fail("a tuple of {} values is declared as {}", elements.size(), spelling(type));
    for (auto [element, elementType] : llvm::zip(elements, tuple))
      element = conform(element, elementType);
    return Value::list(std::move(elements));
  }
  const auto* tensor = value.as<Tensor>();
  const auto* scalar = value.as<Scalar>();
  std::optional<Declared> wanted = declared(type);
  if (!wanted || (!tensor && !scalar)) return value;

  ElementType actual = tensor ? tensor->type() : scalar->type();
  Shape shape(tensor ? tensor->shape() : ArrayRef<Dim>());
  auto retyped = options_.retype.find(actual);
  bool fits = actual == wanted->type ||
              (retyped != options_.retype.end() && retyped->second == wanted->type);
  Shape refined = shape;
  if (wanted->sizes && tensor) {
    fits &= wanted->sizes->size() == shape.size();
    for (auto [size, dim] : llvm::zip(*wanted->sizes, refined)) {
      if (size < 0) continue;
      fits &= !dim.isConstant() || dim.value() == size;
      dim = size;
    }
  } else if (wanted->sizes) {
    fits &= llvm::all_of(*wanted->sizes, [](int64_t size) { return size == 1; });
  }
  if (!fits)
    fail("a value of {} with shape {} is declared as {}", nameOf(actual), toString(shape),
         spelling(type));
  if (scalar) return actual == wanted->type ? *scalar : cast(*scalar, wanted->type);
  Tensor result = actual == wanted->type ? *tensor : cast(*tensor, wanted->type);
  return refined == shape ? result : assumeShape(result, refined, "actual and declared sizes");
}

Tensor Translator::tensor(const Value& value, ElementType type) {
  if (const auto* tensor = value.as<Tensor>()) return *tensor;
  const auto* dim = value.as<Dim>();
  if (value.as<Scalar>() || (dim && dim->varies()))
    fail("it cannot be used on the elements inside another op's body");
  if (!dim) fail("an operand must be a tensor or a number");
  if (dim->isConstant()) return builder_.full({}, type, dim->value());
  return cast(builder_.fromDim(*dim), type);
}

Scalar Translator::scalar(const Value& value, ElementType type) {
  if (const auto* scalar = value.as<Scalar>()) return *scalar;
  if (const auto* dim = value.as<Dim>())
    return dim->isConstant() ? builder_.literal(type, dim->value())
                             : cast(builder_.index(*dim), type);
  Tensor x = reveal(tensor(value));
  if (x.count() != 1) fail("one element is needed, not a tensor of shape {}", toString(x.shape()));
  return x(Indices(x.rank()));
}

Tensor Translator::tensor(mlir::Operation* op, size_t operand) {
  ElementType type = typeOfOperand(*this, op, operand);
  return tensor(lookup(op->getOperand(operand)), type);
}

Scalar Translator::scalar(mlir::Operation* op, size_t operand) {
  ElementType type = typeOfOperand(*this, op, operand);
  return scalar(lookup(op->getOperand(operand)), type);
}

Dim Translator::dim(const Value& value) {
  if (const auto* dim = value.as<Dim>()) return *dim;
  return toDim(reveal(tensor(value)));
}

Shape Translator::dims(const Value& value) {
  if (const auto* dim = value.as<Dim>()) return {*dim};
  const auto* list = value.as<std::vector<Value>>();
  if (!list) return toDims(reveal(tensor(value)));
  return llvm::map_to_vector<4>(*list, [&](const Value& element) { return dim(element); });
}

Value Translator::elementwise(ArrayRef<Value> inputs,
                              function_ref<Scalar(ArrayRef<Scalar>)> function) {
  auto isOneElement = [](const Value& input) {
    return !input.as<Tensor>() || input.as<Tensor>()->count() == 1;
  };
  if (inBody_ && llvm::all_of(inputs, isOneElement))
    return function(llvm::map_to_vector(inputs, [&](const Value& input) { return scalar(input); }));
  return mapAll(llvm::map_to_vector(inputs, [&](const Value& input) { return tensor(input); }),
                function);
}

}  // namespace ingot::mlir_import
