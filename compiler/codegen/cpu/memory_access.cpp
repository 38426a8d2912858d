#include "compiler/codegen/cpu/memory_access.h"

#include <llvm/IR/IntrinsicsX86.h>

#include "compiler/codegen/cpu/cost_model.h"
#include "compiler/codegen/cpu/piecewise.h"
#include "compiler/codegen/cpu/shuffles.h"

namespace ingot::cpu {
namespace {

using llvm::Value;

/// In elements: the longest run that one test of the guards serves, and the widest vector.
constexpr int64_t kMaxGuardedRun = 8192, kMaxLanes = 16;
/// The start of such a vector is stored in pieces. AVX2's masked store is slow on AMD's cores.
constexpr unsigned kMostLanesInPieces = 8;
/// To gather from a row of up to so many vectors, all of them are permuted.
constexpr int64_t kShortRowVectors = 4;

}  // namespace

MemoryAccess::MemoryAccess(llvm::IRBuilder<>& ir, Indexing& indexing, Arithmetic& arithmetic,
                           const codegen::Kernel& kernel, Value* table, bool checked,
                           const CpuTarget& target, bool permutes)
    : ir_(ir),
      indexing_(indexing),
      arithmetic_(arithmetic),
      bindings_(kernel.bindings),
      ownErrors_(kernel.errors.size()),
      checked_(checked),
      target_(target),
      permutes_(permutes) {
  for (size_t i = 0; i < bindings_.size(); ++i)
    bases_.push_back(ir.CreateLoad(ir.getPtrTy(), ir.CreateConstGEP1_64(ir.getPtrTy(), table, i)));
}

void MemoryAccess::keepInBounds(unsigned binding, const Dim& position, ArrayRef<Dim> guards,
                                const Lanes& lanes) {
  const Dim& count = bindings_[binding].count;
  Indices facts(guards);
  facts.push_back(lanes.fact);
  llvm::append_range(facts, llvm::reverse(indexing_.facts()));
  const bool proved = codegen::provablyInBounds(position, count, facts);
  ++bounds_.accesses;
  bounds_.proved += proved;
  // With dynamic sizes a proof may need what the host has checked, such as that two are equal.
  bool isStatic = count.isConstant();
  position.forEachLeaf([&](const Dim& leaf) {
    isStatic = isStatic && leaf.varies() && leaf.asAtom()->extent().isConstant();
  });
  if (!checked_ && (proved || !isStatic)) return;

  bounds_.tested += !proved;
  Value* outside = arithmetic_.apply(Primitive::LessEqual, ElementType::U64, ElementType::Bool,
                                     {indexing_.emit(count), indexing_.emit(position)});
  for (Value* active : {indexing_.holds(guards), lanes.mask})
    if (active)
      outside = arithmetic_.apply(Primitive::And, ElementType::Bool, ElementType::Bool,
                                  {outside, active});
  indexing_.failIf(outside, ir_.getInt32(ownErrors_ + 1 + binding));
}

llvm::Align MemoryAccess::alignmentOf(unsigned binding) const {
  return llvm::Align(byteSize(realType(bindings_[binding].type)));
}

std::optional<Dim> MemoryAccess::startOfRun(const Dim& position, const Lanes& lanes) const {
  const Dim start = position - lanes.number;
  return indexing_.isVector(start) ? std::nullopt : std::optional(start);
}

std::pair<Value*, Value*> MemoryAccess::baseAndOffsets(unsigned binding, const Dim& position) {
  const Dim shared = indexing_.outerPart(position, indexing_.depthOf(position)) + position.offset();
  Value* offsets = indexing_.emit(position - shared);
  if (const Interval range = rangeOf(position - shared);
      range.low >= INT32_MIN && range.high <= INT32_MAX)
    offsets = truncated(ir_, offsets, 32);
  return {indexing_.address(elementOf(binding), bases_[binding], shared), offsets};
}

bool MemoryAccess::isScatteredWidely(unsigned binding, const Dim& position,
                                     const Lanes& lanes) const {
  if (target_.bytesToGather == 0) return false;
  Indices chosen;
  position.forEachLeaf([&](const Dim& leaf) {
    if (leaf != lanes.number && indexing_.isVector(leaf)) chosen.push_back(leaf);
  });
  const auto size = static_cast<double>(byteSize(bindings_[binding].type));
  return llvm::any_of(chosen, [&](const Dim& index) {
    const double choices = estimate(index.asAtom()->extent());
    return choices > kMaxLanes && estimateStride(position, index) * choices * size >
                                      static_cast<double>(target_.bytesToGather);
  });
}

Value* MemoryAccess::gather(unsigned binding, const Dim& position, Value* mask, uint64_t fill,
                            bool misses) {
  llvm::Type* element = elementOf(binding);
  const unsigned count = lanesOf(mask);
  auto [base, offsets] = baseAndOffsets(binding, position);
  if (lanesOf(offsets) == 0) offsets = ir_.CreateVectorSplat(count, offsets);
  Value* result = fillsOf(binding, fill, count);
  if (auto* words = llvm::FixedVectorType::get(ir_.getInt32Ty(), kMaxLanes);
      misses && offsets->getType() == words && element->getPrimitiveSizeInBits() == 32)
    return ir_.CreateBitCast(ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_gather_dpi_512,
                                                 {ir_.CreateBitCast(result, words), base, offsets,
                                                  mask, ir_.getInt32(4)}),
                             result->getType());
  auto* known = llvm::dyn_cast<llvm::Constant>(mask);
  if (!known || target_.is("riscv64"))
    return ir_.CreateMaskedGather(result->getType(), ir_.CreateGEP(element, base, offsets),
                                  alignmentOf(binding), mask, result);
  // LLVM would make a vector of whole addresses, which no two gathers share.
  for (unsigned lane = 0; lane < count; ++lane) {
    if (!known->getAggregateElement(lane)->isOneValue()) continue;
    Value* address = ir_.CreateGEP(element, base, ir_.CreateExtractElement(offsets, lane));
    result = ir_.CreateInsertElement(result, plainLoad(binding, element, address), lane);
  }
  return result;
}

