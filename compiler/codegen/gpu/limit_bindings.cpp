// A kernel with too many buffers reads several tensors of one type from a single one, into which
// they are first copied. Constants are joined at no cost. Results are joined last, and copied out.
#include "compiler/builder/builder.h"
#include "compiler/codegen/gpu/generate.h"
#include "compiler/ir/rewriting.h"

namespace ingot::gpu {
namespace {

using Group = llvm::SmallVector<mlir::Value>;

/// In elements. Each tensor starts on a vec4.
constexpr int64_t kAlignment = 16;

bool isConstant(mlir::Value tensor) { return tensor.getDefiningOp<ir::ConstantOp>() != nullptr; }

/// At most `wanted` tensors of one type, as many as can be, and the cheapest to copy.
Group chooseGroup(Group tensors, size_t wanted) {
  std::ranges::sort(tensors, {}, [](mlir::Value tensor) {
    return isConstant(tensor) ? 0 : ir::estimateCount(ir::shapeOf(tensor));
  });
  std::map<ElementType, Group> byType;
  Group best;
  for (const mlir::Value tensor : tensors) {
    Group& group = byType[ir::elementOf(tensor)];
    if (group.size() < wanted) group.push_back(tensor);
    if (group.size() > best.size()) best = group;
  }
  return best;
}

/// Where each starts, and then the size of all.
Shape offsetsOf(const Group& group) {
  Shape offsets = {0};
  for (const mlir::Value tensor : group)
    offsets.push_back(offsets.back() +
                      ceilDiv(product(ir::shapeOf(tensor)), kAlignment) * kAlignment);
  return offsets;
}

/// Makes the loads and stores of `tensor` within `nest` go to `joined`.
void redirect(ir::NestOp nest, mlir::Value tensor, mlir::Value joined, const Dim& offset) {
  auto move = [&](auto access, mlir::OpOperand& operand) {
    if (operand.get() != tensor) return;
    access.setIndices(offset + linearize(access.getIndices(), ir::shapeOf(tensor)));
    operand.set(joined);
  };
  nest.walk([&](ir::LoadOp load) { move(load, load.getSourceMutable()); });
  nest.walk([&](ir::StoreOp store) { move(store, store.getTargetMutable()); });
}

class Limiter {
 public:
  Limiter(ir::Program& program, const GpuTarget& target) : builder_(program), target_(target) {}

  void limit(ir::NestOp nest) {
    builder_.setLocation(nest.getLoc());
    // One buffer is kept for the status word, and two for the journal of an update in place.
    const bool updates = llvm::any_of(nest.getInits(), [](mlir::Value init) {
      return mlir::isa_and_present<ir::GetGlobalOp>(storageOf(init).getDefiningOp());
    });
    const size_t most = target_.maxBuffers - (updates ? 3 : 1);
    for (Group read = sourcesOf(nest); read.size() + nest.getNumResults() > most;
         read = sourcesOf(nest)) {
      const size_t count = read.size() + nest.getNumResults(), wanted = count - most + 1;
      builder_.tensorOps().setInsertionPoint(nest);
      if (const Group inputs = chooseGroup(read, wanted); inputs.size() > 1) {
        const mlir::Value joined = join(inputs);
        for (auto [tensor, offset] : llvm::zip(inputs, offsetsOf(inputs)))
          redirect(nest, tensor, joined, offset);
      } else if (const Group results = chooseGroup(Group(nest.getResults()), wanted);
                 results.size() > 1) {
        nest = joinResults(nest, results);
      } else {
        fail("{}: its kernel reads and writes {} kinds of elements, and {} allows {}",
             ir::describe(nest.getLoc()), count, target_.name, most);
      }
    }
  }

 private:
  static Group sourcesOf(ir::NestOp nest) {
    llvm::SmallSetVector<mlir::Value, 8> sources;
    for (ir::LoadOp load : ir::loadsOf(nest))
      if (load.getSource().getParentBlock()->getParentOp() != nest)
        sources.insert(load.getSource());
    return Group(sources.getArrayRef());
  }

  mlir::Value join(const Group& group) {
    const Shape offsets = offsetsOf(group);
    const ElementType type = ir::elementOf(group[0]);
    if (llvm::all_of(group, isConstant)) {
      std::vector<std::byte> bytes(offsets.back().value() * byteSize(type));
      for (auto [tensor, offset] : llvm::zip(group, offsets)) {
        const Bytes own = tensor.getDefiningOp<ir::ConstantOp>().getBytes();
        std::copy_n(own.data(), own.size(), bytes.data() + offset.value() * byteSize(type));
      }
      return builder_.constant({type, {offsets.back().value()}, Bytes::holding(std::move(bytes))})
          .value();
    }
    Tensor joined = builder_.empty(offsets.back(), type);
    for (auto [tensor, offset] : llvm::zip(group, offsets)) {
      if (tensor.getDefiningOp<ir::EmptyOp>()) continue;
      const Tensor piece(builder_, tensor);
      joined = builder_.nest(joined, piece.shape(), [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
        out[0].store(offset + linearize(at, piece.shape()), piece(at));
      })[0];
    }
    return joined.value();
  }

  ir::NestOp joinResults(ir::NestOp nest, const Group& group) {
    auto numberOf = [](mlir::Value result) {
      return mlir::cast<mlir::OpResult>(result).getResultNumber();
    };
    Group inits, kept;
    for (auto [init, result] : llvm::zip(nest.getInits(), nest.getResults()))
      if (!llvm::is_contained(group, result)) inits.push_back(init), kept.push_back(result);
    inits.push_back(join(llvm::map_to_vector(
        group, [&](mlir::Value result) { return nest.getInits()[numberOf(result)]; })));
    auto fewer = ir::NestOp::create(builder_.tensorOps(), nest.getLoc(),
                                    mlir::ValueRange(inits).getTypes(), inits, nest.getDomain());
    fewer.getBody().takeBody(nest.getBody());
    mlir::Block& body = fewer.getBody().front();
    const mlir::Value room = body.addArgument(inits.back().getType(), nest.getLoc());
    const Tensor joined(builder_, fewer.getResults().back());
    llvm::BitVector gone(body.getNumArguments());
    for (auto [result, offset] : llvm::zip(group, offsetsOf(group))) {
      redirect(fewer, body.getArgument(numberOf(result)), room, offset);
      gone.set(numberOf(result));
      const ArrayRef<Dim> shape = ir::shapeOf(result);
      const Tensor copy = builder_.nest(builder_.empty(shape, joined.type()), shape,
                                        [&](ArrayRef<Tensor> out, ArrayRef<Dim> at) {
                                          out[0].store(at, joined(offset + linearize(at, shape)));
                                        })[0];
      mlir::Value(result).replaceAllUsesWith(copy.value());
    }
    body.eraseArguments(gone);
    for (auto [old, result] : llvm::zip(kept, fewer.getResults())) old.replaceAllUsesWith(result);
    nest.erase();
    return fewer;
  }

  Builder builder_;
  const GpuTarget& target_;
};

}  // namespace

void limitBindings(ir::Program& program, const GpuTarget& target) {
  std::vector<ir::NestOp> nests;
  program.module->walk([&](ir::NestOp nest) { nests.push_back(nest); });
  Limiter limiter(program, target);
  for (const ir::NestOp nest : nests) limiter.limit(nest);
}

}  // namespace ingot::gpu
