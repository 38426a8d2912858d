#include "tests/fuzz/generator.h"

#include <llvm/Support/SaveAndRestore.h>

#include "compiler/builder/elementwise.h"
#include "compiler/builder/ports.h"

namespace ingot::fuzz {
namespace {

constexpr int64_t kMaxElements = 100'000;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr auto kAwkwardSizes = std::to_array<int64_t>(
    {1,  1,  2,  2,  3,  3,  4,  5,  6,  7,  8,  8,  9,  12,  13,  15,  16,  16,
     17, 23, 24, 31, 32, 33, 47, 48, 63, 64, 65, 80, 96, 127, 128, 129, 257, 521});

/// The gap between 1 and the next value.
double epsilonOf(ElementType type) {
  type = realType(type);
  return type == ElementType::F8E8M0FNU ? 1 : decode(encode(1, type) + 1, type) - 1;
}

const Step& randomStep(Dice& dice) {
  static const std::vector<const Step*> kWeighted = [] {
    std::vector<const Step*> all;
    for (ArrayRef<Step> steps : {viewSteps(), elementwiseSteps(), reductionSteps(),
                                 contractionSteps(), indexingSteps(), controlSteps(), bodySteps()})
      for (const Step& step : steps) all.insert(all.end(), step.weight, &step);
    return all;
  }();
  return *dice.oneOf(kWeighted);
}

std::string textOf(const Value& x) { return toString(x.shape()) + std::string(nameOf(x.type())); }

}  // namespace

bool isReal(ElementType type) { return !isComplex(type); }
bool isCommonFloat(ElementType type) { return isFloat(type) && bitWidth(type) >= 16; }

Value computed(Tensor tensor, double bound) {
  const ElementType type = realType(tensor.type());
  if (!isFloat(type)) {
    const double range = std::ldexp(1.0, static_cast<int>(bitWidth(type)));
    return {tensor, isSigned(type) && bound < range / 2 ? bound : range};
  }
  Generator::need(type != ElementType::F8E8M0FNU);
  const bool fits = bound * epsilonOf(computeType(type)) <= 1 && bound <= largestFinite(type);
  if (!fits) return approximated(tensor);
  return {tensor, std::ceil(bound * (1 + (isNarrowFloat(type) ? epsilonOf(type) : 0)))};
}

Value approximated(Tensor tensor) {
  Generator::need(isCommonFloat(realType(tensor.type())));
  return {tensor, kInfinity, true};
}

Value mixed(Tensor tensor, const Value& a, const Value& b) {
  return {tensor, std::max(a.bound, b.bound), a.inexact || b.inexact};
}

Value tamed(const Value& x) {
  Generator::need(x.bound < kInfinity && isReal(x.type()));
  if (x.bound <= 7 || bitWidth(x.type()) < 8) return {x.tensor, std::min(x.bound, 16.0)};
  return {map(x.tensor, [](Scalar element) { return element % 7; }), 7};
}

Generator::Generator(ir::Program& program, const Recipe& recipe)
    : builder(program), dice(scramble(recipe.seed, 0)), recipe_(recipe) {
  using enum ElementType;
  hasHardData_ = dice.percent(recipe.hardPercent);
  if (dice.percent(hasHardData_ ? 25 : 35))
    favouriteType_ = hasHardData_ && dice.percent(75)
                         ? dice.oneOf({F16, BF16, F64, C64})
                         : dice.oneOf(std::span(format::EnumValuesElementType()));
  dynamicChance_ = dice.oneOf({0, 0, 20, 50});
  likeANetwork_ = dice.percent(35);
  builder.function("main", {}, [&](ArrayRef<Tensor>) { return buildBody(); });
  // The inputs were added as steps asked for them.
  for (mlir::Value argument : body_->getArguments())
    program.signatures[0].inputs.push_back(
        makePort({}, ir::elementOf(argument), ir::shapeOf(argument)));
}