/// Where the guards fail it points into an array of the fill, so that the loops within the one
/// that decides them need no test.
Value* MemoryAccess::guardedAddress(unsigned binding, const Dim& start, ArrayRef<Dim> guards,
                                    uint64_t fill) {
  llvm::Type* element = elementOf(binding);
  if (guards.empty()) return indexing_.address(element, bases_[binding], start);
  size_t depth = 0;
  for (const Dim& guard : guards) depth = std::max(depth, indexing_.depthOf(guard));
  // Neighbours with the same guards differ only in the offset, and so share a pointer. Centring
  // it keeps small negative offsets together with the positive ones.
  constexpr int64_t kShared = kMaxGuardedRun / 2;
  Dim outer = indexing_.outerPart(start, depth) +
              floorDiv(start.offset() + kShared / 2, kShared) * kShared - kShared / 2;
  if (const Interval run = rangeOf(start - outer); run.low < 0 || run.high > kMaxGuardedRun) {
    depth = std::max(depth, indexing_.depthOf(start));
    outer = start;
  }
  const ElementType type = bindings_[binding].type;
  auto* value =
      llvm::cast<llvm::Constant>(arithmetic_.toMemory(arithmetic_.literal(type, fill), type));
  const int64_t length = outer == start ? kMaxLanes : kMaxGuardedRun + kMaxLanes;
  llvm::GlobalVariable*& array = fills_[{value, length}];
  if (!array) {
    auto* arrayType = llvm::ArrayType::get(element, length);
    array = new llvm::GlobalVariable(
        *ir_.GetInsertBlock()->getModule(), arrayType, true, llvm::GlobalValue::PrivateLinkage,
        llvm::ConstantArray::get(arrayType, std::vector(arrayType->getNumElements(), value)));
    array->setAlignment(llvm::Align(64));
  }
  Value *inside = indexing_.holds(guards),
        *real = indexing_.address(element, bases_[binding], outer - outer.offset());
  Value* chosen = indexing_.at(depth, [&] {
    return ir_.CreateSelect(inside, ir_.CreateGEP(element, real, ir_.getInt64(outer.offset())),
                            array);
  });
  const Dim inner = start - outer;
  Value* moved = ir_.CreateGEP(element, chosen, indexing_.emit(inner - inner.offset()));
  return ir_.CreateGEP(element, moved, ir_.getInt64(inner.offset()));
}

