#include "compiler/codegen/cpu/prefetcher.h"

namespace ingot::cpu {
namespace {

using codegen::Statement;

constexpr int64_t kCacheLine = 64;
/// How far ahead a tile fetches the weights that no other reads.
constexpr int64_t kLinesAhead = 32;
/// If the number of row tiles is dynamic, so many or more fetch the whole of the next panel.
constexpr int64_t kFewestSharers = 4;
/// A transpose of fewer lines finds them in a core's own cache.
constexpr int64_t kCachedLines = 4096;

}  // namespace

/// The elements in a cache line.
int64_t Prefetcher::lineOf(const Statement& access) const {
  return static_cast<int64_t>(kCacheLine / byteSize(kernel_.bindings[access.binding].type));
}

void Prefetcher::fetchNextPanel(const Statement& load, Indices axes, const Place& place) {
  const int64_t width = schedule_.vectors * schedule_.lanes, line = lineOf(load);
  Dim& column = axes[*schedule_.columnAxis];
  const Dim here = load.dim.at(axes);
  if (grid_.tilesPerGroup == 1) {
    for (int64_t done = 0; done < width; done += line)
      memory_.prefetch(load.binding, here + kLinesAhead * line + done);
    return;
  }
  std::fill(axes.begin() + kernel_.domain.size(), axes.end(), 0);
  const Dim panel = load.dim.at(axes), step = floorDiv(here - panel, width);
  column += width;
  const Dim size = load.dim.at(axes) - panel;
  Dim pace = ceilDiv(width, max(grid_.tilesPerGroup, 1));
  if (!pace.isConstant()) pace = min(pace, line);
  // Steps that are written out fetch at fixed distances, which need no registers. One that stays
  // within a line of the last need not fetch.
  const int64_t most = pace.constant().value_or(llvm::divideCeil(width, kFewestSharers));
  if (place.nth % std::max<int64_t>(line / most, 1) != 0) return;
  const Dim earlier = place.tileInGroup * floorDiv(size, width) + step - place.nth;
  for (int64_t done = 0; done < pace.constant().value_or(1); done += line)
    memory_.prefetch(load.binding, panel + size + earlier * pace + place.nth * most + done);
}

void Prefetcher::fetchLaterSquare(const Point& corner, const Strip& strip) {
  const unsigned row = schedule_.rowAxes[0], column = *schedule_.columnAxis;
  for (const Statement& access : kernel_.body.statements) {
    if (!access.isAccess() || !access.dependsOn(row) || !access.dependsOn(column) ||
        provablyLess(kernel_.bindings[access.binding].count, kCachedLines * lineOf(access)))
      continue;
    // Each line serves several squares, which share the fetching.
    const int64_t line = lineOf(access), sharers = std::max<int64_t>(line / schedule_.lanes, 1);
    const bool isTurned =
        access.kind == Statement::Kind::Load && access.results[0] == schedule_.transposed;
    const Dim turn =
        mod(floorDiv(isTurned ? corner.axes[row] : strip.first, schedule_.lanes), sharers);
    for (int64_t i = 0; i < schedule_.lanes; i += sharers) {
      Indices axes = corner.axes;
      axes[row] += isTurned ? Dim(line) : schedule_.lanes + i + turn;
      axes[column] = strip.first + (isTurned ? i + turn : 0);
      memory_.prefetch(access.binding, recombine(access.dim.at(axes)));
    }
  }
}

void Prefetcher::fetchTile(const Tile& rows, ArrayRef<Strip> strips) {
  if (schedule_.transposed) fetchLaterSquare(rows[0], strips[0]);
  for (const size_t number : schedule_.fetchedEarly) {
    const Statement& access = kernel_.body.statements[number];
    const auto stripsInLine = std::max<size_t>(lineOf(access) / schedule_.lanes, 1);
    for (const Point& row : rows)
      for (size_t i = 0; i < strips.size(); i += stripsInLine) {
        Indices axes = row.axes;
        axes[*schedule_.columnAxis] = strips[i].first;
        memory_.prefetch(access.binding, recombine(access.dim.at(axes)));
      }
  }
}

}  // namespace ingot::cpu
