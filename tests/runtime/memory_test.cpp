// What memory an instance keeps, what the system has left, and files that change while in use.
#include <fstream>

#include <unistd.h>

#include "runtime/instance.h"
#include "runtime/parameters/parameters.h"
#include "runtime/system.h"
#include "tests/runtime/expect_error.h"
#include "tests/runtime/module_writer.h"
#include "tests/runtime/separate_device.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;
using format::Opcode;

constexpr size_t kMebibyte = 1 << 20;

/// Its function allocates as many elements as its first input says, frees them, and returns as many
/// as its second says.
class PooledMemory : public testing::Test {
 protected:
  static std::shared_ptr<const Module> module() {
    ModuleWriter writer;
    FunctionWriter main = writer.function("main");
    const Vector lengths = main.input("lengths");
    const uint32_t temporary = main.number(0), result = main.number(0);
    main.emit(Opcode::Read, temporary, lengths.slot, main.number(0));
    main.emit(Opcode::Read, result, lengths.slot, main.number(sizeof(int64_t)));
    main.emit(Opcode::Release, main.allocate(temporary).slot);
    main.result(main.allocate(result));
    return Module::load(writer.file(), "sample");
  }

  DeviceTensor call(int64_t temporaryBytes, int64_t resultBytes = 8) {
    const std::vector inputs = {instance.upload(tensorOf({temporaryBytes / 8, resultBytes / 8}))};
    return instance.callOnDevice(0, inputs)[0];
  }

  std::shared_ptr<SeparateDevice> device = std::make_shared<SeparateDevice>(1);
  Instance instance{std::make_shared<Executable>(module(), device)};
};

TEST_F(PooledMemory, OfOneHugeCallIsGivenBackAtOnce) {
  call(100 * kMebibyte, 100 * kMebibyte);
  EXPECT_LT(device->used, kMebibyte);
}

TEST_F(PooledMemory, OfRepeatedHugeCallsIsKeptUntilTheyStop) {
  for (int i = 0; i < 3; ++i) call(100 * kMebibyte);
  EXPECT_GE(device->used, 100 * kMebibyte);
  for (int i = 0; i < 100; ++i) call(8);
  EXPECT_LT(device->used, kMebibyte);
}

TEST_F(PooledMemory, OfAKeptResultIsNotThatOfALargerIntermediate) {
  constexpr size_t kBytes = 100'000, kCount = 50;
  std::vector<DeviceTensor> kept(kCount);
  for (DeviceTensor& result : kept) result = call(kBytes * 19 / 10, kBytes);
  EXPECT_LT(device->used, kCount * kBytes * 5 / 4);
}

TEST(Instance, FreesConstantsThatOnlyItsInitializerReads) {
  ModuleWriter writer = sampleModule();
  const uint32_t doubled = writer.global("doubled");
  FunctionWriter initializer = writer.initializer();
  const Vector weights = initializer.constant(writer.constant(Numbers(1 << 14, 3)), 1 << 14);
  const Vector sum = initializer.map(Adding, {weights, weights}, weights.length);
  initializer.emit(Opcode::SetGlobal, sum.slot, doubled, sum.length);
  FunctionWriter main = writer.function("main");
  main.result(main.global(doubled));

  const auto device = std::make_shared<SeparateDevice>(1);
  Instance instance(std::make_shared<Executable>(Module::load(writer.file(), "sample"), device));
  EXPECT_LT(device->used, (sizeof(int64_t) << 14) * 3 / 2);
  EXPECT_EQ(numbersOf(instance.call(3, {})[0]), Numbers(1 << 14, 6));
}

