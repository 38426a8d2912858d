// Faults that only a stand-in can cause on demand, and the strictness of the stand-ins themselves.
#include <future>
#include <thread>

#include <dlfcn.h>

#include "runtime/drivers/cuda/api.h"
#include "runtime/drivers/metal/objc.h"
#include "runtime/instance.h"
#include "tests/devices/stand_ins/controls.h"
#include "tests/runtime/expect_error.h"
#include "tests/runtime/module_writer.h"
#include "tests/runtime/tested_devices.h"

namespace ingot::runtime::gpu {
namespace {

stand_in::Controls& controlsOf(const std::string& device) {
  const char* metal = environmentVariable("INGOT_METAL_LIBRARY");
  if (!metal) fail("run the tests with tests/devices/emulate");
  const std::string path = std::string(metal).replace(std::string(metal).rfind("metal"), 5,
                                                      device == "webgpu" ? "vulkan" : device);
  return *static_cast<stand_in::Controls*>(
      dlsym(dlopen(path.c_str(), RTLD_NOW), "standInControls"));
}

Instance start(const std::string& device, const ModuleWriter& module) {
  return Instance(Module::load(module.file(), "sample"), {.device = device});
}

Numbers chain(Instance& instance, const Numbers& x) {
  return numbersOf(instance.call(Chain, {{tensorOf(x)}})[0]);
}

class Fault : public testing::TestWithParam<std::string> {
 protected:
  /// A driver gives back all that it took, whatever has happened.
  ~Fault() override {
    controls.lost = controls.full = false;
    EXPECT_EQ(controls.live, 0);
  }

  Instance start() const { return gpu::start(GetParam(), sampleModule(GetParam())); }

