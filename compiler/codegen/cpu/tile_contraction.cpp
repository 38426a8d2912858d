#include "compiler/codegen/cpu/tile_contraction.h"

#include <random>

#include "compiler/codegen/cpu/cost_model.h"
#include "compiler/codegen/cpu/sums.h"
#include "compiler/ir/rewriting.h"

namespace ingot::cpu {
namespace {

using codegen::Factor;
using codegen::Kernel;
using codegen::Statement;
using Kind = Statement::Kind;

/// In trips. Written out, what is computed from the index alone becomes constants, which pays for a
/// longer loop.
constexpr int64_t kMostUnrolled = 7, kMostUnrolledWithIndex = 16;
/// In taps.
constexpr int64_t kWideWindow = 5, kWidestUnrolledWindow = 64;
/// Rows that are not evenly spaced each need a register for their address.
constexpr int64_t kMostScatteredRows = 8;
/// Row tiles. With fewer in all, threads share the columns too. A group is worth reading the
/// weights for if it has kLeastGroup.
constexpr double kFewRowTiles = 8;
constexpr int64_t kLeastGroup = 24;
/// Of neighbouring panels, in each step of a tile. More than this overwhelms a core's prefetcher.
constexpr int64_t kBytesAtOnce = 384;
constexpr double kPageBytes = 4096;
/// In bytes: a panel of a few terms, and as many of those as stay in the first-level cache.
constexpr double kSmallPanel = 2048, kRunOfSmallPanels = 24 << 10;
/// Independent sums that keep up with memory.
constexpr int64_t kSumsForMemory = 4;
/// The share of a tile's innermost loops that read only padding, from which testing for it pays.
constexpr double kWorthSkipping = 0.03;

class Tiler {
 public:
  Tiler(const Kernel& kernel, const codegen::Contraction& contraction, const CpuTarget& target,
        bool isStage, Schedule& schedule)
      : kernel_(kernel),
        loops_(contraction.loops),
        step_(*contraction.step),
        target_(target),
        isa_(*target.isa),
        isStage_(isStage),
        s_(schedule),
        column_(schedule.columnAxis.value()),
        weights_(&contraction.factors[0]),
        rows_(&contraction.factors[1]) {
    // The weights are the vector that the most rows can share, and of those the largest.
    auto rank = [&](const Factor* factor) {
      const Statement* load = mainLoadOf(*factor);
      return std::tuple(factor->uses[column_], reuseOf(*factor), load ? elementsOf(*load) : 0);
    };
    if (rank(rows_) > rank(weights_)) std::swap(rows_, weights_);
  }

  void run(ArrayRef<unsigned> candidates) {
    const Statement &outer = *loops_.front(), &inner = *loops_.back();
    unrollIfShort(inner, s_);
    // A block of 4-bit weights is written out whole, so that its products are added in 16 bits.
    if (isComposed() && loops_.size() > 2 && llvm::is_contained(s_.unrolledLoops, inner.axis) &&
        unpacks())
      unrollIfShort(*loops_[loops_.size() - 2], s_);
    const Statement *weights = mainLoadOf(*weights_), *rows = mainLoadOf(*rows_);
    if (!weights || !rows || !weights_->uses[column_]) return;
    for (const unsigned axis : candidates)
      if (!weights_->uses[axis]) s_.rowAxes.push_back(axis);
    if (rows_->uses[column_])
      tileDepthwise(*rows);
    else
      tileMatmul(*weights, *rows);
    llvm::erase_if(s_.batchAxes,
                   [&](unsigned axis) { return llvm::is_contained(s_.rowAxes, axis); });
    s_.spillsAccumulators = !s_.rowAxes.empty() && hasLongEpilogue(outer);
    if (!llvm::is_contained(s_.unrolledLoops, inner.axis) && shareOfPadding() >= kWorthSkipping)
      s_.skippedLoop = inner.axis;
    if (s_.slidingWindow) return;

    // Products of several instructions spill when LLVM sees more of them together.
    if (step_.primitive != Primitive::Dot2I16 && !isComposed()) s_.hotLoop = inner.axis;
    // The parts of an inner loop still read a panel in its order, as the prefetching expects.
    const Statement* split = &outer;
    if (s_.prefetched && hasOneRowTile())
      split = s_.unrolledLoops.empty() || loops_.size() == 1 ? &inner : loops_[loops_.size() - 2];
    if (s_.unrolledLoops.size() > 1) split = &outer;
    // Blocks of integers overlap without a split, which would make a row's last digits depend on
    // its tile. The next layer's rounding magnifies those.
    const bool scalesIntegers =
        isFloat(kernel_.types[split->results[0]]) && isInteger(kernel_.types[step_.results[0]]);
    if (isSum(*split) && !scalesIntegers) s_.splitLoop = split->axis;
    if (s_.hotLoop && s_.rows == 1 && !s_.prefetched) shapeGemv();
    if (s_.rows > 1) fetchEarly();
  }

