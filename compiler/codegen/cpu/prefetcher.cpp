#include "compiler/codegen/cpu/prefetcher.h"

#include "compiler/codegen/cpu/cost_model.h"

namespace ingot::cpu {
namespace {

using codegen::Statement;

constexpr int64_t kCacheLine = 64;
/// How far ahead a tile fetches what no other reads.
constexpr int64_t kLinesAhead = 32;
/// If the number of row tiles is dynamic, so many or more fetch the whole of the next panel.
constexpr int64_t kFewestSharers = 4;
/// A transpose of fewer lines finds them in a core's own cache.
constexpr int64_t kCachedLines = 4096;

/// Neighbouring lines that a tile must reach into, and the longest stride of a window.
constexpr int64_t kFewestLines = 8, kLongestStride = 2;
/// In bytes. The lines that a run so long shares with others are too few to matter.
constexpr double kLongRun = 64 * kCacheLine;
/// In terms. Most of what a reduction so long fetches ahead lies in its own run.
constexpr double kLongReduction = 4096;
/// Of CpuTarget::bytesToBypassCaches. A smaller result may stay in the cache for its reader.
constexpr double kUncachedShare = 0.4;

unsigned innermostRowAxis(const Schedule& s) {
  return (s.rowAxes.empty() ? s.batchAxes : s.rowAxes).back();
}

codegen::Statements accessesOf(const codegen::Kernel& kernel, unsigned binding) {
  codegen::Statements accesses;
  codegen::forEachStatement(kernel.body, [&](const Statement& s) {
    if (s.isAccess() && s.binding == binding) accesses.push_back(&s);
  });
  return accesses;
}

/// The lines along the columns that an access moves by from one row to the next, or 0.
int64_t linesInRow(const codegen::Kernel& kernel, const Schedule& s, const Statement& access) {
  if (strideOf(access.dim, kernel.axes[*s.columnAxis]) != Dim(1)) return 0;
  const Dim pitch = strideOf(access.dim, kernel.axes[innermostRowAxis(s)]).value_or(0);
  return floorDiv(pitch, max(kernel.domain[*s.columnAxis], 1)).constant().value_or(0);
}

/// Whether a load goes through its tensor in order, from one run of `loop` to the next too.
bool goesThrough(const codegen::Kernel& kernel, const Statement& loop, const Statement& load) {
  auto follows = [&](const Dim& axis) { return strideOf(load.dim, axis) == loop.dim; };
  return strideOf(load.dim, kernel.axes[loop.axis]) == Dim(1) &&
         (estimate(loop.dim) >= kLongReduction ||
          llvm::any_of(ArrayRef(kernel.axes).take_front(kernel.domain.size()), follows));
}

}  // namespace

llvm::SmallVector<unsigned> streamsToFetch(const codegen::Kernel& kernel, const Schedule& schedule,
                                           const CpuTarget& target) {
  const ArrayRef<Statement> all = kernel.body.statements;
  const unsigned column = *schedule.columnAxis;
  if (target.keepsUpWithSweeps ||
      estimate(kernel.domain[column]) < static_cast<double>(target.residentBytes) ||
      llvm::any_of(all,
                   [](auto& s) { return !s.blocks.empty() || s.kind == Statement::Kind::Let; }))
    return {};
  llvm::SmallVector<unsigned> chosen;
  for (auto [i, s] : llvm::enumerate(all))
    if (s.isAccess() && strideOf(s.dim, kernel.axes[column]) == Dim(1)) chosen.push_back(i);
  return chosen;
}

std::map<unsigned, int64_t> loopsToFetchIn(const codegen::Kernel& kernel, const Schedule& schedule,
                                           const CpuTarget& target) {
  if (schedule.dotLoop) return {};
  codegen::Statements loops, quick;
  auto isSlow = [](const Statement& s) { return isTranscendental(s.primitive); };
  for (const Statement& s : kernel.body.statements)
    if (s.kind == Statement::Kind::Loop && schedule.vectorLoops.contains(s.axis))
      (llvm::any_of(s.blocks[0].statements, isSlow) ? loops : quick).push_back(&s);
  if (!target.keepsUpWithSweeps) llvm::append_range(loops, quick);
  std::map<unsigned, int64_t> chosen;
  for (const Statement& loop : llvm::make_pointee_range(loops)) {
    for (const Statement& load : loop.blocks[0].statements) {
      if (load.kind != Statement::Kind::Load) continue;
      const codegen::Binding& binding = kernel.bindings[load.binding];
      if (!binding.isScratch && goesThrough(kernel, loop, load) &&
          estimate(binding.count * byteSize(binding.type)) >
              static_cast<double>(2 * target.residentBytes) &&
          !llvm::is_contained(llvm::make_second_range(chosen), load.binding))
        chosen.try_emplace(loop.axis, load.binding);
    }
  }
  return chosen;
}

llvm::SmallVector<unsigned> bindingsToFetchByRows(const codegen::Kernel& kernel,
                                                  const Schedule& schedule,
                                                  const CpuTarget& target) {
  if (schedule.lanes == 1 || (schedule.rowAxes.empty() && schedule.batchAxes.empty())) return {};
  llvm::SmallVector<unsigned> chosen;
  for (auto [i, binding] : llvm::enumerate(kernel.bindings)) {
    const codegen::Statements accesses = accessesOf(kernel, i);
    if (accesses.empty() || !isBeyondCache(binding, target)) continue;
    const int64_t lines = linesInRow(kernel, schedule, *accesses[0]);
    // Larger rows would push out those that are in use.
    const double bytes =
        estimate(kernel.domain[*schedule.columnAxis] * lines * byteSize(binding.type));
    if (schedule.slidingWindow ? lines >= 1 && lines <= kLongestStride
                               : lines >= kFewestLines && lines <= std::ssize(accesses) + 1 &&
                                     bytes <= static_cast<double>(target.residentBytes) / 4)
      chosen.push_back(i);
  }
  return chosen;
}

llvm::SmallVector<unsigned> bindingsToLeaveUncached(const codegen::Kernel& kernel,
                                                    const Schedule& schedule,
                                                    const CpuTarget& target) {
  const auto least = static_cast<double>(target.bytesToBypassCaches);
  bool waitsForMemory = least > 0 && estimate(bytesTouched(kernel)) >= least;
  codegen::forEachStatement(kernel.body, [&](const Statement& s) {
    waitsForMemory &= s.kind != Statement::Kind::Accumulate && !isTranscendental(s.primitive);
  });
  if (!waitsForMemory || schedule.lanes == 1 || schedule.rows > 1) return {};
  const unsigned column = *schedule.columnAxis;
  llvm::SmallVector<unsigned> chosen;
  for (auto [i, binding] : llvm::enumerate(kernel.bindings)) {
    const codegen::Statements stores = accessesOf(kernel, i);
    const Dim size = byteSize(binding.type), run = kernel.domain[column] * size;
    if (binding.read || binding.isScratch || stores.size() != 1 ||
        estimate(binding.count * size) < least * kUncachedShare ||
        strideOf(stores[0]->dim, kernel.axes[column]) != Dim(1))
      continue;
    const Dim start = stores[0]->dim.at(with(kernel.axes, column, 0)) * size;
    if (estimate(run) >= kLongRun || (mod(start, kCacheLine) == 0 && mod(run, kCacheLine) == 0))
      chosen.push_back(i);
  }
  return chosen;
}

/// The elements in a cache line.
int64_t Prefetcher::lineOf(const Statement& access) const {
  return static_cast<int64_t>(kCacheLine / byteSize(kernel_.bindings[access.binding].type));
}

/// `start`, or less if `length` elements from there would pass the end of the access's tensor. A
/// page that is not mapped never enters the TLB, so each fetch from it walks the page tables.
Dim Prefetcher::within(const Statement& access, const Dim& start, const Dim& length) const {
  return min(start, kernel_.bindings[access.binding].count - length);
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
  const Dim share = floorDiv(size, width) * pace;
  const Dim start = within(load, panel + size + place.tileInGroup * share, share);
  for (int64_t done = 0; done < pace.constant().value_or(1); done += line)
    memory_.prefetch(load.binding, start + (step - place.nth) * pace + place.nth * most + done);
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
    Indices past = with(corner.axes, column, 0);
    past[row] += 2 * schedule_.rows;
    const Dim end = recombine(access.dim.at(past));
    const Dim back = isTurned ? 0 : max(end - kernel_.bindings[access.binding].count, 0);
    for (int64_t i = 0; i < (isTurned ? schedule_.lanes : schedule_.rows); i += sharers) {
      Indices axes = corner.axes;
      axes[row] += isTurned ? Dim(line) : schedule_.rows + min(i + turn, schedule_.rows - 1);
      axes[column] = strip.first + (isTurned ? i + turn : 0);
      memory_.prefetch(access.binding, recombine(access.dim.at(axes)) - back);
    }
  }
}

