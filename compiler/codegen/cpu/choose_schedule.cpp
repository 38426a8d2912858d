#include "compiler/codegen/cpu/choose_schedule.h"

#include "compiler/codegen/cpu/cost_model.h"
#include "compiler/codegen/cpu/prefetcher.h"
#include "compiler/codegen/cpu/staged.h"
#include "compiler/codegen/cpu/sums.h"
#include "compiler/codegen/cpu/tile_contraction.h"
#include "compiler/codegen/cpu/wide_rows.h"

namespace ingot::cpu {
namespace {

using codegen::Kernel;
using codegen::Statement;
using Kind = Statement::Kind;

constexpr int64_t kElementwiseVectors = 4;
/// Of each row that a scan or a scatter goes down, and that is not fetched before it is needed.
constexpr int64_t kRowPieceVectors = 16;
/// In bytes, for a longer body. Cores fetch cache lines in pairs, and threads should share none.
constexpr int64_t kLeastRowPiece = 128;
/// For a conditional loop, which is a fallback and not worth the registers of a whole tile.
constexpr int64_t kFallbackVectors = 2;
/// In statements. A loop with a longer body has no registers for several vectors. A reduction with
/// a body up to kTinyLoop is written out if it is short.
constexpr size_t kShortLoop = 16, kTinyLoop = 6;
/// Vectors go along the last axis that will do, unless another takes this share of its time.
constexpr double kClearlyCheaper = 0.8;
/// Scalar code follows the order of memory even at this cost in instructions.
constexpr double kOrderIsWorth = 1.1;
/// The squares side by side that a transpose does before it goes down to the next rows.
constexpr int64_t kTransposedRun = 16;
/// Trips of all the loops of a tile that zips its rows, which are written out.
constexpr int64_t kMostZippedTrips = 48;
/// Of a tile whose rows share their indices.
constexpr int64_t kMostGathers = 40;
/// Vectors that a row must fill, for its end to matter little where that is done lane by lane.
constexpr int64_t kLongRow = 8;
/// Of a tile whose rows are a vector or two.
constexpr int64_t kStackedRows = 4;
/// With fewer tasks, rows are cut into several.
constexpr double kManyTasks = 64;

/// Whether lanes that have left a loop can go on with it, their results being ignored.
bool isPure(const Statement& loop) {
  bool pure = true;
  for (const codegen::Block& block : loop.blocks)
    codegen::forEachStatement(block, [&](const Statement& s) {
      pure &= s.kind != Kind::Let && !s.isAccess() && s.kind != Kind::While;
    });
  return pure;
}

class Scheduler {
 public:
  Scheduler(const Kernel& kernel, const CpuTarget& target, bool isStage = false)
      : kernel_(kernel), target_(target), costs_(kernel, *target.isa), isStage_(isStage) {
    codegen::forEachStatement(kernel.body, [&](const Statement& s) { statements_.push_back(&s); });
  }

  Schedule run() {
    chooseColumns();
    if (zipShortRows() || shareIndices()) return s_;
    fillVectorsOfNarrowTypes();
    const double cost = costs_.ofPoint(s_.columnAxis, s_.lanes, &s_);
    for (const Statement* s : statements_)
      if (s->kind == Kind::Loop && isSum(*s) && kernel_.types[s->results[0]] == ElementType::F32) {
        const int64_t lanes = s_.vectorLoops.contains(s->axis) ? s_.vectorLoops[s->axis] : 1;
        if (const int64_t trips = tripsInBlock(*s, lanes)) s_.blockedLoops[s->axis] = trips;
      }
    if (!s_.columnAxis) return s_;
    if (const std::optional<codegen::Contraction> contraction = codegen::Contraction::of(kernel_);
        contraction && s_.lanes == 1 && hasTileOfDots(*contraction)) {
      tileDots(kernel_, *contraction, target_, s_);
    } else {
      for (unsigned axis = 0; axis < kernel_.domain.size(); ++axis)
        if (axis != s_.columnAxis) s_.batchAxes.push_back(axis);
    }
    if (s_.lanes > 1 && !isStage_ && sweepWideRows(kernel_, target_, s_)) return s_;
    if (s_.lanes > 1) shapeTile();
    if (const std::optional<int64_t> size = columns().constant()) {
      s_.vectors = std::clamp<int64_t>(llvm::divideCeil(*size, s_.lanes), 1, s_.vectors);
      s_.lanes = std::min<int64_t>(s_.lanes, llvm::PowerOf2Ceil(std::max<int64_t>(*size, 1)));
    }
    if (s_.lanes > 1 && s_.rowAxes.empty()) stackShortRows();
    s_.peelsEnds = s_.lanes > 1 && s_.rowAxes.empty() && isPaddedAtItsEnds();
    if (s_.lanes > 1 && s_.rowAxes.empty()) s_.fetchedEarly = streamsToFetch(kernel_, s_, target_);
    s_.fetchedRows = bindingsToFetchByRows(kernel_, s_, target_);
    s_.fetchingLoops = loopsToFetchIn(kernel_, s_, target_);
    leaveUncached();
    if (!isStage_) sizeTasks(std::max(cost, 0.01));
    return s_;
  }