  stand_in::Controls& controls = controlsOf(GetParam());
};

INSTANTIATE_TEST_SUITE_P(StandIns, Fault, testing::ValuesIn(testedGpus()), kNameOfDevice);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Fault);

TEST_P(Fault, OfALostDeviceFailsEveryCallUntilItIsOpenedAnew) {
  if (GetParam() == "webgpu") {
    // wgpu-native gives its caller no chance to report this.
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    Instance instance = start();
    EXPECT_DEATH((controls.lost = true, chain(instance, {1, 2, 5})), "device is lost");
    return;
  }
  {
    Instance instance = start();
    const std::vector kept = instance.callOnDevice(Chain, {{instance.upload(tensorOf({1}))}});
    controls.lost = true;
    EXPECT_ERROR(chain(instance, {1, 2, 5}), "the device was lost");
    controls.lost = false;
    EXPECT_ERROR(chain(instance, {1, 2, 5}), "the device was lost");
    std::array<std::byte, 8> bytes;
    EXPECT_ERROR(kept[0].read(bytes), "the device was lost");
    // CUDA's context stays broken while anything holds it.
    if (GetParam() != "cuda" && GetParam() != "hip")
      EXPECT_NE(&start().device(), &instance.device());
  }
  Instance instance = start();
  EXPECT_EQ(chain(instance, {1, 2, 5}), Numbers({11, 6, 7}));
}

TEST_P(Fault, OfAFullDeviceFailsOnlyThatCall) {
  Instance instance = start();
  chain(instance, {1, 2, 5});
  controls.full = true;
  EXPECT_ERROR(chain(instance, Numbers(10'000'000)), "out of memory");
  controls.full = false;
  EXPECT_EQ(chain(instance, {1, 2, 5}), Numbers({11, 6, 7}));
}

TEST_P(Fault, OfAFullDeviceCanStopItFromOpening) {
  controls.full = true;
  EXPECT_THROW(start(), Error);
}

TEST(StandIns, CudaReplaysAGraphForARepeatedShape) {
  Instance instance = start("cuda", sampleModule("cuda"));
  for (int64_t i = 0; i < 5; ++i) {
    controlsOf("cuda").replays = 0;
    EXPECT_EQ(chain(instance, {i, 2, 5}), chainOf({i, 2, 5}));
  }
  EXPECT_EQ(controlsOf("cuda").replays, 1);
}

TEST(StandIns, CudaCompilesForGpusThatNvrtcDoesNotKnow) {
  setenv("INGOT_STAND_IN_CAPABILITY", "150", 1);
  {
    Instance instance = start("cuda", sampleModule("cuda"));
    EXPECT_EQ(chain(instance, {1, 2, 5}), Numbers({11, 6, 7}));
  }
  setenv("INGOT_STAND_IN_CAPABILITY", "70", 1);
  EXPECT_ERROR(openDevice("cuda", 0), "NVRTC is too new for sm_70");
  unsetenv("INGOT_STAND_IN_CAPABILITY");
}

TEST(StandIns, CudaRefusesAnNvrtcThatIsNewerThanTheDriver) {
  setenv("INGOT_STAND_IN_DRIVER", "12080", 1);
  EXPECT_ERROR(openDevice("cuda", 0),
               "too new for a driver of CUDA 12; run `pip install nvidia-cuda-nvrtc-cu12`");
  unsetenv("INGOT_STAND_IN_DRIVER");
}

TEST(StandIns, CudaTransfersWhileAnotherThreadWaitsForItsKernels) {
  Instance instance = start("cuda", sampleModule("cuda"));
  stand_in::Controls& controls = controlsOf("cuda");
  controls.stalled = true;
  auto call = std::async(std::launch::async, [&] { return chain(instance, {1, 2, 5}); });
  while (controls.waiting == 0) std::this_thread::yield();
  Numbers copy(2);
  instance.upload(tensorOf({8, 9})).read(std::as_writable_bytes(std::span(copy)));
  EXPECT_EQ(copy, Numbers({8, 9}));
  controls.stalled = false;
  EXPECT_EQ(call.get(), Numbers({11, 6, 7}));
}

TEST(StandIns, MetalKeepsTheBuffersOfADiscreteGpuPrivate) {
  setenv("INGOT_STAND_IN_DISCRETE", "1", 1);
  Instance instance = start("metal", sampleModule("metal"));
  unsetenv("INGOT_STAND_IN_DISCRETE");
  EXPECT_EQ(chain(instance, {1, 2, 5}), Numbers({11, 6, 7}));
}

TEST(StandIns, CudaFinishesNothingBeforeTheWait) {
  using namespace cuda;
  const Library library("INGOT_CUDA_LIBRARY", {}, "run the tests with tests/devices/emulate");
  INGOT_SHARED_FUNCTIONS(INGOT_CUDA_POINTER)
  INGOT_SHARED_FUNCTIONS(INGOT_CUDA_BIND)
  INGOT_CUDA_FUNCTIONS(INGOT_CUDA_POINTER)
  INGOT_CUDA_FUNCTIONS(INGOT_CUDA_BIND)
  Handle context = nullptr;
  Handle stream = nullptr, event = nullptr;
  Address memory = 0;
  void* pinned = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  EXPECT_NE(cuMemAlloc_v2(&memory, 4), 0) << "the context is not current";
  cuCtxPushCurrent_v2(context);
  cuStreamCreate(&stream, kStreamNonBlocking);
  cuMemAlloc_v2(&memory, 4);
  cuMemHostAlloc(&pinned, 8, 0);
  cuEventCreate(&event, kEventDisableTiming);
  int* host = static_cast<int*>(pinned);
  host[0] = host[1] = 1;
  cuMemcpyHtoDAsync_v2(memory, &host[0], 4, stream);
  host[0] = 2;
  cuMemcpyDtoHAsync_v2(&host[1], memory, 4, stream);
  EXPECT_EQ(host[1], -1);
  cuEventRecord(event, stream);
  EXPECT_DEATH((cuMemFree_v2(memory), cuEventSynchronize(event)), "outlive the work");
  cuEventSynchronize(event);
  cuEventDestroy_v2(event);
  EXPECT_EQ(host[1], 2);
  cuMemFreeHost(pinned);
  cuMemFree_v2(memory);
  cuStreamDestroy_v2(stream);
  cuCtxPopCurrent_v2(&context);
  cuDevicePrimaryCtxRelease_v2(0);
}

TEST(StandIns, MetalFinishesNothingBeforeTheWait) {
  using namespace metal;
  const Library library("INGOT_METAL_LIBRARY", {}, "run the tests with tests/devices/emulate");
  const Objc objc(library);
  const Objc::Pool pool(objc);
  Cleanup owner;
  Id (*copyAllDevices)() = nullptr;
  library.bind(copyAllDevices, "MTLCopyAllDevices");
  Id device = objc.send(objc.keep(copyAllDevices(), owner), "objectAtIndex:", 0UL);
  Id from = objc.keep(objc.send(device, "newBufferWithLength:options:", 4UL, 0UL), owner);
  Id to = objc.keep(objc.send(device, "newBufferWithLength:options:", 4UL, 0UL), owner);
  int& source = *objc.send<int*>(from, "contents") = 1;
  int& target = *objc.send<int*>(to, "contents") = 1;
  Id commands = objc.send(objc.keep(objc.send(device, "newCommandQueue"), owner), "commandBuffer");
  Id encoder = objc.send(commands, "blitCommandEncoder");
  objc.send(encoder, "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", from, 0UL, to,
            0UL, 4UL);
  EXPECT_DEATH(objc.send(commands, "commit"), "after endEncoding");
  objc.send(encoder, "endEncoding");
  EXPECT_DEATH(objc.send(commands, "waitUntilCompleted"), "committed before");
  objc.send(commands, "commit");
  EXPECT_EQ(target, -1);
  EXPECT_DEATH((target = 0, objc.send(commands, "waitUntilCompleted")), "the host does not write");
  source = 2;
  objc.send(commands, "waitUntilCompleted");
  EXPECT_EQ(target, 2);
}

/// Sums 64 ones in a workgroup, with one piece of the kernels' text replaced.
Numbers totalWith(const std::string& device, const std::string& piece, const std::string& other) {
  ModuleWriter module = sampleModule(device);
  std::vector<uint8_t>& code = module.variant().gpu->shaders[0]->code;
  std::string text(code.begin(), code.end());
  text.replace(text.find(piece), piece.size(), other);
  code.assign(text.begin(), text.end());
  FunctionWriter main = module.function("main");
  main.result(main.map(Totalling, {main.input("x")}, main.number(2)));
  return numbersOf(start(device, module).call(3, {{tensorOf(Numbers(64, 1))}})[0]);
}

TEST(StandIns, ShowFaultsWithinAWorkgroup) {
  const std::string barrier = "threadgroup_barrier(mem_flags::mem_threadgroup);";
  EXPECT_NE(totalWith("metal", barrier, ""), Numbers(2, 64));
  EXPECT_NE(totalWith("metal", "parts[worker] = 0;", ""), Numbers(2, 64));
  EXPECT_NE(totalWith("cuda", "__syncthreads();", ""), Numbers(2, 64));
  EXPECT_DEATH(totalWith("metal", barrier, "if (worker < 32) " + barrier), "reach each barrier");
}

TEST(StandIns, RefuseSomeCppThatIsNotMetal) {
  EXPECT_ERROR(totalWith("metal", "threadgroup long", "threadgroup double"), "'double'");
  EXPECT_ERROR(totalWith("metal", "position_in_grid", "place_in_grid"), "unknown attribute");
  EXPECT_ERROR(totalWith("metal", "const device long", "const long"), "no address space");
  EXPECT_ERROR(totalWith("metal", "buffer(4)", "buffer(31)"), "out of range");
}

}  // namespace
}  // namespace ingot::runtime::gpu
