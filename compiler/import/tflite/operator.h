// One operator of a TFLite model, with its inputs already built.
#pragma once

#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/views.h"
// Darwin has a macro with the name of one of the ops.
#undef ARG_MAX
#include "compiler/import/tflite/schema_generated.h"

namespace ingot::tflite {

using enum ElementType;

/// A FlatBuffer's vector, which may be absent.
template <typename T>
std::vector<T> listOf(const flatbuffers::Vector<T>* vector) {
  return vector == nullptr ? std::vector<T>() : std::vector<T>(vector->begin(), vector->end());
}

/// What a tensor of the model declares. A real value is (stored - zero point) * scale.
struct Declared {
  ElementType type = F32;
  /// Empty unless it is quantized. If there are several, they lie along `axis`.
  std::vector<float> scales;
  std::vector<int64_t> zeroPoints;
  int64_t axis = 0;

  bool operator==(const Declared&) const = default;
  bool isQuantized() const { return !scales.empty(); }
  /// These two fail unless there is just one.
  double scale() const;
  int64_t zeroPoint() const;
  /// As i32, less the zero points.
  Tensor centred(Tensor stored) const;
  Tensor toReal(Tensor stored) const;
  Tensor fromReal(Tensor real) const;
};

class Operator {
 public:
  Builder& builder;
  const schema::Operator& source;
  /// Null where one is left out.
  Tensors inputs;
  std::vector<Declared> inputTypes, resultTypes;
  /// Builds one of the model's subgraphs.
  std::function<Tensors(int64_t, ArrayRef<Tensor>)> subgraph;

  bool has(size_t index) const { return index < inputs.size() && inputs[index]; }
  Tensor stored(size_t index) const;
  Tensor stored(size_t index, int64_t rank) const;
  /// Dequantized. Narrow floats become f32.
  Tensor real(size_t index) const { return typeOf(index).toReal(stored(index)); }
  /// Quantized as the first result is, for an op that only moves elements.
  Tensor moved(size_t index) const;
  Shape dims(size_t index) const { return toDims(stored(index)); }
  Axes constants(size_t index) const;
  int64_t constant(size_t index) const;

  const Declared& typeOf(size_t index) const { return stored(index), inputTypes[index]; }
  const Declared& result() const { return resultTypes.front(); }
  /// Whether the first result and so many of the first inputs are quantized to 8 bits or fewer.
  bool isOnBytes(size_t count) const;

  /// All defaults if the operator has none.
  template <typename Table>
  const Table& options(schema::Options kind) const {
    if (source.options() != nullptr && source.options_type() != kind)
      fail("its options are those of another op");
    return *static_cast<const Table*>(source.options() ? source.options() : emptyTable());
  }

 private:
  static const void* emptyTable();
};

}  // namespace ingot::tflite