 private:
  const Dim& columns() const { return kernel_.domain[*s_.columnAxis]; }

  void leaveUncached() {
    s_.uncached = bindingsToLeaveUncached(kernel_, s_, target_);
    auto isUncached = [&](unsigned binding) { return llvm::is_contained(s_.uncached, binding); };
    llvm::erase_if(s_.fetchedRows, isUncached);
    llvm::erase_if(s_.fetchedEarly,
                   [&](unsigned i) { return isUncached(kernel_.body.statements[i].binding); });
  }

  /// Whether points that differ in `axis` take the same path through the body.
  bool runsInStep(unsigned axis) const {
    return llvm::none_of(statements_, [&](const Statement* s) {
      if (s->kind == Kind::While) return !isPure(*s);
      if (s->kind != Kind::Loop) return !s->blocks.empty();
      return s->dim.dependsOn(kernel_.axes[axis]) || llvm::any_of(statements_, [&](auto* let) {
               return let->kind == Kind::Let && s->dim.dependsOn(kernel_.axes[let->axis]) &&
                      !isUniformAlong(*let, axis);
             });
    });
  }

  /// Whether a statement is known to give one scalar for all points that differ in `axis`.
  bool isUniformAlong(const Statement& s, unsigned axis) const {
    const ArrayRef<Statement> outermost = kernel_.body.statements;
    return !s.ordered && !s.dependsOn(axis) &&
           llvm::any_of(outermost, [&](const Statement& each) { return &each == &s; });
  }

  /// Whether lanes would store at indices that each has computed, which gains nothing on scalars.
  bool scattersAlong(unsigned axis) const {
    return llvm::any_of(statements_, [&](const Statement* s) {
      return s->kind == Kind::Store && costs_.hasOwnIndices(*s, axis);
    });
  }

  /// Whether padding lies within the first and last tile of a row, in a kernel of a few loads.
  bool isPaddedAtItsEnds() const {
    const int64_t width = s_.vectors * s_.lanes, size = columns().constant().value_or(0);
    if (size <= 2 * width || statements_.size() > 2 * kShortLoop) return false;
    Indices inner = kernel_.axes;
    inner[*s_.columnAxis] = Dim::axis(*s_.columnAxis, (size - 1) / width * width - width) + width;
    bool isPadded = false;
    for (const Statement* s : statements_)
      for (const Dim& guard : s->guards)
        isPadded |=
            guard.dependsOn(kernel_.axes[*s_.columnAxis]) && provablyNonNegative(guard.at(inner));
    return isPadded;
  }

  /// Or with masks at least half of one.
  bool fillsVector(const Dim& size, int64_t lanes) const {
    return estimate(size) * (target_.isa->hasMasks ? 2 : 1) >= static_cast<double>(lanes);
  }

  bool isPlainMap() const {
    return llvm::none_of(statements_, [](const Statement* s) {
      return s->kind == Kind::Let || s->kind == Kind::Accumulate || !s->blocks.empty();
    });
  }

  bool hasTileOfDots(const codegen::Contraction& contraction) const {
    return s_.vectorLoops.contains(contraction.loops.back()->axis) &&
           isSum(*contraction.loops.front()) &&
           llvm::all_of(llvm::seq<unsigned>(kernel_.domain.size()),
                        [&](unsigned axis) { return runsInStep(axis); });
  }

  int64_t usualLanes() const {
    const auto loop = llvm::find_if(
        statements_, [](auto* s) { return !s->blocks.empty() && !s->results.empty(); });
    const auto written = llvm::find_if(kernel_.bindings, std::mem_fn(&codegen::Binding::written));
    const ElementType stored = written == kernel_.bindings.end() ? ElementType::F32 : written->type;
    return target_.isa->lanes(
        realType(loop != statements_.end() ? kernel_.types[(*loop)->results[0]] : stored));
  }

