#include "compiler/codegen/gpu/tensor_cores.h"

namespace ingot::gpu {
namespace {

using enum ElementType;

constexpr int64_t kWarp = 32, kWarpsOfGroup = 4;
/// The rows of a fragment, the columns of an `mma`, and the lanes that share a row.
constexpr int64_t kRows = 16, kBlock = 8, kQuad = 4;

/// Operands from %first on, as a list in braces.
std::string listOf(size_t first, size_t count) {
  return fmt::format("{{%{}}}", fmt::join(llvm::seq(first, first + count), ", %"));
}

}  // namespace

TensorCores::TensorCores(TilePoints& points, int64_t width)
    : points_(points),
      code_(points.body.code),
      unit_(*points.unit),
      columns_(width * kQuad / points.tile.threadsAcross()),
      warpsDown_(points.tile.threadsDown() * kQuad / kWarp),
      lane_(points.name(mod(points.thread, kWarp), kWarp)) {
  code_.use(unit_);
  const Dim warp = floorDiv(points.thread, kWarp);
  warp_ = points.name(mod(warp, warpsDown_), warpsDown_);
  firstColumn_ = points.name(floorDiv(warp, warpsDown_), width / columns_) * columns_;
}

Dim TensorCores::firstRow(int64_t fragment, const Dim& warp) const {
  return (fragment * warpsDown_ + warp) * kRows;
}

ThreadLayout TensorCores::layout() const {
  const Dim row = points_.name(floorDiv(lane_, kQuad), kWarp / kQuad),
            pair = points_.name(mod(lane_, kQuad), kQuad);
  ThreadLayout layout{.run = 2};
  for (int64_t i = 0; i < points_.tile.threadRows; ++i)
    layout.rows.push_back(firstRow(i / 2, warp_) + i % 2 * (kRows / 2) + row);
  for (int64_t column = 0; column < columns_; column += kBlock)
    layout.runs.push_back(floorDiv(firstColumn_ + column, 2) + pair);
  return layout;
}

/// Of two blocks, an even lane ends up with columns of the first, and an odd one of the second.
ThreadLayout TensorCores::layoutOfVec4s() const {
  const Dim own = points_.name(floorDiv(mod(lane_, kQuad), 2) + mod(lane_, 2) * 2, kQuad);
  ThreadLayout vec4s{.rows = layout().rows};
  for (int64_t column = 0; column < columns_; column += 2 * kBlock)
    vec4s.runs.push_back(floorDiv(firstColumn_ + column, kVec4) + own);
  return vec4s;
}

Values TensorCores::intoVec4s(ArrayRef<Value> sums) const {
  const Value isEven = eq(points_.body.indexing.wrapped(mod(lane_, 2)), 0);
  Values vec4s(sums);
  for (size_t first = 0; first < sums.size(); first += kVec4)
    for (const size_t low : {first, first + 1}) {
      const size_t high = low + 2;
      const Value word = code_.shuffle(wordsOf(select(isEven, sums[high], sums[low]))[0], 1);
      const Value other = isFloat(sums[0]) ? fromBits(word) : word;
      vec4s[low] = select(isEven, sums[low], other);
      vec4s[high] = select(isEven, other, sums[high]);
    }
  return vec4s;
}

std::vector<TensorCores::Register> TensorCores::sumsOf(int64_t fragment, int64_t firstBlock,
                                                       int64_t blocks) const {
  std::vector<Register> sums;
  for (int64_t block = firstBlock; block < firstBlock + blocks; ++block)
    for (int64_t i = 0; i < 4; ++i)
      sums.push_back(sums_[(2 * fragment + i / 2) * (columns_ / kQuad) + 2 * block + i % 2]);
  return sums;
}

std::string TensorCores::types() const {
  if (unit_.factor == I8) return "s32.s8.s8";
  return fmt::format("f32.{0}.{0}", unit_.factor == F32 ? "tf32" : nameOf(unit_.factor));
}

/// The four quarters of 16 rows or columns with 32 bytes of terms, whatever their type.
Values TensorCores::loadMatrices(const Staged& factor, const Dim& first, int64_t term) const {
  const Panel& panel = factor.panel;
  const Dim upper = floorDiv(lane_, kRows);
  const Value place =
      panel.alongTerms ? factor.place(first + mod(lane_, kRows), term / panel.run + upper)
                       : factor.place(term + mod(lane_, kBlock) + upper * kBlock,
                                      floorDiv(first, panel.run) + mod(floorDiv(lane_, kBlock), 2));
  const Value start = code_.compute(Op::Address, Type::Word, {}, factor.memory.number());
  const std::vector<Register> words = code_.hold(Values(4, code_.word(0)));
  code_.assemble(fmt::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {}, [%4]",
                             panel.alongTerms ? "" : ".trans", listOf(0, 4)),
                 words, start + place * kVec4Bytes);
  return llvm::map_to_vector<4>(words, [&](Register word) { return code_.read(word); });
}