 private:
  const Dim& columns() const { return kernel_.domain[column_]; }
  double elementsOf(const Statement& access) const {
    return estimate(kernel_.bindings[access.binding].count);
  }
  bool isComposed() const { return step_.primitive == Primitive::Dot4I8 && !target_.hasWholeDot4; }
  /// Whether the weights are computed from what is loaded.
  bool unpacks() const {
    const Statement* load = mainLoadOf(*weights_);
    return load && weights_->value != load->results[0];
  }
  bool shiftsFields() const {
    return llvm::any_of(weights_->statements, [](auto* s) { return s->kind == Kind::Index; });
  }
  bool hasOneRowTile() const { return estimate(Grid(kernel_, s_).rowTiles) <= 1; }

  bool isFoundByIndex(const Statement& load) const {
    return llvm::any_of(kernel_.body.statements, [&](const Statement& s) {
      return s.kind == Kind::Let && load.dim.dependsOn(kernel_.axes[s.axis]);
    });
  }

  /// Whether the weights lie in several panels along the tile's columns.
  bool isPacked() const {
    return step_.panelWidth > 0 && column_ + 1 == kernel_.domain.size() &&
           !provablyLess(columns(), step_.panelWidth + 1);
  }

  /// That of the largest tensor, where a factor has scales too, or a prologue.
  const Statement* mainLoadOf(const Factor& factor) const {
    const Statement* largest = nullptr;
    for (const Statement* s : factor.statements)
      if (s->kind == Kind::Load && (!largest || elementsOf(*s) > elementsOf(*largest))) largest = s;
    return largest;
  }

  double reuseOf(const Factor& factor) const {
    double reuse = 1;
    for (auto [axis, size] : llvm::enumerate(kernel_.domain))
      if (!factor.uses[axis]) reuse *= estimate(size);
    return reuse;
  }

  /// Of the innermost loops of all tiles, by a sample at the likely sizes.
  double shareOfPadding() const {
    constexpr int kSamples = 400;
    Indices guards = codegen::guardsAround(*loops_.back(), kernel_);
    if (guards.empty()) return 0;
    const auto sizes = llvm::map_to_vector<4>(kernel_.symbols, [](const Dim& symbol) {
      return Dim(static_cast<int64_t>(estimate(symbol)));
    });
    const Kernel likely = kernel_.withSymbols(sizes);
    if (!provablyLess(0, product(likely.domain))) return 0;
    for (Dim& guard : guards) guard = codegen::substitute(guard, kernel_.symbols, sizes);
    const Grid grid(likely, s_);
    std::minstd_rand random;
    std::vector<int64_t> at(kernel_.axes.size());
    auto holds = [&](const Dim& guard) {
      return guard.evaluate([&](const Atom& axis) { return at[axis.id]; }) >= 0;
    };
    int skipped = 0;
    for (int sample = 0; sample < kSamples; ++sample) {
      for (auto [index, axis] : llvm::zip(at, likely.axes))
        index = static_cast<int64_t>(random() % (std::max<int64_t>(rangeOf(axis).high, 0) + 1));
      const int64_t first = static_cast<int64_t>(random() % grid.rowTiles.value()) * s_.rows;
      skipped += llvm::none_of(
          llvm::seq(first, std::min(first + s_.rows, grid.rows.value())), [&](int64_t row) {
            for (auto [axis, index] : llvm::zip(s_.rowAxes, delinearize(row, grid.rowShape)))
              at[axis] = index.value();
            return llvm::all_of(guards, holds);
          });
    }
    return static_cast<double>(skipped) / kSamples;
  }