  void chooseColumns() {
    if (kernel_.domain.empty()) return;
    const int64_t lanes = usualLanes();
    s_.columnAxis = kernel_.domain.size() - 1;
    double best = costs_.ofPoint(s_.columnAxis, 1);
    for (unsigned axis = kernel_.domain.size(); axis-- > 0;) {
      if (kernel_.axes[axis] == 0 || !runsInStep(axis) || scattersAlong(axis)) continue;
      const double cost = costs_.ofPoint(axis, lanes);
      if (cost >= best * (s_.lanes > 1 ? kClearlyCheaper : 1)) continue;
      best = cost;
      s_.columnAxis = axis;
      s_.lanes = lanes;
      // What lies along another axis is then transposed in squares, which beats scattering.
      if (axis + 1 == kernel_.domain.size() && isPlainMap() && fillsVector(columns(), lanes)) break;
    }
    if (s_.lanes == 1) followLargestAccess(best);
  }

  /// A last axis of a few elements would leave most lanes idle. The vectors then lie along the axis
  /// before it, and a tile has one for each of those elements, which it zips together to store.
  bool zipShortRows() {
    if (kernel_.domain.size() < 2) return false;
    const unsigned last = kernel_.domain.size() - 1;
    const int64_t lanes = usualLanes(), width = kernel_.domain[last].constant().value_or(0);
    const Dim& length = kernel_.domain[last - 1];
    if (lanes == 1 || width < 2 || width > mostShuffledVectors(lanes) || width % lanes == 0 ||
        (mod(length, lanes) != 0 && estimate(length) < static_cast<double>(kLongRow * lanes)))
      return false;
    int64_t trips = 0;
    llvm::SmallVector<unsigned> loops;
    for (const Statement& s : kernel_.body.statements) {
      if (s.kind == Kind::Store && (strideOf(s.dim, kernel_.axes[last]) != Dim(1) ||
                                    strideOf(s.dim, kernel_.axes[last - 1]) != Dim(width) ||
                                    kernel_.bindings[s.binding].read))
        return false;
      if (s.blocks.empty()) continue;
      if (s.kind != Kind::Loop || !s.dim.isConstant() || reductionsOf(s).empty()) return false;
      trips += s.dim.offset();
      loops.push_back(s.axis);
    }
    const double cost = costs_.ofZippedPoint(lanes);
    if (trips > kMostZippedTrips || codegen::Contraction::of(kernel_) ||
        cost >= costs_.ofPoint(s_.columnAxis, s_.lanes))
      return false;
    s_ = {.batchAxes = llvm::to_vector(llvm::seq(last - 1)),
          .rowAxes = {last},
          .columnAxis = last - 1,
          .rows = width,
          .lanes = lanes,
          .unrolledLoops = loops};
    if (!isStage_) sizeTasks(cost);
    return true;
  }

  /// Resizing and sampling gather along the last axis, at the same indices in many rows.
  bool shareIndices() {
    if (kernel_.domain.size() < 2) return false;
    const unsigned last = kernel_.domain.size() - 1;
    auto storesInOrder = [&](unsigned axis) {
      return llvm::all_of(statements_, [&](const Statement* s) {
        return s->kind != Kind::Store || costs_.isContiguous(*s, axis);
      });
    };
    const auto lets = llvm::filter_to_vector(
        statements_, [&](auto* s) { return s->kind == Kind::Let && s->dependsOn(last); });
    const int64_t lanes = usualLanes();
    if (lanes == 1 || lets.empty() || !fillsVector(kernel_.domain[last], lanes) ||
        !storesInOrder(last) || llvm::any_of(statements_, [](const Statement* s) {
          return !s->blocks.empty() || (s->ordered && s->kind != Kind::Store);
        }))
      return false;
    const auto gathers = llvm::count_if(
        statements_, [&](auto* s) { return s->isAccess() && costs_.hasOwnIndices(*s, last); });
    for (unsigned row = last; row-- > 0;) {
      if (llvm::any_of(lets, [&](auto* let) { return let->dependsOn(row); })) continue;
      const auto most =
          static_cast<double>(std::clamp<int64_t>(kMostGathers / (gathers + 1), 2, 8));
      const double cost = costs_.ofPoint(last, lanes);
      s_ = {.rowAxes = {row},
            .columnAxis = last,
            .rows = static_cast<int64_t>(std::clamp(estimate(kernel_.domain[row]), 1.0, most)),
            .lanes = lanes,
            .tilesPerGroup = 1,
            .groupsFirst = row + 1 < last,
            .sharesIndices = true};
      for (unsigned axis = 0; axis < last; ++axis)
        if (axis != row) s_.batchAxes.push_back(axis);
      if (!isStage_) sizeTasks(cost);
      return true;
    }
    return false;
  }

