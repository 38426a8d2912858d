#include "compiler/codegen/cpu/choose_schedule.h"

#include "compiler/codegen/cpu/cost_model.h"
#include "compiler/codegen/cpu/staged.h"
#include "compiler/codegen/cpu/sums.h"
#include "compiler/ir/rewriting.h"

namespace ingot::cpu {
namespace {

using codegen::Kernel;
using codegen::Statement;
using Kind = Statement::Kind;

/// In vector instructions. Less work than this is not worth handing to another core.
constexpr double kTaskCost = 3000;
constexpr int64_t kMaxUnrolledTrips = 7;
/// Enough statements to unpack both operands of a product.
constexpr size_t kMaxProductBody = 32;
/// A body of up to so many instructions is done for several vectors at once.
constexpr double kSmallBody = 64;
constexpr int64_t kElementwiseVectors = 4;
/// For a conditional loop, which is a fallback and not worth the registers of a whole tile.
constexpr int64_t kFallbackVectors = 2;
/// Of neighbouring panels, in each step of a tile. More than this overwhelms a core's prefetcher.
constexpr int64_t kBytesAtOnce = 384;
/// Independent sums that keep up with memory.
constexpr int64_t kSumsForMemory = 4;

/// The loop in the body of `loop`, if there is nothing else with a body of its own.
const Statement* soleLoopOf(const Statement& loop) {
  const std::vector<Statement>& body = loop.blocks[0].statements;
  auto hasBody = [](const Statement& s) { return !s.blocks.empty(); };
  const auto found = llvm::find_if(body, hasBody);
  return llvm::count_if(body, hasBody) == 1 && found->kind == Kind::Loop ? &*found : nullptr;
}

class Scheduler {
 public:
  Scheduler(const Kernel& kernel, const Target& target, bool isStage = false)
      : kernel_(kernel),
        isa_(*target.isa),
        costs_(kernel, isa_),
        isStage_(isStage),
        leastFetched_(target.scheduleSeed != 0 ? 0 : kResidentBytes / 4.0),
        wantsManyStreams_(target.wantsManyStreams()),
        composesQuads_(!target.has("avxvnni") && !target.has("avx512vnni") && !target.has("i8mm")) {
    codegen::forEachStatement(kernel.body, [&](const Statement& s) { statements_.push_back(&s); });
  }

  Schedule run() {
    chooseColumns();
    const double cost = costs_.ofPoint(s_.columnAxis, s_.lanes, &s_);
    for (const Statement* s : statements_)
      if (s->kind == Kind::Loop && isSum(*s) && kernel_.types[s->results[0]] == ElementType::F32)
        if (const int64_t trips = tripsInBlock(*s)) s_.blockedLoops[s->axis] = trips;
    if (!s_.columnAxis) return s_;
    for (unsigned axis = 0; axis < kernel_.domain.size(); ++axis)
      if (axis != s_.columnAxis) s_.batchAxes.push_back(axis);
    if (s_.lanes > 1) shapeTile();
    if (const std::optional<int64_t> size = columns().constant()) {
      s_.vectors = std::clamp<int64_t>(llvm::divideCeil(*size, s_.lanes), 1, s_.vectors);
      s_.lanes = std::min<int64_t>(s_.lanes, llvm::PowerOf2Ceil(std::max<int64_t>(*size, 1)));
    }
    if (!isStage_) sizeTasks(std::max(cost, 0.01));
    return s_;
  }

 private:
  const Dim& columns() const { return kernel_.domain[*s_.columnAxis]; }

