#include "compiler/builder/contractions.h"
#include "compiler/builder/elementwise.h"
#include "compiler/builder/indexing.h"
#include "compiler/builder/views.h"
#include "compiler/lowering.h"
#include "reference/interpreter.h"
#include "runtime/instance.h"
#include "runtime/system.h"
#include "tests/compiler/small_programs.h"
#include "tests/runtime/separate_device.h"

namespace ingot {
namespace {

using enum ElementType;

constexpr int64_t kRows = 500, kWidth = 6;
constexpr size_t kRowBytes = kWidth * sizeof(float);

class CountingDevice : public runtime::SeparateDevice {
 public:
  CountingDevice() : SeparateDevice(2) {}

  void run(const runtime::CommandList& list) override {
    for (const runtime::Command& command : list.commands)
      if (command.kind == runtime::Command::Kind::Copy)
        copied += list.bindings[command.firstBinding].length;
    dispatches += list.commands.size();
    SeparateDevice::run(list);
  }

  runtime::Buffer allocate(size_t size) override {
    ++allocations;
    return SeparateDevice::allocate(size);
  }

  /// In bytes.
  size_t copied = 0;
  size_t dispatches = 0, allocations = 0;
};

/// A cache of rows in global 0. `step` takes the rows to write, where to write them, and which rows
/// to return. Every call is compared with the reference, which never works in place.
class Cache {
 public:
  using Step = std::function<Tensor(Builder&, Tensor rows, Tensor places)>;

  Cache(bool grows, const Step& step)
      : program_(build(grows, step)),
        reference_(program_, nullptr),
        instance_(std::make_shared<runtime::Executable>(
            runtime::Module::load(runtime::join(compileProgram(build(grows, step), {})), "m"),
            device)) {
    device->copied = 0;
  }

  /// Returns whether the call succeeded.
  bool call(const std::vector<double>& places, const std::vector<double>& wanted) {
    const auto count = std::ssize(places);
    const std::vector<HostTensor> inputs = {counting({count, kWidth}, ++calls_ * 100).toHost(),
                                            integers({count}, places).toHost(),
                                            integers({std::ssize(wanted)}, wanted).toHost()};
    std::vector<HostTensor> actual;
    try {
      actual = instance_.call(0, inputs);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("out of range"));
      return false;
    }
    EXPECT_EQ(Array::from(actual[0]), Array::from(reference_.call(0, inputs)[0]));
    return true;
  }

  /// Writes and reads the first row. The caller gets the result's own buffer.
  std::vector<runtime::DeviceTensor> callOnDevice() {
    const runtime::DeviceTensor first = instance_.upload(integers({1}, {0}).toHost());
    return instance_.callOnDevice(
        0, {{instance_.upload(counting({1, kWidth}).toHost()), first, first}});
  }

  std::shared_ptr<CountingDevice> device = std::make_shared<CountingDevice>();

 private:
  static ir::Program build(bool grows, const Step& step) {
    ir::Program program;
    Builder b(program);
    for (const char* name : {"cache", "other"}) {
      const unsigned global = b.global(name, F32, {grows ? Dim::symbol("n") : kRows, kWidth});
      b.initialize([&] { b.setGlobal(global, b.iota({kRows, kWidth}, 0, F32)); });
    }
    const Dim count = Dim::symbol("count");
    b.function(
        "main",
        {{{}, F32, {count, kWidth}}, {{}, I64, {count}}, {{}, I64, {Dim::symbol("wanted")}}},
        [&](ArrayRef<Tensor> x) {
          return std::vector<Result>{{{}, take(step(b, x[0], x[1]), x[2], 0, OutOfRange::Fail)}};
        });
    ir::verify(program, "building");
    return program;
  }

