// The scalers and encoders of `ai.onnx.ml`, and ZipMap.
#include "compiler/builder/indexing.h"
#include "compiler/builder/norms.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/scores.h"
#include "compiler/import/onnx/strings.h"

namespace ingot::onnx {
namespace {

Tensor asReals(Tensor x) { return cast(x, x.type() == F64 ? F64 : F32); }

Values scale(Node& node) {
  Tensor x = asReals(node.input(0));
  if (node.has("offset")) x = x - vectorOf(node.builder, node.reals("offset"), x.type());
  if (node.has("scale")) x = x * vectorOf(node.builder, node.reals("scale"), x.type());
  return cast(x, F32);
}

Values normalizeRows(Node& node) {
  const Tensor x = asReals(node.input(0));
  const size_t kind = node.choice("norm", {"MAX", "L1", "L2"});
  const Tensor norms = kind == 0 ? reduce(x, Reduction::Max, {-1}, true)
                                 : vectorNorm(x, static_cast<double>(kind), {-1}, true);
  return cast(
      map(x, norms,
          [](Scalar value, Scalar norm) { return select(eq(norm, 0), value, value / norm); }),
      F32);
}

Values impute(Node& node) {
  const Tensor x = node.input(0);
  const std::vector<double> reals = node.reals("imputed_value_floats");
  const std::vector<int64_t> integers = node.integers("imputed_value_int64s");
  const double real = node.real("replaced_value_float", 0);
  const int64_t integer = node.integer("replaced_value_int64", 0);
  const Tensor fill = isFloat(x.type()) ? vectorOf(node.builder, reals, x.type())
                                        : cast(node.builder.integers(integers), x.type());
  return map(x, fill, [&](Scalar value, Scalar other) {
    if (!isFloat(x.type())) return select(eq(value, integer), other, value);
    return select(std::isnan(real) ? isNaN(value) : eq(value, real), other, value);
  });
}

Values vectorize(Node& node) {
  const std::vector<int64_t> widths = node.integers("inputdimensions");
  if (widths.size() != node.inputs.size()) fail("`inputdimensions` needs a size for each input");
  Tensors pieces;
  for (auto [x, width] : llvm::zip(node.inputsFrom(0), widths)) {
    x = x.rank() < 2 ? reshape(x, {1, x.count()}) : flatten(x, 1, x.rank());
    pieces.push_back(pad(cast(x, F32), {{}, {0, width - x.dim(1)}}, node.builder.full({}, F32, 0)));
  }
  return concat(pieces, 1);
}

/// For each element, its last position among the constant `keys`, or else their number. NaN is
/// equal to itself.
Tensor positionsAmong(Tensor x, Tensor keys) {
  Builder& builder = x.builder();
  if (isFloat(x.type()) != isFloat(keys.type())) fail("its keys are not of the input's type");
  auto ordered = [](Tensor numbers) {
    if (!isFloat(numbers.type())) return cast(numbers, I64);
    return map(asReals(numbers), [](Scalar value) {
      const Scalar plain = select(isNaN(value), NAN, select(eq(value, 0), 0, value));
      return cast(bitcast(plain, integerType(bitWidth(value.type()), true)), I64);
    });
  };
  const std::vector<int64_t> codes =
      constantIntegers(ordered(isFloat(x.type()) ? cast(keys, x.type()) : keys)).value();
  std::map<int64_t, int64_t> places;
  for (const auto [place, code] : llvm::enumerate(codes)) places[code] = int64_t(place);
  if (places.empty()) return builder.full(x.shape(), I64, 0);
  const Tensor sorted = builder.integers(llvm::to_vector(llvm::make_first_range(places)));
  const Tensor found = builder.integers(llvm::to_vector(llvm::make_second_range(places)));
  const int64_t steps = llvm::Log2_64_Ceil(places.size());
  return map(ordered(x), [&](Scalar code) {
    auto at = [&](Scalar index) { return toIndex(index, sorted.dim(0), OutOfRange::Clamp); };
    const Scalar last =
        builder.loop(steps, builder.index(0), [&](const Dim& i, ArrayRef<Scalar> low) {
          const Scalar next = low[0] + (builder.index(1) << builder.index(steps - 1 - i));
          return Scalars{select(sorted(at(next)) <= code, next, low[0])};
        })[0];
    return select(eq(sorted(at(last)), code), found(at(last)), std::ssize(codes));
  });
}

Value mapped(Node& node, const Value& keys, const Value& values, const Value& otherwise) {
  const Tensor x = node.input(0);
  if (!keys.tensor || !values.tensor || keys.tensor.count() != values.tensor.count())
    fail("it needs keys, and a value for each");
  if (keys.holdsStrings != node.inputs[0].holdsStrings)
    fail("its keys are not of the input's type");
  Value table = values;
  table.tensor = concat({reshape(values.tensor, {-1}), reshape(otherwise.tensor, {1})}, 0);
  return labelsAt(table, positionsAmong(x, reshape(keys.tensor, {-1})));
}

/// From whichever of `PREFIX_strings`, `PREFIX_int64s` and so on is there.
Value listNamed(Node& node, const std::string& prefix) {
  Builder& builder = node.builder;
  if (const std::string name = prefix + "_tensor"; node.has(name))
    return node.stringTensors.contains(name) ? asStrings(node.tensor(name)) : node.tensor(name);
  const auto ids = idsOf(node, node.texts(prefix + "_strings"));
  const auto integers = node.integers(prefix + "_int64s");
  const auto reals = node.reals(prefix + "_floats");
  if (!ids.empty()) return asStrings(builder.integers(ids));
  if (!integers.empty()) return builder.integers(integers);
  return reals.empty() ? Tensor() : vectorOf(builder, reals, F32);
}

Value defaultFor(Node& node, const Value& values) {
  Builder& builder = node.builder;
  node.ignore({"default_string", "default_int64", "default_float"});
  if (const Value given = listNamed(node, "default"); given.tensor || !values.tensor) return given;
  if (values.holdsStrings)
    return builder.integers(idsOf(node, node.text("default_string", "_Unused")));
  const ElementType type = values.tensor.type();
  return isFloat(type) ? builder.full({}, type, node.real("default_float", -0.0))
                       : builder.full({}, type, node.integer("default_int64", -1));
}

/// Between strings and integers, in the direction that the input asks for.
Values translate(Node& node, const Value& strings, const Value& integers) {
  node.input(0);
  const Value& values = node.inputs[0].holdsStrings ? integers : strings;
  return {mapped(node, node.inputs[0].holdsStrings ? strings : integers, values,
                 defaultFor(node, values))};
}

Values mapCategories(Node& node) {
  return translate(node, asStrings(node.builder.integers(idsOf(node, node.texts("cats_strings")))),
                   node.builder.integers(node.integers("cats_int64s")));
}

Values encodeLabels(Node& node) {
  if (const Value classes = listNamed(node, "classes"); classes.tensor)
    return translate(node, classes,
                     node.builder.integers(axisRange(0, classes.tensor.dim(0).value())));
  const Value values = listNamed(node, "values");
  return {mapped(node, listNamed(node, "keys"), values, defaultFor(node, values))};
}

Values encodeOneHot(Node& node) {
  const Tensor x = cast(node.input(0), I64);
  const Value categories = listNamed(node, "cats");
  if (!categories.tensor || categories.holdsStrings != node.inputs[0].holdsStrings)
    fail("its categories are not of the input's type");
  const Tensor keys = reshape(categories.tensor, {-1}), places = positionsAmong(x, keys);
  if (!node.flag("zeros", true))
    node.builder.require(
        keys.dim(0) - 1 - max(toDim(reduce(places, Reduction::Max, axisRange(0, x.rank()))), 0),
        "a value is in none of the categories");
  return map(unsqueeze(places, {-1}), node.builder.iota(keys.shape(), 0, I64),
             [](Scalar place, Scalar column) { return cast(eq(place, column), F32); });
}

Values zipMap(Node& node) {
  llvm::json::Array keys(node.integers("classlabels_int64s"));
  for (const std::string& text : node.texts("classlabels_strings"))
    keys.emplace_back(llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text));
  const Tensor x = featuresOf(node);
  Value maps = assumeShape(x, {x.dim(0), std::ssize(keys)}, "the numbers of columns and of labels");
  maps.mapKeys = std::make_shared<llvm::json::Array>(std::move(keys));
  return {maps};
}

}  // namespace

Ops featureOps() {
  return {{"ai.onnx.ml.CategoryMapper", 1, mapCategories},
          {"ai.onnx.ml.FeatureVectorizer", kVariadic, vectorize},
          {"ai.onnx.ml.Imputer", 1, impute},
          {"ai.onnx.ml.LabelEncoder", 1, encodeLabels},
          {"ai.onnx.ml.Normalizer", 1, normalizeRows},
          {"ai.onnx.ml.OneHotEncoder", 1, encodeOneHot},
          {"ai.onnx.ml.Scaler", 1, scale},
          {"ai.onnx.ml.ZipMap", 1, zipMap}};
}

}  // namespace ingot::onnx
