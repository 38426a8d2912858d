// The two matmuls that flash attention does for each block of keys, and the arithmetic between
// them.
#pragma once

#include "compiler/codegen/gpu/tile_points.h"

namespace ingot::gpu {

/// All threads of the workgroup call each of these together.
class KeyBlocks {
 public:
  virtual ~KeyBlocks() = default;

  using Step = function_ref<Values(const Columns& keys, ArrayRef<Value> state)>;
  /// Goes through the blocks from `begin` to `end`.
  virtual Values loop(Value begin, Value end, const Values& state, Step step) = 0;

  /// Of the scores, and of their weights.
  virtual ThreadLayout layout() = 0;
  /// The sums of the queries' products with the keys.
  virtual Values products(const Columns& keys) = 0;
  /// Max or Add of two floats.
  virtual Value combine(Primitive primitive, Value a, Value b);
  /// Folds a float for each of a thread's rows with those of the others in the row. All get it.
  virtual Values reduceAcross(Primitive primitive, ArrayRef<Value> values);
  /// See softmaxWeight. `largest` has one for each row.
  virtual Values weigh(ArrayRef<Value> scores, ArrayRef<Value> largest) = 0;
  /// Adds the weights' products with the values.
  virtual Values addValues(const Columns& keys, ArrayRef<Value> weights, const Values& sums) = 0;
  /// The result's points for this thread, and those sums in their order.
  virtual std::pair<ThreadLayout, Values> finish(ArrayRef<Value> sums) = 0;

 protected:
  KeyBlocks(TilePoints& points, const TiledForm& form);
  Columns keysOf(Value block);

  TilePoints& points_;
  ShaderBuilder& code_;
  Indexing& indexing_;
  const TiledForm& form_;
  const int64_t keys_;
};

std::unique_ptr<KeyBlocks> keyBlocksOf(TilePoints& points, const TiledForm& form);

}  // namespace ingot::gpu
