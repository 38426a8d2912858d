// Every kernel but a tiled contraction: plain code, elementwise vec4s, reductions, and rows.
#include "compiler/codegen/gpu/emitters.h"
#include "compiler/codegen/gpu/primitives.h"

namespace ingot::gpu {
namespace {

using codegen::Statement;

/// The most partial results that a thread reads from workgroup memory in one round.
constexpr int64_t kFanIn = 8;

class UntiledEmitter {
 public:
  UntiledEmitter(BodyEmitter& body, const Schedule& schedule)
      : body_(body),
        code_(body.code),
        kernel_(body.kernel),
        schedule_(schedule),
        units_(schedule.threads / schedule.reducers),
        thread_(code_.compute(Op::Thread, Type::Word)),
        member_((thread_ >> llvm::Log2_64(memberStride())) & (schedule.reducers - 1)),
        scratch_(code_.declare({.kind = Memory::Kind::Workgroup, .writable = true})) {}

  void emit(Value task) {
    const Value slot = !schedule_.interleaved ? thread_ >> llvm::Log2_64(schedule_.reducers)
                                              : thread_ & (units_ - 1);
    const Value unit = task * units_ + slot;
    const Dim units = product(unitCounts(kernel_, schedule_));
    const Value inside =
        mod(units, units_) == 0 ? code_.truth(true) : unit < body_.indexing.count(units);
    if (schedule_.reducers > 1) return emitUnit(select(inside, unit, 0), inside);
    code_.when(inside, [&] { emitUnit(unit, code_.truth(true)); });
  }

 private:
  int64_t memberStride() const { return !schedule_.interleaved ? 1 : units_; }

  /// The points of a unit, or of a piece of a row, from their number along the last axis.
  std::vector<Point> spread(const Point& point, const Dim& number) const {
    std::vector<Point> points(schedule_.lanes, point);
    if (kernel_.domain.empty()) return points;
    for (auto [lane, each] : llvm::enumerate(points))
      each.axes[kernel_.domain.size() - 1] = number * schedule_.lanes + static_cast<int64_t>(lane);
    return points;
  }

  void emitUnit(Value unit, Value owned) {
    Indexing& indexing = body_.indexing;
    Shape counts = unitCounts(kernel_, schedule_);
    if (schedule_.rowWise) counts.back() = 1;
    Point point = body_.origin();
    point.owned = schedule_.rowWise ? owned : owned & eq(member_, 0);
    const Indices place = delinearize(indexing.bind(unit, product(counts)), counts);
    for (auto [axis, index] : llvm::enumerate(place))
      point.axes[axis] = indexing.bind(indexing.wrapped(index), counts[axis]);
    if (!schedule_.rowWise) {
      std::vector<Point> points = spread(point, counts.empty() ? 0 : point.axes[counts.size() - 1]);
      return emitTogether(statementsOf(kernel_.body), points);
    }

    Statements forRow, forPoint;
    for (const Statement& s : kernel_.body.statements)
      (s.ordered || s.dependsOn(counts.size() - 1) ? forPoint : forRow).push_back(&s);
    emitTogether(forRow, point);
    share(floorDiv(kernel_.domain.back(), schedule_.lanes), {}, [&](const Dim& piece, Values&) {
      std::vector<Point> points = spread(point, piece);
      body_.emit(forPoint, points);
    });
  }

  /// The threads that share a reduction take turns at its `count` steps.
  Values share(const Dim& count, ArrayRef<Value> inits,
               function_ref<void(const Dim&, Values&)> step) {
    return code_.loop(member_, body_.indexing.count(count), schedule_.reducers, inits,
                      [&](Value piece, ArrayRef<Value> before) {
                        Values carried(before);
                        step(body_.indexing.bind(piece, count), carried);
                        return carried;
                      });
  }

  /// All members compute the same values, but for the reductions that they share.
  void emitTogether(ArrayRef<const Statement*> statements, Points points) {
    while (!statements.empty()) {
      const auto alike = statements.take_until([&](const Statement* s) {
        return s->kind == Statement::Kind::Loop &&
               llvm::is_contained(schedule_.sharedLoops, s->axis);
      });
      body_.emit(alike, points);
      statements = statements.drop_front(alike.size());
      if (!statements.empty())
        emitReduction(*ReductionNest::of(*statements.consume_front()), points);
    }
  }

  void emitReduction(const ReductionNest& nest, Points points) {
    const Statement& loop = *nest.loops[0];
    const size_t count = loop.results.size();
    auto typeOf = [&](size_t i) { return kernel_.types[loop.results[i % count]]; };
    auto combine = [&](Values into, ArrayRef<Value> other) {
      for (auto [i, value] : llvm::enumerate(into))
        value = apply(nest.primitives[i % count], typeOf(i), typeOf(i), {value, other[i]});
      return into;
    };
    Values partial;
    for (size_t i = 0; i < count * points.size(); ++i)
      partial.push_back(identity(code_, nest.primitives[i % count], typeOf(i)));

    int64_t run = schedule_.run;
    while (mod(nest.extents.back(), run) != 0) run /= 2;
    partial = share(floorDiv(nest.length(), run), partial, [&](const Dim& piece, Values& carried) {
      for (int64_t i = 0; i < run; ++i) body_.step(nest, piece * run + i, points, carried);
    });
    partial = allReduce(partial, combine);
    BodyEmitter::scatter(points, loop.results,
                         combine(BodyEmitter::gather(points, loop.inputs), partial));
  }

  /// Gives every member the same total, by way of the subgroup where it can.
  Values allReduce(Values values, function_ref<Values(Values, ArrayRef<Value>)> combine) {
    auto fetch = [&](function_ref<Value(size_t, Value)> other) {
      Values words;
      for (const Value value : values)
        for (const Value word : wordsOf(value)) words.push_back(other(words.size(), word));
      ArrayRef<Value> rest = words;
      return llvm::map_to_vector<4>(values, [&](Value model) { return fromWords(model, rest); });
    };
    const int64_t end = memberStride() * schedule_.reducers;
    for (int64_t stride = memberStride(), fan = 2; stride < end; stride *= fan) {
      if (stride < code_.target().subgroupSize) {
        values =
            combine(values, fetch([&](size_t, Value word) { return code_.shuffle(word, stride); }));
        continue;
      }
      fan = std::min(kFanIn, end / stride);
      auto place = [&](size_t word, Value thread) { return thread + word * schedule_.threads; };
      // The last round may still be reading.
      if (code_.memory(scratch_).words > 0) code_.barrier();
      fetch([&](size_t i, Value word) {
        code_.write(Op::Store, scratch_, place(i, thread_), word);
        uint32_t& room = code_.memory(scratch_).words;
        room = std::max<uint32_t>(room, (i + 1) * schedule_.threads);
        return word;
      });
      code_.barrier();
      Values total;
      for (int64_t member = 0; member < fan; ++member) {
        const Value other = (thread_ & ~((fan - 1) * stride)) + member * stride;
        const Values next = fetch(
            [&](size_t i, Value) { return code_.load(scratch_, Type::Word, place(i, other)); });
        total = member == 0 ? next : combine(total, next);
      }
      values = total;
    }
    return values;
  }

  BodyEmitter& body_;
  ShaderBuilder& code_;
  const codegen::Kernel& kernel_;
  const Schedule& schedule_;
  /// In each workgroup.
  int64_t units_;
  Value thread_, member_;
  uint32_t scratch_;
};

}  // namespace

void emitUntiled(BodyEmitter& body, const Schedule& schedule, Value task) {
  UntiledEmitter(body, schedule).emit(task);
}

}  // namespace ingot::gpu