std::vector<Result> Generator::buildBody() {
  body_ = builder.tensorOps().getInsertionBlock();
  // Most faults need few steps, and the time goes to compiling each step's kernels.
  const size_t steps = dice.between(1, dice.percent(20) ? kMaxSteps : kMaxSteps / 2);
  for (size_t i = 0; i < steps; ++i) {
    if (recipe_.dropped[i]) continue;
    const std::string name = fmt::format("step {}", i);
    builder.setLocation(mlir::NameLoc::get(builder.tensorOps().getStringAttr(name)));
    const size_t described = summary_.size();
    summary_ += fmt::format("  {}:", name);
    const size_t opsBefore = body_->getOperations().size(), valuesBefore = pool_.size();
    Values results = tryStep(scramble(recipe_.seed, i + 1));
    summary_ += '\n';
    if (recipe_.replaced[i] &&
        llvm::all_of(results, [&](const Value& x) { return isKnown(x.shape()); })) {
      std::vector<InputRecipe> forms;
      for (const Value& x : results) forms.push_back({x.type(), Shape(x.shape()), {}, 0});
      pool_.resize(valuesBefore);
      while (body_->getOperations().size() > opsBefore) body_->back().erase();
      for (auto [x, form] : llvm::zip(results, forms)) {
        const Value replacement = fresh(form.shape, form.type, Contents::SmallIntegers, 0);
        x = {replacement.tensor, replacement.bound, replacement.inexact, x.id};
      }
      summary_.resize(described);
    }
    if (results.empty()) summary_.resize(described);
    llvm::append_range(pool_, results);
  }

  std::vector<Result> results;
  for (const Value& x : pool_) {
    Dice own(x.id);
    const bool wanted = x.tensor.value().use_empty() || own.percent(15);
    for (int copies = own.percent(3) ? 2 : 1; wanted && copies > 0; --copies) {
      results.push_back({{}, x.tensor});
      exactResults_.push_back(x.isExact());
    }
  }
  return results;
}

Values Generator::tryStep(uint64_t seed) {
  mlir::Block* block = builder.tensorOps().getInsertionBlock();
  const size_t ops = block->getOperations().size(), values = pool_.size();
  const size_t described = summary_.size(), inputs = inputs_.size(), symbols = symbols_.size();
  for (int attempt = 0; attempt < 4; ++attempt) {
    dice = Dice(scramble(seed, attempt));
    const Step& step =
        likeANetwork_ && dice.percent(35) ? dice.oneOf(contractionSteps()) : randomStep(dice);
    summary_ += fmt::format(" {}", step.name);
    try {
      Values results = step.build(*this);
      checkLimits(results);
      for (auto [i, result] : llvm::enumerate(results)) {
        result.id = scramble(seed, 100 + i);
        summary_ += " -> " + textOf(result);
      }
      return results;
    } catch (const Error& error) {
      // The builder turns down random arguments, as it should.
      if (std::string_view(error.what()).starts_with("internal")) throw;
    }
    while (block->getOperations().size() > ops) block->back().erase();
    body_->eraseArguments(inputs, inputs_.size() - inputs);
    inputs_.resize(inputs);
    symbols_.resize(symbols);
    pool_.resize(values);
    summary_.resize(described);
  }
  return {};
}

void Generator::checkLimits(const Values& results) {
  for (const Value& x : results) {
    need(x.rank() <= 6 && sizeOf(x.tensor.count()) <= kMaxElements);
    // An empty tensor makes all that follows from it trivial.
    need(sizeOf(x.tensor.count()) > 0 || dice.percent(likeANetwork_ ? 0 : 40));
  }
}

std::optional<Value> Generator::nestedSteps(const Values& carried) {
  need(depth_ < 2);
  const llvm::SaveAndRestore depth(depth_, depth_ + 1);
  const llvm::SaveAndRestore pool(pool_);
  const uint64_t seed = dice.bits();
  const llvm::SaveAndRestore outerDice(dice);
  for (const Value& x : carried) pool_.push_back({x.tensor, x.bound, x.inexact, dice.bits()});
  const size_t given = pool_.size();
  summary_ += " {";
  for (int64_t i = 0, count = dice.between(0, 3); i < count; ++i)
    llvm::append_range(pool_, tryStep(scramble(seed, i)));
  summary_ += " }";
  return pool_.size() > given ? std::optional(pool_.back()) : std::nullopt;
}

void Generator::need(bool condition) {
  if (!condition) fail("this step does not suit its operands");
}

int64_t Generator::size(int64_t largest) {
  const std::span fitting(kAwkwardSizes.begin(),
                          std::ranges::upper_bound(kAwkwardSizes, std::max<int64_t>(largest, 1)));
  int64_t size = dice.oneOf(fitting);
  if (likeANetwork_) size = std::max(size, dice.oneOf(fitting));
  if (dice.below(150) == 0) return 0;
  return std::min(size, recipe_.largestSize);
}

