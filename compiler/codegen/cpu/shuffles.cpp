#include "compiler/codegen/cpu/shuffles.h"

#include <llvm/IR/IntrinsicsX86.h>

namespace ingot::cpu {
namespace {

using llvm::Value;
using Mask = llvm::SmallVector<int, 16>;

/// `over` in the lanes that `chosen` names, and `under` in the others. `under` may be null.
Value* blend(llvm::IRBuilder<>& ir, Value* under, Value* over, function_ref<bool(int)> chosen) {
  if (!under) return over;
  const auto count = static_cast<int>(lanesOf(over));
  Mask mask;
  for (int lane = 0; lane < count; ++lane) mask.push_back(chosen(lane) ? count + lane : lane);
  return ir.CreateShuffleVector(under, over, mask);
}

}  // namespace

Value* pickLanes(llvm::IRBuilder<>& ir, ArrayRef<Value*> vectors, ArrayRef<Pick> picks) {
  // Vectors of which different lanes are wanted share a permutation.
  struct Group {
    Value* blended;
    uint64_t lanes;
    Mask order;
  };
  llvm::SmallVector<Group> groups;
  for (size_t vector = 0; vector < vectors.size(); ++vector) {
    uint64_t wanted = 0;
    for (const Pick& pick : picks)
      if (pick.vector == vector) wanted |= uint64_t{1} << pick.lane;
    if (wanted == 0) continue;
    Group* group = llvm::find_if(groups, [&](const Group& g) { return (g.lanes & wanted) == 0; });
    if (group == groups.end())
      group = &groups.emplace_back(nullptr, 0, Mask(picks.size(), llvm::PoisonMaskElem));
    group->blended = blend(ir, group->blended, vectors[vector],
                           [&](int lane) { return (wanted >> lane & 1) != 0; });
    group->lanes |= wanted;
    for (auto [place, pick] : llvm::zip(group->order, picks))
      if (pick.vector == vector) place = pick.lane;
  }
  Value* result = nullptr;
  for (const Group& group : groups)
    result = blend(ir, result, ir.CreateShuffleVector(group.blended, group.order),
                   [&](int lane) { return group.order[lane] != llvm::PoisonMaskElem; });
  return result;
}

bool canPermute(const CpuTarget& target, llvm::FixedVectorType* type) {
  const unsigned lanes = type->getNumElements();
  return type->getScalarSizeInBits() == 32 &&
         ((lanes == 8 && target.has("avx2")) || (lanes == 16 && target.has("avx512f")));
}

Value* permuteByData(llvm::IRBuilder<>& ir, Value* vector, Value* indices) {
  const llvm::Intrinsic::ID id = lanesOf(vector) == 8 ? llvm::Intrinsic::x86_avx2_permps
                                                      : llvm::Intrinsic::x86_avx512_permvar_sf_512;
  Value* floats = ir.CreateBitCast(vector, vector->getType()->getWithNewType(ir.getFloatTy()));
  return ir.CreateBitCast(ir.CreateIntrinsic(id, {}, {floats, indices}), vector->getType());
}

Values zipVectors(llvm::IRBuilder<>& ir, ArrayRef<Value*> vectors) {
  const auto count = static_cast<int>(vectors.size()),
             lanes = static_cast<int>(lanesOf(vectors[0]));
  Values zipped(count);
  if (count % 2 == 0) {
    // The even vectors and the odd ones are zipped by themselves, and then with each other.
    std::array<Values, 2> halves;
    for (auto [i, vector] : llvm::enumerate(vectors)) halves[i % 2].push_back(vector);
    for (Values& half : halves) half = zipVectors(ir, half);
    for (int i = 0; i < count; ++i) {
      Mask mask;
      for (int lane = 0; lane < lanes; ++lane)
        mask.push_back((i % 2 * lanes + lane) / 2 + lane % 2 * lanes);
      zipped[i] = ir.CreateShuffleVector(halves[0][i / 2], halves[1][i / 2], mask);
    }
    return zipped;
  }
  // With an odd count, the elements of one vector all end in different lanes.
  for (int from = 0; from < count; ++from) {
    Mask order(lanes);
    for (int lane = 0; lane < lanes; ++lane) order[(lane * count + from) % lanes] = lane;
    Value* placed = ir.CreateShuffleVector(vectors[from], order);
    for (int to = 0; to < count; ++to)
      zipped[to] = blend(ir, zipped[to], placed,
                         [&](int lane) { return (to * lanes + lane) % count == from; });
  }
  return zipped;
}

/// Exchanges the blocks beside the diagonal, from the smallest to the largest.
void transposeSquare(llvm::IRBuilder<>& ir, Values& vectors) {
  const auto count = static_cast<int>(vectors.size());
  for (int block = 1; block < count; block *= 2) {
    llvm::SmallVector<int> low, high;
    for (int lane = 0; lane < count; ++lane) {
      low.push_back((lane & block) != 0 ? count + lane - block : lane);
      high.push_back(low.back() + block);
    }
    for (int i = 0; i < count; ++i) {
      if ((i & block) != 0) continue;
      Value *a = vectors[i], *b = vectors[i + block];
      vectors[i] = ir.CreateShuffleVector(a, b, low);
      vectors[i + block] = ir.CreateShuffleVector(a, b, high);
    }
  }
}

}  // namespace ingot::cpu
