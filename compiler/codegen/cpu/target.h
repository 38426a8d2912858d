// The CPU that code is generated for, and the table of instruction sets.
#pragma once

#include <array>
#include <string>
#include <vector>

#include <llvm/ADT/SmallVector.h>

#include "compiler/ir/primitive.h"
#include "compiler/pipeline.h"

namespace llvm {
class Target;
}

namespace ingot::cpu {

/// What a core's own cache can be trusted to keep while other data streams through it.
inline constexpr int64_t kResidentBytes = 384 << 10;

struct Isa {
  /// The feature that selects it.
  std::string_view feature;
  int64_t vectorBytes;
  /// Whether loads and stores can skip lanes. Otherwise the end of a row is done by scalars.
  bool hasMasks;
  /// The most rows of a contraction's tile that is 1, 2, ... vectors wide. The sums, one row of
  /// weights and a broadcast element fill the registers.
  std::vector<int64_t> tileRows;
  /// Rows by vectors, for a contraction whose operands both move along the vectors.
  std::array<int64_t, 2> depthwiseTile;
};

/// Features are written as LLVM does, and the empty one is always there.
struct Architecture {
  /// The code calls no system, so this one serves for all whose calling convention is the same.
  std::string triple;
  /// What `generic` means, and the features that all code uses.
  std::string plainCpu, baseline;
  /// Used when compiling on another architecture with no CPU named.
  std::string assumed;
  std::string abi;
  /// The optional features that code may use.
  std::vector<std::string> features;
  /// The best first.
  std::vector<Isa> isas;
  std::vector<std::pair<Primitive, std::string_view>> dots;

  std::string name() const { return triple.substr(0, triple.find('-')); }
};

struct Target {
  const Architecture* architecture;
  std::string cpu;
  /// Of those in format/cpu_abi.h.
  std::vector<std::string> features;
  const Isa* isa;
  /// The Dot primitives that it has instructions for.
  llvm::SmallVector<Primitive, 3> dots;
  /// Whether even the accesses that are proved to be in bounds are tested.
  bool checked;
  /// As in CompileOptions.
  bool sanitize;
  uint64_t scheduleSeed;

  bool has(std::string_view feature) const;
  /// Whether it has an instruction that multiplies and adds floats with one rounding.
  bool fusesMulAdd() const;
  /// The f32 products that one multiplier makes in a cycle.
  int64_t multiplierLanes() const;
  /// Whether its prefetcher gains from many short streams. AMD's loses up to half its speed.
  bool wantsManyStreams() const;
  bool is(std::string_view name) const { return architecture->name() == name; }
  const llvm::Target& backEnd() const;
};

/// Fails for a triple, CPU or feature that is unknown.
Target chooseTarget(const CompileOptions& options);

}  // namespace ingot::cpu
