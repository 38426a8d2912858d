// Pack and Unpack, for codes of any radix in a stream of bits, and DequantizePacked.
#include "compiler/builder/gguf_blocks.h"
#include "compiler/builder/reductions.h"
#include "compiler/import/onnx/op_table.h"

namespace ingot::onnx {
namespace {

/// A group of codes is one number of `bits` bits, with a digit for each code.
struct Grouping {
  int64_t radix;
  /// The value of each digit, as u64.
  Tensor places;
  int64_t size, bits;
};

Grouping grouping(Node& node) {
  if (node.has("bits") && (node.integer("bits") < 1 || node.integer("bits") > 8))
    fail("`bits` must be 1 to 8");
  int64_t radix = node.has("bits") ? int64_t{1} << node.integer("bits") : node.integer("radix");
  int64_t size = node.has("bits") ? 1 : node.integer("group_size");
  if (radix < 2 || radix > 256 || size < 1)
    fail("`radix` must be 2 to 256, and `group_size` positive");
  std::vector<int64_t> places;
  int64_t limit = 1;
  while (places.size() < size) {
    places.push_back(limit);
    if (llvm::MulOverflow(limit, radix, limit) != 0) fail("a group must fit in 63 bits");
  }
  return {radix, cast(node.builder.integers(places), U64), size, llvm::Log2_64_Ceil(limit)};
}

/// Reads the last axis as a stream with `from` bits in each element, and cuts that into `count` u64
/// numbers of `to` bits. Past its end the stream is zero.
Tensor recut(Tensor x, int64_t from, int64_t to, const Dim& count) {
  Builder& builder = x.builder();
  Shape shape(x.shape());
  shape.back() = count;
  shape.push_back((to + 2 * from - 2) / from);
  Indices source = axesOf(shape);
  Dim nth = source.pop_back_val();
  Dim firstBit = source.back() * to;
  source.back() = floorDiv(firstBit, from) + nth;
  Tensor pieces = builder.view(x, shape, source, {x.dim(-1) - 1 - source.back()});
  Tensor placed = builder.generate(shape, [&](ArrayRef<Dim> at) {
    Scalar shift = builder.index(at.back() * from - mod(at[at.size() - 2] * to, from));
    Scalar piece = cast(pieces(at), U64);
    return select(shift < 0, piece >> cast(-shift, U64), piece << cast(shift, U64)) &
           llvm::maxUIntN(to);
  });
  return reduce(placed, Reduction::Sum, {-1});
}

Values pack(Node& node) {
  auto [radix, places, size, bits] = grouping(node);
  int64_t axis = node.integer("axis", -1);
  ElementType type = node.type("output_type", U8);
  if (type != U8 && type != U32) fail("the words must be u8 or u32");
  Tensor codes = cast(moveAxis(node.input(0), axis, -1), U64);
  Dim groups = ceilDiv(codes.dim(-1), size);
  std::vector<Padding> padding(codes.rank());
  padding.back().high = groups * size - codes.dim(-1);
  Shape shape(codes.shape().drop_back());
  shape.append({groups, size});
  Tensor digits = reshape(pad(codes, padding, node.builder.full({}, U64, 0)), shape);
  Tensor words = recut(reduce(digits * places, Reduction::Sum, {-1}), bits, bitWidth(type),
                       ceilDiv(groups * bits, bitWidth(type)));
  return moveAxis(cast(words, type), -1, axis);
}

Values unpack(Node& node) {
  Grouping groups = grouping(node);
  int64_t axis = node.integer("axis", -1);
  Tensor words = moveAxis(node.input(0), axis, -1);
  Dim count = toDim(node.scalarInput(1), {0, kMaxSize});
  Dim groupCount = ceilDiv(count, groups.size);
  int64_t width = bitWidth(words.type());
  node.builder.requireEqual(words.dim(-1), ceilDiv(groupCount * groups.bits, width),
                            "the counts of words");
  Tensor numbers = unsqueeze(recut(words, width, groups.bits, groupCount), {-1});
  Tensor digits = map(numbers, groups.places, [&](Scalar number, Scalar place) {
    return cast(number / place % groups.radix, U8);
  });
  return moveAxis(slice(flatten(digits, words.rank() - 1, words.rank() + 1), -1, 0, count), -1,
                  axis);
}

Values dequantizePacked(Node& node) {
  const std::string format = node.text("format");
  llvm::StringRef name = format;
  if (!name.consume_front("gguf:")) fail("the format {} is not supported", format);
  const std::vector<int64_t> sizes = node.integers("shape");
  return cast(decodeGgufBlocks(node.input(0, 1), name, Shape(sizes.begin(), sizes.end())),
              node.type("output_dtype", F32));
}

}  // namespace

Ops packingOps() {
  return {{"Pack", 1, pack}, {"Unpack", 2, unpack}, {"DequantizePacked", 1, dequantizePacked}};
}

}  // namespace ingot::onnx
