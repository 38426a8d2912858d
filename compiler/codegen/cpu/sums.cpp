#include "compiler/codegen/cpu/sums.h"

namespace ingot::cpu {
namespace {

using codegen::Block;
using codegen::Statement;
using Kind = Statement::Kind;

/// An f32 sum of many more terms than this, added one after another, would drift.
constexpr double kSerialTerms = 1024;

/// The most terms that a sum adds to its one argument in each trip.
double termsInTrip(const Statement& loop) {
  const Statement& last = loop.blocks[0].statements.back();
  if (last.kind != Kind::Loop) return 1;
  return static_cast<double>(rangeOf(last.dim).high) * termsInTrip(last);
}

}  // namespace

bool isSum(const Statement& loop) {
  const Block& body = loop.blocks[0];
  if (loop.ordered || body.arguments.size() != 1 || body.statements.empty()) return false;
  const codegen::ValueId total = body.arguments[0];
  int64_t readers = 0;
  codegen::forEachStatement(body, [&](const Statement& s) {
    readers += llvm::count(s.inputs, total);
    for (const Block& block : s.blocks) readers += llvm::count(block.yields, total);
  });
  const Statement& last = body.statements.back();
  if (readers != 1 || !llvm::is_contained(last.inputs, total) ||
      ArrayRef(last.results) != ArrayRef(body.yields))
    return false;
  if (last.kind == Kind::Loop) return isSum(last);
  if (last.kind != Kind::Apply && last.kind != Kind::Accumulate) return false;
  return last.primitive == Primitive::Add ||
         (productsIn(last.primitive) > 0 && last.inputs.back() == total);
}

int64_t tripsInBlock(const Statement& loop, int64_t lanes) {
  const double terms = std::max(termsInTrip(loop), 1.0) / static_cast<double>(lanes);
  if (static_cast<double>(rangeOf(loop.dim).high) * terms <= 2 * kSerialTerms) return 0;
  const auto most = static_cast<int64_t>(std::max(kSerialTerms / terms, 1.0));
  if (lanes > 1) return most;
  for (int64_t trips = most; 4 * trips > most; --trips)
    if (mod(loop.dim, trips) == 0) return trips;
  return most;
}

}  // namespace ingot::cpu
