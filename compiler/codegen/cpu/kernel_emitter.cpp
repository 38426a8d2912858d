#include "compiler/codegen/cpu/kernel_emitter.h"

#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/codegen/cpu/body_emitter.h"
#include "compiler/codegen/cpu/link.h"
#include "compiler/codegen/cpu/prefetcher.h"
#include "compiler/codegen/cpu/staged.h"

namespace ingot::cpu {
namespace {

using codegen::Statement;
using llvm::Value;

/// A format::CpuKernel, which `ir` is then at the start of.
llvm::Function* startFunction(llvm::IRBuilder<>& ir, llvm::Module& module, const CpuTarget& target,
                              llvm::Function::LinkageTypes linkage) {
  llvm::Type *pointer = ir.getPtrTy(), *index = ir.getInt64Ty();
  auto* type =
      llvm::FunctionType::get(ir.getInt32Ty(), {pointer, pointer, pointer, index, index}, false);
  auto* function = llvm::Function::Create(type, linkage, kEntryName, module);
  function->setDoesNotThrow();
  // The linker takes constants to have no addresses in them.
  function->addFnAttr("no-jump-tables", "true");
  function->addFnAttr("tune-cpu", target.name);
  for (const char* width : {"prefer-vector-width", "min-legal-vector-width"})
    function->addFnAttr(width, std::to_string(target.isa->vectorBytes * 8));
  ir.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
  return function;
}

/// Gives the kernel's symbols their values. Returns the range of tasks.
std::pair<Dim, Dim> bindArguments(llvm::IRBuilder<>& ir, Indexing& indexing,
                                  const codegen::Kernel& kernel) {
  const llvm::Function& function = *ir.GetInsertBlock()->getParent();
  for (auto [i, symbol] : llvm::enumerate(kernel.symbols))
    indexing.bindSymbol(
        symbol, ir.CreateLoad(ir.getInt64Ty(),
                              ir.CreateConstGEP1_64(ir.getInt64Ty(), function.getArg(1), i)));
  const Dim begin = Dim::symbol("begin"), end = Dim::symbol("end");
  indexing.bindSymbol(begin, function.getArg(3));
  indexing.bindSymbol(end, function.getArg(4));
  return {begin, end};
}

Value* arrayOf(llvm::IRBuilder<>& ir, llvm::Type* type, ArrayRef<Value*> values) {
  Value* array = stackArray(ir, type, std::ssize(values));
  for (auto [i, value] : llvm::enumerate(values))
    ir.CreateStore(value, ir.CreateConstGEP1_64(type, array, i));
  return array;
}

class KernelEmitter {
 public:
  KernelEmitter(llvm::IRBuilder<>& ir, const codegen::Kernel& kernel, const Schedule& schedule,
                const CpuTarget& target, bool checked)
      : ir_(ir),
        function_(*ir.GetInsertBlock()->getParent()),
        kernel_(kernel),
        schedule_(schedule),
        grid_(kernel, schedule),
        indexing_(ir),
        body_(ir, indexing_, kernel, schedule, target, checked, function_.getArg(0)),
        prefetcher_(body_.memory(), kernel, schedule, grid_) {
    for (const Statement& s : kernel.body.statements) {
      const bool perPoint = !schedule.columnAxis || s.ordered || s.dependsOn(*schedule.columnAxis);
      // Beside a contraction's sums there is no room to keep anything.
      const bool cheap = !schedule.rowAxes.empty() && s.blocks.empty() && !hasRowLoop();
      (perPoint || cheap ? pointWork_ : rowWork_).push_back(&s);
    }
    body_.onWeights = [this](const Statement& load, const Point& point, int64_t nth) {
      const unsigned column = *schedule_.columnAxis;
      prefetcher_.fetchNextPanel(load, with(point.axes, column, firstColumn_), {tileInGroup_, nth});
    };
    body_.onTrip = std::bind_front(&Prefetcher::fetchAlong, &prefetcher_);
  }

  codegen::BoundsReport emit() {
    const auto [begin, end] = bindArguments(ir_, indexing_, kernel_);
    const Dim tasks = grid_.tasks();
    if (tasks != 0)
      indexing_.loop(begin * schedule_.grain, min(end * schedule_.grain, tasks), tasks, none_,
                     [&](const Dim& task) { emitTask(task); });
    if (!schedule_.uncached.empty()) ir_.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
    ir_.CreateRet(ir_.getInt32(0));
    return body_.memory().bounds();
  }

 private:
  bool hasRowLoop() const {
    return llvm::any_of(kernel_.body.statements, [&](const Statement& s) {
      return !s.blocks.empty() && !s.dependsOn(*schedule_.columnAxis);
    });
  }

  /// A variable of its own keeps later Dims short, and gives proofs its range.
  Dim name(const Dim& value, const Dim& extent) {
    return indexing_.bind(indexing_.emit(value), extent);
  }

