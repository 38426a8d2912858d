// The two ways in which a tile multiplies the factors in its workgroup memory.
#pragma once

#include "compiler/codegen/gpu/memory_access.h"
#include "compiler/codegen/gpu/tile.h"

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
  Value load(const Dim& index) const {
    return code.load(number_, Type::Vec4, indexing.wrapped(index));
  }
  void store(const Dim& index, ArrayRef<Value> words) const {
    code.write(Op::Store, number_, indexing.wrapped(index),
               code.compute(Op::Join, Type::Vec4, words));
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
};

/// Which sums of a block a thread ends up with.
struct ThreadLayout {
  Tile tile;
  int64_t columns;
  /// So many of a thread's vec4s lie side by side.
  int64_t neighbours;
  /// The thread's number, and its place among the others.
  Dim thread, down, across;

  /// In each of the thread's rows.
  int64_t vec4s() const { return columns / kVec4 / tile.threadsAcross(); }
  Dim row(int64_t i) const { return down + i * tile.threadsDown(); }
  Dim vec4(int64_t j) const {
    return (across + j / neighbours * tile.threadsAcross()) * neighbours + j % neighbours;
  }
};

/// All threads of the workgroup call each of these together.
class Multiplier {
 public:
  virtual ~Multiplier() = default;

  /// The accumulators, from the thread's sums so far. For matrix units those must be zeros.
  virtual Values start(ArrayRef<Value> sums) = 0;
  /// Adds the products of one step's terms.
  virtual Values step(ArrayRef<Value> accumulators, const Staged& rows, const Staged& columns) = 0;
  /// The thread's sums. It may use the scratch memory, and leaves it free.
  virtual Values finish(ArrayRef<Value> accumulators) = 0;
};

std::unique_ptr<Multiplier> fmaMultiplier(const Scratch& scratch, const ThreadLayout& layout);
std::unique_ptr<Multiplier> matrixMultiplier(const Scratch& scratch, const ThreadLayout& layout,
                                             const MatrixUnit& unit);

}  // namespace ingot::gpu
