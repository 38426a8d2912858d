// Loads and stores of a kernel's bindings: contiguous where the position allows, and otherwise
// gathered. None touches a byte outside its binding.
#pragma once

#include "compiler/codegen/bounds.h"
#include "compiler/codegen/cpu/arithmetic.h"
#include "compiler/codegen/cpu/indexing.h"
#include "compiler/codegen/kernel.h"

namespace ingot::cpu {

/// The lanes of a vector of points. A scalar point has none.
struct Lanes {
  /// A variable that holds 0, 1, 2, ...
  Dim number = 0;
  unsigned count = 0;
  /// Null when all are in use.
  llvm::Value* mask = nullptr;
  /// It is >= 0 in those that are.
  Dim fact = 0;

  /// How many are in use, if that is known.
  std::optional<int64_t> used() const {
    return mask ? (fact + number + 1).constant() : std::optional<int64_t>(count);
  }
};

class MemoryAccess {
 public:
  /// Reads the bindings' addresses from the array at `table`. If it `permutes`, a gather first
  /// tests whether its indices lie close together.
  MemoryAccess(llvm::IRBuilder<>& ir, Indexing& indexing, Arithmetic& arithmetic,
               const codegen::Kernel& kernel, llvm::Value* table, bool checked,
               const CpuTarget& target, bool permutes);

  llvm::Value* load(unsigned binding, const Dim& position, ArrayRef<Dim> guards, uint64_t fill,
                    const Lanes& lanes);
  /// An i32 of as many neighbouring elements as fit.
  llvm::Value* loadWord(unsigned binding, const Dim& position, ArrayRef<Dim> guards, uint64_t fill,
                        const Lanes& lanes);
  /// If `bypassesCaches` is given and true, a whole and aligned vector goes straight to memory.
  void store(unsigned binding, const Dim& position, llvm::Value* value, const Lanes& lanes,
             llvm::Value* bypassesCaches = nullptr);
  /// Stores each of `values` one element further on, from a `position` whose lanes are as far apart
  /// as there are values. All lanes must be in use.
  void storeZipped(unsigned binding, const Dim& position, ArrayRef<llvm::Value*> values,
                   const Lanes& lanes);
  /// Into the second-level cache. Any position will do.
  void prefetch(unsigned binding, const Dim& position);

  const codegen::BoundsReport& bounds() const { return bounds_; }

 private:
  /// Proves the access, or else tests it where it must be. The errors for that follow the kernel's
  /// own, one for each binding.
  void keepInBounds(unsigned binding, const Dim& position, ArrayRef<Dim> guards,
                    const Lanes& lanes);
  /// The position of lane 0, when the other lanes follow it.
  std::optional<Dim> startOfRun(const Dim& position, const Lanes& lanes) const;
  /// The guards that are the same for `all` lanes, and where the others hold, if there are any.
  struct Guarded {
    ArrayRef<Dim> all;
    llvm::Value* lanes;
    uint64_t fill;
  };
  /// For lanes that lie close together in a fixed pattern, such as every third. Null for others.
  llvm::Value* loadAndShuffle(unsigned binding, const Dim& position, const Lanes& lanes,
                              const Guarded& guarded);
  llvm::Value* fillsOf(unsigned binding, uint64_t fill, int64_t count);
  /// The elements at `indices` of the `length` that lie from `start` on.
  llvm::Value* loadFromShortRow(unsigned binding, const Dim& start, int64_t length,
                                llvm::Value* indices);
  /// For one vector of indices that may fall within two vectors of elements.
  llvm::Value* loadNearby(unsigned binding, const Dim& position, const Lanes& lanes,
                          function_ref<llvm::Value*()> otherwise);
  /// An address that all lanes share, and each lane's offset from it in elements.
  std::pair<llvm::Value*, llvm::Value*> baseAndOffsets(unsigned binding, const Dim& position);
  /// Whether data choose where the lanes read, among more than CpuTarget::bytesToGather.
  bool isScatteredWidely(unsigned binding, const Dim& position, const Lanes& lanes) const;
  llvm::Value* gather(unsigned binding, const Dim& position, llvm::Value* mask, uint64_t fill,
                      bool misses);
  llvm::Value* guardedAddress(unsigned binding, const Dim& start, ArrayRef<Dim> guards,
                              uint64_t fill);
  llvm::Value* plainLoad(unsigned binding, llvm::Type* type, llvm::Value* address);
  llvm::Value* maskedLoad(unsigned binding, llvm::Value* address, llvm::Value* mask, uint64_t fill);
  void plainStore(unsigned binding, llvm::Value* vector, llvm::Value* address,
                  llvm::Value* bypassesCaches);
  llvm::Type* elementOf(unsigned binding) {
    return arithmetic_.memoryType(bindings_[binding].type);
  }
  llvm::Align alignmentOf(unsigned binding) const;

  llvm::IRBuilder<>& ir_;
  Indexing& indexing_;
  Arithmetic& arithmetic_;
  ArrayRef<codegen::Binding> bindings_;
  size_t ownErrors_;
  bool checked_;
  const CpuTarget& target_;
  bool permutes_;
  codegen::BoundsReport bounds_;
  Values bases_;
  /// Arrays of one fill value, which guarded loads are pointed at.
  llvm::DenseMap<std::pair<llvm::Constant*, int64_t>, llvm::GlobalVariable*> fills_;
};

}  // namespace ingot::cpu