  ir::Program program_;
  reference::Interpreter reference_;
  runtime::Instance instance_;
  double calls_ = 0;
};

Tensor written(Tensor cache, Tensor rows, Tensor places) {
  return scatterSlices(cache, unsqueeze(places, {1}), rows, OutOfRange::Fail);
}

Tensor scatterStep(Builder& b, Tensor rows, Tensor places) {
  const Tensor next = written(b.getGlobal(0), rows, places);
  b.setGlobal(0, next);
  return next;
}

Tensor appendStep(Builder& b, Tensor rows, Tensor) {
  const Tensor next = concat({b.getGlobal(0), rows}, 0);
  b.setGlobal(0, next);
  return next;
}

TEST(InPlace, AScatterIntoAGlobalCopiesNothing) {
  Cache cache(false, scatterStep);
  for (const double place : {3, 4, 3, 499}) EXPECT_TRUE(cache.call({place}, {0, 3, 4, 499}));
  EXPECT_EQ(cache.device->copied, 0);
}

TEST(InPlace, BuffersThatWereResultsAreNotLostToTheJournal) {
  Cache cache(false, scatterStep);
  for (int round = 0; round < 10; ++round) {
    if (round == 2) cache.device->allocations = 0;
    std::vector<runtime::DeviceTensor> results;
    for (int i = 0; i < 8; ++i) llvm::append_range(results, cache.callOnDevice());
  }
  EXPECT_EQ(cache.device->allocations, 0);
}

TEST(InPlace, AGlobalThatGrowsIsSeldomCopied) {
  Cache cache(true, appendStep);
  cache.device->dispatches = 0;
  for (int i = 0; i < 200; ++i) EXPECT_TRUE(cache.call({0}, {0, kRows - 1, kRows + i * 1.0}));
  EXPECT_LT(cache.device->copied, 2 * kRows * kRowBytes);
  // One kernel appends, and one gathers.
  EXPECT_LE(cache.device->dispatches, 2 * 200 + 1);
}

TEST(InPlace, AFailedCallRestoresWhatItOverwrote) {
  Cache cache(false, scatterStep);
  EXPECT_TRUE(cache.call({1}, {1}));
  EXPECT_FALSE(cache.call({1, 2, 1, kRows, 3}, {0})) << "within the kernel that writes";
  EXPECT_TRUE(cache.call({}, {1, 2, 3}));
  EXPECT_FALSE(cache.call({1, 2, 2}, {kRows})) << "after it";
  EXPECT_TRUE(cache.call({}, {1, 2, 3}));
  EXPECT_EQ(cache.device->copied, 0);
}

TEST(InPlace, AFailedCallUndoesGrowthAndSeveralUpdates) {
  Cache cache(true, [](Builder& b, Tensor rows, Tensor places) {
    appendStep(b, rows, places);
    scatterStep(b, rows + rows, places);
    return scatterStep(b, rows * rows, reverse(places, {0}));
  });
  EXPECT_TRUE(cache.call({7, kRows}, {7, kRows, kRows + 1}));
  EXPECT_FALSE(cache.call({7, kRows + 1}, {kRows + 4}));
  EXPECT_FALSE(cache.call({}, {kRows + 2}));
  EXPECT_TRUE(cache.call({8}, {7, 8, kRows, kRows + 1, kRows + 2}));
}

TEST(InPlace, AFailedCallUndoesAnUpdateOfAGlobalThatHasJustGrown) {
  Cache cache(true, [](Builder& b, Tensor rows, Tensor places) {
    const Tensor next = written(concat({b.getGlobal(0), rows}, 0), rows, places);
    b.setGlobal(0, next);
    return next;
  });
  EXPECT_TRUE(cache.call({7}, {7}));
  EXPECT_FALSE(cache.call({7}, {kRows + 9}));
  EXPECT_TRUE(cache.call({8}, {7, 8}));
}

TEST(InPlace, AGlobalDoesNotFollowTheMemoryOfAnInput) {
  const FunctionBody body = [](Builder& b, ArrayRef<Tensor> x) {
    const unsigned last = b.global("last", F32, {1});
    b.initialize([&] { b.setGlobal(last, b.full({1}, F32, 0)); });
    const Tensor change = x[0] - b.getGlobal(last);
    b.setGlobal(last, x[0]);
    return Tensors{change};
  };
  const Bytes file = runtime::join(compileProgram(buildProgram({counting({1})}, body), {}));
  runtime::Instance instance(runtime::Module::load(file, "module"));
  const auto number = std::make_shared<float>(3);
  const std::array inputs = {HostTensor{F32, {1}, Bytes(number, number.get(), sizeof(float))}};
  instance.call(0, inputs);
  *number = 10;
  EXPECT_THAT(Array::from(instance.call(0, inputs)[0]).values, testing::ElementsAre(7));
}

TEST(InPlace, TheOldValueCanStillBeRead) {
  const std::vector<Cache::Step> steps = {[](Builder& b, Tensor rows, Tensor places) {
                                            const Tensor old = b.getGlobal(0);
                                            b.setGlobal(0, written(old, rows, places));
                                            return old;
                                          },
                                          [](Builder& b, Tensor rows, Tensor places) {
                                            const Tensor next =
                                                written(b.getGlobal(0), rows, places);
                                            const Tensor old = b.getGlobal(0);
                                            b.setGlobal(0, next);
                                            return old;
                                          },
                                          [](Builder& b, Tensor rows, Tensor places) {
                                            b.setGlobal(1, b.getGlobal(0));
                                            scatterStep(b, rows, places);
                                            return b.getGlobal(1);
                                          },
                                          [](Builder& b, Tensor rows, Tensor places) {
                                            b.setGlobal(1, written(b.getGlobal(0), rows, places));
                                            return b.getGlobal(0);
                                          }};
  for (const Cache::Step& step : steps) {
    Cache cache(false, step);
    for (const double place : {1, 2, 1}) EXPECT_TRUE(cache.call({place}, {1, 2}));
  }
}

TEST(InPlace, TwoExtensionsOfOneValueStayApart) {
  Cache cache(true, [](Builder& b, Tensor rows, Tensor) {
    const Tensor old = b.getGlobal(0);
    const Tensor one = concat({old, rows}, 0), two = concat({old, rows + rows}, 0);
    b.setGlobal(0, one);
    b.setGlobal(1, two);
    return one - two;
  });
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(cache.call({0}, {kRows, kRows + i * 1.0}));
}

TEST(InPlace, FunctionsShareThePackedCopyOfAParameter) {
  ir::Program program;
  Builder b(program);
  for (const int64_t rows : {24, 48})
    b.function(fmt::format("rows{}", rows), {{{}, F32, {rows, 64}}}, [&](ArrayRef<Tensor> x) {
      return std::vector<Result>{{{}, matmul(x[0], b.parameter("", "weights", F32, {64, 64}))}};
    });
  const auto module =
      runtime::Module::load(runtime::join(compileProgram(std::move(program), {})), "m");
  EXPECT_EQ(module->metadata().variants[0]->globals.size(), 1);
}

}  // namespace
}  // namespace ingot
