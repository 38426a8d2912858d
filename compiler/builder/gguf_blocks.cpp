#include "compiler/builder/gguf_blocks.h"

#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/quantize.h"
#include "compiler/builder/views.h"

namespace ingot {
namespace {

using enum ElementType;

/// Reads fields of [blocks, bytes]. Each gives [blocks, count].
struct Blocks {
  Tensor data;

  Tensor bytes(int64_t offset, int64_t count) const { return slice(data, 1, offset, count); }
  Tensor number(int64_t offset, ElementType type = F16) const {
    const Tensor raw = bytes(offset, static_cast<int64_t>(byteSize(type)));
    return cast(reshape(bitcast(raw, type), {data.dim(0), 1}), F32);
  }
  Tensor signedBytes(int64_t offset, int64_t count) const {
    return bitcast(bytes(offset, count), I8);
  }
  /// Each run of `run` bytes gives its lowest `bits` bits, then its next, and so on.
  Tensor planes(int64_t offset, int64_t count, int64_t bits, int64_t run) const {
    const Tensor runs = reshape(bytes(offset, count), {data.dim(0), count / run, 1, run});
    const Tensor shifts = data.builder().iota({8 / bits, 1}, 0, U8) * bits;
    auto field = [&](Scalar byte, Scalar shift) { return (byte >> shift) & llvm::maxUIntN(bits); };
    return flatten(map(runs, shifts, field), 1, 4);
  }
};

/// An element is (code - zero) * scale - offset. The scales and offsets serve equal runs of codes.
struct Encoded {
  Tensor codes, scales;
  int64_t zero = 0;
  Tensor offsets;
};

Tensor real(Tensor x) { return cast(x, F32); }

Tensor joined(Tensor low, int64_t lowBits, Tensor high, int64_t highBits) {
  return map(low, high, [&](Scalar a, Scalar b) {
    return (a | (b << lowBits)) & llvm::maxUIntN(lowBits + highBits);
  });
}

Tensor lookUp(Tensor codes, ArrayRef<int64_t> table) {
  return take(cast(codes.builder().integers(table), I8), cast(codes, I32), 0, OutOfRange::Clamp);
}

Tensor nonLinear(Tensor codes) {
  return lookUp(codes, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
}

Tensor nibbles(const Blocks& b, int64_t offset) { return b.planes(offset, 16, 4, 16); }
Tensor fiveBits(const Blocks& b, int64_t offset) {
  return joined(nibbles(b, offset + 4), 4, b.planes(offset, 4, 1, 1), 1);
}

/// Q4_K and Q5_K have eight scales and eight offsets of six bits.
Encoded withSixBitScales(const Blocks& b, Tensor codes) {
  auto field = [&](int64_t index) {
    const Tensor byte = b.bytes(4 + 4 * index, 4);
    const Tensor low = map(byte, [](Scalar x) { return x & 63; });
    const Tensor top = map(byte, [](Scalar x) { return x >> 6; });
    const Tensor high = joined(slice(b.planes(12, 4, 4, 4), 1, 4 * index, 4), 4, top, 2);
    return b.number(2 * index) * real(concat({low, high}, 1));
  };
  return {codes, field(0), 0, field(1)};
}

Encoded q2K(const Blocks& b) {
  auto field = [&](int64_t index) {
    return b.number(80 + 2 * index) * real(slice(nibbles(b, 0), 1, 16 * index, 16));
  };
  return {b.planes(16, 64, 2, 32), field(0), 0, field(1)};
}

Encoded q3K(const Blocks& b) {
  const Tensor scales = real(joined(b.planes(96, 8, 4, 8), 4, b.planes(104, 4, 2, 4), 2)) - 32;
  return {joined(b.planes(32, 64, 2, 32), 2, b.planes(0, 32, 1, 32), 1), b.number(108) * scales, 4};
}

Encoded q6K(const Blocks& b) {
  return {joined(b.planes(0, 128, 4, 64), 4, b.planes(128, 64, 2, 32), 2),
          b.number(208) * real(b.signedBytes(192, 16)), 32};
}

Encoded iq4Xs(const Blocks& b) {
  const Tensor scales = real(joined(b.planes(4, 4, 4, 1), 4, b.planes(2, 2, 2, 1), 2)) - 32;
  return {nonLinear(b.planes(8, 128, 4, 16)), b.number(0) * scales};
}

Encoded mxfp4(const Blocks& b) {
  // Unlike in f8E8M0FNU, no exponent means NaN. The codes are doubled, to be whole numbers.
  const Tensor halfScale = map(cast(b.bytes(0, 1), I32), [](Scalar exponent) {
    return bitcast(select(exponent < 2, exponent.like(1 << 21) << exponent, (exponent - 1) << 23),
                   F32);
  });
  return {lookUp(nibbles(b, 1), {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}),
          halfScale};
}

struct Format {
  std::string_view name;
  int64_t bytes;
  Encoded (*decode)(const Blocks&);
};

#define INGOT_FIELDS(...) [](const Blocks& b) { return Encoded{__VA_ARGS__}; }
constexpr std::array<Format, 18> kFormats = {{
    {"q1_0", 18, INGOT_FIELDS(b.planes(2, 16, 1, 1) * 2, b.number(0), 1)},
    {"q2_0", 18, INGOT_FIELDS(b.planes(2, 16, 2, 1), b.number(0), 1)},
    {"q4_0", 18, INGOT_FIELDS(nibbles(b, 2), b.number(0), 8)},
    {"q4_1", 20, INGOT_FIELDS(nibbles(b, 4), b.number(0), 0, b.number(2) * -1)},
    {"q5_0", 22, INGOT_FIELDS(fiveBits(b, 2), b.number(0), 16)},
    {"q5_1", 24, INGOT_FIELDS(fiveBits(b, 4), b.number(0), 0, b.number(2) * -1)},
    {"q8_0", 34, INGOT_FIELDS(b.signedBytes(2, 32), b.number(0))},
    {"q8_1", 36, INGOT_FIELDS(b.signedBytes(4, 32), b.number(0))},
    {"q2_k", 84, q2K},
    {"q3_k", 110, q3K},
    {"q4_k", 144, INGOT_FIELDS(withSixBitScales(b, b.planes(16, 128, 4, 32)))},
    {"q5_k", 176,
     INGOT_FIELDS(
         withSixBitScales(b, joined(b.planes(48, 128, 4, 32), 4, b.planes(16, 32, 1, 32), 1)))},
    {"q6_k", 210, q6K},
    {"q8_k", 292, INGOT_FIELDS(b.signedBytes(4, 256), b.number(0, F32))},
    {"iq4_nl", 18, INGOT_FIELDS(nonLinear(nibbles(b, 2)), b.number(0))},
    {"iq4_xs", 136, iq4Xs},
    {"tq2_0", 66, INGOT_FIELDS(b.planes(0, 64, 2, 32), b.number(64), 1)},
    {"mxfp4", 17, mxfp4},
}};

/// Stored as it is, so that what reads it sees a plain tensor of its own shape.
Tensor inShape(Tensor x, ArrayRef<Dim> shape) {
  const Tensor reshaped = reshape(x, shape);
  return x.builder().generate(shape, [&](ArrayRef<Dim> at) { return reshaped(at); });
}

}  // namespace

Tensor decodeGgufBlocks(Tensor data, std::string_view name, ArrayRef<Dim> shape) {
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  if (format == kFormats.end()) fail("the GGUF format {} is not supported", name);
  if (data.type() != U8) fail("the packed data must be u8, not {}", nameOf(data.type()));
  const Dim count = floorDiv(data.count(), format->bytes);
  const Encoded encoded = format->decode({reshape(data, {count, format->bytes})});
  const int64_t run = floorDiv(encoded.codes.dim(1), encoded.scales.dim(1)).value();
  const bool runsLieInRows = !shape.empty() && mod(shape.back(), run) == 0;
  const Shape whole = runsLieInRows ? Shape(shape) : Shape{encoded.codes.count()};
  const Shape runs = with(whole, whole.size() - 1, floorDiv(whole.back(), run));

  Tensor codes = inShape(encoded.codes, whole), scales = reshape(encoded.scales, runs);
  auto spread = [&](Tensor x) { return spreadOver(codes, x, -1, run); };
  Tensor zeros = data.builder().full({}, F32, encoded.zero);
  if (encoded.offsets) {
    // An offset becomes a zero point. Under a scale of 0 it becomes the scale of codes that are 0.
    const Tensor offsets = reshape(encoded.offsets, runs);
    const Tensor isFlat = map(scales, offsets, [](Scalar scale, Scalar offset) {
      return eq(scale, 0) | ~(abs(offset) < INFINITY);
    });
    const uint64_t mask = name.starts_with("q5") ? 31 : name.starts_with("q4") ? 15 : 3;
    codes = map(codes, spread(isFlat),
                [&](Scalar code, Scalar flat) { return select(flat, 0, code) & mask; });
    zeros = spread(where(isFlat, 1, offsets / scales));
    scales = where(isFlat, offsets + scales * 0, scales);
  }
  return reshape((real(codes) - zeros) * spread(scales), shape);
}

}  // namespace ingot
