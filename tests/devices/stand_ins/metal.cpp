// A stand-in for Metal.framework. It is as unkind as Apple's documentation allows:
//
//   - Committed work runs only when it is waited for.
//   - Until then the buffers that it writes hold garbage, and the host must leave them alone.
//   - The dispatches of a concurrent encoder run in reverse order between barriers.
//   - New buffers hold garbage.
//
// It is an Apple GPU, or with INGOT_STAND_IN_DISCRETE set one with its own memory and no matrices.
#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>
#include <stdexcept>
#include <vector>

#include "tests/devices/stand_ins/memory.h"
#include "tests/devices/stand_ins/msl.h"
#include "tests/devices/stand_ins/objc.h"

constinit ingot::stand_in::Controls standInControls;

namespace ingot::stand_in {
namespace {

constexpr Count kMaxBufferLength = Count{1} << 30;

struct Size {
  Count width, height, depth;
};

struct Buffer : Object {
  explicit Buffer(size_t length, bool isPrivate = false) : memory(length), isPrivate(isPrivate) {}
  Reply receive(Message& message) override {
    if (!message.is("contents")) return Object::receive(message);
    require(!isPrivate, "the host does not touch a private buffer");
    return memory.bytes().data();
  }

  /// While some committed work is to write the buffer, its bytes are set aside.
  void hide() {
    if (hidden) return;
    hidden.emplace(memory.bytes().begin(), memory.bytes().end());
    fillWithGarbage(memory.bytes());
  }
  void show() {
    if (!hidden) return;
    const std::vector garbage(hidden->size(), kGarbage);
    require(std::memcmp(memory.bytes().data(), garbage.data(), garbage.size()) == 0,
            "the host does not write a buffer that unfinished work writes");
    std::memcpy(memory.bytes().data(), hidden->data(), hidden->size());
    hidden.reset();
  }

  Memory memory;
  bool isPrivate;
  std::optional<std::vector<std::byte>> hidden;
};

struct CompileOptions : Object {
  Reply receive(Message& message) override {
    if (message.is("setFastMathEnabled:"))
      fastMath = (message.next<int>() & 0xff) != 0;
    else if (message.is("setLanguageVersion:"))
      require(message.next<Count>() == 0x20003, "the language version is 2.3");
    else
      return Object::receive(message);
    return {};
  }

  bool fastMath = true;
};
const bool kRegistered = registerClass("MTLCompileOptions", [] { return new CompileOptions; });

struct Function : Object {
  explicit Function(MetalKernel kernel) : kernel(std::move(kernel)) {}
  MetalKernel kernel;
};

struct Library : Object {
  explicit Library(std::map<std::string, MetalKernel> kernels) : kernels(std::move(kernels)) {}
  Reply receive(Message& message) override {
    if (!message.is("newFunctionWithName:")) return Object::receive(message);
    const auto found = kernels.find(message.object<String>().text);
    return found == kernels.end() ? nullptr : static_cast<Object*>(new Function(found->second));
  }

  std::map<std::string, MetalKernel> kernels;
};

struct PipelineState : Object {
  explicit PipelineState(MetalKernel kernel) : kernel(std::move(kernel)) {}
  Reply receive(Message& message) override {
    if (message.is("maxTotalThreadsPerThreadgroup")) return kernel.maxThreads;
    if (message.is("threadExecutionWidth")) return ::stand_in::kSubgroupSize;
    return Object::receive(message);
  }

  MetalKernel kernel;
};

struct CommandBuffer;

struct CommandQueue : Object {
  Reply receive(Message& message) override;

  /// Committed, and not yet run.
  std::deque<Strong<CommandBuffer>> waiting;
};

struct CommandBuffer : Object {
  enum Status : uint8_t { NotEnqueued = 0, Committed = 2, Completed = 4, Failed = 5 };

  explicit CommandBuffer(CommandQueue& queue) : queue(queue) {}
  Reply receive(Message& message) override;

  void use(Buffer& buffer, bool writes) {
    used.emplace_back(buffer);
    if (writes) written.push_back(&buffer);
  }