/// The next rows lie in one piece, of which each tile fetches its share.
void Prefetcher::fetchNextRows(unsigned binding, const Point& corner, const Strip& strip) {
  const Statement& access = *accessesOf(kernel_, binding)[0];
  const int64_t stride = linesInRow(kernel_, schedule_, access), lines = schedule_.rows * stride;
  Indices axes = corner.axes;
  axes[innermostRowAxis(schedule_)] += schedule_.rows;
  axes[*schedule_.columnAxis] = 0;
  auto fetchShare = [&] {
    const Dim start = within(access, recombine(access.dim.at(axes)),
                             lines * kernel_.domain[*schedule_.columnAxis]);
    for (int64_t done = 0; done < lines * schedule_.vectors * schedule_.lanes;
         done += lineOf(access))
      memory_.prefetch(binding, start + strip.first * lines + done);
  };
  const auto window = llvm::find_if(kernel_.body.statements,
                                    [](auto& s) { return s.kind == Statement::Kind::Loop; });
  if (!schedule_.slidingWindow || window == kernel_.body.statements.end()) return fetchShare();
  // What lies under the window's upper taps has been read for the results above.
  for (int64_t tap = 1; tap <= stride; ++tap) {
    axes[window->axis] = window->dim.at(axes) - tap;
    fetchShare();
  }
}

