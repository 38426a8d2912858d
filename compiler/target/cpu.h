// The CPU that code is generated for, and the table of instruction sets.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "compiler/ir/primitive.h"

namespace llvm {
class Target;
}

namespace ingot {

struct CpuOptions {
  /// `host`, `generic`, or one of LLVM's CPU names.
  std::string name = "host";
  /// `host`, or changes to the CPU's features, such as `+avx2,-avx512f`.
  std::string features;
  /// Empty for this machine's.
  std::string triple;
};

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

  /// Narrower types are widened to 32 bits.
  int64_t lanes(ElementType type) const {
    return vectorBytes / std::max<int64_t>(static_cast<int64_t>(byteSize(type)), 4);
  }
};

/// Features are written as LLVM does, and the empty one is always there.
struct Architecture {
  /// The code calls no system, so this one serves for all whose calling convention is the same. It
  /// names the ELF format.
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
  /// A microcontroller has no runtime, and so no modules. Its code uses all that its core has.
  bool isBare = false;

  std::string name() const { return triple.substr(0, triple.find('-')); }
  /// As a module says it.
  std::string nameWithSystem() const {
    return triple.find("windows") == std::string::npos ? name() : name() + "-windows";
  }
};

struct CpuTarget {
  const Architecture* architecture;
  /// LLVM's name of the processor that code is tuned for.
  std::string name;
  /// Of the architecture's optional ones.
  std::vector<std::string> features;
  /// For an object file, which is in the format of its system.
  std::string objectTriple;
  std::string abi;
  const Isa* isa;
  /// The dot products that it has instructions for.
  std::vector<Primitive> dots;
  /// Whether Dot4I8 is one instruction, and not several that need registers between them.
  bool hasWholeDot4;
  /// Whether it has a Dot4I8 that saturates, which serves for small factors.
  bool hasSaturatingDot4;
  /// Whether it has an instruction that multiplies and adds floats with one rounding.
  bool fusesMulAdd;
  /// Whether a load that skips lanes takes longer than two plain ones and a shuffle.
  bool hasSlowMasks;
  /// The f32 products that one multiplier makes in a cycle.
  int64_t multiplierLanes;
  /// Whether its prefetcher gains from many short streams. AMD's loses up to half its speed.
  bool wantsManyStreams;
  /// Whether its prefetcher is so far ahead in a plain sweep that fetching by hand only slows it.
  bool keepsUpWithSweeps;
  /// The wide rows that its prefetcher follows side by side, in a reduction and in a GEMV.
  int64_t streamsOfReduction = 8, streamsOfGemv = 8;
  /// What a core's own cache can be trusted to keep while other data streams through it.
  int64_t residentBytes = 384 << 10;
  /// A loop down rows of the first size, in a tensor of the second, goes through whole rows.
  double wideRowBytes = 2048, bytesToSweep = 512 << 10;
  /// A kernel that moves this many bytes writes past the caches. Zero for never.
  int64_t bytesToBypassCaches = 0;
  /// Lanes whose data choose among this many bytes are loaded by AVX-512's gather. Zero for never.
  int64_t bytesToGather = 0;

  int64_t rowsAtOnce(bool isGemv) const { return isGemv ? streamsOfGemv : streamsOfReduction; }
  bool sweepsRows(double rowBytes, double bytes) const {
    return rowBytes >= wideRowBytes && bytes >= bytesToSweep && !architecture->isBare;
  }

  /// These two are for selecting instructions.
  bool has(std::string_view feature) const;
  bool is(std::string_view kind) const { return architecture->name() == kind; }
  const llvm::Target& backEnd() const;
};

/// Fails for a triple, CPU or feature that is unknown.
CpuTarget chooseCpu(const CpuOptions& options);

}  // namespace ingot