  /// Whether points that differ in `axis` take the same path through the body.
  bool runsInStep(unsigned axis) const {
    if (llvm::any_of(kernel_.types, isComplex)) return false;
    return llvm::none_of(statements_, [&](const Statement* s) {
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

  void chooseColumns() {
    if (kernel_.domain.empty()) return;
    const auto loop = llvm::find_if(
        statements_, [](auto* s) { return !s->blocks.empty() && !s->results.empty(); });
    const ElementType stored =
        kernel_.bindings.empty() ? ElementType::F32 : kernel_.bindings[0].type;
    const int64_t lanes =
        costs_.lanesFor(loop != statements_.end() ? kernel_.types[(*loop)->results[0]] : stored);
    s_.columnAxis = kernel_.domain.size() - 1;
    double best = costs_.ofPoint(s_.columnAxis, 1);
    for (unsigned axis = kernel_.domain.size(); axis-- > 0;) {
      if (!runsInStep(axis)) continue;
      const double cost = costs_.ofPoint(axis, lanes);
      if (cost >= best * (s_.lanes > 1 ? 0.8 : 1)) continue;
      best = cost;
      s_.columnAxis = axis;
      s_.lanes = lanes;
    }
    if (s_.lanes == 1) followLargestAccess(best);
  }

  /// Points that are done one by one go in the order that their largest operand lies in, where
  /// that takes no more instructions.
  void followLargestAccess(double cost) {
    const Statement* largest = nullptr;
    auto countOf = [&](const Statement* s) { return estimate(kernel_.bindings[s->binding].count); };
    for (const Statement* s : statements_)
      if ((s->kind == Kind::Load || s->kind == Kind::Store) &&
          (!largest || countOf(s) > countOf(largest)))
        largest = s;
    if (!largest) return;
    auto stride = [&](unsigned axis) { return estimateStride(largest->dim, kernel_.axes[axis]); };
    for (unsigned axis = 0; axis < kernel_.domain.size(); ++axis)
      if (largest->dependsOn(axis) && stride(axis) < stride(*s_.columnAxis) &&
          costs_.ofPoint(axis, 1) <= 1.1 * cost)
        s_.columnAxis = axis;
  }

  void shapeTile() {
    const auto loop = llvm::find_if(kernel_.body.statements, [&](const Statement& s) {
      return s.kind == Kind::Loop && s.dependsOn(*s_.columnAxis) && !s.ordered;
    });
    const auto widest = static_cast<int64_t>(isa_.tileRows.size());
    const double work = costs_.ofPoint(s_.columnAxis, s_.lanes) * coverage(columns(), s_.lanes);
    if (loop == kernel_.body.statements.end()) {
      s_.vectors = work <= kSmallBody ? kElementwiseVectors : 1;
      if (work <= kSmallBody) tileTranspose();
      return;
    }
    if (loop->isConditional()) {
      s_.vectors = kFallbackVectors;
      return;
    }
    const Statement *inner = &*loop, *around = inner;
    while (const Statement* next = soleLoopOf(*inner)) around = std::exchange(inner, next);
    const std::vector<Statement>& body = inner->blocks[0].statements;
    const bool multiplies =
        !body.empty() && body.size() <= kMaxProductBody && body.back().kind == Kind::Apply &&
        productsIn(body.back().primitive) > 0 && llvm::all_of(body, [](const Statement& s) {
          return s.blocks.empty() && !isTranscendental(s.primitive);
        });
    const bool simple = (body.size() <= 6 || multiplies) && !reductionsOf(*inner).empty();
    s_.vectors = body.size() <= 16 || simple ? widest : 1;
    if (!simple) return;
    // Written out, what is computed from the index alone becomes constants.
    const bool usesIndex = llvm::any_of(body, [](auto& s) { return s.kind == Kind::Index; });
    if (inner->dim.isConstant() && inner->dim.offset() <= (usesIndex ? 16 : kMaxUnrolledTrips))
      s_.unrolledLoops.push_back(inner->axis);

    // The weights are the vector that the most rows can share, and of those the largest.
    const Statement *weights = nullptr, *other = nullptr;
    auto rank = [&](const Statement& load) {
      return std::pair(reuseOf(load), estimate(kernel_.bindings[load.binding].count));
    };
    codegen::forEachStatement(loop->blocks[0], [&](const Statement& load) {
      if (load.kind == Kind::Load && load.dependsOn(*s_.columnAxis) &&
          (!weights || rank(load) > rank(*weights)))
        weights = &load;
    });
    for (const Statement& load : body)
      if (load.kind == Kind::Load && &load != weights && !other) other = &load;
    if (!weights || !other) return;
    for (const unsigned axis : s_.batchAxes)
      if (!weights->dependsOn(axis) && runsInStep(axis)) s_.rowAxes.push_back(axis);
    if (other->dependsOn(*s_.columnAxis))
      tileDepthwise();
    else
      tileMatmul(*weights, *other, body.back());
    // Products of several instructions spill when LLVM sees more of them together.
    const Primitive product = body.back().primitive;
    if (!s_.slides && multiplies && product != Primitive::DotPairs &&
        !(product == Primitive::DotQuads && composesQuads_))
      s_.hotLoop = inner->axis;
    // The parts of an inner loop still read a panel in its order, as the prefetching expects.
    const Statement* split = &*loop;
    if (s_.prefetched && Grid(kernel_, s_).rowTiles == 1)
      split = s_.unrolledLoops.empty() ? inner : around;
    if (!s_.slides && isSum(*split)) s_.splitLoop = split->axis;
    if (s_.hotLoop && s_.rows == 1 && !s_.prefetched) addStreams(*weights);
    s_.parksSums = !s_.rowAxes.empty() && loop->results.size() == 1 && hasLongEpilogue(*loop);
    if (!s_.slides && s_.rows > 1) fetchEarly();
    llvm::erase_if(s_.batchAxes,
                   [&](unsigned axis) { return llvm::is_contained(s_.rowAxes, axis); });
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
    const ArrayRef<Statement> all = kernel_.body.statements;
    for (auto [i, s] :
         llvm::enumerate(all.take_until([](auto& s) { return s.kind == Kind::Let; }))) {
      if ((s.kind != Kind::Load && s.kind != Kind::Store) || !s.dependsOn(s_.rowAxes.back()) ||
          !s.dependsOn(*s_.columnAxis) || !costs_.isContiguous(s, *s_.columnAxis))
        continue;
      const codegen::Binding& binding = kernel_.bindings[s.binding];
      if (!binding.local && bytesOf(binding) > leastFetched_) s_.fetchedEarly.push_back(i);
    }
  }

  double reuseOf(const Statement& load) const {
    double reuse = 1;
    for (auto [axis, size] : llvm::enumerate(kernel_.domain))
      if (!load.dependsOn(axis)) reuse *= estimate(size);
    return reuse;
  }

  /// The height up to `most` that takes the fewest cycles. A step of a tile issues two loads and
  /// two multiplications each cycle, and cannot beat a multiplication's latency of 4.
  void chooseRows(int64_t most) {
    const Dim count = Grid(kernel_, s_).rows;
    s_.rows = most;
    if (!count.isConstant()) return;
    auto cycles = [&](int64_t rows) {
      return rows == 0 ? 0 : std::max({rows * s_.vectors, rows + s_.vectors, 8 + s_.vectors}) + 1;
    };
    auto total = [&](int64_t rows) {
      return count.offset() / rows * cycles(rows) + cycles(count.offset() % rows);
    };
    s_.rows = std::clamp<int64_t>(count.offset(), 1, most);
    for (int64_t rows = s_.rows - 1; rows >= 1; --rows)
      if (total(rows) < total(s_.rows)) s_.rows = rows;
  }

  /// A load that lies along another axis than the columns is done in squares.
  void tileTranspose() {
    auto isLong = [&](const Dim& size) { return size.constant().value_or(s_.lanes) >= s_.lanes; };
    if (!isLong(columns()) || llvm::any_of(statements_, [](const Statement* s) {
          return s->kind == Kind::Let || !s->blocks.empty();
        }))
      return;
    for (const Statement* load : statements_) {
      if (load->kind != Kind::Load || costs_.isContiguous(*load, *s_.columnAxis) ||
          kernel_.bindings[load->binding].written || bitWidth(kernel_.types[load->results[0]]) < 8)
        continue;
      const unsigned* row = llvm::find_if(s_.batchAxes, [&](unsigned axis) {
        return isLong(kernel_.domain[axis]) && strideOf(load->dim, kernel_.axes[axis]) == Dim(1);
      });
      if (row == s_.batchAxes.end()) continue;
      s_.rowAxes = {*row};
      s_.batchAxes.erase(row);
      s_.rows = s_.lanes;
      s_.vectors = 1;
      s_.transposed = load->results[0];
      return;
    }
  }

  void tileDepthwise() {
    if (s_.rowAxes.size() > 1) s_.rowAxes.erase(s_.rowAxes.begin(), s_.rowAxes.end() - 1);
    s_.vectors = isa_.depthwiseTile[1];
    chooseRows(isa_.depthwiseTile[0]);
    s_.slides = true;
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
      if (axis >= kernel_.domain.size() || axis == s_.columnAxis ||
          llvm::is_contained(s_.rowAxes, axis))
        points *= estimate(kernel_.axes[axis].asAtom()->extent());
    // A stage reads only its part, and each load may be of a whole word.
    return std::min(bytesOf(binding) / countBatches(),
                    points * static_cast<double>(std::max<size_t>(byteSize(binding.type), 4)));
  }

  void tileMatmul(const Statement& weights, const Statement& activations,
                  const Statement& product) {
    const Dim& column = kernel_.axes[*s_.columnAxis];
    // A tile is as wide as a panel of packed weights.
    for (int64_t vectors = s_.vectors; vectors > 1; --vectors) {
      const Dim panel = floorDiv(column, vectors * s_.lanes);
      if (llvm::any_of(weights.dim.terms(), [&](const Term& term) {
            return llvm::any_of(term.factors, [&](auto& factor) { return toDim(factor) == panel; });
          }))
        s_.vectors = vectors;
    }
    if (columns().isConstant())
      s_.vectors =
          std::clamp<int64_t>(llvm::divideCeil(columns().offset(), s_.lanes), 1, s_.vectors);
    int64_t most = isa_.tileRows[s_.vectors - 1];
    // Made of several instructions, it needs a row's registers for what lies between them.
    if (product.primitive == Primitive::DotQuads && composesQuads_) --most;
    // Rows that are not evenly spaced each need a register for their address.
    const bool evenlySpaced =
        s_.rowAxes.size() == 1 && activations.guards.empty() &&
        strideOf(activations.dim, kernel_.axes[s_.rowAxes[0]]).value_or(column).isConstant();
    chooseRows(evenlySpaced ? most : std::min<int64_t>(most, 8));

    const Grid grid(kernel_, s_);
    const double batches = countBatches();
    // Weights that stay in the cache are gone through for each row. Others, such as those that
    // change within a row, are read once for each group of rows that does.
    s_.groupsFirst = !s_.rowAxes.empty() && s_.rowAxes[0] == 0;
    if (bytesOf(weights) <= kResidentBytes / 2.0 && !(s_.groupsFirst && batches > 1) &&
        (isStage_ || estimate(grid.rowTiles) * batches >= 8)) {
      s_.tilesPerGroup = 1;
      return;
    }
    s_.tilesPerRun = 1;
    const double tileBytes = bytesOf(activations) / std::max(estimate(grid.rowTiles), 1.0);
    s_.tilesPerGroup =
        std::max<int64_t>(24, static_cast<int64_t>(kResidentBytes / std::max(tileBytes, 1.0)));
    // A lone tile that does nothing but load and multiply is best left to the core's prefetcher.
    const bool unpacks = !llvm::is_contained(product.inputs, weights.results[0]);
    if (!strideOf(weights.dim, column) && (grid.rowTiles != 1 || unpacks))
      s_.prefetched = weights.results[0];
  }

  /// A lone row waits for memory. The registers of the missing rows go to neighbouring panels, or
  /// to parts of the sum.
  void addStreams(const Statement& weights) {
    const int64_t streams = isa_.tileRows.back();
    const bool packed = !strideOf(weights.dim, kernel_.axes[*s_.columnAxis]);
    const int64_t panels = ceilDiv(columns(), s_.vectors * s_.lanes).constant().value_or(1);
    const int64_t fitting = kBytesAtOnce / (s_.vectors * isa_.vectorBytes);
    const int64_t across = packed && wantsManyStreams_
                               ? 1
                               : std::max<int64_t>(std::min({streams, panels, fitting}), 1);
    s_.vectors *= across;
    if (wantsManyStreams_)
      s_.streams = streams / across;
    else if (packed && s_.vectors >= kSumsForMemory)
      s_.splitLoop.reset();
  }

  void sizeTasks(double pointCost) {
    const double tileCost = pointCost * static_cast<double>(s_.rows * s_.vectors * s_.lanes);
    const bool hasRowWork = llvm::any_of(kernel_.body.statements, [&](const Statement& s) {
      return !s.blocks.empty() && !s.dependsOn(*s_.columnAxis);
    });
    const Grid whole(kernel_, s_);
    const double rowCost = tileCost * estimate(whole.columnTiles);
    const bool fewRows = estimate(whole.tasks()) < 64;
    if (s_.tilesPerRun == 0 && !hasRowWork && fewRows &&
        (rowCost > 2 * kTaskCost || !columns().isConstant()))
      s_.tilesPerRun = static_cast<int64_t>(std::ceil(kTaskCost / tileCost));
    const double taskCost =
        s_.tilesPerRun > 0 ? tileCost * static_cast<double>(s_.tilesPerRun) : rowCost;
    s_.grain = std::max<int64_t>(1, static_cast<int64_t>(kTaskCost / (taskCost + 10)));
  }

  const Kernel& kernel_;
  const Isa& isa_;
  const CostModel costs_;
  /// Then one thread does all of it.
  bool isStage_;
  /// The bytes of a tensor that is worth fetching early. The fuzzer's are all small.
  double leastFetched_;
  bool wantsManyStreams_;
  bool composesQuads_;
  std::vector<const Statement*> statements_;
  Schedule s_;
};

}  // namespace

Schedule chooseSchedule(const Kernel& kernel, const Target& target) {
  Schedule staged;
  for (const Kernel& stage : stagesOf(kernel))
    staged.stages.push_back(Scheduler(stage, target, true).run());
  if (staged.stages.empty()) return Scheduler(kernel, target).run();
  llvm::append_range(staged.batchAxes, llvm::seq<unsigned>(kernel.domain.size()));
  return staged;
}

}  // namespace ingot::cpu