  /// Whether a math function follows `loop`, and nothing but literals comes before it.
  bool hasLongEpilogue(const Statement& loop) const {
    const ArrayRef<Statement> all = kernel_.body.statements, after(&loop + 1, all.end());
    return std::all_of(all.begin(), &loop, [](auto& s) { return s.kind == Kind::Literal; }) &&
           llvm::all_of(after, [](auto& s) { return s.blocks.empty(); }) &&
           llvm::any_of(after, [](auto& s) { return isTranscendental(s.primitive); });
  }

  /// The rows of a tile lie too far apart for a core's prefetcher.
  void fetchEarly() {
    const CostModel costs(kernel_, isa_);
    const ArrayRef<Statement> all = kernel_.body.statements;
    for (auto [i, s] :
         llvm::enumerate(all.take_until([](auto& s) { return s.kind == Kind::Let; }))) {
      if (!s.isAccess() || !s.dependsOn(s_.rowAxes.back()) || !s.dependsOn(column_) ||
          !costs.isContiguous(s, column_))
        continue;
      if (isBeyondCache(kernel_.bindings[s.binding], target_)) s_.fetchedEarly.push_back(i);
    }
  }

  /// The height up to `most` that takes the fewest cycles.
  void chooseRows(int64_t most) {
    const Dim count = Grid(kernel_, s_).rows;
    s_.rows =
        std::clamp(static_cast<int64_t>(std::min<double>(estimate(count), most)), int64_t{1}, most);
    if (!count.isConstant()) return;
    // In half cycles: the products, the loads or the latency, and then the loop's own count.
    auto time = [&](int64_t rows) {
      const int64_t latency = 2 * cost::kMultiplyLatency + s_.vectors;
      return rows == 0 ? 0 : std::max({rows * s_.vectors, rows + s_.vectors, latency}) + 1;
    };
    auto total = [&](int64_t rows) {
      return count.offset() / rows * time(rows) + time(count.offset() % rows);
    };
    for (int64_t rows = s_.rows - 1; rows >= 1; --rows)
      if (total(rows) < total(s_.rows)) s_.rows = rows;
  }

  void tileDepthwise(const Statement& image) {
    if (s_.rowAxes.size() > 1) s_.rowAxes.erase(s_.rowAxes.begin(), s_.rowAxes.end() - 1);
    const auto [rows, vectors] = isa_.depthwiseTile;
    // A wide window that moves by one tap leaves registers for the weights of one vector only.
    const Statement& window = *loops_.back();
    const std::optional<Dim> tap = strideOf(image.dim, kernel_.axes[window.axis]);
    const bool isWide = !s_.rowAxes.empty() && provablyNonNegative(window.dim - kWideWindow) &&
                        tap && strideOf(image.dim, kernel_.axes[s_.rowAxes[0]]) == tap;
    // Written out, its taps share their loads and their tests for padding.
    if (isWide && window.dim.isConstant() && window.dim.offset() <= kWidestUnrolledWindow)
      s_.unrolledLoops = {window.axis};
    s_.vectors = isWide ? 1 : vectors;
    chooseRows(isWide ? rows * vectors : rows);
    s_.slidingWindow = true;
  }

  double countBatches() const {
    return std::max(1.0, ir::estimateCount(kernel_.domain) / estimate(Grid(kernel_, s_).rows) /
                             estimate(columns()));
  }

  static double bytesOf(const codegen::Binding& binding) {
    return estimate(binding.count) * static_cast<double>(byteSize(binding.type));
  }

  /// What one batch reads.
  double bytesOf(const Statement& load) const {
    const codegen::Binding& binding = kernel_.bindings[load.binding];
    double points = 1;
    for (const unsigned axis : load.uses.set_bits())
      if (axis >= kernel_.domain.size() || axis == column_ || llvm::is_contained(s_.rowAxes, axis))
        points *= estimate(kernel_.axes[axis].asAtom()->extent());
    // A stage reads only its part, and each load may be of a whole word.
    return std::min(bytesOf(binding) / countBatches(),
                    points * static_cast<double>(std::max<size_t>(byteSize(binding.type), 4)));
  }

