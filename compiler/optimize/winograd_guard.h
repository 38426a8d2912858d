// Decides, in each call, which 2x2 tiles of a float convolution Winograd's method may compute.
//
// Such a tile's results each depend on their own window alone. But the method multiplies every
// element of a window with every tap, and relies on the products that do not belong to cancel. So
// its rounding error follows the largest inputs, even those whose own weights are zero, and an
// infinity becomes NaN. A tile is trusted only if
//
//   |peaks| * |tap sums|  <=  limit * (sum over channels of centre * least tap)
//
// for every feature. The left side, a product of Euclidean norms over the channels, bounds the size
// of what cancels. The sum on the right is at most the sum of the sizes of any one result's terms,
// since the centre of a tile is in all four windows. It is computed as one more of the method's
// matmuls. All other tiles are summed directly.
#pragma once

#include "compiler/optimize/access.h"

namespace ingot::winograd_guard {

/// False where it is plain when compiling that most tiles would be summed twice.
bool isPromising(const Access& filter, int64_t channels);

struct TileSizes {
  /// The largest size of the 16 inputs, or NaN if one is, and the sum of those of the inner four.
  Scalar peak, centre;
};
/// Of one channel of a tile, given row by row.
TileSizes measureTile(ArrayRef<Scalar> inputs);

/// [channels, features]: what the centres are multiplied with. `taps` is [3, 3, channels,
/// features].
Tensor weighCentres(Tensor taps);

/// In a body: an i64 that is 1 if the tile is trusted, and otherwise 0. `peaks` is [tiles,
/// channels]. `sums` is [tiles, points, features], whose last point has the weighed centres.
Scalar isTrusted(Tensor peaks, Tensor sums, const Dim& tile);

}  // namespace ingot::winograd_guard