  void emitTask(const Dim& task) {
    Shape sizes = grid_.batch;
    const size_t place = schedule_.groupsFirst ? 0 : sizes.size();
    sizes.insert(sizes.begin() + place, grid_.groups);
    sizes.append({grid_.runs, grid_.tilesPerGroup});
    Indices parts = delinearize(task, sizes);
    for (auto [part, size] : llvm::zip(parts, sizes)) part = name(part, size);
    tileInGroup_ = parts.pop_back_val();
    run_ = parts.pop_back_val();
    const Dim rowTile = parts[place] * grid_.tilesPerGroup + tileInGroup_;
    parts.erase(parts.begin() + place);
    origin_ = {Indices(kernel_.axes.size()), std::vector<Value*>(kernel_.types.size()), {}};
    for (auto [axis, index] : llvm::zip(schedule_.batchAxes, parts)) origin_.axes[axis] = index;

    const int64_t height = schedule_.rows;
    const Dim whole = floorDiv(grid_.rows, height), left = mod(grid_.rows, height);
    if (schedule_.slidingWindow && whole.isConstant() && whole.offset() > 1) {
      const Dim inner = left == 0 ? whole - 2 : whole - 1;
      indexing_.when(-rowTile, none_, [&] { emitRows(0, height); });
      if (inner != 0)
        indexing_.when(min(rowTile - 1, inner - rowTile), none_,
                       [&] { emitRows((name(rowTile - 1, inner) + 1) * height, height); });
      if (left == 0)
        indexing_.when(rowTile - whole + 1, none_, [&] { emitRows((whole - 1) * height, height); });
    } else {
      indexing_.when(whole - 1 - rowTile, none_,
                     [&] { emitRows(name(rowTile, whole) * height, height); });
    }
    if (left == 0) return;
    indexing_.when(min(rowTile - whole, whole - rowTile), none_, [&] {
      if (left.isConstant()) return emitRows(whole * height, left.offset());
      const Dim pairs = floorDiv(left, 2);
      indexing_.loop(0, pairs, pairs, none_, [&](const Dim& pair) {
        emitRows(name(whole * height + 2 * pair, grid_.rows - 1), 2);
      });
      indexing_.when(mod(left, 2) - 1, none_,
                     [&] { emitRows(name(grid_.rows - 1, grid_.rows), 1); });
    });
  }

  Tile rowsFrom(const Dim& first, int64_t count) const {
    Tile rows(count, origin_);
    for (auto [i, row] : llvm::enumerate(rows))
      for (auto [axis, index] : llvm::zip(
               schedule_.rowAxes, delinearize(first + static_cast<int64_t>(i), grid_.rowShape)))
        row.axes[axis] = index;
    return rows;
  }

  void emitRows(const Dim& first, int64_t count) {
    Tile rows = rowsFrom(first, count);
    body_.emit(rowWork_, rows);
    if (!schedule_.columnAxis) return body_.emit(pointWork_, rows);
    const Dim length = schedule_.tilesPerRun > 0 ? schedule_.tilesPerRun : grid_.columnTiles;
    const Dim start = run_ * length * schedule_.vectors * schedule_.lanes;
    auto sweep = [&](function_ref<void(Tile&, ArrayRef<Strip>)> visit) {
      body_.sweep(
          grid_.columns, schedule_.vectors, schedule_.lanes, run_ * length, (run_ + 1) * length,
          none_,
          [&](ArrayRef<Strip> strips) {
            Tile tile = BodyEmitter::spread(rows, *schedule_.columnAxis, strips);
            visit(tile, strips);
          },
          schedule_.peelsEnds);
    };
    if (schedule_.tripsPerSweep > 0) return body_.emitInSweeps(pointWork_, start, sweep);
    sweep([&](Tile& tile, ArrayRef<Strip> strips) {
      firstColumn_ = schedule_.tilesPerRun == 1 ? start : strips[0].first;
      prefetcher_.fetchTile(rows, strips);
      if (schedule_.spillsAccumulators && rowWork_.empty() && std::ssize(tile) > kInterleaved)
        emitWithSpill(tile, first, strips);
      else
        body_.emit(pointWork_, tile);
    });
  }

