// Loads and stores of elements, as words and vec4s of the bindings.
#pragma once

#include "compiler/codegen/bounds.h"
#include "compiler/codegen/gpu/indexing.h"
#include "compiler/codegen/kernel.h"

namespace ingot::gpu {

/// Neighbours that are moved at once.
inline constexpr int64_t kVec4 = 4, kVec4Bytes = 16;

struct Element {
  Dim position;
  /// It is touched only where these are >= 0.
  Indices guards;
  /// For a store: what is stored, and whether this thread does so.
  Value value, owned;
};

/// Whether they are `count` neighbours from a multiple of that on, and are touched all or none.
bool isAlignedRun(ArrayRef<Element> elements, int64_t count);

class MemoryAccess {
 public:
  MemoryAccess(ShaderBuilder& code, Indexing& indexing, const codegen::Kernel& kernel,
               bool checked);

  Value load(unsigned binding, const Element& element, uint64_t fill);
  void store(unsigned binding, ArrayRef<Element> elements);

  /// The index is within the memory even where the vec4 is not touched.
  struct Vec4 {
    uint32_t memory;
    Value index, touched;
  };
  /// The vec4 that these are all the elements of, if they are, in a binding that is only read.
  std::optional<Vec4> wholeVec4(unsigned binding, ArrayRef<Element> elements);
  /// Fails the call with the kernel's error `number`, counted from 1.
  void failIf(Value condition, uint64_t number);

  const codegen::BoundsReport& bounds() const { return bounds_; }

 private:
  /// Whether the guards hold, and the element is within its tensor.
  Value isTouched(unsigned binding, const Element& element);
  Value loadWord(unsigned binding, const Dim& index, Value touched);
  void storeOne(unsigned binding, const Element& element, Value touched);
  void storeVec4(unsigned binding, ArrayRef<Element> elements);

  ShaderBuilder& code_;
  Indexing& indexing_;
  const codegen::Kernel& kernel_;
  bool checked_;
  uint32_t status_;
  std::vector<uint32_t> memories_;
  /// For each binding. Its stores are all of vec4s or all of words, so one statement must do them.
  std::vector<bool> storesVec4s_;
  codegen::BoundsReport bounds_;
};

}  // namespace ingot::gpu
