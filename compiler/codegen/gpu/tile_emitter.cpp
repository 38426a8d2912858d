// Matmuls and convolutions. The epilogue runs on the sums in registers.
#include "compiler/codegen/gpu/emitters.h"
#include "compiler/codegen/gpu/staging.h"
#include "compiler/codegen/gpu/tensor_cores.h"

namespace ingot::gpu {

void emitTile(BodyEmitter& body, const TiledForm& form, const Tile& tile, Value task) {
  TilePoints points(body, tile, form, task);
  Stager stager(points);
  const Scratch scratch(body.code, body.indexing);
  const Columns& columns = points.ownColumns();
  auto sumBy = [&](Multiplier& multiplier) {
    return stager.sum(multiplier, stager.sourcesOf(form.outer, columns, tile.depth), scratch,
                      tile.threadRows * tile.threadColumns);
  };
  ThreadLayout layout;
  Values sums;
  if (points.unit && points.unit->isTensorCore()) {
    TensorCores cores(points, tile.columns);
    sums = cores.intoVec4s(sumBy(cores));
    layout = cores.layoutOfVec4s();
  } else {
    layout = points.interleaved(tile.columns);
    sums = sumBy(*plainMultiplier(points, scratch, layout));
  }
  std::vector<Point> own = points.of(columns, layout);
  runAround(body, statementsOf(body.kernel.body), form.outer, own, sums);
}

}  // namespace ingot::gpu