  void commit() {
    require(status == NotEnqueued && !encoding,
            "a command buffer is committed once, after endEncoding");
    status = Committed;
    for (Buffer* buffer : written) buffer->hide();
    queue->waiting.emplace_back(*this);
  }

  void wait() {
    require(status != NotEnqueued, "a command buffer is committed before it is waited for");
    for (; status == Committed; queue->waiting.pop_front()) queue->waiting.front()->run();
    for (const Strong<CommandBuffer>& later : queue->waiting)
      for (Buffer* buffer : later->written) buffer->hide();
  }

  void run() {
    for (const Strong<Buffer>& buffer : used) buffer->show();
    status = standInControls.lost ? Failed : Completed;
    if (status == Failed) return;
    for (const auto& stage : stages)
      std::for_each(stage.rbegin(), stage.rend(), [](const auto& work) { work(); });
  }

  Strong<CommandQueue> queue;
  Status status = NotEnqueued;
  bool encoding = false;
  /// Each may run in any order within itself.
  std::vector<std::vector<std::function<void()>>> stages;
  std::deque<Strong<Buffer>> used;
  std::vector<Buffer*> written;
};

struct Encoder : Object {
  explicit Encoder(CommandBuffer& commands) : commands(commands) {
    require(commands.status == CommandBuffer::NotEnqueued && !commands.encoding,
            "a command buffer has one encoder at a time, and none after its commit");
    commands.encoding = true;
    commands.stages.emplace_back();
  }
  ~Encoder() override { require(ended, "an encoder gets endEncoding before its release"); }

  Reply receive(Message& message) final {
    if (message.is("retain") || message.is("release")) return Object::receive(message);
    require(!ended, "an encoder is not used after endEncoding");
    ended = message.is("endEncoding");
    commands->encoding = !ended;
    if (!ended) encode(message);
    return {};
  }
  virtual void encode(Message& message) = 0;
  void refuse(Message& message) { Object::receive(message); }

  Strong<CommandBuffer> commands;
  bool ended = false;
};

struct BlitEncoder : Encoder {
  using Encoder::Encoder;

  void encode(Message& message) override {
    if (!message.is("copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:"))
      refuse(message);
    Buffer& source = message.object<Buffer>();
    const auto from = message.next<Count>();
    Buffer& destination = message.object<Buffer>();
    const auto to = message.next<Count>();
    const auto size = message.next<Count>();
    require((from | to | size) % 4 == 0, "on macOS a copy's offsets and size are multiples of 4");
    require(from + size <= source.memory.bytes().size() &&
                to + size <= destination.memory.bytes().size(),
            "a copy stays within its buffers");
    commands->use(source, false);
    commands->use(destination, true);
    commands->stages.push_back({[=, &source, &destination] {
      std::memcpy(&destination.memory.bytes()[to], &source.memory.bytes()[from], size);
    }});
  }
};

struct ComputeEncoder : Encoder {
  ComputeEncoder(CommandBuffer& commands, bool concurrent)
      : Encoder(commands), concurrent(concurrent) {}

  void encode(Message& message) override {
    if (message.is("setComputePipelineState:")) {
      kernel = message.object<PipelineState>().kernel;
    } else if (message.is("setBuffer:offset:atIndex:")) {
      Buffer& buffer = message.object<Buffer>();
      const auto offset = message.next<Count>();
      require(offset < buffer.memory.bytes().size() && offset % 16 == 0,
              "an offset is within its buffer, and aligned");
      bind(buffer, offset, message.next<Count>());
    } else if (message.is("setBytes:length:atIndex:")) {
      const auto* bytes = message.next<const void*>();
      const auto length = message.next<Count>();
      require(length > 0 && length <= 4096, "setBytes takes up to 4 KiB");
      auto* copy = new Buffer(length);
      std::memcpy(copy->memory.bytes().data(), bytes, length);
      bind(*copy, 0, message.next<Count>());
      copy->release();
    } else if (message.is("memoryBarrierWithScope:")) {
      if (message.next<Count>() & 1) commands->stages.emplace_back();
    } else if (message.is("dispatchThreadgroups:threadsPerThreadgroup:")) {
      const auto groups = message.next<Size>();
      dispatch(groups, message.next<Size>());
    } else {
      refuse(message);
    }
  }

