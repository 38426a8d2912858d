// Calls, on every device.
#include "runtime/instance.h"

#include <numeric>
#include <random>
#include <thread>

#include "tests/runtime/expect_error.h"
#include "tests/runtime/module_writer.h"
#include "tests/runtime/separate_device.h"
#include "tests/runtime/tested_devices.h"

namespace ingot::runtime {
namespace {

using format::Opcode;

Numbers call(Instance& instance, size_t function, const Numbers& input) {
  return numbersOf(instance.call(function, {{tensorOf(input)}})[0]);
}

Numbers counting(size_t length, int64_t first = 0) {
  Numbers numbers(length);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

class Call : public testing::TestWithParam<std::string> {
 protected:
  Instance start(const ModuleWriter& module, ParameterLookup parameters = {}) const {
    return Instance(std::make_shared<Executable>(Module::load(module.file(), "sample"), device,
                                                 std::move(parameters)));
  }

  /// Host arithmetic shows only in sizes, so this returns a vector of 100 + (x op y) elements.
  int64_t compute(Opcode opcode, int64_t x, int64_t y) const {
    ModuleWriter module(GetParam());
    FunctionWriter main = module.function("main");
    const uint32_t value = main.compute(opcode, main.number(x), main.number(y));
    main.result(main.allocate(main.compute(Opcode::Add, value, main.number(100))));
    return start(module).call(0, {})[0].shape[0] - 100;
  }

  std::shared_ptr<Device> device = openDevice(GetParam(), 2);
};

INSTANTIATE_TEST_SUITE_P(Drivers, Call, testing::ValuesIn(testedDevices()), kNameOfDevice);

TEST_P(Call, WorksAtAnyLength) {
  Instance instance = start(sampleModule(GetParam()));
  EXPECT_EQ(call(instance, Chain, {1, 2, 5}), Numbers({11, 6, 7}));
  for (size_t length : {0, 1, 2, 1000, 100'003, 7})
    EXPECT_EQ(call(instance, Chain, counting(length)), chainOf(counting(length)));
}

TEST_P(Call, NamesTheInputThatDoesNotFit) {
  Instance instance = start(sampleModule(GetParam()));
  const Bytes bytes = tensorOf({1, 2}).bytes;
  const auto callWith = [&](const HostTensor& input) { instance.call(Accumulate, {&input, 1}); };
  EXPECT_ERROR(instance.call(Chain, {}), "'chain' takes 1 input but was given 0");
  EXPECT_ERROR(instance.call(9, {}), "has no function 9");
  EXPECT_ERROR(callWith(tensorOf({1})), "input 0 (indices) has the wrong shape");
  EXPECT_ERROR(callWith({ElementType::I64, {1, 2}, bytes}), "wrong rank");
  EXPECT_ERROR(callWith({ElementType::F64, {2}, bytes}), "wrong element type");
  EXPECT_ERROR(callWith({ElementType::I64, {2}, bytes.slice(0, 8)}), "has 8 bytes");
}

TEST_P(Call, TakesAMisalignedInput) {
  const Bytes shifted = Bytes::holding("?" + std::string(tensorOf({1, 2}).bytes.text()));
  const HostTensor input = {ElementType::I64, {2}, shifted.slice(1, 16)};
  EXPECT_EQ(numbersOf(start(sampleModule(GetParam())).call(Chain, {&input, 1})[0]),
            Numbers({5, 4}));
}

TEST_P(Call, GivesResultsThatShareNothingAndOutliveTheInstance) {
  ModuleWriter module(GetParam());
  FunctionWriter main = module.function("main");
  const Vector x = main.input("x");
  for (const Vector& result : {x, x, main.constant(module.constant({7}), 1)}) main.result(result);

  const HostTensor input = tensorOf(counting(100'000));
  const std::vector<HostTensor> results = start(module).call(0, {&input, 1});
  EXPECT_NE(results[0].bytes.data(), input.bytes.data());
  EXPECT_NE(results[0].bytes.data(), results[1].bytes.data());
  EXPECT_EQ(numbersOf(results[0]), counting(100'000));
  EXPECT_EQ(numbersOf(results[1]), counting(100'000));
  EXPECT_EQ(numbersOf(results[2]), Numbers({7}));
}

TEST_P(Call, KeepsGlobalsForEachInstance) {
  Instance first = start(sampleModule(GetParam()));
  Instance second = start(sampleModule(GetParam()));
  EXPECT_EQ(call(first, Accumulate, {1, 2}), Numbers({1, 2}));
  EXPECT_EQ(call(first, Accumulate, {1, 2}), Numbers({2, 4}));
  EXPECT_EQ(call(second, Accumulate, {2, 0}), Numbers({2, 0}));
}

TEST_P(Call, OfAForkStartsFromACopyOfTheState) {
  std::optional<Instance> parent;
  parent.emplace(std::make_shared<Executable>(
      Module::load(sampleModule(GetParam()).file(), "sample"), device));
  call(*parent, Accumulate, {1, 2});
  Instance fork(Instance::ForkOf{*parent});
  EXPECT_EQ(call(*parent, Accumulate, {1, 0}), Numbers({2, 2}));
  parent.reset();
  EXPECT_EQ(call(fork, Accumulate, {0, 1}), Numbers({1, 3}));
}

TEST_P(Call, ThatFailsChangesNothing) {
  Instance instance = start(sampleModule(GetParam()));
  call(instance, Accumulate, {1, 1});
  EXPECT_ERROR(call(instance, Accumulate, {1, 3}), "an index is out of range");
  EXPECT_EQ(call(instance, Accumulate, {0, 1}), Numbers({1, 2}));
}

TEST_P(Call, RoundsDivisionDownAndRefusesOverflow) {
  EXPECT_EQ(compute(Opcode::FloorDiv, -7, 2), -4);
  EXPECT_EQ(compute(Opcode::FloorDiv, 7, -2), -4);
  EXPECT_EQ(compute(Opcode::FloorDiv, 7, 0), 0);
  EXPECT_EQ(compute(Opcode::Mod, -7, 3), 2);
  EXPECT_EQ(compute(Opcode::Mod, 7, -3), -2);
  EXPECT_EQ(compute(Opcode::Mod, INT64_MIN, -1), 0);
  EXPECT_EQ(compute(Opcode::Min, 3, -3), -3);
  EXPECT_EQ(compute(Opcode::Max, 3, -3), 3);
  EXPECT_ERROR(compute(Opcode::FloorDiv, INT64_MIN, -1), "overflows");
  EXPECT_ERROR(compute(Opcode::Mul, INT64_MAX, 2), "overflows");
  EXPECT_ERROR(compute(Opcode::Add, -200, 0), "negative size");
  EXPECT_ERROR(compute(Opcode::Add, int64_t{1} << 55, 0), "out of memory");
}

TEST_P(Call, LoopsAsOftenAsItsInputSays) {
  ModuleWriter module = sampleModule(GetParam());
  FunctionWriter main = module.function("main");
  const Vector step = main.input("step");
  const Vector sum = main.input("sum");
  const uint32_t left = main.number(0);
  main.emit(Opcode::Read, left, step.slot, main.number(0));
  const uint32_t test = main.emit(Opcode::JumpIfZero, 0, left);
  main.emit(Opcode::Share, sum.slot, main.map(Adding, {sum, step}, sum.length).slot);
  main.emit(Opcode::Add, left, left, main.number(-1));
  const uint32_t end = main.emit(Opcode::Jump, test) + 1;
  module.variant().functions.back()->instructions[test] = {Opcode::JumpIfZero, end, left, 0};
  main.result(sum);

  const std::vector inputs = {tensorOf({2100, 3}), tensorOf({0, 1})};
  EXPECT_EQ(numbersOf(start(module).call(3, inputs)[0]), Numbers({4'410'000, 6301}));
}

TEST_P(Call, NeverLetsAKernelPastItsBufferOrIntoAnInput) {
  const auto withBinding = [this](const std::function<format::Binding(format::Binding)>& change) {
    ModuleWriter module = sampleModule(GetParam());
    format::Binding& binding = module.variant().functions[Lookup]->dispatches[0]->bindings[0];
    binding = change(binding);
    start(module).call(Lookup, {{tensorOf({0})}});
  };
  EXPECT_ERROR(withBinding([](format::Binding old) -> format::Binding {
                 return {old.space(), old.access(), old.index(), old.length(), old.length()};
               }),
               "uses 24 bytes at offset 24 of a buffer of 24");
  EXPECT_ERROR(withBinding([](format::Binding old) -> format::Binding {
                 return {old.space(), format::Access::Write, old.index(), old.offset(),
                         old.length()};
               }),
               "writes to an input or a constant");
}

TEST_P(Call, AsksForAParameterUntilItHasIt) {
  ModuleWriter module(GetParam());
  FunctionWriter main = module.function("main");
  main.result(main.constant(module.parameter("weight", 2), 2));
  int requests = 0;
  Instance instance = start(module, [&](const format::ConstantT&) {
    return tensorOf(++requests <= 2 ? Numbers{4} : Numbers{4, 5}).bytes;
  });
  EXPECT_ERROR(instance.call(0, {}), "'weight' has 8 bytes, but the model expects 16");
  for (int i = 0; i < 2; ++i) EXPECT_EQ(numbersOf(instance.call(0, {})[0]), Numbers({4, 5}));
  EXPECT_EQ(requests, 3);
  EXPECT_ERROR(start(module).call(0, {}), "needs the parameter 'weight'");
}

TEST_P(Call, ChangesGlobalsOneThreadAtATime) {
  Instance instance = start(sampleModule(GetParam()));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads)
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i) call(instance, Accumulate, {1, 2});
    });
  threads.clear();
  EXPECT_EQ(call(instance, Accumulate, {0, 0}), Numbers({400, 800}));
}

TEST_P(Call, SharesMemoryWithinAWorkgroup) {
  ModuleWriter module = sampleModule(GetParam());
  FunctionWriter main = module.function("main");
  main.result(main.map(Totalling, {main.input("x")}, main.number(3)));
  Instance instance = start(module);
  EXPECT_EQ(call(instance, 3, counting(1000, int64_t{1} << 31)),
            Numbers(3, (int64_t{1000} << 31) + 499'500));
  EXPECT_EQ(call(instance, 3, {}), Numbers(3, 0));
}

TEST_P(Call, ReportsTheFirstKernelThatFails) {
  ModuleWriter module = sampleModule(GetParam());
  auto& kernels = module.variant().kernels;
  kernels.push_back(std::make_unique<format::KernelT>(*kernels[Gathering]));
  kernels.back()->errors = {"the later one failed"};
  FunctionWriter main = module.function("main");
  const Vector x = main.input("x");
  const Vector y = main.input("y");
  main.map(Gathering, {x, x}, x.length);
  main.result(main.map(kernels.size() - 1, {y, y}, y.length));
  Instance instance = start(module);
  const HostTensor good = tensorOf({1, 0});
  const HostTensor bad = tensorOf({1, 2});
  EXPECT_ERROR(instance.call(3, std::vector{bad, bad}), "an index is out of range");
  EXPECT_ERROR(instance.call(3, std::vector{good, bad}), "the later one failed");
  EXPECT_EQ(numbersOf(instance.call(3, std::vector{good, good})[0]), Numbers({0, 1}));
}

TEST_P(Call, PassesDeviceTensorsBetweenInstances) {
  const auto read = [](const DeviceTensor& tensor) {
    Numbers numbers(tensor.shape()[0]);
    tensor.read(std::as_writable_bytes(std::span(numbers)));
    return numbers;
  };
  for (const Numbers& x : {counting(100), Numbers()}) {
    const std::vector given = {start(sampleModule(GetParam())).upload(tensorOf(x))};
    const auto once = start(sampleModule(GetParam())).callOnDevice(Chain, given);
    const auto twice = start(sampleModule(GetParam())).callOnDevice(Chain, once);
    EXPECT_EQ(read(given[0]), x);
    EXPECT_EQ(read(once[0]), chainOf(x));
    EXPECT_EQ(read(twice[0]), chainOf(chainOf(x)));
  }
}

TEST_P(Call, ServesSeveralThreadsAtOnce) {
  Instance instance = start(sampleModule(GetParam()));
  std::vector<std::jthread> threads(4);
  for (size_t seed = 0; seed < threads.size(); ++seed)
    threads[seed] = std::jthread([&, seed] {
      for (size_t i = 0; i < 30; ++i) {
        const Numbers x = counting(i % 7 * 40 + seed, i);
        ASSERT_EQ(call(instance, Chain, x), chainOf(x));
      }
    });
}

void callFromEightThreads(Instance& instance, size_t maxLength) {
  std::vector<std::jthread> threads(8);
  for (size_t seed = 0; seed < threads.size(); ++seed)
    threads[seed] = std::jthread([&, seed] {
      std::mt19937 random(seed);
      for (int i = 0; i < 1250; ++i) {
        const Numbers x = counting(random() % maxLength, i);
        ASSERT_EQ(call(instance, Chain, x), chainOf(x));
      }
    });
}

TEST(Instance, ServesEightThreadsWithChangingShapes) {
  Instance instance(Module::load(sampleModule().file(), "sample"), {.threads = 3});
  callFromEightThreads(instance, 500);
}

TEST(Instance, KeepsItsMemoryFlatWhileShapesChange) {
  constexpr size_t kMaxLength = 1000;
  const auto device = std::make_shared<SeparateDevice>(1);
  {
    Instance instance(
        std::make_shared<Executable>(Module::load(sampleModule().file(), "sample"), device));
    callFromEightThreads(instance, kMaxLength);
    // Each of 8 threads holds at most 4 vectors. A buffer for each shape would take 20 times more.
    EXPECT_LT(device->used, 4 * (8 * 4 * kMaxLength * sizeof(int64_t)));
  }
  EXPECT_EQ(device->used, 0);
}

TEST(Instance, WorksAgainAfterRunningOutOfMemory) {
  const auto device = std::make_shared<SeparateDevice>(1);
  Instance instance(
      std::make_shared<Executable>(Module::load(sampleModule().file(), "sample"), device));
  device->capacity = 100'000;
  EXPECT_ERROR(call(instance, Chain, counting(5000)), "out of memory");
  // This fits only if the idle buffers of the failed call are given up.
  EXPECT_EQ(call(instance, Chain, counting(2000)), chainOf(counting(2000)));
}

TEST(Instance, ProfilesEachDispatch) {
  Instance instance(Module::load(sampleModule().file(), "sample"));
  Profile profile;
  HostTensor result;
  for (int i = 0; i < 2; ++i) instance.call(Chain, {{tensorOf({1, 2, 5})}}, {&result, 1}, &profile);
  EXPECT_EQ(numbersOf(result), Numbers({11, 6, 7}));
  ASSERT_EQ(profile.size(), 3);
  EXPECT_EQ(profile[1].runs.size(), 2);
  EXPECT_EQ(profile[1].operations, 6);
  EXPECT_EQ(profile[1].bytes, 2 * 48);
}

}  // namespace
}  // namespace ingot::runtime
