// Builds a random program, one step at a time, and knows which results have only one right value.
#pragma once

#include <bitset>
#include <unordered_map>

#include "compiler/builder/views.h"
#include "tests/fuzz/data.h"

namespace ingot::fuzz {

inline constexpr size_t kMaxSteps = 14;

/// Names a program. All but the seed and `hardPercent` only ever make it simpler.
struct Recipe {
  uint64_t seed = 0;
  /// The share of seeds whose programs get hard data.
  int hardPercent = 0;
  /// Steps to leave out, and steps whose result is replaced by an input.
  std::bitset<kMaxSteps> dropped, replaced;
  int64_t largestSize = 1000;
  bool staticShapes = false;
};

struct Value {
  Tensor tensor;
  /// When finite, all elements are whole numbers, and none is larger in magnitude.
  double bound = 0;
  /// Whether two correct implementations may differ, by rounding.
  bool inexact = false;
  /// Tells values apart in a way that survives the removal of other steps.
  uint64_t id = 0;

  bool isExact() const { return !inexact; }
  ElementType type() const { return tensor.type(); }
  ArrayRef<Dim> shape() const { return tensor.shape(); }
  int64_t rank() const { return tensor.rank(); }
  /// Of a tensor that holds some of this one's elements.
  Value moved(Tensor other) const { return {other, bound, inexact}; }
};
using Values = std::vector<Value>;

/// Of a result of arithmetic, which is exact if it is made of integers or of small whole numbers.
Value computed(Tensor tensor, double bound);
/// Of one that may be rounded even when the operands are whole.
Value approximated(Tensor tensor);
/// Of a tensor whose elements come from either of two.
Value mixed(Tensor tensor, const Value& a, const Value& b);
/// The remainders of an exact value, which are small.
Value tamed(const Value& x);

/// What a step asks of an operand.
struct Wanted {
  bool (*type)(ElementType) = [](ElementType) { return true; };
  int64_t minRank = 0, maxRank = 5;
  bool exact = false;
};
bool isReal(ElementType type);
/// Those that models are made of.
bool isCommonFloat(ElementType type);

class Generator {
 public:
  Generator(ir::Program& program, const Recipe& recipe);

  // ---- The finished program

  /// The sizes of the first call are those that the program was made for; later ones are smaller.
  std::vector<HostTensor> inputsOfCall(int call) const;
  /// One for each result.
  const std::vector<bool>& exactResults() const { return exactResults_; }
  Bytes parameter(const format::ConstantT& wanted) const { return parameters_.at(wanted.key); }
  const std::string& summary() const { return summary_; }

  // ---- For steps

  Builder builder;
  Dice dice;

  /// Gives up the current step unless `condition` holds.
  static void need(bool condition);
  /// An awkward one: 0, 1, a prime, or a tile's size or its neighbour.
  int64_t size(int64_t largest);
  /// A `size` that may be a new symbol, which the caller must use in the shape of a `partner`.
  Dim dim(int64_t largest);
  ElementType type(bool (*allowed)(ElementType));
  /// For data that may be anything: small whole numbers, unless this program has hard data.
  Contents contentsFor(ElementType type);
  /// In the first call. For a size that depends on data, an estimate.
  int64_t sizeOf(const Dim& dim) const;
  void estimate(ArrayRef<Dim> shape, int64_t size);

  /// An earlier value, or else a new one.
  Value operand(const Wanted& wanted = {});
  /// A value of just this shape and type: an earlier one, or a constant `weightChance` percent of
  /// the time, or an input.
  Value partner(ArrayRef<Dim> shape, ElementType type, int weightChance = 35);
  Value fresh(ArrayRef<Dim> shape, ElementType type, Contents contents, int constantChance);
  /// The elements of `x`, repeated or cut short to fill `shape`.
  Value refit(const Value& x, ArrayRef<Dim> shape);
  /// Runs a few steps in a region, on the values so far and `carried`. Returns the last one made.
  std::optional<Value> nestedSteps(const Values& carried);

 private:
  struct InputRecipe {
    ElementType type;
    Shape shape;
    Contents contents;
    uint64_t seed;
  };

  std::vector<Result> buildBody();
  /// Empty, with nothing left of it, if the step gave up.
  Values tryStep(uint64_t seed);
  void checkLimits(const Values& results);
  std::optional<Value> pick(function_ref<bool(const Value&)> fits);
  Tensor input(ArrayRef<Dim> shape, ElementType type, Contents contents);
  bool isKnown(ArrayRef<Dim> shape) const;

  Recipe recipe_;
  ElementType favouriteType_ = ElementType::F32;
  int dynamicChance_ = 0;
  /// Mostly layers, on tensors large enough for whole tiles and several tasks.
  bool likeANetwork_ = false;
  bool hasHardData_ = false;
  mlir::Block* body_ = nullptr;
  int depth_ = 0;
  Values pool_;
  std::vector<InputRecipe> inputs_;
  /// The symbols that `dim` made, and their values.
  std::vector<Dim> symbols_;
  std::unordered_map<uint64_t, int64_t> sizes_, estimates_;
  std::map<std::string, Bytes> parameters_;
  std::vector<bool> exactResults_;
  std::string summary_;
};

struct Step {
  std::string_view name;
  int weight;
  Values (*build)(Generator&);
};
ArrayRef<Step> viewSteps();
ArrayRef<Step> elementwiseSteps();
ArrayRef<Step> reductionSteps();
ArrayRef<Step> contractionSteps();
ArrayRef<Step> indexingSteps();
ArrayRef<Step> controlSteps();
ArrayRef<Step> bodySteps();

}  // namespace ingot::fuzz