TEST(Instance, SharesPreparedWeightsAndStartsFromTheInitialState) {
  constexpr size_t kCount = 1 << 14, kBytes = kCount * sizeof(int64_t);
  ModuleWriter writer = sampleModule();
  const uint32_t packed = writer.global("packed"), state = writer.global("state");
  FunctionWriter initializer = writer.initializer();
  for (const auto [global, count] : {std::pair(packed, kCount), std::pair(state, size_t{2})}) {
    const Vector weights = initializer.constant(writer.constant(Numbers(count, 3)), count);
    const Vector sum = initializer.map(Adding, {weights, weights}, weights.length);
    initializer.emit(Opcode::SetGlobal, sum.slot, global, sum.length);
  }
  FunctionWriter main = writer.function("main");
  const Vector old = main.global(state);
  const Vector next = main.map(Adding, {old, main.global(packed)}, old.length);
  main.emit(Opcode::SetGlobal, next.slot, state, next.length);
  main.result(next);

  const auto device = std::make_shared<SeparateDevice>(1);
  const auto executable =
      std::make_shared<Executable>(Module::load(writer.file(), "sample"), device);
  std::deque<Instance> instances;
  for (int i = 0; i < 8; ++i) {
    Instance& instance = instances.emplace_back(executable);
    EXPECT_EQ(numbersOf(instance.call(3, {})[0]), Numbers(2, 12));
    EXPECT_EQ(numbersOf(instances.emplace_back(Instance::ForkOf{instance}).call(3, {})[0]),
              Numbers(2, 18));
  }
  EXPECT_LT(device->used, kBytes * 3 / 2);
}

class Files : public testing::Test {
 protected:
  ~Files() override { fs::remove_all(root); }

  fs::path write(const std::string& name, std::string_view text) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << text;
    return root / name;
  }

  const fs::path root = fs::path(testing::TempDir()) / fmt::format("memory-{}", getpid());
};

#ifdef __linux__
TEST_F(Files, OfCgroupsGiveTheLeastThatIsLeft) {
  const fs::path membership = write("membership", "0::/a/b\n");
  write("a/b/memory.max", "max\n");
  EXPECT_EQ(cgroupMemoryLeft(membership, root), SIZE_MAX);
  write("a/memory.max", "1000\n");
  write("a/memory.current", "900\n");
  write("a/memory.stat", "anon 600\nfile 300\nshmem 50\ninactive_file 200\nactive_file 50\n");
  EXPECT_EQ(cgroupMemoryLeft(membership, root), 350);
  write("a/b/memory.max", "500\n");
  write("a/b/memory.current", "510\n");
  EXPECT_EQ(cgroupMemoryLeft(membership, root), 0);

  write("membership", "4:memory:/c\n");
  write("memory/c/memory.limit_in_bytes", "1000\n");
  write("memory/c/memory.usage_in_bytes", "700\n");
  write("memory/c/memory.stat", "inactive_file 1\ntotal_inactive_file 100\n");
  EXPECT_EQ(cgroupMemoryLeft(membership, root), 400);
}

TEST(Memory, CountsWhatIsGrantedAndNotYetTouched) {
  // Linux itself would grant all of these.
  const size_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::vector<Memory> granted;
  EXPECT_ERROR(while (granted.size() < 256) granted.emplace_back(machine / 8), "out of memory");
  granted.clear();
  EXPECT_NO_THROW(Memory(64 * kMebibyte));
}
#endif

TEST_F(Files, OfParametersMayBeOverwrittenOnceAnInstanceIsMade) {
  ModuleWriter writer;
  FunctionWriter main = writer.function("main");
  main.result(main.constant(writer.parameter("steps", 3), 3));
  const auto module = Module::load(writer.file(), "sample");
  Parameters parameters;
  parameters.addFile("",
                     write("w", mapFile("tests/runtime/data/weights.safetensors").text()).string());
  const InstanceOptions options{.parameters = std::bind_front(&Parameters::find, parameters)};

  Instance early(module, options);
  write("w", "");
  EXPECT_EQ(numbersOf(early.call(0, {})[0]), Numbers({7, -8, 9}));
#ifdef _WIN32
  // Windows refuses to shorten a file that is mapped.
  EXPECT_EQ(numbersOf(Instance(module, options).call(0, {})[0]), Numbers({7, -8, 9}));
#else
  EXPECT_ERROR(Instance(module, options).call(0, {}), "written to since it was opened");
#endif
}

}  // namespace
}  // namespace ingot::runtime
