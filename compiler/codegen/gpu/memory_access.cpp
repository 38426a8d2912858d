#include "compiler/codegen/gpu/memory_access.h"

#include "compiler/codegen/gpu/primitives.h"
#include "format/gpu_abi.h"

namespace ingot::gpu {
namespace {

constexpr int64_t kWordBytes = 4;

int64_t sizeOf(ElementType type) { return static_cast<int64_t>(byteSize(type)); }

/// Whether each fourth point along the last axis has a position that starts a vec4.
bool startsVec4s(const codegen::Kernel& kernel, const Dim& position) {
  if (kernel.domain.empty() || mod(kernel.domain.back(), kVec4) != 0) return false;
  const unsigned last = kernel.domain.size() - 1;
  Indices axes = kernel.axes;
  axes[last] = Dim::axis(last, floorDiv(kernel.domain.back(), kVec4)) * kVec4;
  return mod(position.at(axes), kVec4) == 0;
}

}  // namespace

bool isAlignedRun(ArrayRef<Element> elements, int64_t count) {
  const Element& first = elements[0];
  return std::ssize(elements) == count && mod(first.position, count) == 0 &&
         llvm::all_of(llvm::enumerate(elements), [&](auto each) {
           const Element& element = each.value();
           return element.position == first.position + static_cast<int64_t>(each.index()) &&
                  element.guards == first.guards && element.owned.id == first.owned.id;
         });
}

MemoryAccess::MemoryAccess(ShaderBuilder& code, Indexing& indexing, const codegen::Kernel& kernel,
                           bool checked)
    : code_(code),
      indexing_(indexing),
      kernel_(kernel),
      checked_(checked),
      status_(code.declare({.kind = Memory::Kind::Buffer,
                            .argument = format::gpu::kStatusArgument,
                            .writable = true})) {
  std::vector<Indices> stores(kernel.bindings.size());
  forEachStatement(kernel.body, [&](const codegen::Statement& s) {
    if (s.kind == codegen::Statement::Kind::Store) stores[s.binding].push_back(s.dim);
  });
  for (auto [i, binding] : llvm::enumerate(kernel.bindings)) {
    const auto argument = static_cast<uint32_t>(format::gpu::kFirstBindingArgument + i);
    memories_.push_back(code.declare({Memory::Kind::Buffer, argument, binding.written}));
    storesVec4s_.push_back(stores[i].size() == 1 && !binding.read &&
                           startsVec4s(kernel, stores[i][0]));
  }
}

void MemoryAccess::failIf(Value condition, uint64_t number) {
  code_.once(Op::If, condition, number, [&] {
    code_.when(condition, [&] {
      const Value base = code_.compute(Op::Parameter, Type::Word, {}, format::gpu::kStatusBaseWord);
      code_.write(Op::AtomicMax, status_, code_.word(0), base - number);
    });
    return condition;
  });
}

Value MemoryAccess::isTouched(unsigned binding, const Element& element) {
  const Dim& count = kernel_.bindings[binding].count;
  const Value wanted = indexing_.holds(element.guards);
  const bool proved = codegen::provablyInBounds(element.position, count, element.guards);
  ++bounds_.accesses;
  bounds_.proved += proved;
  // With dynamic sizes a proof may need what the host has checked, such as that two are equal.
  if (!checked_ && (proved || !kernel_.symbols.empty())) return wanted;
  bounds_.tested += !proved;
  const Value within = indexing_.wrapped(element.position) < indexing_.wrapped(count);
  failIf(wanted & ~within, kernel_.errors.size() + 1 + binding);
  return wanted & within;
}

/// An element that is not touched reads word 0, which even an empty binding has. The neighbours of
/// a word ask for the same vec4, and so share one load.
Value MemoryAccess::loadWord(unsigned binding, const Dim& index, Value touched) {
  auto loadAs = [&](Type type, int64_t words) {
    return code_.load(memories_[binding], type,
                      select(touched, indexing_.wrapped(floorDiv(index, words)), 0));
  };
  if (kernel_.bindings[binding].written) return loadAs(Type::Word, 1);
  if (const std::optional<int64_t> part = mod(index, kVec4).constant())
    return loadAs(Type::Vec4, kVec4).part(*part);
  if (const std::optional<int64_t> part = mod(index, 2).constant(); part && code_.hasVec2s())
    return loadAs(Type::Vec2, 2).part(*part);
  return loadAs(Type::Word, 1);
}

Value MemoryAccess::load(unsigned binding, const Element& element, uint64_t fill) {
  const ElementType type = kernel_.bindings[binding].type;
  const Value otherwise = literal(code_, type, fill);
  if (llvm::any_of(element.guards, [](const Dim& guard) { return rangeOf(guard).high < 0; }))
    return otherwise;
  const Value touched = isTouched(binding, element);
  const int64_t size = sizeOf(type);
  if (size < kWordBytes) {
    const int64_t sharing = kWordBytes / size;
    const Value word = loadWord(binding, floorDiv(element.position, sharing), touched);
    const Value shift = indexing_.wrapped(mod(element.position, sharing) * size * 8);
    return select(touched, fromLowBits(word >> shift, type), otherwise);
  }
  Values words;
  for (int64_t i = 0; i < size / kWordBytes; ++i)
    words.push_back(loadWord(binding, element.position * (size / kWordBytes) + i, touched));
  ArrayRef<Value> rest = words;
  return select(touched, fromWords(otherwise, rest), otherwise);
}

std::optional<MemoryAccess::Vec4> MemoryAccess::wholeVec4(unsigned binding,
                                                          ArrayRef<Element> elements) {
  const int64_t count = kVec4Bytes / sizeOf(kernel_.bindings[binding].type);
  if (kernel_.bindings[binding].written || !isAlignedRun(elements, count)) return std::nullopt;
  const Value first = isTouched(binding, elements.front());
  const Value touched = first & isTouched(binding, elements.back());
  return Vec4{memories_[binding],
              select(touched, indexing_.wrapped(floorDiv(elements[0].position, count)), 0),
              touched};
}

/// Other threads may be storing to the same word as a narrow element.
void MemoryAccess::storeOne(unsigned binding, const Element& element, Value touched) {
  const int64_t size = sizeOf(kernel_.bindings[binding].type);
  const Values words = wordsOf(element.value);
  const Value position = indexing_.wrapped(element.position);
  code_.when(touched, [&] {
    if (size >= kWordBytes) {
      for (auto [i, word] : llvm::enumerate(words))
        code_.write(Op::Store, memories_[binding], position * words.size() + i, word);
      return;
    }
    // A compiler may take a load of a word and a store of a part of it for unrelated.
    if (code_.target().hasNarrowTypes && !kernel_.bindings[binding].read)
      return code_.write(size == 1 ? Op::StoreByte : Op::StoreHalf, memories_[binding], position,
                         words[0]);
    const Value index = position * size >> 2, shift = position * (size * 8);
    const Value mask = code_.word(llvm::maskTrailingOnes<uint32_t>(size * 8)) << shift;
    code_.write(Op::AtomicAnd, memories_[binding], index, ~mask);
    code_.write(Op::AtomicOr, memories_[binding], index, words[0] << shift & mask);
  });
}

void MemoryAccess::storeVec4(unsigned binding, ArrayRef<Element> elements) {
  const int64_t size = sizeOf(kernel_.bindings[binding].type);
  Values words(size < kWordBytes ? size : 0, code_.word(0));
  for (auto [i, element] : llvm::enumerate(elements)) {
    if (size >= kWordBytes) {
      words.append(wordsOf(element.value));
      continue;
    }
    Value& word = words[i * size / kWordBytes];
    const Value bits = wordsOf(element.value)[0] & llvm::maskTrailingOnes<uint32_t>(size * 8);
    word = word | bits << (i * size * 8);
  }
  const size_t together = size >= kWordBytes ? kVec4 : code_.hasVec2s() ? size : 1;
  const size_t count = words.size() / together;
  const Value first = indexing_.wrapped(floorDiv(elements[0].position, kVec4)) * count;
  for (size_t i = 0; i < count; ++i)
    code_.write(Op::Store, memories_[binding], first + i,
                together == 1 ? words[i]
                              : code_.compute(Op::Join, together == 2 ? Type::Vec2 : Type::Vec4,
                                              ArrayRef(words).slice(i * together, together)));
}

void MemoryAccess::store(unsigned binding, ArrayRef<Element> elements) {
  const auto touched = llvm::map_to_vector(elements, [&](const Element& element) {
    return element.owned & isTouched(binding, element);
  });
  const Memory& memory = code_.memory(memories_[binding]);
  const bool isVec4 = storesVec4s_[binding] && isAlignedRun(elements, kVec4);
  if (!isVec4 && memory.vec4s) fail("internal error: a GPU kernel stores both vec4s and words");
  if (!isVec4) {
    storesVec4s_[binding] = false;
    for (auto [element, condition] : llvm::zip(elements, touched))
      storeOne(binding, element, condition);
    return;
  }
  code_.when(touched.front() & touched.back(), [&] { storeVec4(binding, elements); });
}

}  // namespace ingot::gpu