  void bind(Buffer& buffer, Count offset, Count index) {
    require(index < kMetalBuffers, "a buffer index is below 31");
    table.erase(index);
    table.try_emplace(index, Strong(buffer), offset);
  }

  void dispatch(Size groups, Size threads) {
    require(kernel.entry, "a dispatch has a pipeline state");
    require(groups.width * groups.height * groups.depth > 0, "a grid is not empty");
    require(threads.width > 0 && threads.width <= kernel.maxThreads && threads.height == 1 &&
                threads.depth == 1,
            "a threadgroup lies along x, within its pipeline's limit");
    std::array<void*, kMetalBuffers> addresses = {};
    for (const auto& [index, writes] : kernel.writes) {
      require(table.contains(index), "each buffer that a kernel declares is set");
      const auto& [buffer, offset] = table.at(index);
      commands->use(*buffer.get(), writes);
      addresses[index] = &buffer->memory.bytes()[offset];
    }
    if (!concurrent) commands->stages.emplace_back();
    commands->stages.back().emplace_back([=, kernel = kernel]() mutable {
      runGrid(kernel.entry, addresses.data(), kernel.code->thread(),
              {static_cast<unsigned>(groups.width), static_cast<unsigned>(groups.height),
               static_cast<unsigned>(groups.depth)},
              threads.width);
    });
  }

  bool concurrent;
  MetalKernel kernel;
  std::map<Count, std::pair<Strong<Buffer>, Count>> table;
};

Reply CommandQueue::receive(Message& message) {
  if (message.is("commandBuffer")) return (new CommandBuffer(*this))->autorelease();
  return Object::receive(message);
}

Reply CommandBuffer::receive(Message& message) {
  if (message.is("computeCommandEncoderWithDispatchType:"))
    return (new ComputeEncoder(*this, message.next<Count>() == 1))->autorelease();
  if (message.is("blitCommandEncoder")) return (new BlitEncoder(*this))->autorelease();
  if (message.is("status")) return Count{status};
  if (message.is("error")) return status == Failed ? errorWith("the GPU hung") : nullptr;
  if (message.is("commit"))
    commit();
  else if (message.is("waitUntilCompleted"))
    wait();
  else
    return Object::receive(message);
  return {};
}

struct Device : Object {
  Reply receive(Message& message) override {
    if (message.is("name")) return (new String("Stand-in for tests"))->autorelease();
    if (message.is("isLowPower")) return Count{0};
    const bool isDiscrete = std::getenv("INGOT_STAND_IN_DISCRETE") != nullptr;
    if (message.is("hasUnifiedMemory")) return Count{!isDiscrete};
    if (message.is("supportsFamily:")) return Count{!isDiscrete && message.next<long>() == 1007};
    if (message.is("maxBufferLength")) return kMaxBufferLength;
    if (message.is("maxThreadgroupMemoryLength")) return Count{32 << 10};
    if (message.is("newCommandQueue")) return static_cast<Object*>(new CommandQueue);
    if (message.is("newBufferWithLength:options:")) return newBuffer(message);
    if (message.is("newLibraryWithSource:options:error:")) return newLibrary(message);
    if (message.is("newComputePipelineStateWithFunction:error:"))
      return static_cast<Object*>(new PipelineState(message.object<Function>().kernel));
    return Object::receive(message);
  }

  static Object* newBuffer(Message& message) {
    const auto length = message.next<Count>();
    require(length > 0 && length <= kMaxBufferLength, "a buffer's length is from 1 to the limit");
    const auto options = message.next<Count>();
    require(options == 0 || options == 32,
            "buffers are shared or private, and their hazards tracked");
    return standInControls.full ? nullptr : new Buffer(length, options != 0);
  }

  static Object* newLibrary(Message& message) {
    const std::string& source = message.object<String>().text;
    require(!message.object<CompileOptions>().fastMath, "fast math is off");
    try {
      return new Library(compileMsl(source));
    } catch (const std::runtime_error& error) {
      *message.next<Object**>() = errorWith(error.what());
      return nullptr;
    }
  }
};

}  // namespace

STAND_IN_EXPORT Object* MTLCopyAllDevices() { return newArray(new Device); }

}  // namespace ingot::stand_in