void Prefetcher::fetchAlong(const Statement& loop, ArrayRef<Dim> axes, int64_t elements) {
  const Statement& load = *llvm::find_if(loop.blocks[0].statements, [&](const Statement& s) {
    return s.kind == Statement::Kind::Load && s.binding == schedule_.fetchingLoops.at(loop.axis) &&
           goesThrough(kernel_, loop, s);
  });
  const int64_t line = lineOf(load);
  const Dim start = within(load, recombine(load.dim.at(axes)) + 2 * kLinesAhead * line, elements);
  for (int64_t done = 0; done < elements; done += line)
    memory_.prefetch(load.binding, start + done);
}

void Prefetcher::fetchTile(const Tile& rows, ArrayRef<Strip> strips) {
  for (const unsigned binding : schedule_.fetchedRows) fetchNextRows(binding, rows[0], strips[0]);
  if (schedule_.transposed) fetchLaterSquare(rows[0], strips[0]);
  for (const size_t number : schedule_.fetchedEarly) {
    const Statement& access = kernel_.body.statements[number];
    const auto stripsInLine = std::max<size_t>(lineOf(access) / schedule_.lanes, 1);
    const int64_t ahead = schedule_.rowAxes.empty() ? kLinesAhead * lineOf(access) : 0;
    for (const Point& row : rows)
      for (size_t i = 0; i < strips.size(); i += stripsInLine) {
        Indices axes = row.axes;
        axes[*schedule_.columnAxis] = strips[i].first;
        memory_.prefetch(access.binding, recombine(access.dim.at(axes)) + ahead);
      }
  }
}

}  // namespace ingot::cpu
