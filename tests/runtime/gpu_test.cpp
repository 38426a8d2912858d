// What every GPU driver must do besides: move and record no more than it has to, and refuse what
// the device cannot take.
#include <map>
#include <numeric>

#include "runtime/drivers/backends.h"
#include "runtime/drivers/gpu/gpu_device.h"
#include "runtime/instance.h"
#include "tests/runtime/expect_error.h"
#include "tests/runtime/module_writer.h"
#include "tests/runtime/tested_devices.h"

namespace ingot::runtime::gpu {
namespace {

/// Counts what is asked of a real backend.
class Watched : public Backend {
 public:
  explicit Watched(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {
    properties_ = backend_->properties();
  }
  using Backend::properties_;

  void* allocate(size_t size) override { return backend_->allocate(size); }
  void free(void* buffer) noexcept override { backend_->free(buffer); }
  void write(void* buffer, std::span<const std::byte> source) override {
    moved += source.size();
    backend_->write(buffer, source);
  }
  void read(void* buffer, size_t offset, std::span<std::byte> destination) override {
    moved += destination.size();
    backend_->read(buffer, offset, destination);
  }
  void wait() override { backend_->wait(); }
  std::unique_ptr<Kernels> load(const format::VariantT& variant) override {
    return std::make_unique<WatchedKernels>(*this, backend_->load(variant));
  }

  /// Bytes to and from the device.
  size_t moved = 0;
  size_t recordings = 0;
  /// Of the last recording, a letter for each step, and `|` for each barrier.
  std::string steps;
  bool dropsBarriers = false;

 private:
  struct WatchedKernels : Kernels {
    WatchedKernels(Watched& watched, std::unique_ptr<Kernels> kernels)
        : watched(watched), kernels(std::move(kernels)) {}

    std::unique_ptr<Recording> record(Batch batch) override {
      ++watched.recordings;
      watched.steps.clear();
      for (Step& step : batch.steps) {
        watched.steps += step.barrier ? "|" : "";
        watched.steps += step.kind == Command::Kind::Copy ? 'c' : 'd';
        step.barrier &= !watched.dropsBarriers;
      }
      return kernels->record(std::move(batch));
    }

    Watched& watched;
    std::unique_ptr<Kernels> kernels;
  };

  std::unique_ptr<Backend> backend_;
};

class EveryGpu : public testing::TestWithParam<std::string> {
 protected:
  EveryGpu() {
    const std::map<std::string, OpenBackend> backends = {{"vulkan", openVulkan},
                                                         {"webgpu", openWebGpu},
                                                         {"metal", openMetal},
                                                         {"cuda", openCuda},
                                                         {"hip", openHip}};
    auto watched = std::make_unique<Watched>(backends.at(GetParam())(0));
    backend = watched.get();
    device = deviceOn(std::move(watched));
  }

  Instance start() const {
    return Instance(std::make_shared<Executable>(Module::load(module.file(), "sample"), device));
  }

  static Numbers call(Instance& instance, size_t function, const Numbers& input) {
    return numbersOf(instance.call(function, {{tensorOf(input)}})[0]);
  }

