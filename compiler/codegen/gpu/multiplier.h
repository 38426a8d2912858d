// The ways in which a tile multiplies the factors in its workgroup memory.
#pragma once

#include "compiler/codegen/gpu/tile_points.h"

namespace ingot::gpu {

/// Workgroup memory of vec4s. Copies name the same memory.
class Scratch {
 public:
  Scratch(ShaderBuilder& code, Indexing& indexing)
      : code(code),
        indexing(indexing),
        number_(code.declare({.kind = Memory::Kind::Workgroup, .writable = true, .vec4s = true})) {}

  uint32_t number() const { return number_; }
  int64_t size() const { return code.memory(number_).words / kVec4; }
  void reserve(int64_t vec4s) const {
    code.memory(number_).words = std::max(vec4s, size()) * kVec4;
  }
  Value load(Value index) const { return code.load(number_, Type::Vec4, index); }
  void store(Value index, ArrayRef<Value> words) const {
    code.write(Op::Store, number_, index, code.compute(Op::Join, Type::Vec4, words));
  }

  ShaderBuilder& code;
  Indexing& indexing;

 private:
  uint32_t number_;
};

/// A panel, from the vec4 `first` on.
struct Staged {
  Scratch memory;
  Dim first;
  Panel panel;

  /// The index in the memory.
  Value place(const Dim& line, const Dim& vec4) const;
};

/// All threads of the workgroup call each of these together.
class Multiplier {
 public:
  virtual ~Multiplier() = default;

  /// The accumulators, from the thread's sums so far. For opaque fragments those must be zeros.
  virtual Values start(ArrayRef<Value> sums) = 0;
  /// Adds the products of one step's terms.
  virtual Values step(ArrayRef<Value> accumulators, const Staged& rows, const Staged& columns) = 0;
  /// Whether a step may still be reading its factors while the next one starts.
  virtual bool lagsBehind() const { return false; }
  /// The thread's sums. It may use the scratch memory, and leaves it free.
  virtual Values finish(ArrayRef<Value> accumulators) = 0;
};

/// By FMAs or opaque fragments, for sums in an interleaved layout. tensor_cores.h has the third
/// way.
std::unique_ptr<Multiplier> plainMultiplier(const TilePoints& points, const Scratch& scratch,
                                            const ThreadLayout& layout);

}  // namespace ingot::gpu
