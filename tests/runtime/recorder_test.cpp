#include "runtime/recorder.h"

#include <gtest/gtest.h>

#include "tests/runtime/separate_device.h"

namespace ingot::runtime {
namespace {

/// Keeps the last list in place of running it.
class ListeningDevice : public SeparateDevice {
 public:
  ListeningDevice() : SeparateDevice(1) {}
  void run(const CommandList& list) override { last = list, ++lists; }

  CommandList last;
  int lists = 0;
};

TEST(Recorder, ReusesABufferOnlyAfterTheCommandsThatUsedIt) {
  const auto device = std::make_shared<ListeningDevice>();
  const auto pool = std::make_shared<BufferPool>(device);
  const Code code;
  Recorder recorder(*device, code, *pool);
  Block* block = nullptr;
  for (int kernel = 0; kernel < 2; ++kernel) {
    recorder.allocate(block, 64);
    recorder.bind(block, 0, 64, format::Access::Write);
    recorder.dispatch(kernel, 1, 0, 0);
    recorder.hold(block, nullptr);
  }
  recorder.flush();
  const CommandList& list = device->last;
  ASSERT_EQ(list.commands.size(), 2);
  EXPECT_EQ(list.bindings[0].handle, list.bindings[1].handle);
  EXPECT_TRUE(list.commands[1].barrier);
}

TEST(Recorder, SubmitsLittleWorkAtATimeUntilItKnowsTheGpusSpeed) {
  const auto device = std::make_shared<ListeningDevice>();
  const auto pool = std::make_shared<BufferPool>(device);
  const Code code;
  Recorder recorder(*device, code, *pool);
  for (int kernel = 0; kernel < 4; ++kernel) recorder.dispatch(kernel, 1, 0, 1e12);
  EXPECT_EQ(device->lists, 4);
}

}  // namespace
}  // namespace ingot::runtime