Dim Generator::dim(int64_t largest) {
  Dice own(dice.bits());
  const int64_t value = size(largest);
  if (!own.percent(dynamicChance_) || recipe_.staticShapes) return value;
  if (!symbols_.empty() && own.percent(30))
    if (const Dim& earlier = own.oneOf(symbols_); sizeOf(earlier) <= largest) return earlier;
  const Dim symbol = Dim::symbol(fmt::format("n{}", symbols_.size()));
  sizes_[symbol.asAtom()->id] = value;
  symbols_.push_back(symbol);
  // An input of its own gives it a value, whatever becomes of the tensor that it is meant for.
  const llvm::SaveAndRestore outerDice(dice, own);
  input(symbol, ElementType::Bool, Contents::SmallIntegers);
  summary_ += fmt::format(" ({}={})", symbol.str(), value);
  return symbol;
}

ElementType Generator::type(bool (*allowed)(ElementType)) {
  using enum ElementType;
  ElementType type = favouriteType_;
  for (bool usual = dice.percent(85); !usual || !allowed(type); usual = true)
    type = dice.percent(50) ? dice.oneOf({F32, F32, I32, I64, F16, I8})
                            : dice.oneOf(std::span(format::EnumValuesElementType()));
  return type;
}

Contents Generator::contentsFor(ElementType type) {
  if (!hasHardData_ || !isCommonFloat(realType(type))) return Contents::SmallIntegers;
  return dice.oneOf({Contents::Hard, Contents::Hard, Contents::Hard, Contents::Hard,
                     Contents::Fractions, Contents::Fractions, Contents::SmallIntegers});
}

int64_t Generator::sizeOf(const Dim& dim) const {
  return dim.evaluate([&](const Atom& symbol) {
    return sizes_.contains(symbol.id) ? sizes_.at(symbol.id) : estimates_.at(symbol.id);
  });
}

void Generator::estimate(ArrayRef<Dim> shape, int64_t size) {
  for (const Dim& dim : shape)
    dim.forEachLeaf([&](const Dim& leaf) { estimates_.try_emplace(leaf.asAtom()->id, size); });
}

bool Generator::isKnown(ArrayRef<Dim> shape) const {
  bool known = true;
  for (const Dim& dim : shape)
    dim.forEachLeaf([&](const Dim& leaf) { known &= llvm::is_contained(symbols_, leaf); });
  return known;
}

std::optional<Value> Generator::pick(function_ref<bool(const Value&)> fits) {
  const bool latest = dice.percent(65);
  const uint64_t salt = dice.bits();
  std::optional<Value> best;
  for (const Value& x : pool_)
    if (fits(x) && (!best || latest || scramble(salt, x.id) > scramble(salt, best->id))) best = x;
  return best;
}

Value Generator::operand(const Wanted& wanted) {
  const std::optional<Value> earlier = pick([&](const Value& x) {
    return wanted.type(x.type()) && x.rank() >= wanted.minRank && x.rank() <= wanted.maxRank &&
           (x.isExact() || !wanted.exact);
  });
  const uint64_t seed = dice.bits();
  if (dice.percent(92) && earlier) {
    summary_ += " " + textOf(*earlier);
    return *earlier;
  }
  const llvm::SaveAndRestore outerDice(dice, Dice(seed));
  Shape shape(std::clamp<int64_t>(dice.oneOf({0, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5}), wanted.minRank,
                                  wanted.maxRank));
  int64_t room = likeANetwork_ ? 60000 : dice.oneOf({200, 3000, 30000});
  for (int64_t axis : dice.shuffled(axisRange(0, std::ssize(shape)))) {
    int64_t largest = shape.size() > 2 ? 65 : room;
    if (likeANetwork_ && shape.size() > 2) largest = axis == 0 ? 3 : shape.size() > 3 ? 48 : 257;
    shape[axis] = dim(std::min(room, largest));
    room /= std::max<int64_t>(sizeOf(shape[axis]), 1);
  }
  const ElementType element = type(wanted.type);
  Contents contents = hasHardData_ && isCommonFloat(realType(element)) && dice.percent(90)
                          ? Contents::Hard
                          : Contents::SmallIntegers;
  if (dice.percent(isInteger(element) ? 50 : 8) && isReal(element)) contents = Contents::Extremes;
  if (dice.percent(15) && !hasHardData_ && isCommonFloat(element)) contents = Contents::Fractions;
  Value x = fresh(shape, element, contents, 8);
  x.id = seed;
  pool_.push_back(x);
  return x;
}

