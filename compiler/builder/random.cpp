#include "compiler/builder/random.h"

#include <array>
#include <bit>
#include <numbers>

#include <llvm/Support/xxhash.h>

#include "compiler/builder/elementwise.h"
#include "format/random_state.h"

namespace ingot {
namespace {

Scalar lowWord(Scalar x) { return cast(x, ElementType::U32); }
Scalar highWord(Scalar x) { return lowWord(x >> 32); }
Scalar widen(Scalar word) { return cast(word, ElementType::U64); }

/// A multiple of `type`'s spacing below 1, so that rounding to `type` cannot give 1.
Scalar fraction(Scalar high, Scalar low, ElementType type) {
  const int digits = 1 + std::countr_zero(encode(2, type) - encode(1, type));
  const Scalar bits = ((widen(high) << 32) | widen(low)) >> (64 - digits);
  return cast(bits, computeType(type)) * std::ldexp(1.0, -digits);
}

void startFrom(Builder& builder, unsigned state, uint64_t seed) {
  builder.initialize([&] {
    const Tensor words = builder.integers({static_cast<int64_t>(seed), 0});
    builder.setGlobal(state, cast(words, ElementType::U64));
  });
}

std::optional<unsigned> findSharedState(const Builder& builder) {
  for (auto [index, global] : llvm::enumerate(builder.program().globals))
    if (global.name == format::kRandomStateName) return index;
  return std::nullopt;
}

/// The global that all ops share, or a new one for an op with a seed of its own.
unsigned stateFor(Builder& builder, bool hasOwnSeed) {
  if (const auto shared = findSharedState(builder); shared && !hasOwnSeed) return *shared;
  std::string name(format::kRandomStateName);
  if (hasOwnSeed) name += fmt::format(".{}", builder.program().globals.size());
  const unsigned state = builder.global(std::move(name), ElementType::U64, {2});
  startFrom(builder, state, 0);
  return state;
}

Tensor draw(Builder& builder, ArrayRef<Dim> shape, ElementType type, std::optional<uint64_t> seed,
            function_ref<Scalar(ArrayRef<Scalar>)> fromWords) {
  if (!isFloat(type)) fail("random numbers must be real floats, not {}", nameOf(type));
  const unsigned global = stateFor(builder, seed.has_value());
  const Tensor state = builder.getGlobal(global);
  builder.setGlobal(global, state + builder.iota({2}, 0, ElementType::U64));
  return builder.generate(shape, [&](ArrayRef<Dim> at) {
    Scalar key = state({0}), draws = state({1});
    if (seed) {
      // The op's seed is spread over all bits, so that a small seed of the caller's cannot undo it.
      // Counting down keeps its numbers apart from those of the shared state.
      key = key ^ builder.literalBits(ElementType::U64, *seed * 0x9E3779B97F4A7C15U);
      draws = ~draws;
    }
    return cast(fromWords(philox(key, widen(builder.index(linearize(at, shape))), draws)), type);
  });
}

}  // namespace

Scalars philox(Scalar key, Scalar low, Scalar high) {
  Scalars x = {lowWord(low), highWord(low), lowWord(high), highWord(high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const Scalar first = widen(x[0]) * 0xD2511F53U;
    const Scalar second = widen(x[2]) * 0xCD9E8D57U;
    x = {highWord(second) ^ x[1] ^ (lowWord(key) + round * 0x9E3779B9U), lowWord(second),
         highWord(first) ^ x[3] ^ (highWord(key) + round * 0xBB67AE85U), lowWord(first)};
  }
  return x;
}

Scalars threefry(Scalar key, Scalar counter) {
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  const Scalars keys = {lowWord(key), highWord(key), lowWord(key) ^ highWord(key) ^ 0x1BD11BDAU};
  Scalar x = lowWord(counter) + keys[0];
  Scalar y = highWord(counter) + keys[1];
  for (size_t round = 1; round <= 20; ++round) {
    const int rotation = kRotations.at((round - 1) % kRotations.size());
    x = x + y;
    y = ((y << rotation) | (y >> (32 - rotation))) ^ x;
    if (round % 4 != 0) continue;
    const size_t injection = round / 4;
    x = x + keys[injection % 3];
    y = y + keys[(injection + 1) % 3] + injection;
  }
  return {x, y};
}

Tensor randomUniform(Builder& builder, ArrayRef<Dim> shape, ElementType type,
                     std::optional<uint64_t> seed) {
  return draw(builder, shape, type, seed,
              [&](ArrayRef<Scalar> words) { return fraction(words[0], words[1], type); });
}

Tensor randomNormal(Builder& builder, ArrayRef<Dim> shape, ElementType type,
                    std::optional<uint64_t> seed) {
  // The Box-Muller transform.
  return draw(builder, shape, type, seed, [&](ArrayRef<Scalar> words) {
    const Scalar radius = sqrt(log(1 - fraction(words[0], words[1], computeType(type))) * -2);
    return radius * cos(fraction(words[2], words[3], computeType(type)) * (2 * std::numbers::pi));
  });
}

void chooseDefaultSeed(Builder& builder, std::string_view source) {
  if (const std::optional<unsigned> state = findSharedState(builder))
    startFrom(builder, *state, llvm::xxh3_64bits(llvm::StringRef(source)));
}

}  // namespace ingot