Value* MemoryAccess::plainLoad(unsigned binding, llvm::Type* type, Value* address) {
  llvm::LoadInst* load = ir_.CreateAlignedLoad(type, address, alignmentOf(binding));
  if (!bindings_[binding].written)
    load->setMetadata(llvm::LLVMContext::MD_invariant_load,
                      llvm::MDNode::get(ir_.getContext(), {}));
  return load;
}

Value* MemoryAccess::maskedLoad(unsigned binding, Value* address, Value* mask, uint64_t fill) {
  const int64_t count = lanesOf(mask);
  Value* fills = fillsOf(binding, fill, count);
  uint64_t wanted = 0;
  if (auto* known = llvm::dyn_cast<llvm::Constant>(mask); known && target_.hasSlowMasks)
    for (int64_t lane = 0; lane < count; ++lane)
      if (known->getAggregateElement(lane)->isOneValue()) wanted |= uint64_t{1} << lane;
  if (!llvm::isShiftedMask_64(wanted))
    return ir_.CreateMaskedLoad(fills->getType(), address, alignmentOf(binding), mask, fills);
  // Two plain loads cover any run of lanes.
  const int low = std::countr_zero(wanted), length = std::popcount(wanted),
            width = static_cast<int>(std::bit_floor<unsigned>(length)), next = low + length - width;
  auto from = [&](int first) {
    return plainLoad(binding, llvm::FixedVectorType::get(elementOf(binding), width),
                     ir_.CreateConstGEP1_64(elementOf(binding), address, first));
  };
  llvm::SmallVector<int> order(count, llvm::PoisonMaskElem);
  for (int lane = low; lane < low + length; ++lane)
    order[lane] = lane < std::max(width, next) ? lane - low : width + lane - next;
  Value* first = from(low);
  return ir_.CreateSelect(mask, ir_.CreateShuffleVector(first, from(next), order), fills);
}

