#include "compiler/import/torch/call.h"

#include "compiler/builder/broadcasting.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/import/torch/conventions.h"

namespace ingot::torch_import {
namespace {

/// Bool, integer, float, complex.
int kindOrder(ElementType type) {
  if (isComplex(type)) return 3;
  if (isFloat(type)) return 2;
  return isInteger(type) ? 1 : 0;
}

/// The type of two groups of operands, of which `weak` counts only if it is of a higher kind.
std::optional<ElementType> outrank(std::optional<ElementType> strong,
                                   std::optional<ElementType> weak) {
  if (!strong || !weak) return strong ? strong : weak;
  if (kindOrder(*weak) <= kindOrder(*strong)) return strong;
  if (isFloat(*strong)) return promote(*strong, ElementType::C64);
  return weak;
}

}  // namespace

ElementType promote(ElementType a, ElementType b) {
  if (kindOrder(a) < kindOrder(b)) std::swap(a, b);
  if (a == b) return a;
  if (isComplex(a)) return realType(b) == ElementType::F64 ? ElementType::C128 : a;
  if (kindOrder(a) > kindOrder(b)) return a;
  if (bitWidth(a) < bitWidth(b)) std::swap(a, b);
  if (isFloat(a)) return bitWidth(a) > bitWidth(b) ? a : ElementType::F32;
  if (isSigned(a) == isSigned(b) || (isSigned(a) && bitWidth(a) > bitWidth(b))) return a;
  return integerType(std::min(2 * bitWidth(a), 64U), true);
}

bool Call::given(size_t index) const {
  return index < node.size() && !node.value(index).isNothing();
}

bool Call::isNumber(size_t index) const {
  if (!given(index) || isList(index)) return false;
  auto declared = node.translator().declared(node.op()->getOperand(index).getType());
  return declared ? declared->plainScalar : node.value(index).as<Dim>() != nullptr;
}

bool Call::isList(size_t index) const {
  return given(index) && node.value(index).as<std::vector<Value>>() != nullptr;
}

Tensor Call::tensor(size_t index) const {
  if (!given(index)) fail("operand {} must be given", index);
  return node.tensor(index);
}

Tensor Call::tensor(size_t index, ElementType type) const { return convert(tensor(index), type); }

Tensor Call::tensorOfRank(size_t index, int64_t lowest, int64_t highest) const {
  const Tensor x = tensor(index);
  if (x.rank() < lowest || x.rank() > highest)
    fail("operand {} has shape {}, which has too {} axes", index, toString(x.shape()),
         x.rank() < lowest ? "few" : "many");
  return x;
}

Tensor Call::optionalTensor(size_t index) const { return given(index) ? tensor(index) : Tensor(); }

Tensors Call::optionalTensors(size_t index) const {
  Tensors all;
  const Value list = node.value(index);
  for (const Value& element : list.elements())
    all.push_back(element.isNothing() ? Tensor() : node.translator().tensor(element));
  return all;
}

Tensors Call::tensors(size_t index) const {
  Tensors all = optionalTensors(index);
  if (all.empty() || !llvm::all_of(all, [](Tensor x) { return static_cast<bool>(x); }))
    fail("operand {} must be a list of at least one tensor", index);
  return all;
}

Dim Call::dim(size_t index, std::optional<Dim> otherwise) const {
  if (given(index)) return node.dim(index);
  if (!otherwise) fail("operand {} must be given", index);
  return *otherwise;
}

Shape Call::dims(size_t index) const {
  if (!given(index)) return {};
  return isNumber(index) ? Shape{dim(index)} : node.dims(index);
}

Shape Call::dimsPerAxis(size_t index, size_t count, std::optional<Dim> otherwise) const {
  Shape all = dims(index);
  if (all.empty() && otherwise) all = {*otherwise};
  if (all.size() == 1) return Shape(count, all.front());
  if (all.size() != count)
    fail("operand {} has {} elements, for {} spatial axes", index, all.size(), count);
  return all;
}

int64_t Call::integer(size_t index, std::optional<int64_t> otherwise) const {
  return otherwise && !given(index) ? *otherwise : dim(index).value();
}

Axes Call::integers(size_t index) const {
  Axes all;
  for (const Dim& element : dims(index)) all.push_back(element.value());
  return all;
}

bool Call::flag(size_t index, bool otherwise) const {
  return given(index) ? integer(index) != 0 : otherwise;
}

double Call::real(size_t index, std::optional<double> otherwise) const {
  if (otherwise && !given(index)) return *otherwise;
  auto values = constantReals(tensor(index));
  if (!values || values->size() != 1) fail("operand {} must be a constant number", index);
  return values->front();
}

std::vector<double> Call::reals(size_t index) const {
  std::vector<double> all;
  if (!given(index)) return all;
  for (const Tensor element : optionalTensors(index)) {
    auto values = element ? constantReals(element) : std::nullopt;
    if (!values || values->size() != 1) fail("operand {} must be a list of constants", index);
    all.push_back(values->front());
  }
  return all;
}

std::string Call::text(size_t index, std::string_view otherwise) const {
  if (!given(index)) return std::string(otherwise);
  const Value value = node.value(index);
  if (const auto* held = value.as<std::string>()) return *held;
  fail("operand {} must be a string", index);
}

size_t Call::choice(size_t index, ArrayRef<std::string_view> words) const {
  const std::string word = text(index, words.front());
  const auto* found = llvm::find(words, word);
  if (found == words.end()) fail("'{}' must be one of: {}", word, fmt::join(words, ", "));
  return found - words.begin();
}

ElementType Call::commonType(ArrayRef<size_t> indices) const {
  std::optional<ElementType> ofArrays, ofScalars, ofNumbers;
  for (const size_t index : indices) {
    const Tensor x = tensor(index);
    auto& group = isNumber(index) ? ofNumbers : x.rank() == 0 ? ofScalars : ofArrays;
    group = promote(group.value_or(x.type()), x.type());
  }
  // Beside a tensor, a Python float has the default type.
  if (ofNumbers && isFloat(*ofNumbers) && (ofArrays || ofScalars)) ofNumbers = ElementType::F32;
  return outrank(ofArrays, outrank(ofScalars, ofNumbers)).value_or(ElementType::Bool);
}

void Call::refuseUseOfResultsFrom(size_t first) const {
  for (size_t index = first; index < node.resultCount(); ++index)
    for (mlir::Operation* user : node.op()->getResult(index).getUsers())
      if (user->getName().getStringRef() != "torch.bind_symbolic_shape")
        fail("its result {} is for the backward pass, and cannot be used", index);
}

void Call::refuseDropout(size_t chanceAt, bool isTraining) const {
  if (isTraining && real(chanceAt, 0) != 0)
    fail("dropout while training is not supported: call eval() on the model before exporting it");
}

bool Call::hasStrictShapes() const {
  for (mlir::Operation* scope = node.op(); scope; scope = scope->getParentOp())
    if (scope->hasAttr("torch.assume_strict_symbolic_shapes")) return true;
  return false;
}

Shape Call::alignedShape(ArrayRef<ArrayRef<Dim>> shapes) const {
  Shape result;
  for (const ArrayRef<Dim> shape : shapes) {
    if (result.size() < shape.size())
      result.insert(result.begin(), shape.size() - result.size(), Dim(1));
    for (auto [size, own] : llvm::zip(llvm::reverse(result), llvm::reverse(shape))) {
      const bool isStretched = size == 1 || own == 1 || !hasStrictShapes();
      size = isStretched ? broadcastSize(builder, size, own)
                         : builder.requireEqual(size, own, "broadcast sizes");
    }
  }
  return result;
}

std::vector<Shape> Call::batchedShapes(ArrayRef<Tensor> tensors, size_t own) const {
  const Shape batch = alignedShape(
      llvm::map_to_vector(tensors, [&](Tensor x) { return x.shape().drop_back(own); }));
  std::vector<Shape> shapes(tensors.size(), batch);
  for (auto [shape, x] : llvm::zip(shapes, tensors))
    llvm::append_range(shape, x.shape().take_back(own));
  return shapes;
}

Tensor Call::renamed(Tensor x, ArrayRef<Dim> shape) const {
  if (x.shape().size() > shape.size() || !hasStrictShapes()) return x;
  Shape names(shape.take_back(x.shape().size()));
  for (auto [size, own] : llvm::zip(names, x.shape()))
    if (own == 1) size = 1;
  return assumeShape(x, names, "broadcast sizes");
}

Tensors Call::aligned(ArrayRef<Tensor> tensors) const {
  const Shape shape =
      alignedShape(llvm::map_to_vector(tensors, [](Tensor x) { return x.shape(); }));
  return llvm::map_to_vector<2>(tensors, [&](Tensor x) { return renamed(x, shape); });
}

Tensor Call::broadcast(Tensor x, ArrayRef<Dim> shape) const {
  return broadcastTo(renamed(x, shape), shape);
}

Tensor Call::pointwise(ArrayRef<size_t> indices, Formula formula, UnroundedFrom unrounded) const {
  const ElementType result = resultType();
  // Where integers give integers, a float among the parameters is truncated and promotes nothing.
  const bool staysWhole = isInteger(result) && isInteger(tensor(indices[0]).type());
  const ElementType common = staysWhole ? result : promote(commonType(indices), result);
  const ElementType work = computeType(common);
  // Constants become literals, so that x ** 2 and x * 1 are seen for what they are.
  llvm::SmallVector<std::optional<Number>> literals;
  Tensors arrays;
  for (const size_t index : indices) {
    const Value value = node.value(index);
    const Dim* integer = value.as<Dim>();
    std::optional<Number>& literal = literals.emplace_back();
    if (integer && integer->isConstant()) {
      literal = integer->value();
    } else if (!integer && isNumber(index) && isFloat(tensor(index).type())) {
      if (auto reals = constantReals(tensor(index))) literal = reals->front();
    }
    if (!literal) arrays.push_back(tensor(index));
  }
  if (arrays.empty()) arrays.push_back(builder.full({}, work, 0));
  return mapAll(aligned(arrays), [&](ArrayRef<Scalar> elements) {
    Scalars inputs;
    for (auto [index, literal] : llvm::zip(indices, literals)) {
      const Scalar input = literal ? builder.literal(work, *literal) : elements.consume_front();
      const bool isKept = index >= unrounded.index && (literal || tensor(index).count() == 1);
      inputs.push_back(cast(convert(input, isKept ? work : common), work));
    }
    return cast(formula(inputs), result);
  });
}

}  // namespace ingot::torch_import