  Watched* backend;
  std::shared_ptr<Device> device;
  ModuleWriter module = sampleModule(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Drivers, EveryGpu, testing::ValuesIn(testedGpus()), kNameOfDevice);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(EveryGpu);

TEST_P(EveryGpu, UploadsWeightsOnceAndKeepsIntermediatesToItself) {
  FunctionWriter main = module.function("main");
  const Vector x = main.input("x");
  const Vector weights = main.constant(module.constant(Numbers(1000, 7)), 1000);
  main.result(main.map(Adding, {main.map(Adding, {x, weights}, x.length), x}, x.length));
  Instance instance = start();
  call(instance, 3, {1, 2});
  backend->moved = 0;
  EXPECT_EQ(call(instance, 3, {3, 4}), Numbers({13, 15}));
  EXPECT_EQ(backend->moved, 2 * 16);

  std::vector tensors = {instance.upload(tensorOf({0, 1}))};
  backend->moved = 0;
  for (int i = 0; i < 3; ++i) tensors = instance.callOnDevice(3, tensors);
  EXPECT_EQ(backend->moved, 0);
  Numbers y(2);
  tensors[0].read(std::as_writable_bytes(std::span(y)));
  EXPECT_EQ(y, Numbers({49, 57}));
}

TEST_P(EveryGpu, RecordsNothingForShapesThatItHasSeen) {
  // Many buffers of one size, so that a pool that shuffled them would not soon repeat itself.
  FunctionWriter main = module.function("main");
  const Vector x = main.input("x");
  std::vector vectors = {x};
  for (int i = 0; i < 30; ++i) vectors.push_back(main.map(Adding, {vectors.back(), x}, x.length));
  for (size_t i = 1; i < 30; ++i) main.emit(format::Opcode::Release, vectors[i * 7 % 29 + 1].slot);
  main.result(vectors.back());
  Instance instance = start();
  for (int64_t round = 0; round < 8; ++round) {
    if (round == 2) backend->recordings = 0;
    for (size_t length : {3, 300, 40})
      EXPECT_EQ(call(instance, 3, Numbers(length, round)), Numbers(length, 31 * round));
  }
  EXPECT_EQ(backend->recordings, 0);
}

TEST_P(EveryGpu, OneRecordingServesSizesThatGrow) {
  const std::unique_ptr<Code> code = device->load(module.variant());
  const Buffer x = device->allocate(8000), y = device->allocate(8000);
  Numbers numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 0);
  device->write(x, std::as_bytes(std::span(numbers)));
  for (int64_t length = 100; length < 200; ++length) {
    const size_t bytes = 8 * length;
    device->run({code.get(),
                 {{.kernel = Reversing, .tasks = length}},
                 {{x.handle, 0, bytes}, {y.handle, 0, bytes, format::Access::Write}},
                 {length}});
    Numbers reversed(length);
    device->read(y, 0, std::as_writable_bytes(std::span(reversed)));
    EXPECT_EQ(reversed, Numbers(numbers.rend() - length, numbers.rend()));
  }
  EXPECT_EQ(backend->recordings, 2);
  device->free(x);
  device->free(y);
}

TEST_P(EveryGpu, WatchesLoopsOnlyWhereTheyMayBeCut) {
  for (const auto& kernel : module.variant().kernels)
    kernel->only_watches_loops = !kernel->errors.empty();
  FunctionWriter main = module.function("main");
  const Vector x = main.input("x");
  for (const Vector& result :
       {main.map(Gathering, {x, x}, x.length), main.map(Gathering, {x, x}, x.length)})
    main.result(result);
  for (const bool mayCutLoops : {true, false}) {
    backend->properties_.mayCutLoops = mayCutLoops;
    Instance instance = start();
    call(instance, 3, {1, 0});
    call(instance, 3, {1, 0});
    backend->moved = 0;
    EXPECT_EQ(call(instance, 3, {1, 0}), Numbers({0, 1}));
    EXPECT_EQ(backend->steps, mayCutLoops ? "d|d" : "dd");
    EXPECT_EQ(backend->moved, 3 * 16 + (mayCutLoops ? 4 : 0));
  }
}

TEST_P(EveryGpu, ForgetsARecordingWhenOneOfItsBuffersIsFreed) {
  for (int64_t round = 0; round < 3; ++round) {
    const Buffer from = device->allocate(8);
    const Buffer to = device->allocate(8);
    device->write(from, std::as_bytes(std::span(&round, 1)));
    device->run({.commands = {{Command::Kind::Copy}},
                 .bindings = {{from.handle, 0, 8}, {to.handle, 0, 8, format::Access::Write}}});
    int64_t copy = -1;
    device->read(to, 0, std::as_writable_bytes(std::span(&copy, 1)));
    EXPECT_EQ(copy, round);
    device->free(to);
    device->free(from);
  }
  EXPECT_EQ(backend->recordings, 3);
}

TEST_P(EveryGpu, PutsBarriersOnlyBetweenStepsThatConflict) {
  FunctionWriter main = module.function("main");
  const Vector x = main.input("x");
  const Vector doubled = main.map(Adding, {x, x}, x.length);
  const Vector reversed = main.map(Reversing, {x}, x.length);
  const Vector sum = main.map(Adding, {doubled, reversed}, x.length);
  for (const Vector& result : {sum, sum}) main.result(result);
  Instance instance = start();
  EXPECT_EQ(call(instance, 3, {1, 2}), Numbers({4, 5}));
  EXPECT_EQ(backend->steps, "dd|d|c");
}

TEST_P(EveryGpu, WritesABufferOnlyAfterItHasBeenRead) {
  const std::array buffers = {device->allocate(256), device->allocate(256), device->allocate(256)};
  CommandList list;
  for (size_t from = 1; from < buffers.size(); ++from) {
    list.commands.push_back({.kind = Command::Kind::Copy, .firstBinding = list.bindings.size()});
    list.bindings.push_back({buffers[from].handle, 0, 256, format::Access::Read});
    list.bindings.push_back({buffers[from - 1].handle, 0, 256, format::Access::Write});
  }
  device->run(list);
  EXPECT_EQ(backend->steps, "c|c");
  for (const Buffer& buffer : buffers) device->free(buffer);
}

TEST_P(EveryGpu, TakesTheFirstVariantThatItCanRun) {
  auto& variants = module.metadata().variants;
  for (int i = 0; i < 3; ++i) variants.push_back(std::make_unique<format::VariantT>(*variants[0]));
  variants[0]->gpu->features = {"warp drive"};
  variants[1]->kernels[0]->workgroup_size = 1 << 20;
  variants[2]->kernels[0]->workgroup_bytes = 1 << 30;
  const Instance instance = start();
  EXPECT_EQ(&instance.variant(), instance.module().metadata().variants[3].get());

  backend->properties_.maxStorageBuffers = 3;
  for (const char* need : {"4 buffers for one kernel", "1073741824 bytes of workgroup memory",
                           "workgroups of 1048576 threads", "the feature 'warp drive'"}) {
    EXPECT_ERROR(start(), fmt::format("needs {}, which this device lacks", need));
    variants.pop_back();
  }
}

TEST_P(EveryGpu, ReportsCodeThatDoesNotCompileAndGoesOn) {
  module.variant().gpu->shaders[0]->code[0] = '@';
  EXPECT_ERROR(start(), GetParam() == "cuda"  ? "NVRTC"
                        : GetParam() == "hip" ? "HIP"
                                              : "refused the module's code");
  module = sampleModule(GetParam());
  Instance instance = start();
  EXPECT_EQ(call(instance, Chain, {1, 2, 5}), Numbers({11, 6, 7}));
}

TEST_P(EveryGpu, RefusesDispatchesThatBreakItsRulesAndGoesOn) {
  const std::unique_ptr<Code> code = device->load(module.variant());
  const Buffer x = device->allocate(1024);
  const Buffer y = device->allocate(1024);
  const auto reverse = [&](const std::function<void(CommandList&)>& change) {
    CommandList list = {code.get(),
                        {{.kernel = Reversing, .tasks = 2}},
                        {{x.handle, 256, 16}, {y.handle, 512, 16, format::Access::Write}},
                        {2}};
    change(list);
    device->run(list);
  };
  EXPECT_ERROR(reverse([&](auto& list) { list.bindings[1].handle = x.handle; }),
               "binds a buffer twice");
  EXPECT_ERROR(reverse([](auto& list) { list.bindings[0].offset = 8; }), "at offset 8");
  EXPECT_ERROR(reverse([](auto& list) { list.scalars[0] = int64_t{1} << 31; }),
               "sizes have 32 bits");
  EXPECT_ERROR(reverse([](auto& list) { list.commands[0].tasks = int64_t{1} << 31; }),
               "workgroups");
  backend->properties_.maxBindingBytes = 16;
  EXPECT_ERROR(reverse([](auto& list) { list.bindings[0].length = 24; }), "24 bytes is too large");

  Numbers numbers(34);
  numbers[32] = 5;
  numbers[33] = 6;
  device->write(x, std::as_bytes(std::span(numbers)));
  reverse([](auto&) {});
  numbers.resize(2);
  device->read(y, 512, std::as_writable_bytes(std::span(numbers)));
  EXPECT_EQ(numbers, Numbers({6, 5}));
  device->free(x);
  device->free(y);
}

/// The emulators of the APIs where barriers are the driver's job.
class Emulator : public EveryGpu {};
INSTANTIATE_TEST_SUITE_P(StandIns, Emulator, testing::Values("vulkan", "metal"), kNameOfDevice);

TEST_P(Emulator, NoticesAMissingBarrier) {
  Instance instance = start();
  backend->dropsBarriers = true;
  if (GetParam() == "vulkan")
    EXPECT_ERROR(call(instance, Chain, {1, 2, 5}), "READ_AFTER_WRITE");
  else
    EXPECT_NE(call(instance, Chain, {1, 2, 5}), Numbers({11, 6, 7}));
}

}  // namespace
}  // namespace ingot::runtime::gpu