Value* MemoryAccess::loadAndShuffle(unsigned binding, const Dim& position, const Lanes& lanes,
                                    const Guarded& guarded) {
  const Dim start = indexing_.outerPart(position, indexing_.depthOf(position));
  bool isFixedPattern = true;
  (position - start).forEachLeaf([&](const Dim& leaf) { isFixedPattern &= leaf == lanes.number; });
  if (!isFixedPattern) return nullptr;
  const int64_t used = lanes.used().value_or(lanes.count);
  const auto offsets = llvm::map_to_vector(llvm::seq<int64_t>(lanes.count), [&](int64_t lane) {
    return (position - start).evaluate([&](const Atom&) { return std::min(lane, used - 1); });
  });
  auto [low, high] = std::ranges::minmax(offsets);
  if (high - low >= mostShuffledVectors(lanes.count) * lanes.count) return nullptr;
  // Loads of neighbouring fields of the same records share their vectors, where those are inside.
  const int64_t stride = offsets[1] - offsets[0];
  const bool isEven = stride > 1 && llvm::all_of(llvm::seq(used), [&](int64_t lane) {
                        return offsets[lane] == offsets[0] + lane * stride;
                      });
  if (guarded.lanes && !isEven) return nullptr;
  if (isEven && !guarded.lanes) {
    const int64_t first = low - mod(low, stride).offset(), last = first + high - low + stride - 1;
    if (provablyNonNegative(start + first) && provablyLess(start + last, bindings_[binding].count))
      low = first, high = last;
  }

  // The last vector overlaps the one before, so as to end with the last element.
  const auto width = std::min<int64_t>(lanes.count, std::bit_floor<uint64_t>(high - low + 1));
  Values vectors;
  llvm::SmallVector<Pick> picks(lanes.count);
  for (int64_t next = low; next <= high; next += width) {
    const int64_t first = std::min(next, high + 1 - width);
    for (auto [pick, offset] : llvm::zip(picks, offsets))
      if (offset >= next) pick = {vectors.size(), static_cast<int>(offset - first)};
    auto* type = llvm::FixedVectorType::get(elementOf(binding), width);
    Value* address = guardedAddress(binding, start + first, guarded.all, guarded.fill);
    if (!guarded.lanes) {
      vectors.push_back(plainLoad(binding, type, address));
      continue;
    }
    // What lies between two elements of the tensor is in it too.
    auto ofNearest = [&](int64_t bias) {
      return ir_.CreateShuffleVector(guarded.lanes,
                                     llvm::map_to_vector(llvm::seq(width), [&](int64_t i) {
                                       return static_cast<int>((first + i - low + bias) / stride);
                                     }));
    };
    vectors.push_back(maskedLoad(binding, address,
                                 ir_.CreateAnd(ofNearest(0), ofNearest(stride - 1)), guarded.fill));
  }
  return pickLanes(ir_, vectors, picks);
}

Value* MemoryAccess::fillsOf(unsigned binding, uint64_t fill, int64_t count) {
  const ElementType type = bindings_[binding].type;
  return ir_.CreateVectorSplat(count, arithmetic_.toMemory(arithmetic_.literal(type, fill), type));
}

Value* MemoryAccess::loadFromShortRow(unsigned binding, const Dim& start, int64_t length,
                                      Value* indices) {
  const int64_t count = lanesOf(indices);
  auto* vector = llvm::FixedVectorType::get(elementOf(binding), count);
  if (length < count) {
    const auto inside = llvm::map_to_vector(
        llvm::seq(count), [&](int64_t i) -> llvm::Constant* { return ir_.getInt1(i < length); });
    return permuteByData(ir_,
                         maskedLoad(binding, guardedAddress(binding, start, {}, 0),
                                    llvm::ConstantVector::get(inside), 0),
                         indices);
  }
  Value* result = nullptr;
  for (int64_t next = 0; next < length; next += count) {
    // The last vector overlaps the one before.
    const int64_t first = std::min(next, length - count);
    Value* origin = llvm::ConstantInt::get(indices->getType(), first);
    Value* part = permuteByData(
        ir_, plainLoad(binding, vector, guardedAddress(binding, start + first, {}, 0)),
        ir_.CreateSub(indices, origin));
    result = result ? ir_.CreateSelect(ir_.CreateICmpSLT(indices, origin), result, part) : part;
  }
  return result;
}