  /// A plain sweep over narrow types has no use for lanes of 32 bits, unless it computes in floats.
  void fillVectorsOfNarrowTypes() {
    auto isPlain = [&](const Statement* s) {
      if (!s->isAccess()) return s->kind == Kind::Apply || s->kind == Kind::Literal;
      const std::optional<Dim> stride = strideOf(s->dim, kernel_.axes[*s_.columnAxis]);
      return s->guards.empty() && stride && isZeroOrOne(*stride);
    };
    if (s_.lanes == 1 || !llvm::all_of(statements_, isPlain)) return;
    size_t widest = 1;
    for (const ElementType type : kernel_.types) widest = std::max(widest, byteSize(type));
    const int64_t lanes = target_.isa->vectorBytes / static_cast<int64_t>(widest);
    if (lanes > s_.lanes && estimate(columns()) >= static_cast<double>(kLongRow * lanes))
      s_.lanes = lanes;
  }

  /// Points that are done one by one go in the order that their largest operand lies in, where
  /// that takes no more instructions.
  void followLargestAccess(double cost) {
    const Statement* largest = nullptr;
    auto countOf = [&](const Statement* s) { return estimate(kernel_.bindings[s->binding].count); };
    for (const Statement* s : statements_)
      if (s->isAccess() && (!largest || countOf(s) > countOf(largest))) largest = s;
    if (!largest) return;
    auto stride = [&](unsigned axis) { return estimateStride(largest->dim, kernel_.axes[axis]); };
    for (unsigned axis = 0; axis < kernel_.domain.size(); ++axis)
      if (largest->dependsOn(axis) && stride(axis) < stride(*s_.columnAxis) &&
          costs_.ofPoint(axis, 1) <= kOrderIsWorth * cost)
        s_.columnAxis = axis;
  }

  void shapeTile() {
    const auto loop = llvm::find_if(kernel_.body.statements, [&](const Statement& s) {
      return s.kind == Kind::Loop && s.dependsOn(*s_.columnAxis) && !s.ordered;
    });
    if (loop == kernel_.body.statements.end()) {
      const double work = costs_.ofPoint(s_.columnAxis, s_.lanes) * coverage(columns(), s_.lanes);
      s_.vectors = work <= cost::kSmallBody ? kElementwiseVectors : 1;
      if (work <= cost::kSmallBody) tileTranspose();
      // A scan or a scatter goes down the rows, and should use whole cache lines of each.
      if (statements_.size() <= 4 * kShortLoop &&
          llvm::any_of(statements_, [](auto* s) { return s->kind == Kind::Loop && s->ordered; }))
        s_.vectors = statements_.size() <= kShortLoop
                         ? kRowPieceVectors
                         : std::min(kLeastRowPiece / target_.isa->vectorBytes, kElementwiseVectors);
      // One that unpacks a panel takes the fields of each word apart by constant shifts.
      for (const Statement* s : statements_)
        if (isStage_ && s->kind == Kind::Loop && s->ordered &&
            !codegen::soleLoopOf(statementsOf(s->blocks[0]))) {
          unrollIfShort(*s, s_);
          s_.vectors = kElementwiseVectors;
        }
      return;
    }
    if (loop->isConditional()) {
      s_.vectors = kFallbackVectors;
      return;
    }
    s_.vectors = std::ssize(target_.isa->tileRows);
    const std::optional<codegen::Contraction> contraction = codegen::Contraction::of(kernel_);
    if (contraction && contraction->loops[0] == &*loop) {
      const auto inStep =
          llvm::filter_to_vector(s_.batchAxes, [&](unsigned axis) { return runsInStep(axis); });
      return tileContraction(kernel_, *contraction, target_, inStep, isStage_, s_);
    }
    const Statement& inner = innermostOf(&*loop);
    const size_t size = inner.blocks[0].statements.size();
    if (size > kShortLoop) s_.vectors = 1;
    if (size <= kTinyLoop && inner.results.size() == 1) s_.vectors = kElementwiseVectors;
    for (const Statement& each : llvm::make_range(loop, kernel_.body.statements.end())) {
      if (each.kind != Kind::Loop || !each.dependsOn(*s_.columnAxis) || each.ordered) continue;
      const Statement& own = innermostOf(&each);
      if (own.blocks[0].statements.size() <= kTinyLoop && !reductionsOf(own).empty())
        unrollIfShort(own, s_);
    }
  }

