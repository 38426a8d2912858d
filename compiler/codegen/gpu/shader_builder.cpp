#include "compiler/codegen/gpu/shader_builder.h"

#include <llvm/ADT/BitVector.h>

#include "format/gpu_abi.h"

namespace ingot::gpu {
namespace {

llvm::SmallVector<Id, 4> idsOf(ArrayRef<Value> values) {
  return llvm::map_to_vector<4>(values, [](Value value) { return value.id; });
}

/// Keeps what has an effect, and what that needs.
void sweep(Shader& shader, Instructions& block, llvm::BitVector& needed) {
  Instructions kept;
  for (Instruction& instruction : llvm::reverse(block)) {
    if (instruction.result && !needed[*instruction.result]) continue;
    for (Instructions& inner : instruction.blocks) sweep(shader, inner, needed);
    for (const Id input : instruction.inputs) {
      needed.set(input);
      shader.usesFloat64 |= shader.typeOf(input) == Type::F64;
    }
    if (isOnMemory(instruction.op)) shader.memories[instruction.number].used = true;
    kept.push_back(std::move(instruction));
  }
  block.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

}  // namespace

Type Value::type() const { return code->shader_.typeOf(id); }
bool Value::isPair() const { return code->origins_[id].isPair; }
std::optional<uint64_t> Value::constant() const { return code->shader_.values[id].constant; }

Value Value::part(unsigned number) const {
  return isPair() ? Value{code, code->origins_[id].inputs[number]}
                  : code->compute(Op::Part, Type::Word, *this, number);
}

std::optional<std::array<Value, 2>> Value::inputsOf(Op op) const {
  const auto& origin = code->origins_[id];
  if (origin.op != op) return std::nullopt;
  return std::array{Value{code, origin.inputs[0]}, Value{code, origin.inputs[1]}};
}

Value Value::like(Number number) const {
  const ElementType element = type() == Type::F32   ? ElementType::F32
                              : type() == Type::F64 ? ElementType::F64
                                                    : ElementType::I64;
  return code->constant(type(), encode(number, element));
}

Value mapLeaves(Value value, function_ref<Value(Value)> change) {
  if (!value.isPair()) return change(value);
  const Value first = mapLeaves(value.part(0), change);
  return value.code->pair(value.type(), first, mapLeaves(value.part(1), change));
}

ShaderBuilder::ShaderBuilder(const GpuTarget& target, std::string name, uint32_t threads)
    : target_(target), shader_{std::move(name), threads}, scopes_(1) {}

Value ShaderBuilder::define(Type type, Origin origin) {
  shader_.values.push_back({type, {}});
  origins_.push_back(std::move(origin));
  return {this, static_cast<Id>(origins_.size() - 1)};
}

Value ShaderBuilder::constant(Type type, uint64_t bits) {
  if (type == Type::Long || (type == Type::F64 && !target_.hasFloat64)) {
    const Value low = word(bits);
    return pair(type, low, word(bits >> 32));
  }
  if (type != Type::F64) bits &= type == Type::Bool ? 1 : UINT32_MAX;
  const auto [entry, isNew] = constants_.try_emplace({type, bits});
  if (isNew) {
    entry->second = define(type, {}).id;
    shader_.values.back().constant = bits;
  }
  return {this, entry->second};
}

Value ShaderBuilder::unknownThree() {
  const Value base = compute(Op::Parameter, Type::Word, {}, format::gpu::kStatusBaseWord);
  return compute(Op::And, Type::Word, {base, word(3)});
}

Value ShaderBuilder::pair(Type type, Value first, Value second) {
  if (type == Type::F64 && target_.hasFloat64) return compute(Op::Join, type, {first, second});
  return define(type, {{}, {first.id, second.id}, std::max(depthOf(first), depthOf(second)), true});
}

Value ShaderBuilder::append(Op op, Type type, ArrayRef<Value> inputs, uint32_t number,
                            size_t depth) {
  const Value result = define(type, {op, idsOf(inputs), depth});
  scopes_[depth].block.push_back({op, result.id, idsOf(inputs), number});
  return result;
}

void ShaderBuilder::perform(Op op, ArrayRef<Value> inputs, uint32_t number) {
  scopes_.back().block.push_back({op, {}, idsOf(inputs), number});
}

Value ShaderBuilder::share(Op op, Type type, ArrayRef<Value> inputs, uint32_t number, size_t depth,
                           function_ref<Value()> write) {
  Key key = {static_cast<uint32_t>(op), static_cast<uint32_t>(type), number};
  llvm::copy(idsOf(inputs), key.begin() + 3);
  for (const Scope& scope : scopes_)
    if (const auto found = scope.known.find(key); found != scope.known.end())
      return {this, found->second};
  const Value result = write ? write() : append(op, type, inputs, number, depth);
  scopes_[depth].known[key] = result.id;
  return result;
}

/// Null if there is nothing simpler.
Value ShaderBuilder::simplify(Op op, Type type, ArrayRef<Value> inputs, uint32_t number) {
  using enum Op;
  if (inputs.empty()) return {};
  const Value a = inputs[0], b = inputs.back();
  if (op == Select) {
    if (a.constant() || inputs[1].id == b.id) return a.constant() == 0 ? b : inputs[1];
    return type == Type::Bool && inputs[1].constant() == 1 && b.constant() == 0 ? a : Value();
  }
  if (type < Type::Vec4 && llvm::all_of(inputs, [](Value x) { return x.constant(); }))
    return constant(
        type, fold(op, a.type(), type,
                   llvm::map_to_vector(inputs, [](Value x) { return *x.constant(); }), number));
  const Origin& origin = origins_[a.id];
  if ((op == Not || op == Bitcast) && origin.op == op) return {this, origin.inputs[0]};
  if (op == Part && origin.op == Join) return {this, origin.inputs[number]};
  if (inputs.size() != 2 || a.type() > Type::Word) return {};

  if (a.id == b.id && (op == Equal || op == Less || op == LessSigned)) return truth(op == Equal);
  if (a.id == b.id && (op == And || op == Or)) return a;
  if (op >= ShiftLeft && op <= ShiftRightSigned && (a.constant() == 0 || b.constant() == 0))
    return a;
  if (op == Less && b.constant() == 0) return truth(false);
  if ((op == Sub && b.constant() == 0) || (op == Div && b.constant() == 1)) return a;
  const uint64_t ones = type == Type::Bool ? 1 : UINT32_MAX;
  for (const auto& [known, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (known.constant() == 0 && (op == Add || op == Or || op == Xor)) return other;
    if (known.constant() == 0 && (op == Mul || op == And)) return known;
    if (known.constant() == 1 && op == Mul) return other;
    if (known.constant() == ones && (op == And || op == Or)) return op == And ? other : known;
  }
  return {};
}

Value ShaderBuilder::compute(Op op, Type type, ArrayRef<Value> inputs, uint32_t number) {
  if (const Value simpler = simplify(op, type, inputs, number)) return simpler;
  size_t least = 0, depth = scopes_.size() - 1;
  for (const Value input : inputs) least = std::max(least, depthOf(input));
  while (depth > least && !scopes_[depth].isBranch) --depth;
  return share(op, type, inputs, number, depth);
}

uint32_t ShaderBuilder::declare(Memory memory) {
  shader_.memories.push_back(std::move(memory));
  return shader_.memories.size() - 1;
}

uint32_t ShaderBuilder::table(std::vector<uint32_t> contents) {
  for (auto [number, known] : llvm::enumerate(shader_.memories))
    if (known.contents == contents) return number;
  return declare({.kind = Memory::Kind::Table, .contents = std::move(contents)});
}

Value ShaderBuilder::load(uint32_t number, Type type, Value index) {
  memory(number).vec4s |= type == Type::Vec4;
  return memory(number).writable ? append(Op::Load, type, index, number, scopes_.size() - 1)
                                 : share(Op::Load, type, index, number, scopes_.size() - 1);
}

void ShaderBuilder::write(Op op, uint32_t number, Value index, Value value) {
  memory(number).vec4s |= value.type() == Type::Vec4;
  memory(number).atomic |= op >= Op::AtomicAnd && op <= Op::AtomicMax;
  perform(op, {index, value}, number);
}

Value ShaderBuilder::shuffle(Value word, uint32_t bits) {
  shader_.subgroupSize = target_.subgroupSize;
  return append(Op::Shuffle, Type::Word, word, bits, scopes_.size() - 1);
}

void ShaderBuilder::barrier() { perform(Op::Barrier, {}); }

void ShaderBuilder::copyAsynchronously(uint32_t number, Value index, uint32_t source, Value from,
                                       Value wanted) {
  memory(source).vec4s = memory(source).used = shader_.copiesAsynchronously = true;
  perform(Op::Copy, {index, from, wanted, word(source)}, number);
}

Value ShaderBuilder::once(Op op, ArrayRef<Value> inputs, uint32_t number,
                          function_ref<Value()> write) {
  return share(op, Type::Long, inputs, number, scopes_.size() - 1, write);
}

std::vector<ShaderBuilder::Register> ShaderBuilder::hold(ArrayRef<Value> values) {
  const std::vector<Variable> variables = variablesFor(values);
  set(variables, values);
  std::vector<Register> held;
  for (const Variable& variable : variables) held.push_back(variable.first);
  return held;
}

Value ShaderBuilder::read(Register held) {
  return append(Op::Get, shader_.variables[held], {}, held, scopes_.size() - 1);
}

void ShaderBuilder::assemble(std::string text, ArrayRef<Register> changed, ArrayRef<Value> inputs) {
  shader_.assemblies.push_back({std::move(text), changed});
  perform(Op::Assembly, inputs, shader_.assemblies.size() - 1);
}

Value ShaderBuilder::computeBy(std::string text, Type type, ArrayRef<Value> inputs) {
  shader_.assemblies.push_back({std::move(text)});
  return append(Op::Assembly, type, inputs, shader_.assemblies.size() - 1, scopes_.size() - 1);
}

void ShaderBuilder::use(const MatrixUnit& unit) {
  shader_.matrixUnit = unit;
  shader_.subgroupSize = target_.subgroupSize;
}

Value ShaderBuilder::zeroFragment() {
  return append(Op::ZeroFragment, Type::SumFragment, {}, 0, scopes_.size() - 1);
}

Value ShaderBuilder::loadFragment(Type type, uint32_t number, Value index, uint32_t stride,
                                  bool isAcross) {
  return append(Op::LoadFragment, type, {index, word(stride), truth(isAcross)}, number,
                scopes_.size() - 1);
}

Value ShaderBuilder::multiplyFragments(Value rows, Value columns, Value sums) {
  return append(Op::MultiplyFragments, Type::SumFragment, {rows, columns, sums}, 0,
                scopes_.size() - 1);
}

void ShaderBuilder::storeFragment(uint32_t number, Value index, uint32_t stride, Value sums) {
  perform(Op::StoreFragment, {index, word(stride), sums}, number);
}

Instructions ShaderBuilder::inScope(bool isBranch, function_ref<void()> body) {
  scopes_.push_back({isBranch});
  body();
  Instructions block = std::move(scopes_.back().block);
  scopes_.pop_back();
  return block;
}

std::vector<ShaderBuilder::Variable> ShaderBuilder::variablesFor(ArrayRef<Value> values) {
  std::vector<Variable> variables;
  for (const Value value : values) {
    variables.push_back({value, static_cast<uint32_t>(shader_.variables.size())});
    mapLeaves(value, [&](Value leaf) {
      shader_.variables.push_back(leaf.type());
      return leaf;
    });
  }
  return variables;
}

void ShaderBuilder::set(ArrayRef<Variable> variables, ArrayRef<Value> values) {
  for (auto [variable, value] : llvm::zip(variables, values)) {
    uint32_t next = variable.first;
    mapLeaves(value, [&](Value leaf) {
      perform(Op::Set, leaf, next++);
      return leaf;
    });
  }
}

Values ShaderBuilder::get(ArrayRef<Variable> variables) {
  return llvm::map_to_vector<4>(variables, [&](const Variable& variable) {
    uint32_t next = variable.first;
    return mapLeaves(variable.model, [&](Value leaf) {
      return append(Op::Get, leaf.type(), {}, next++, scopes_.size() - 1);
    });
  });
}

void ShaderBuilder::when(Value condition, function_ref<void()> then) {
  branch(
      condition,
      [&] {
        then();
        return Values();
      },
      [] { return Values(); });
}

Values ShaderBuilder::branch(Value condition, function_ref<Values()> then,
                             function_ref<Values()> otherwise) {
  if (condition.constant()) return condition.constant() == 1 ? then() : otherwise();
  std::vector<Variable> variables;
  Instruction choice{Op::If, {}, {condition.id}};
  choice.blocks.push_back(inScope(true, [&] {
    const Values values = then();
    set(variables = variablesFor(values), values);
  }));
  choice.blocks.push_back(inScope(true, [&] { set(variables, otherwise()); }));
  scopes_.back().block.push_back(std::move(choice));
  return get(variables);
}

Values ShaderBuilder::repeat(ArrayRef<Value> inits, function_ref<Value(ArrayRef<Value>)> condition,
                             Step step) {
  const std::vector<Variable> variables = variablesFor(inits);
  set(variables, inits);
  Instruction loop{Op::Loop};
  loop.blocks.push_back(inScope(false, [&] {
    const Values state = get(variables);
    perform(Op::BreakUnless, condition(state));
    set(variables, step(state));
  }));
  scopes_.back().block.push_back(std::move(loop));
  return get(variables);
}

Values ShaderBuilder::loop(Value first, Value end, uint32_t stride, ArrayRef<Value> inits,
                           function_ref<Values(Value, ArrayRef<Value>)> step) {
  auto goesOn = [&](ArrayRef<Value> state) {
    return compute(Op::LessSigned, Type::Bool, {state.back(), end});
  };
  if (end.constant() && *end.constant() <= stride)
    return branch(goesOn(first), [&] { return step(first, inits); }, [&] { return Values(inits); });
  Values state(inits);
  state.push_back(first);
  state = repeat(state, goesOn, [&](ArrayRef<Value> now) {
    Values next = step(now.back(), now.drop_back());
    next.push_back(compute(Op::Add, Type::Word, {now.back(), word(stride)}));
    return next;
  });
  state.pop_back();
  return state;
}

Shader ShaderBuilder::finish(uint32_t parameterWords) && {
  shader_.parameterWords = parameterWords;
  shader_.body = std::move(scopes_[0].block);
  llvm::BitVector needed(shader_.values.size());
  sweep(shader_, shader_.body, needed);
  shader_.usesFloat64 |= llvm::is_contained(shader_.variables, Type::F64);
  return std::move(shader_);
}

}  // namespace ingot::gpu