Value* MemoryAccess::loadNearby(unsigned binding, const Dim& position, const Lanes& lanes,
                                function_ref<Value*()> otherwise) {
  const Dim start = indexing_.outerPart(position, indexing_.depthOf(position)) + position.offset(),
            index = position - start;
  const Atom* variable = index.asAtom();
  auto* vector = llvm::FixedVectorType::get(elementOf(binding), lanes.count);
  if (!variable || !variable->isLeaf() || bindings_[binding].written ||
      !canPermute(target_, vector) ||
      !codegen::provablyInBounds(position, bindings_[binding].count, {}))
    return otherwise();
  Value* wide = indexing_.emit(index);
  Value* indices = ir_.CreateTrunc(wide, wide->getType()->getWithNewBitWidth(32));
  if (const int64_t length = variable->extent().constant().value_or(0);
      length > 0 && length <= kShortRowVectors * lanes.count)
    return loadFromShortRow(binding, start, length, indices);
  Value *count = ir_.getInt64(lanes.count),
        *last = indexing_.emit(variable->extent() - lanes.count);
  Value* first = ir_.CreateExtractElement(wide, uint64_t{0});
  Values starts, offsets, inside;
  for (Value* wanted : {first, ir_.CreateAdd(first, count)}) {
    starts.push_back(ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, wanted, last));
    Value* origin = ir_.CreateTrunc(starts.back(), ir_.getInt32Ty());
    offsets.push_back(ir_.CreateSub(indices, ir_.CreateVectorSplat(lanes.count, origin)));
    inside.push_back(
        ir_.CreateICmpULT(offsets.back(), llvm::ConstantInt::get(indices->getType(), lanes.count)));
  }
  Value* served = ir_.CreateOr(inside[0], inside[1]);
  if (lanes.mask) served = ir_.CreateOr(served, ir_.CreateNot(lanes.mask));
  Value* fits = ir_.CreateICmpULT(last, ir_.getInt64(INT32_MAX - lanes.count));
  Values result = {nullptr};
  auto permute = [&] {
    Value* row = guardedAddress(binding, start, {}, 0);
    Values parts;
    for (auto [from, own] : llvm::zip(starts, offsets))
      parts.push_back(permuteByData(
          ir_, plainLoad(binding, vector, ir_.CreateGEP(elementOf(binding), row, from)), own));
    result[0] = ir_.CreateSelect(inside[0], parts[0], parts[1]);
  };
  indexing_.branch(ir_.CreateAnd(ir_.CreateAndReduce(served), fits), result, permute,
                   [&] { result[0] = otherwise(); });
  return result[0];
}