  /// The registers of the missing rows go to more columns.
  void widenForFewRows() {
    if (s_.rows == 1 || Grid(kernel_, s_).rows != s_.rows) return;
    const int64_t usual = std::ssize(isa_.tileRows), room = (isa_.tileRows.back() + 1) * usual;
    const auto needed = static_cast<int64_t>(estimate(ceilDiv(columns(), s_.lanes)));
    s_.vectors = std::max(s_.vectors, std::min(room / (s_.rows + 1), needed));
  }

  void tileMatmul(const Statement& weights, const Statement& activations) {
    // A tile is as wide as a panel of packed weights.
    if (isPacked() && step_.panelWidth % s_.lanes == 0)
      s_.vectors = std::min(s_.vectors, step_.panelWidth / s_.lanes);
    if (columns().isConstant())
      s_.vectors =
          std::clamp<int64_t>(llvm::divideCeil(columns().offset(), s_.lanes), 1, s_.vectors);
    // A product of several instructions needs a row's registers for what lies between them, and
    // unpacked codes need another's. So do the words and scales of fields that become floats.
    const bool isCrowded = unpacks() && (isComposed() || step_.primitive == Primitive::Dot2I16 ||
                                         (step_.primitive == Primitive::MulAdd && shiftsFields()));
    const int64_t most = isa_.tileRows[s_.vectors - 1] - (isCrowded ? 2 : isComposed());
    const std::optional<Dim> spacing = s_.rowAxes.size() == 1 && activations.guards.empty()
                                           ? strideOf(activations.dim, kernel_.axes[s_.rowAxes[0]])
                                           : std::nullopt;
    chooseRows(spacing && spacing->isConstant() ? most : std::min(most, kMostScatteredRows));
    if (!isPacked() && !unpacks() && step_.primitive == Primitive::MulAdd) widenForFewRows();

    const Grid grid(kernel_, s_);
    const double batches = countBatches(), rowTiles = estimate(grid.rowTiles);
    const auto resident = static_cast<double>(target_.residentBytes);
    // An operand that is found by an index, as a page of a KV cache, starts anywhere.
    if (hasOneRowTile() && isFoundByIndex(weights)) {
      s_.prefetched = weights.results[0];
      s_.tilesPerGroup = 1;
      return;
    }
    // Weights that stay in the cache are gone through for each row. Others, such as those that
    // change within a row, are read once for each group of rows that does.
    s_.groupsFirst = !s_.rowAxes.empty() && s_.rowAxes[0] == 0;
    if (bytesOf(weights) <= resident / 2 && !(s_.groupsFirst && batches > 1) &&
        (isStage_ || rowTiles * batches >= kFewRowTiles)) {
      s_.tilesPerGroup = 1;
      return;
    }
    // The groups of a convolution share the cache lines of a row, and their weights are small.
    if (s_.groupsFirst && bytesOf(weights) * batches <= resident &&
        bytesOf(activations) / estimate(grid.rows) < kPageBytes && rowTiles >= kFewRowTiles) {
      s_.tilesPerGroup = 1;
      return;
    }
    s_.tilesPerRun = 1;
    const double tileBytes = bytesOf(activations) / std::max(rowTiles, 1.0);
    s_.tilesPerGroup =
        hasOneRowTile()
            ? 1
            : std::max(kLeastGroup, static_cast<int64_t>(resident / std::max(tileBytes, 1.0)));
    // In a single group each core reads the panels that it packed, and the rows move instead.
    const double resultBytes = estimate(grid.rows * columns()) * sizeof(float);
    if (isPacked() && step_.freshPanels && batches == 1 && grid.rows.isConstant() && rowTiles > 1 &&
        rowTiles <= static_cast<double>(s_.tilesPerGroup) &&
        bytesOf(weights) > bytesOf(activations) + resultBytes)
      s_.tilesPerGroup = 0;
    // Short sums are bound by their stores, which then go along the rows for many panels.
    const double panelBytes = bytesOf(weights) / std::max(estimate(grid.columnTiles), 1.0);
    if (panelBytes <= kSmallPanel && !hasOneRowTile()) {
      s_.tilesPerRun = static_cast<int64_t>(kRunOfSmallPanels / std::max(panelBytes, 1.0));
      return;
    }
    // One tile that does nothing but load and multiply is best left to the core's prefetcher.
    if (isPacked() && (!hasOneRowTile() || unpacks())) s_.prefetched = weights.results[0];
  }

