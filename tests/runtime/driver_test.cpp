// What every driver must do with buffers, copies and fences. instance_test.cpp has it run kernels.
#include "runtime/driver.h"

#include <cstring>
#include <random>

#include "tests/runtime/expect_error.h"
#include "tests/runtime/tested_devices.h"

namespace ingot::runtime {
namespace {

using namespace std::chrono_literals;

class EveryDriver : public testing::TestWithParam<std::string> {
 protected:
  /// Odd, and large enough to be split between threads.
  static constexpr size_t kSize = 1'000'003;

  EveryDriver() {
    for (size_t i = 0; i < kSize; ++i) pattern[i] = static_cast<std::byte>(i % 251);
    for (Buffer& buffer : buffers) buffer = device->allocate(kSize);
    device->write(buffers[0], pattern);
  }
  ~EveryDriver() override {
    for (const Buffer& buffer : buffers) device->free(buffer);
  }

  void addCopy(CommandList& list, size_t from, size_t to) const {
    list.commands.push_back(
        {.kind = Command::Kind::Copy, .barrier = true, .firstBinding = list.bindings.size()});
    list.bindings.push_back({buffers[from].handle, 0, kSize, format::Access::Read});
    list.bindings.push_back({buffers[to].handle, 0, kSize, format::Access::Write});
  }

  bool holdsPattern(size_t buffer) const {
    std::vector<std::byte> bytes(kSize);
    device->read(buffers[buffer], 0, bytes);
    return bytes == pattern;
  }

  std::shared_ptr<Device> device = openDevice(GetParam(), 2);
  std::vector<std::byte> pattern = std::vector<std::byte>(kSize);
  std::array<Buffer, 3> buffers;
};

INSTANTIATE_TEST_SUITE_P(Drivers, EveryDriver, testing::ValuesIn(testedDevices()), kNameOfDevice);

TEST_P(EveryDriver, ReadsAnyRange) {
  for (size_t offset : {0, 1, 6, 8, 999'990})
    for (size_t length : {0, 1, 3, 4, 13}) {
      std::vector<std::byte> bytes(length);
      device->read(buffers[0], offset, bytes);
      EXPECT_TRUE(std::ranges::equal(bytes, std::span(pattern).subspan(offset, length)));
    }
}

TEST_P(EveryDriver, TransfersMoreThanItCanStage) {
  std::string text(pattern.size(), '\0');
  std::memcpy(text.data(), pattern.data(), pattern.size());
  while (text.size() < 30'000'000) text += text;
  text += "and the end";
  const Buffer large = device->allocate(text.size());
  device->write(large, std::as_bytes(std::span(text)));
  device->write(buffers[1], pattern);
  std::string copy(text.size(), '\0');
  device->read(large, 0, std::as_writable_bytes(std::span(copy)));
  device->free(large);
  EXPECT_TRUE(copy == text);
  EXPECT_TRUE(holdsPattern(0) && holdsPattern(1));
}

TEST_P(EveryDriver, KeepsBuffersApartAsTheyComeAndGo) {
  std::mt19937 random;
  std::vector<std::pair<Buffer, std::string>> live;
  for (int i = 0; i < 300; ++i) {
    std::string text(random() % (i % 20 == 0 ? 3'000'000 : 3000), static_cast<char>(i));
    const Buffer buffer = device->allocate(text.size());
    device->write(buffer, std::as_bytes(std::span(text)));
    live.emplace_back(buffer, std::move(text));
    if (random() % 2 == 0) continue;
    std::swap(live[random() % live.size()], live.back());
    device->free(live.back().first);
    live.pop_back();
  }
  for (const auto& [buffer, text] : live) {
    std::string found(text.size(), '\0');
    device->read(buffer, 0, std::as_writable_bytes(std::span(found)));
    EXPECT_TRUE(found == text);
    device->free(buffer);
  }
}

TEST_P(EveryDriver, RefusesABufferThatIsTooLargeAndGoesOn) {
  EXPECT_ERROR(device->allocate(size_t{1} << 60), "out of memory");
  EXPECT_ERROR(device->allocate(SIZE_MAX), "out of memory");
  EXPECT_TRUE(holdsPattern(0));
}

TEST_P(EveryDriver, IsOneDeviceForAllWhoOpenIt) {
  EXPECT_EQ(openDevice(GetParam() + ":0", 2), device);
  EXPECT_EQ(device->target(), GetParam());
  EXPECT_ERROR(openDevice(GetParam() + ":99", 2), "device 99");
}

TEST_P(EveryDriver, OrdersCopiesWithBarriers) {
  CommandList list;
  addCopy(list, 0, 1);
  addCopy(list, 1, 2);
  device->run(list);
  EXPECT_TRUE(holdsPattern(2));
}

TEST(OpenDevice, ListsTheDriversWhenOneIsUnknown) {
  EXPECT_ERROR(openDevice("abacus", 0), "has drivers for: cpu, vulkan, webgpu, metal, cuda");
  for (const char* name : {"cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"})
    EXPECT_ERROR(openDevice(name, 0), "needs a number after its colon");
}

}  // namespace
}  // namespace ingot::runtime