Value Generator::partner(ArrayRef<Dim> shape, ElementType type, int weightChance) {
  const llvm::SaveAndRestore outerDice(dice, Dice(dice.bits()));
  const bool anyShape = dice.percent(15);
  const std::optional<Value> earlier = pick([&](const Value& x) {
    return x.type() == type && (x.shape() == shape || (anyShape && sizeOf(x.tensor.count()) > 0));
  });
  if (!dice.percent(70) || !earlier) return fresh(shape, type, contentsFor(type), weightChance);
  summary_ += " " + textOf(*earlier);
  return refit(*earlier, shape);
}

Value Generator::fresh(ArrayRef<Dim> shape, ElementType type, Contents contents,
                       int constantChance) {
  need(sizeOf(product(shape)) <= 2 * kMaxElements);
  Value x{{}, isComplex(type) ? 6.0 : 3.0};
  if (contents != Contents::SmallIntegers || type == ElementType::F8E8M0FNU)
    x.bound =
        isFloat(realType(type)) ? kInfinity : std::ldexp(1.0, static_cast<int>(bitWidth(type)));
  const bool isConstant = dice.percent(constantChance) && isStatic(shape);
  Dice own(dice.bits());
  if (isConstant) {
    std::vector<int64_t> sizes;
    for (const Dim& size : shape) sizes.push_back(size.value());
    const HostTensor data = randomTensor(type, sizes, contents, own);
    const std::string key = std::to_string(parameters_.size());
    parameters_[key] = data.bytes;
    x.tensor = own.percent(8) ? builder.parameter("", key, type, shape) : builder.constant(data);
  } else if (isKnown(shape)) {
    x.tensor = input(shape, type, contents);
  } else {
    x = refit(x.moved(input({37}, type, contents)), shape);
  }
  summary_ += fmt::format(" {}{}", isConstant ? "constant" : "input", textOf(x));
  return x;
}

Value Generator::refit(const Value& x, ArrayRef<Dim> shape) {
  if (x.shape() == shape) return x;
  need(sizeOf(product(shape)) <= 2 * kMaxElements);
  builder.require(x.tensor.count() - 1, "an empty tensor cannot be refitted");
  const Dim position = mod(linearize(axesOf(shape), shape), x.tensor.count());
  return x.moved(builder.view(x.tensor, shape, delinearize(position, x.shape())));
}

Tensor Generator::input(ArrayRef<Dim> shape, ElementType type, Contents contents) {
  Shape declared(shape);
  for (Dim& size : declared)
    if (!size.isConstant() && !llvm::is_contained(symbols_, size)) size = Dim::symbol("m");
  const mlir::Value argument =
      body_->addArgument(builder.tensorType(type, declared), builder.location());
  inputs_.push_back({type, Shape(shape), contents, dice.bits()});
  return assumeShape(Tensor(builder, argument), shape);
}

std::vector<HostTensor> Generator::inputsOfCall(int call) const {
  std::unordered_map<uint64_t, int64_t> sizes = sizes_;
  Dice shrinking(scramble(recipe_.seed, -call));
  for (const Dim& symbol : symbols_)
    if (int64_t& size = sizes[symbol.asAtom()->id]; call > 0 && size > 1 && shrinking.percent(60))
      size = shrinking.percent(hasHardData_ ? 35 : 10) ? shrinking.oneOf({0, 1, 1})
                                                       : shrinking.between(1, size);
  std::vector<HostTensor> tensors;
  for (const InputRecipe& input : inputs_) {
    std::vector<int64_t> shape;
    for (const Dim& dim : input.shape)
      shape.push_back(std::max<int64_t>(
          dim.evaluate([&](const Atom& symbol) { return sizes.at(symbol.id); }), 0));
    Dice own(scramble(input.seed, call));
    tensors.push_back(randomTensor(input.type, shape, input.contents, own));
  }
  return tensors;
}

}  // namespace ingot::fuzz