  /// The accumulators wait on the stack, and a loop takes a few rows at a time through the
  /// epilogue.
  void emitWithSpill(Tile& tile, const Dim& first, ArrayRef<Strip> strips) {
    const auto loop = llvm::find_if(pointWork_, [](auto* s) { return !s->blocks.empty(); });
    const codegen::ValueId sum = (*loop)->results[0];
    body_.emit(ArrayRef(pointWork_).take_front(loop - pointWork_.begin() + 1), tile);
    llvm::Type* type = tile[0].values[sum]->getType();
    if (llvm::any_of(tile, [&](const Point& p) { return p.values[sum]->getType() != type; }))
      return body_.emit(ArrayRef(pointWork_).drop_front(loop - pointWork_.begin() + 1), tile);
    Value* spilled = arrayOf(
        ir_, type, llvm::map_to_vector(tile, [&](const Point& p) { return p.values[sum]; }));

    std::vector<const Statement*> epilogue = pointWork_;
    std::erase(epilogue, *loop);
    const int64_t width = std::ssize(strips), rows = std::ssize(tile) / width;
    auto finish = [&](const Dim& row, int64_t count) {
      Tile part = BodyEmitter::spread(rowsFrom(first + row, count), *schedule_.columnAxis, strips);
      for (auto [i, point] : llvm::enumerate(part))
        point.values[sum] = ir_.CreateLoad(
            type, indexing_.address(type, spilled, row * width + static_cast<int64_t>(i)));
      body_.emit(epilogue, part);
    };
    const int64_t step = std::max<int64_t>(kInterleaved / width, 1), trips = rows / step;
    indexing_.loop(0, trips, trips, none_, [&](const Dim& trip) { finish(trip * step, step); });
    if (rows % step != 0) finish(trips * step, rows % step);
  }

  llvm::IRBuilder<>& ir_;
  llvm::Function& function_;
  const codegen::Kernel& kernel_;
  const Schedule& schedule_;
  const Grid grid_;
  Indexing indexing_;
  BodyEmitter body_;
  Prefetcher prefetcher_;
  /// What is done once for each row, and what for each point.
  std::vector<const Statement*> rowWork_, pointWork_;
  Values none_;

  // Of the task that is being written.
  Point origin_;
  Dim run_, tileInGroup_, firstColumn_;
};

codegen::BoundsReport emitStages(llvm::IRBuilder<>& ir, const codegen::Kernel& kernel,
                                 const Schedule& schedule, const CpuTarget& target, bool checked) {
  llvm::Function& function = *ir.GetInsertBlock()->getParent();
  Indexing indexing(ir);
  const auto [begin, end] = bindArguments(ir, indexing, kernel);
  const Shape offsets = scratchLayout(kernel);
  Values addresses;
  size_t passed = 0;
  for (auto [i, binding] : llvm::enumerate(kernel.bindings))
    addresses.push_back(
        binding.isScratch
            ? ir.CreatePtrAdd(function.getArg(2), indexing.emit(offsets[i]))
            : ir.CreateLoad(ir.getPtrTy(),
                            ir.CreateConstGEP1_64(ir.getPtrTy(), function.getArg(0), passed++)));
  Value* bindings = arrayOf(ir, ir.getPtrTy(), addresses);

  BodyEmitter prologue(ir, indexing, kernel, schedule, target, checked, bindings);
  codegen::BoundsReport bounds;
  const std::vector<codegen::Kernel> stages = stagesOf(kernel);
  Values none;
  indexing.loop(begin, end, product(kernel.domain), none, [&](const Dim& task) {
    Indices scalars = kernel.symbols;
    Tile point = {{delinearize(task, kernel.domain), std::vector<Value*>(kernel.types.size()), {}}};
    scalars.append(point[0].axes);
    point[0].axes.resize(kernel.axes.size());
    for (const Statement& s : kernel.body.statements) {
      if (!s.parallel) prologue.emit(&s, point);
      if (s.kind == Statement::Kind::Let) scalars.push_back(point[0].axes[s.axis]);
    }
    const Values values(
        llvm::map_to_vector(scalars, [&](auto& dim) { return indexing.emit(dim); }));
    Value* table = arrayOf(ir, ir.getInt64Ty(), values);
    for (auto [stage, own] : llvm::zip(stages, schedule.stages)) {
      llvm::IRBuilder<> inner(ir.getContext());
      llvm::Function* callee =
          startFunction(inner, *function.getParent(), target, llvm::Function::InternalLinkage);
      const codegen::BoundsReport part = KernelEmitter(inner, stage, own, target, checked).emit();
      bounds = {bounds.accesses + part.accesses, bounds.proved + part.proved,
                bounds.tested + part.tested};
      // No stage has more tasks than a tensor has bytes.
      Value* status = ir.CreateCall(
          callee, {bindings, table, function.getArg(2), ir.getInt64(0), ir.getInt64(kMaxSize)});
      indexing.failIf(ir.CreateIsNotNull(status), status);
    }
  });
  ir.CreateRet(ir.getInt32(0));
  return bounds;
}

}  // namespace

codegen::BoundsReport emitKernel(llvm::Module& module, const codegen::Kernel& kernel,
                                 const Schedule& schedule, const CpuTarget& target, bool checked) {
  llvm::IRBuilder<> ir(module.getContext());
  startFunction(ir, module, target, llvm::Function::ExternalLinkage);
  return schedule.stages.empty() ? KernelEmitter(ir, kernel, schedule, target, checked).emit()
                                 : emitStages(ir, kernel, schedule, target, checked);
}

}  // namespace ingot::cpu
