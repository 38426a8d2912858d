// NVIDIA's matrix instructions. Since it is known where a sum is, it never leaves the registers: of
// each 16 rows and 8 columns, lane l has the rows l / 4 and l / 4 + 8, and the columns 2 (l % 4)
// and the next. The warps of a tile stand one below another first, as `wgmma` needs.
#pragma once

#include "compiler/codegen/gpu/multiplier.h"

namespace ingot::gpu {

/// Multiplies a block of `width` columns. Its accumulators are registers of its own.
class TensorCores final : public Multiplier {
 public:
  TensorCores(TilePoints& points, int64_t width);

  /// That of the sums.
  ThreadLayout layout() const;
  /// Neighbouring lanes exchange sums, so that each has vec4s.
  Values intoVec4s(ArrayRef<Value> sums) const;
  ThreadLayout layoutOfVec4s() const;

  Values start(ArrayRef<Value> sums) override;
  Values step(ArrayRef<Value> accumulators, const Staged& rows, const Staged& columns) override;
  bool lagsBehind() const override;
  Values finish(ArrayRef<Value> accumulators) override;

  /// A step whose first factor is in registers, as f32. For 16-bit types it lies as sums do. For
  /// TF32, a lane's two of each 8 terms are l % 4 and l % 4 + 4.
  void stepWith(ArrayRef<Value> rows, const Staged& columns);

 private:
  using Register = ShaderBuilder::Register;

  bool isWgmma() const { return unit_.kind == MatrixUnit::Kind::Wgmma; }
  int64_t fragments() const { return points_.tile.threadRows / 2; }
  Dim firstRow(int64_t fragment, const Dim& warp) const;
  /// Those of so many blocks of 8 columns, in the order of an instruction's operands.
  std::vector<Register> sumsOf(int64_t fragment, int64_t firstBlock, int64_t blocks) const;
  std::string types() const;

  Values loadMatrices(const Staged& factor, const Dim& first, int64_t term) const;
  Value describe(const Staged& factor, const Dim& first, int64_t term) const;
  /// `rowsOf` gives a fragment's operands from one term on.
  void multiply(const Staged& columns, function_ref<Values(int64_t, int64_t)> rowsOf) const;
  void multiplyByWgmma(int64_t fragment, Values operands, const Staged& columns,
                       int64_t term) const;

  TilePoints& points_;
  ShaderBuilder& code_;
  const MatrixUnit& unit_;
  /// Of a warp.
  const int64_t columns_;
  const int64_t warpsDown_;
  /// A warp's place down the tile, and its first column.
  Dim warp_, firstColumn_;
  Dim lane_;
  std::vector<Register> sums_;
};

}  // namespace ingot::gpu
