// A bitonic sort of many lines at once, one in each lane of a vector. A key and its position make
// one 64-bit word, so that no two are equal. Every comparison puts the smaller word first, and so
// the padding after a line never moves.
#include <bit>

#include "compiler/optimize/decompose/decompose.h"

namespace ingot {
namespace {

using enum ElementType;

/// A step takes this many words of each line through all their comparisons in registers.
constexpr int64_t kWords = 8;
/// Lines whose words lie side by side.
constexpr int64_t kLines = 4;

/// With `mirrors` it merges the sorted halves of each `span` words. Otherwise it sorts a bitonic
/// span.
void merge(Scalars& words, size_t span, bool mirrors) {
  for (size_t apart = span / 2; apart > 0; apart /= 2) {
    const size_t flipped = mirrors && apart == span / 2 ? span - 1 : apart;
    for (size_t i = 0; i < words.size(); ++i) {
      if ((i & apart) != 0) continue;
      const Scalar a = words[i], b = words[i ^ flipped], swaps = b < a;
      words[i] = select(swaps, b, a);
      words[i ^ flipped] = select(swaps, a, b);
    }
  }
}

class Network {
 public:
  Network(Tensor buffer, ArrayRef<Dim> task, int64_t length)
      : builder_(buffer.builder()), buffer_(buffer), task_(task), length_(length) {}

  void sort() {
    const int64_t padded = buffer_.dim(1).value();
    forEach(builder_, ceilDiv(length_, kWords), [&](const Dim& block) {
      step([&](int64_t i) { return block * kWords + i; },
           [](Scalars& words) {
             for (size_t span = 2; span <= kWords; span *= 2) merge(words, span, true);
           });
    });
    for (int64_t run = 2 * kWords; run <= padded; run *= 2)
      for (int64_t span = run; span > 1; span /= kWords)
        pass(std::max(span / kWords, int64_t{1}), span == run,
             static_cast<size_t>(std::min(span, kWords)));
  }

 private:
  void pass(int64_t stride, bool mirrors, size_t span) {
    const int64_t size = stride * kWords;
    forEach(builder_, ceilDiv(length_, size), [&](const Dim& block) {
      forEach(builder_, stride, [&](const Dim& offset) {
        auto place = [&](int64_t i) {
          const bool isMirrored = mirrors && 2 * i >= kWords;
          return block * size + i * stride + (isMirrored ? stride - 1 - offset : offset);
        };
        step(place, [&](Scalars& words) { merge(words, span, mirrors); });
      });
    });
  }

  void step(function_ref<Dim(int64_t)> place, function_ref<void(Scalars&)> compare) {
    Scalars words;
    for (int64_t i = 0; i < kWords; ++i) words.push_back(buffer_({task_[0], place(i), task_[1]}));
    compare(words);
    for (int64_t i = 0; i < kWords; ++i) buffer_.store({task_[0], place(i), task_[1]}, words[i]);
  }

  Builder& builder_;
  const Tensor buffer_;
  const Indices task_;
  const Dim length_;
};

}  // namespace

Tensor sortByNetwork(Builder& builder, ArrayRef<Dim> shape, size_t axis, const Dim& count,
                     function_ref<Scalar(ArrayRef<Dim>)> key) {
  const int64_t length = shape[axis].value();
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(length, kWords)));
  const Shape lineShape = with(shape, axis, 1);
  const Dim lines = product(lineShape), groups = ceilDiv(lines, kLines);
  const Tensor words = builder.generate({groups, padded, kLines}, [&](ArrayRef<Dim> at) {
    const Dim line = min(at[0] * kLines + at[2], lines - 1);
    const Scalar own = key(with(delinearize(line, lineShape), axis, min(at[1], length - 1)));
    return select(builder.index(at[1]) < length, (cast(own, I64) << 32) | builder.index(at[1]),
                  INT64_MAX);
  });
  const Tensor sorted = builder.nest(
      words, {groups, kLines},
      [&](ArrayRef<Tensor> out, ArrayRef<Dim> task) { Network(out[0], task, length).sort(); })[0];
  return builder.generate(with(shape, axis, count), [&](ArrayRef<Dim> at) {
    const Dim line = linearize(with(at, axis, 0), lineShape);
    return sorted({floorDiv(line, kLines), at[axis], mod(line, kLines)}) & UINT32_MAX;
  });
}

}  // namespace ingot
