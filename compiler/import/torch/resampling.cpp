// Resizing images, sampling them at given points, and torchvision's ops on boxes.
#include "compiler/builder/elementwise.h"
#include "compiler/builder/evaluate.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/resample.h"
#include "compiler/builder/special.h"
#include "compiler/import/torch/onnx_operator.h"
#include "compiler/import/torch/op_table.h"

namespace ingot::torch_import {
namespace {

/// The source pixel of each pixel along one axis. Eager mode multiplies by a rounded step, and so
/// does this, since a product just short of a whole number picks another pixel. It has two kernels,
/// which round differently. The one for small images ignores `scale` where a size stays or doubles.
Tensor nearestPixels(Tensor x, const ResizedAxis& axis, double scale, bool fromCentres,
                     const Dim& isSmall) {
  using enum ElementType;
  Builder& builder = x.builder();
  const Dim length = x.dim(axis.axis);
  return builder.generate({axis.size}, [&](ArrayRef<Dim> at) {
    auto number = [&](const Dim& dim, ElementType type) { return cast(builder.index(dim), type); };
    auto holds = [&](const Dim& condition) { return ne(builder.index(condition), 0); };
    auto step = [&](ElementType type) {
      return scale > 0 ? builder.literal(type, 1 / scale)
                       : number(length, type) / number(axis.size, type);
    };
    const ElementType type = x.type() == F64 ? F64 : F32;
    const Scalar i = number(at[0], type);
    const Scalar general = fromCentres ? mulAdd(i + 0.5, step(type), -0.5) + 0.5 : i * step(type);
    Scalar small = (number(at[0], F32) + (fromCentres ? 0.5 : 0)) * step(F32);
    if (!fromCentres)
      for (const int factor : {1, 2})
        small = select(holds(equalTo(axis.size, length * factor)), cast(i, F32) / factor, small);
    return cast(select(holds(isSmall), small, cast(general, F32)), I32);
  });
}

Tensor resizeNearest(Tensor x, ArrayRef<ResizedAxis> axes, ArrayRef<double> scales,
                     const ResizeOptions& options) {
  // Eager mode's limit on height plus width, and a factor up to which its rounding does no harm.
  constexpr int64_t kSmallImage = 128, kExactFactor = 32;
  const Dim isSmall =
      axes.size() == 2 ? lessThan(axes[0].size + axes[1].size, kSmallImage + 1) : Dim(0);
  for (auto [axis, scale] : llvm::zip(axes, scales)) {
    const bool repeats = llvm::any_of(llvm::seq_inclusive<int64_t>(1, kExactFactor), [&](auto n) {
      return axis.size == x.dim(axis.axis) * n && (scale <= 0 || scale == static_cast<double>(n));
    });
    const bool fromCentres = options.alignment == Alignment::PixelCentre;
    x = repeats ? resize(x, ResizedAxis{axis.axis, axis.size}, options)
                : take(x, nearestPixels(x, axis, scale, fromCentres, isSmall), axis.axis,
                       OutOfRange::Clamp);
  }
  return x;
}

/// Eager mode resizes 8-bit images from the last axis to the first, and rounds to 8 bits after
/// each.
Tensor resizeBytes(Tensor x, ArrayRef<ResizedAxis> axes, const ResizeOptions& options) {
  for (const ResizedAxis& axis : llvm::reverse(axes))
    x = map(resize(cast(x, ElementType::F32), axis, options),
            [](Scalar pixel) { return cast(pixel + 0.5, ElementType::U8); });
  return x;
}

/// The arguments are (x, sizes), then whether to align corners unless it is a nearest op, and then
/// the scales: as a list for the `vec` overloads, which have either those or the sizes.
Tensor upsample(Call& call, ResizeOptions options) {
  const Tensor x = call.tensorOfRank(0, 3, 5);
  const size_t spatial = x.shape().size() - 2;
  const size_t scalesAt = options.interpolation == Interpolation::Nearest ? 2 : 3;
  if (scalesAt == 3 && call.flag(2)) options.alignment = Alignment::Corners;
  const std::vector<double> listed =
      call.isList(scalesAt) ? call.reals(scalesAt) : std::vector<double>();
  if (call.isList(scalesAt) && listed.size() != spatial)
    fail("there must be one scale for each spatial axis");

  std::vector<ResizedAxis> axes;
  std::vector<double> scales;
  for (size_t i = 0; i < spatial; ++i) {
    const double scale =
        scales.emplace_back(listed.empty() ? call.real(scalesAt + i, 0) : listed[i]);
    ResizedAxis& resized = axes.emplace_back(static_cast<int64_t>(i) + 2);
    const Dim length = x.dim(resized.axis);
    const Tensor factor = call.builder.full({}, ElementType::F64, scale);
    if (call.given(1)) {
      resized.size = call.dimsPerAxis(1, spatial)[i];
    } else if (scale == std::floor(scale) && scale < kMaxSize) {
      resized.size = length * static_cast<int64_t>(scale);
    } else {
      const Tensor size = cast(call.builder.fromDim(length), ElementType::F64) * factor;
      resized.size = toDim(cast(size, ElementType::I64), {0, kMaxSize});
    }
    if (scale <= 0 || options.alignment == Alignment::Corners) continue;
    resized.scale = factor;
    // Most kernels ignore a scale that leaves the size as it is.
    const bool heedsScale = options.interpolation == Interpolation::Cubic && !options.antialias &&
                            x.type() != ElementType::U8;
    if (!heedsScale && scale != std::floor(scale)) {
      const Tensor stays = call.builder.fromDim(equalTo(resized.size, length));
      resized.scale = where(cast(stays, ElementType::Bool), 1, factor);
    }
  }
  if (options.interpolation == Interpolation::Nearest)
    return resizeNearest(x, axes, scales, options);
  return x.type() == ElementType::U8 ? resizeBytes(x, axes, options) : resize(x, axes, options);
}

template <Alignment kAlignment>
Tensor upsampleNearest(Call& call) {
  return upsample(call, {.alignment = kAlignment, .nearest = NearestPixel::Floor});
}

template <Interpolation kInterpolation>
Tensor upsampleSmooth(Call& call) {
  return upsample(call, {.interpolation = kInterpolation});
}

/// As Pillow does it.
template <Interpolation kInterpolation>
Tensor upsampleAntialiased(Call& call) {
  if (call.flag(2)) fail("antialiasing with aligned corners is not supported");
  return upsample(
      call,
      {.interpolation = kInterpolation, .cubic = -0.5, .antialias = true, .excludeOutside = true});
}

Tensor sampleGrid(Call& call) {
  constexpr std::array kInterpolations{Interpolation::Linear, Interpolation::Nearest,
                                       Interpolation::Cubic};
  const int64_t mode = call.integer(2), outside = call.integer(3);
  if (std::min(mode, outside) < 0 || std::max(mode, outside) > 2)
    fail("each mode must be 0, 1 or 2");
  return gridSample(call.tensor(0), call.tensor(1),
                    {kInterpolations.at(mode), static_cast<Outside>(outside), call.flag(4)});
}

Tensor makeGrid(Call& call) {
  const Shape sizes = call.dims(1);
  if (sizes.size() < 3) fail("the sizes must include a batch, channels and spatial axes");
  return affineGrid(call.tensor(0), ArrayRef(sizes).drop_front(2), call.flag(2));
}

/// Each box is a batch index and four coordinates.
Tensor alignRegions(Call& call) {
  const Tensor boxes = call.tensorOfRank(1, 2, 2);
  return applyOnnx(
      "RoiAlign",
      {call.tensor(0), slice(boxes, 1, 1, 4),
       cast(squeeze(slice(boxes, 1, 0, 1), 1), ElementType::I64)},
      {{"spatial_scale", call.real(2)},
       {"output_height", call.integer(3)},
       {"output_width", call.integer(4)},
       {"sampling_ratio", std::max<int64_t>(call.integer(5), 0)},
       {"coordinate_transformation_mode", call.flag(6) ? "half_pixel" : "output_half_pixel"}})[0];
}

Tensor suppressOverlaps(Call& call) {
  const Tensor scores = call.tensorOfRank(1, 1, 1);
  // Eager mode compares each overlap with the limit in f64, which rounding the limit down imitates.
  const Tensor limit = map(call.tensor(2, ElementType::F64), [&](Scalar exact) {
    const Scalar near = cast(exact, computeType(scores.type()));
    return select(cast(near, exact.type()) > exact, nextAfter(near, near.like(-1)), near);
  });
  const Tensor kept =
      applyOnnx("NonMaxSuppression", {unsqueeze(call.tensor(0), 0), unsqueeze(scores, {0, 1}),
                                      call.builder.fromDim(scores.dim(0)), limit})[0];
  return squeeze(slice(kept, 1, 2, 1), 1);
}

}  // namespace

Ops resamplingOps() {
  return {
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_nearest1d.vec "
       "upsample_nearest2d.vec "
       "upsample_nearest3d.vec",
       upsampleNearest<Alignment::Origin>},
      {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d "
       "_upsample_nearest_exact1d.vec "
       "_upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec",
       upsampleNearest<Alignment::PixelCentre>},
      {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_linear1d.vec "
       "upsample_bilinear2d.vec "
       "upsample_trilinear3d.vec",
       upsampleSmooth<Interpolation::Linear>},
      {"upsample_bicubic2d upsample_bicubic2d.vec", upsampleSmooth<Interpolation::Cubic>},
      {"_upsample_bilinear2d_aa _upsample_bilinear2d_aa.vec",
       upsampleAntialiased<Interpolation::Linear>},
      {"_upsample_bicubic2d_aa _upsample_bicubic2d_aa.vec",
       upsampleAntialiased<Interpolation::Cubic>},
      {"grid_sampler grid_sampler_2d grid_sampler_3d", sampleGrid},
      {"affine_grid_generator", makeGrid},
      {"torchvision::roi_align", alignRegions},
      {"torchvision::nms", suppressOverlaps},
  };
}

}  // namespace ingot::torch_import