  /// A matrix-vector product waits for memory. The registers of the missing rows go to neighbouring
  /// panels, or to parts of the sum.
  void shapeGemv() {
    const int64_t streams = isa_.tileRows.back();
    const int64_t panels = ceilDiv(columns(), s_.vectors * s_.lanes).constant().value_or(1);
    const int64_t fitting = kBytesAtOnce / (s_.vectors * isa_.vectorBytes);
    const int64_t across = isPacked() && target_.wantsManyStreams
                               ? 1
                               : std::max<int64_t>(std::min({streams, panels, fitting}), 1);
    s_.vectors *= across;
    if (target_.wantsManyStreams)
      s_.streams = streams / across;
    else if (isPacked() && s_.vectors >= kSumsForMemory)
      s_.splitLoop.reset();
  }

  const Kernel& kernel_;
  const codegen::Statements& loops_;
  const Statement& step_;
  const CpuTarget& target_;
  const Isa& isa_;
  const bool isStage_;
  Schedule& s_;
  const unsigned column_;
  const Factor *weights_, *rows_;
};

}  // namespace

void unrollIfShort(const Statement& loop, Schedule& schedule) {
  const bool usesIndex =
      llvm::any_of(loop.blocks[0].statements, [](auto& s) { return s.kind == Kind::Index; });
  if (loop.dim.isConstant() &&
      loop.dim.offset() <= (usesIndex ? kMostUnrolledWithIndex : kMostUnrolled))
    schedule.unrolledLoops.push_back(loop.axis);
}

void tileDots(const Kernel& kernel, const codegen::Contraction& contraction,
              const CpuTarget& target, Schedule& schedule) {
  // Beyond this many, the addresses of rows or columns do not fit the registers.
  constexpr int64_t kLongestSide = 6;
  const auto& [a, b] = contraction.factors;
  unsigned column = kernel.domain.size() - 1;
  for (unsigned axis = 0; axis < kernel.domain.size(); ++axis)
    if (a.uses[axis] != b.uses[axis]) column = axis;
  const Factor& columns = b.uses[column] ? b : a;
  schedule.columnAxis = column;
  schedule.dotLoop = contraction.loops.front()->axis;
  for (unsigned axis = 0; axis < kernel.domain.size(); ++axis)
    if (axis != column)
      (columns.uses[axis] ? schedule.batchAxes : schedule.rowAxes).push_back(axis);

  const double rows = estimate(Grid(kernel, schedule).rows),
               width = estimate(kernel.domain[column]);
  const int64_t sums = target.isa->tileRows.back() * std::ssize(target.isa->tileRows);
  double fewestLoads = INFINITY;
  for (int64_t height = 1; height <= kLongestSide; ++height)
    for (int64_t vectors = 1; vectors <= kLongestSide; ++vectors) {
      // One side's fragments stay in registers, in the room that a matmul has for its weights.
      if (height * vectors + std::min(height, vectors) >
          sums + std::ssize(target.isa->tileRows) + 1)
        continue;
      const double loads = std::ceil(rows / static_cast<double>(height)) * width +
                           std::ceil(width / static_cast<double>(vectors)) * rows;
      if (loads < fewestLoads)
        fewestLoads = loads, schedule.rows = height, schedule.vectors = vectors;
    }
  // The smaller operand is the one that is read again.
  schedule.tilesPerGroup = rows > width ? 1 : 0;
  if (rows <= width && rows > static_cast<double>(schedule.rows)) schedule.tilesPerRun = 1;
}

void tileContraction(const Kernel& kernel, const codegen::Contraction& contraction,
                     const CpuTarget& target, ArrayRef<unsigned> candidates, bool isStage,
                     Schedule& schedule) {
  Tiler(kernel, contraction, target, isStage, schedule).run(candidates);
}

}  // namespace ingot::cpu