  static const Statement& innermostOf(const Statement* loop) {
    const Statement* inner = codegen::soleLoopOf(statementsOf(loop->blocks[0]));
    return inner ? innermostOf(inner) : *loop;
  }

  /// A load that lies along another axis than the columns is done in squares.
  void tileTranspose() {
    if ((columns().isConstant() && !fillsVector(columns(), s_.lanes)) || !isPlainMap()) return;
    for (const Statement* load : statements_) {
      if (load->kind != Kind::Load || load->count != 1 ||
          costs_.isContiguous(*load, *s_.columnAxis) || kernel_.bindings[load->binding].written ||
          bitWidth(kernel_.types[load->results[0]]) < 8)
        continue;
      const unsigned* row = llvm::find_if(s_.batchAxes, [&](unsigned axis) {
        return strideOf(load->dim, kernel_.axes[axis]) == Dim(1);
      });
      if (row == s_.batchAxes.end()) continue;
      const int64_t rows = std::min(s_.lanes, kernel_.domain[*row].constant().value_or(s_.lanes));
      if (rows < s_.lanes && (rows == 0 || costs_.hasOwnIndices(*load, *s_.columnAxis))) continue;
      s_.rows = rows;
      s_.rowAxes = {*row};
      s_.batchAxes.erase(row);
      s_.vectors = 1;
      // A few rows that lie close together share their loads, and pick their lanes from those.
      if (s_.rows == s_.lanes || estimateStride(load->dim, kernel_.axes[*s_.columnAxis]) >
                                     static_cast<double>(mostShuffledVectors(s_.lanes)))
        s_.transposed = load->results[0];
      // A square takes only a part of each cache line, whose rest must be used while it is near.
      if (estimate(columns()) > static_cast<double>(2 * kTransposedRun * s_.lanes))
        s_.tilesPerRun = kTransposedRun;
      return;
    }
  }

  /// Finding a row takes longer than a vector or two of plain work, so a tile has several.
  void stackShortRows() {
    if (s_.batchAxes.empty() || !provablyLess(columns(), 2 * s_.lanes + 1) ||
        statements_.size() > 2 * kShortLoop || s_.hotLoop || !runsInStep(s_.batchAxes.back()) ||
        costs_.ofPoint(s_.columnAxis, s_.lanes) * coverage(columns(), s_.lanes) >
            2 * cost::kSmallBody)
      return;
    s_.rowAxes = {s_.batchAxes.pop_back_val()};
    s_.rows = std::clamp<int64_t>(Grid(kernel_, s_).rows.constant().value_or(kStackedRows), 1,
                                  kStackedRows);
    s_.tilesPerGroup = 1;
  }

  void sizeTasks(double pointCost) {
    const double tileCost = pointCost * static_cast<double>(s_.rows * s_.vectors * s_.lanes);
    const bool hasRowWork = llvm::any_of(kernel_.body.statements, [&](const Statement& s) {
      return !s.blocks.empty() && !s.dependsOn(*s_.columnAxis);
    });
    const Grid whole(kernel_, s_);
    const double rowCost = tileCost * estimate(whole.columnTiles);
    const bool fewRows = estimate(whole.tasks()) < kManyTasks;
    if (s_.tilesPerRun == 0 && !hasRowWork && fewRows &&
        (rowCost > 2 * cost::kTask || !columns().isConstant()))
      s_.tilesPerRun = static_cast<int64_t>(std::ceil(cost::kTask / tileCost));
    const double taskCost =
        s_.tilesPerRun > 0 ? tileCost * static_cast<double>(s_.tilesPerRun) : rowCost;
    s_.grain =
        std::max<int64_t>(1, static_cast<int64_t>(cost::kTask / (taskCost + cost::kTaskStart)));
  }

  const Kernel& kernel_;
  const CpuTarget& target_;
  const CostModel costs_;
  /// Whether the kernel is a stage of another, in which case one thread does all of it.
  bool isStage_;
  codegen::Statements statements_;
  Schedule s_;
};

}  // namespace

Schedule chooseSchedule(const Kernel& kernel, const CpuTarget& target) {
  Schedule staged;
  for (const Kernel& stage : stagesOf(kernel))
    staged.stages.push_back(Scheduler(stage, target, true).run());
  if (staged.stages.empty()) return Scheduler(kernel, target).run();
  llvm::append_range(staged.batchAxes, llvm::seq<unsigned>(kernel.domain.size()));
  return staged;
}

}  // namespace ingot::cpu