Value* MemoryAccess::load(unsigned binding, const Dim& position, ArrayRef<Dim> allGuards,
                          uint64_t fill, const Lanes& lanes) {
  const ElementType type = bindings_[binding].type;
  auto isVector = [&](const Dim& dim) { return indexing_.isVector(dim); };
  Indices guards, laneGuards;
  for (const Dim& guard : allGuards) {
    if (provablyLess(guard, 0)) return arithmetic_.literal(type, fill);
    if (!provablyNonNegative(guard)) (isVector(guard) ? laneGuards : guards).push_back(guard);
  }
  keepInBounds(binding, position, allGuards, lanes);
  if (laneGuards.empty() && !isVector(position))
    return arithmetic_.fromMemory(
        plainLoad(binding, elementOf(binding), guardedAddress(binding, position, guards, fill)),
        type);

  auto* vector = llvm::FixedVectorType::get(elementOf(binding), lanes.count);
  const std::optional<Dim> start = startOfRun(position, lanes);
  if (start && laneGuards.empty()) {
    // Lanes that are not in use need no mask if they are within the tensor.
    const bool inside =
        !lanes.mask || (!bindings_[binding].written && guards.empty() &&
                        provablyLess(*start + (lanes.count - 1), bindings_[binding].count));
    Value* address = guardedAddress(binding, *start, guards, fill);
    return arithmetic_.fromMemory(
        inside ? plainLoad(binding, vector, address) : maskedLoad(binding, address, lanes.mask, 0),
        type);
  }
  if (const std::optional<Dim> stride = strideOf(position, lanes.number);
      !start && laneGuards.empty() && stride && isZeroOrOne(*stride) &&
      !isVector(position - *stride * lanes.number)) {
    const Dim first = position - *stride * lanes.number;
    Values result = {nullptr};
    auto loadRun = [&] {
      Value* address = guardedAddress(binding, first, guards, fill);
      result[0] = lanes.mask ? maskedLoad(binding, address, lanes.mask, 0)
                             : plainLoad(binding, vector, address);
    };
    indexing_.branch(indexing_.holds(*stride - 1), result, loadRun, [&] {
      result[0] = ir_.CreateVectorSplat(
          lanes.count,
          plainLoad(binding, elementOf(binding), guardedAddress(binding, first, guards, fill)));
    });
    return arithmetic_.fromMemory(result[0], type);
  }
  if (!start && !bindings_[binding].written) {
    Value* inside = laneGuards.empty() ? nullptr : indexing_.holds(laneGuards);
    if (!lanes.used()) inside = inside ? ir_.CreateAnd(inside, lanes.mask) : lanes.mask;
    if (Value* picked = loadAndShuffle(binding, position, lanes, {guards, inside, fill}))
      return arithmetic_.fromMemory(picked, type);
  }
  auto maskOf = [&](ArrayRef<Dim> conditions) {
    Value* mask = indexing_.holds(conditions);
    if (lanesOf(mask) == 0) mask = ir_.CreateVectorSplat(lanes.count, mask);
    return lanes.mask ? ir_.CreateAnd(mask, lanes.mask) : mask;
  };
  // A run needs no mask for its other guards.
  if (start)
    return arithmetic_.fromMemory(maskedLoad(binding, guardedAddress(binding, *start, guards, fill),
                                             maskOf(laneGuards), fill),
                                  type);
  laneGuards.append(guards);
  auto gatherAt = [&](const Dim& lane) {
    auto moved = [&](const Dim& dim) { return atLane(dim, lanes.number, lane); };
    return gather(binding, moved(position), maskOf(llvm::map_to_vector(laneGuards, moved)), fill,
                  isScatteredWidely(binding, position, lanes));
  };
  Values result = {nullptr};
  const std::optional<LinearPiece> piece = linearPieceOf(position, laneGuards, lanes.number);
  if (const std::optional<Dim> first = piece ? startOfRun(piece->position, lanes) : std::nullopt;
      first && llvm::none_of(piece->conditions, isVector)) {
    indexing_.branch(
        indexing_.holds(piece->conditions), result,
        [&] {
          result[0] = maskedLoad(binding, guardedAddress(binding, *first, {}, 0),
                                 maskOf(piece->guards), fill);
        },
        [&] {
          // With a variable of its own, each lane's position is computed only in this branch.
          result[0] = gatherAt(
              indexing_.bind(indexing_.emit(lanes.number), lanes.number.asAtom()->extent()));
        });
  } else if (permutes_ && allGuards.empty()) {
    result[0] = loadNearby(binding, position, lanes, [&] { return gatherAt(lanes.number); });
  } else {
    result[0] = gatherAt(lanes.number);
  }
  return arithmetic_.fromMemory(result[0], type);
}

Value* MemoryAccess::loadWord(unsigned binding, const Dim& position, ArrayRef<Dim> guards,
                              uint64_t fill, const Lanes& lanes) {
  const int64_t bits = bitWidth(bindings_[binding].type), count = 32 / bits;
  auto isVector = [&](const Dim& dim) { return indexing_.isVector(dim); };
  auto fails = [](const Dim& guard) { return provablyLess(guard, 0); };
  if (!isVector(position) && llvm::none_of(guards, isVector) && llvm::none_of(guards, fails)) {
    for (const int64_t end : {int64_t{0}, count - 1})
      keepInBounds(binding, position + end, guards, lanes);
    const auto open = llvm::filter_to_vector(guards, std::not_fn(provablyNonNegative));
    return plainLoad(binding, ir_.getInt32Ty(), guardedAddress(binding, position, open, fill));
  }
  Value* word = ir_.getInt32(0);
  for (int64_t i = 0; i < count; ++i) {
    Value* element = load(binding, position + i, guards, fill, lanes);
    element = ir_.CreateZExt(element, element->getType()->getWithNewBitWidth(32));
    word = arithmetic_.apply(Primitive::Or, ElementType::I32, ElementType::I32,
                             {word, ir_.CreateShl(element, i * bits)});
  }
  return word;
}

