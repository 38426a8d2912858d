#include "compiler/optimize/matrix_check.h"

#include "compiler/builder/reductions.h"
#include "compiler/optimize/products.h"

namespace ingot {
namespace {

using enum ElementType;

/// Each is more than one fragment, and the sum has more than one step.
constexpr int64_t kRows = 32, kColumns = 32, kTerms = 128;

/// In [-8, 8], with a period that no side of a fragment divides.
Scalar numberAt(Builder& builder, const Dim& line, const Dim& term, int64_t step) {
  return cast(builder.index(mod(line * term + step * line + 5 * term, 17) - 8), I32);
}

Tensor stored(Tensor x) {
  x.value().getDefiningOp<ir::MapOp>().setRole(ir::MapRole::Packing);
  return x;
}

/// 1 for each sum that is wrong.
Tensor wrongSums(Builder& builder, ElementType type, bool alongTerms) {
  const ElementType sumType = isFloat(type) ? F32 : I32;
  // The first operand's f16 numbers are subnormal, which some devices take for zero.
  const double unit = type == F16 ? 0x1p-24 : 1;
  const Tensor a = stored(builder.generate({kRows, kTerms}, [&](ArrayRef<Dim> at) {
    return cast(cast(numberAt(builder, at[0], at[1], 3), F32) * unit, type);
  }));
  const Tensor b = stored(builder.generate(
      alongTerms ? Shape{kColumns, kTerms} : Shape{kTerms, kColumns}, [&](ArrayRef<Dim> at) {
        return cast(numberAt(builder, at[!alongTerms], at[alongTerms], 7), type);
      }));
  const Tensor sums = builder.generate({kRows, kColumns}, [&](ArrayRef<Dim> at) {
    return builder.loop(
        kTerms, builder.literal(sumType, 0), [&](const Dim& i, ArrayRef<Scalar> total) {
          const Scalar row = a({at[0], i}), column = alongTerms ? b({at[1], i}) : b({i, at[1]});
          return Scalars{accumulate(Primitive::MulAdd, row, column, total[0], 0)};
        })[0];
  });
  stored(sums);
  return builder.generate(sums.shape(), [&](ArrayRef<Dim> at) {
    const Scalar exact =
        builder.loop(kTerms, builder.literal(I32, 0), [&](const Dim& i, ArrayRef<Scalar> total) {
          return Scalars{total[0] +
                         numberAt(builder, at[0], i, 3) * numberAt(builder, at[1], i, 7)};
        })[0];
    return cast(ne(cast(sums(at), F32), cast(exact, F32) * unit), I32);
  });
}

/// 1 for each result that is wrong. Each query matches one key so well that it gets that key's
/// value.
Tensor wrongValues(Builder& builder, ElementType type) {
  constexpr int64_t kQueries = 64, kKeys = 96, kFeatures = 128, kMatch = 16;
  auto chosen = [](const Dim& query) { return mod(7 * query + 3, kKeys); };
  auto oneHot = [&](int64_t rows, function_ref<Dim(const Dim&)> place) {
    return stored(builder.generate({rows, kKeys}, [&](ArrayRef<Dim> at) {
      return cast(cast(eq(builder.index(place(at[0]) - at[1]), 0), F32) * kMatch, type);
    }));
  };
  const Tensor queries = oneHot(kQueries, chosen), keys = oneHot(kKeys, std::identity());
  const Tensor values = stored(builder.generate({kKeys, kFeatures}, [&](ArrayRef<Dim> at) {
    return cast(numberAt(builder, at[0], at[1], 3), type);
  }));
  const Tensor results = stored(builder.generate({kQueries, kFeatures}, [&](ArrayRef<Dim> at) {
    const Scalar zero = builder.literal(F32, 0);
    auto step = [&](const Dim& key, ArrayRef<Scalar> sofar) {
      const Scalar score = builder.loop(kKeys, zero, [&](const Dim& i, ArrayRef<Scalar> total) {
        return Scalars{
            accumulate(Primitive::MulAdd, queries({at[0], i}), keys({key, i}), total[0], 0)};
      })[0];
      return onlineSoftmax(score, values({key, at[1]}), sofar, {});
    };
    return builder.loop(kKeys, {zero.like(-INFINITY), zero, zero}, step)[2];
  }));
  return builder.generate(results.shape(), [&](ArrayRef<Dim> at) {
    return cast(ne(results(at), cast(numberAt(builder, chosen(at[0]), at[1], 3), F32)), I32);
  });
}

}  // namespace

ir::Program matrixCheck(std::shared_ptr<mlir::MLIRContext> context, ArrayRef<ElementType> types,
                        bool attends) {
  ir::Program program(std::move(context));
  Builder builder(program);
  builder.initialize([&] {
    for (const ElementType type : types) {
      auto requireNone = [&](Tensor wrong, std::string_view op) {
        const Dim count = builder.measure(reduce(wrong, Reduction::Sum, {0, 1}))[0];
        builder.require(
            -count, fmt::format("{{}} sums of a small {} {} are wrong", nameOf(type), op), count);
      };
      for (const bool alongTerms : {true, false})
        requireNone(wrongSums(builder, type, alongTerms), "matmul");
      if (attends && isFloat(type)) requireNone(wrongValues(builder, type), "attention");
    }
  });
  return program;
}

}  // namespace ingot