/// A matrix descriptor counts vec4s. It has the start, the distance between bands, the distance
/// between groups of eight lines, and the kind of swizzle.
Value TensorCores::describe(const Staged& factor, const Dim& first, int64_t term) const {
  constexpr uint32_t kAddressMask = 0x3FFFF;
  const Panel& panel = factor.panel;
  const Dim place = panel.alongTerms ? panel.place(first, term / panel.run)
                                     : panel.place(term, floorDiv(first, panel.run));
  const Value start = code_.compute(Op::Address, Type::Word, {}, factor.memory.number());
  const int64_t leading = panel.alongTerms ? 1 : panel.lines * panel.band;
  const uint32_t swizzle = 4 - llvm::Log2_64(panel.band);
  const Value low = ((start & kAddressMask) >> 4) +
                    points_.body.indexing.wrapped(factor.first + place + (leading << 16));
  return code_.compute(Op::Join, Type::Vec2, {low, code_.word(8 * panel.band | swizzle << 30)});
}

void TensorCores::multiplyByWgmma(int64_t fragment, Values operands, const Staged& columns,
                                  int64_t term) const {
  const std::vector<Register> sums = sumsOf(fragment, 0, columns_ / kBlock);
  const bool isInMemory = operands.size() == 1;
  const std::string rows = isInMemory ? fmt::format("%{}", sums.size()) : listOf(sums.size(), 4);
  // It adds to the sums, neither factor is negated, and only the second may be transposed.
  std::string flags = unit_.factor == I8 ? "1" : "1, 1, 1";
  if (unit_.readsAcross)
    flags += fmt::format("{}, {:d}", isInMemory ? ", 0" : "", !columns.panel.alongTerms);
  operands.push_back(describe(columns, firstColumn_, term));
  code_.assemble(fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.{} {}, {}, %{}, {}", columns_,
                             unit_.depth, types(), listOf(0, sums.size()), rows,
                             sums.size() + operands.size() - 1, flags),
                 sums, operands);
}

void TensorCores::multiply(const Staged& columns,
                           function_ref<Values(int64_t, int64_t)> rowsOf) const {
  const Panel& panel = columns.panel;
  const std::string mma =
      fmt::format("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2} {3}, {4}, {5}, {3}", unit_.depth,
                  types(), types().substr(0, 3), listOf(0, 4), listOf(4, 4), listOf(8, 2));
  const int64_t depth = panel.alongTerms ? panel.vec4s * panel.run : panel.lines;
  for (int64_t term = 0; term < depth; term += unit_.depth) {
    std::vector<Values> rows;
    for (int64_t i = 0; i < fragments(); ++i) rows.push_back(rowsOf(i, term));
    if (isWgmma()) {
      for (auto [i, row] : llvm::enumerate(rows)) multiplyByWgmma(i, row, columns, term);
      continue;
    }
    for (int64_t block = 0; block < columns_ / kBlock; block += 2) {
      const Values both = loadMatrices(columns, firstColumn_ + block * kBlock, term);
      for (auto [i, a] : llvm::enumerate(rows))
        for (const int64_t half : {0, 1})
          code_.assemble(mma, sumsOf(i, block + half, 1),
                         {a[0], a[1], a[2], a[3], both[half], both[half + 2]});
    }
  }
  if (isWgmma()) code_.assemble("wgmma.commit_group.sync.aligned");
}

Values TensorCores::start(ArrayRef<Value> sums) {
  sums_ = code_.hold(sums);
  return {};
}

bool TensorCores::lagsBehind() const { return isWgmma() && points_.tile.stages > 2; }

/// Naming the registers in a fence or a wait keeps the compiler from moving their uses past it.
Values TensorCores::step(ArrayRef<Value>, const Staged& rows, const Staged& columns) {
  if (isWgmma()) code_.assemble("wgmma.fence.sync.aligned", sums_);
  multiply(columns, [&](int64_t i, int64_t term) {
    if (!isWgmma()) return loadMatrices(rows, firstRow(i, warp_), term);
    return Values{
        describe(rows, firstRow(i, floorDiv(warp_, kWarpsOfGroup) * kWarpsOfGroup), term)};
  });
  if (isWgmma()) code_.assemble(fmt::format("wgmma.wait_group.sync.aligned {:d}", lagsBehind()));
  return {};
}

void TensorCores::stepWith(ArrayRef<Value> rows, const Staged& columns) {
  Values words;
  for (size_t i = 0; i < rows.size(); i += 4 / byteSize(unit_.factor))
    words.push_back(unit_.factor == F32 ? bitsOf(rows[i])
                                        : code_.computeBy(fmt::format("cvt.rn.{}x2.f32 %0, %1, %2",
                                                                      nameOf(unit_.factor)),
                                                          Type::Word, {rows[i + 1], rows[i]}));
  if (isWgmma()) {
    const std::vector<Register> held = code_.hold(words);
    code_.assemble("wgmma.fence.sync.aligned",
                   llvm::to_vector(llvm::concat<const Register>(sums_, held)));
    for (auto [word, place] : llvm::zip(words, held)) word = code_.read(place);
  }
  const size_t inRow = words.size() / points_.tile.threadRows;
  multiply(columns, [&](int64_t i, int64_t term) {
    const size_t first = 2 * i * inRow + 2 * term / unit_.depth;
    return Values{words[first], words[first + inRow], words[first + 1], words[first + inRow + 1]};
  });
}

Values TensorCores::finish(ArrayRef<Value>) {
  if (isWgmma()) code_.assemble("wgmma.wait_group.sync.aligned 0", sums_);
  return llvm::map_to_vector<4>(sums_, [&](Register sum) { return code_.read(sum); });
}

}  // namespace ingot::gpu