void MemoryAccess::plainStore(unsigned binding, Value* vector, Value* address,
                              Value* bypassesCaches) {
  constexpr uint64_t kLeastBytes = 16;
  auto usual = [&] { ir_.CreateAlignedStore(vector, address, alignmentOf(binding)); };
  const uint64_t bytes = vector->getType()->getPrimitiveSizeInBits() / 8;
  if (!bypassesCaches || bytes < kLeastBytes) return usual();
  auto bypass = [&] {
    ir_.CreateAlignedStore(vector, address, llvm::Align(bytes))
        ->setMetadata(
            llvm::LLVMContext::MD_nontemporal,
            llvm::MDNode::get(ir_.getContext(), llvm::ConstantAsMetadata::get(ir_.getInt32(1))));
  };
  Value* excess = ir_.CreateAnd(ir_.CreatePtrToInt(address, ir_.getInt64Ty()), bytes - 1);
  Values none;
  indexing_.branch(ir_.CreateAnd(ir_.CreateIsNull(excess), bypassesCaches), none, bypass, usual);
}

void MemoryAccess::store(unsigned binding, const Dim& position, Value* value, const Lanes& lanes,
                         Value* bypassesCaches) {
  keepInBounds(binding, position, {}, lanes);
  value = arithmetic_.toMemory(value, bindings_[binding].type);
  const llvm::Align alignment = alignmentOf(binding);
  if (!indexing_.isVector(position)) {
    // Only one lane is in use, or two points would write one element.
    if (lanesOf(value) > 0) value = ir_.CreateExtractElement(value, uint64_t{0});
    ir_.CreateAlignedStore(value, guardedAddress(binding, position, {}, 0), alignment);
    return;
  }
  if (lanesOf(value) == 0) value = ir_.CreateVectorSplat(lanes.count, value);
  // LLVM would make a masked store of a choice between the old elements and new ones.
  if (bindings_[binding].read) value = ir_.CreateFreeze(value);
  const std::optional<Dim> start = startOfRun(position, lanes);
  if (!start) {
    const auto [base, offsets] = baseAndOffsets(binding, position);
    ir_.CreateMaskedScatter(value, ir_.CreateGEP(elementOf(binding), base, offsets), alignment,
                            lanes.mask);
    return;
  }
  if (lanes.mask && lanes.used() && lanes.count <= kMostLanesInPieces)
    ir_.CreateAlignedStore(
        ir_.CreateShuffleVector(value, llvm::to_vector(llvm::seq<int>(*lanes.used()))),
        guardedAddress(binding, *start, {}, 0), alignment);
  else if (lanes.mask)
    ir_.CreateMaskedStore(value, guardedAddress(binding, *start, {}, 0), alignment, lanes.mask);
  else
    plainStore(binding, value, guardedAddress(binding, *start, {}, 0), bypassesCaches);
}

void MemoryAccess::storeZipped(unsigned binding, const Dim& position, ArrayRef<Value*> values,
                               const Lanes& lanes) {
  Values vectors;
  for (Value* value : values) {
    value = arithmetic_.toMemory(value, bindings_[binding].type);
    vectors.push_back(lanesOf(value) > 0 ? value : ir_.CreateVectorSplat(lanes.count, value));
  }
  Dim start = position - lanes.number * std::ssize(values);
  for (Value* vector : zipVectors(ir_, vectors)) {
    keepInBounds(binding, start + lanes.number, {}, lanes);
    ir_.CreateAlignedStore(vector, guardedAddress(binding, start, {}, 0), alignmentOf(binding));
    start += lanes.count;
  }
}

void MemoryAccess::prefetch(unsigned binding, const Dim& position) {
  ir_.CreateIntrinsic(llvm::Intrinsic::prefetch, ir_.getPtrTy(),
                      {guardedAddress(binding, position, {}, 0), ir_.getInt32(0), ir_.getInt32(2),
                       ir_.getInt32(1)});
}

}  // namespace ingot::cpu
