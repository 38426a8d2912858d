// Vulkan: a batch becomes a command buffer, which is submitted again and again. Transfers and
// batches gather until the next wait, and then go to the queue together.
#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "format/error.h"
#include "runtime/drivers/backends.h"
#include "runtime/drivers/gpu/staged_backend.h"
#include "runtime/drivers/vulkan/allocator.h"
#include "runtime/drivers/vulkan/spirv.h"

namespace ingot::runtime::gpu {
namespace vulkan {
namespace {

constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kAccesses =
    kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

class VulkanBackend final : public StagedBackend {
 public:
  explicit VulkanBackend(unsigned index) : vk(index) {
    properties_ = vk.properties;
    pool_ = vk.create(vk.CreateCommandPool, vk.DestroyCommandPool,
                      {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                       .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                       .queueFamilyIndex = vk.queueFamily},
                      cleanup_, "create a command pool");
    addFirstBlock();
  }

  void* allocate(size_t size) override { return deviceMemory_.allocate(size); }
  void free(void* buffer) noexcept override {
    deviceMemory_.free(static_cast<DeviceBuffer*>(buffer));
  }
  std::unique_ptr<Kernels> load(const format::VariantT& variant) override;

  VkCommandBuffer newCommands(Cleanup& owner) {
    const VkCommandBufferAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool_,
        .commandBufferCount = 1};
    VkCommandBuffer commands = VK_NULL_HANDLE;
    vk.check(vk.AllocateCommandBuffers(vk.device, &info, &commands), "allocate a command buffer");
    owner.add([this, commands] { vk.FreeCommandBuffers(vk.device, pool_, 1, &commands); });
    return commands;
  }

  void begin(VkCommandBuffer commands) {
    const VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    vk.check(vk.BeginCommandBuffer(commands, &info), "begin a command buffer");
  }

  /// What follows waits for all that came before it on the queue.
  void barrier(VkCommandBuffer commands, VkPipelineStageFlags stages = kStages,
               VkAccessFlags accesses = kAccesses) const {
    const VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, accesses};
    vk.CmdPipelineBarrier(commands, kStages, stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
  }

  void enqueue(VkCommandBuffer commands) {
    endTransfers();
    queued_.push_back(commands);
  }

  Context vk;

 private:
  Block allocateBlock() override {
    DeviceBuffer* staging = hostMemory_.allocate(kBlockBytes);
    if (!staging) fail("out of memory: Vulkan has none for transfers");
    cleanup_.add([this, staging] { hostMemory_.free(staging); });
    void* address = nullptr;
    vk.check(
        vk.MapMemory(vk.device, staging->chunk->memory, staging->offset, kBlockBytes, 0, &address),
        "map memory");
    return {static_cast<std::byte*>(address), staging};
  }

  void transfer(Direction direction, const Block& block, size_t staged, void* buffer, size_t offset,
                size_t size) override {
    if (!transfers_) {
      if (idleCommands_.empty()) idleCommands_.push_back(newCommands(cleanup_));
      begin(transfers_ = forTransfers_.emplace_back(idleCommands_.back()));
      idleCommands_.pop_back();
    }
    barrier(transfers_);
    if (direction == Direction::ToDevice) {
      const VkBufferCopy region = {staged, offset, size};
      vk.CmdCopyBuffer(transfers_, handleOf(block.handle), handleOf(buffer), 1, &region);
    } else {
      const VkBufferCopy region = {offset, staged, size};
      vk.CmdCopyBuffer(transfers_, handleOf(buffer), handleOf(block.handle), 1, &region);
      barrier(transfers_, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    }
  }

  void endTransfers() {
    if (!transfers_) return;
    queued_.push_back(std::exchange(transfers_, VK_NULL_HANDLE));
    vk.check(vk.EndCommandBuffer(queued_.back()), "record transfers");
  }

  /// A fence also covers all that was submitted before it, by other threads too.
  void finish(Scope) override {
    endTransfers();
    if (idleFences_.empty())
      idleFences_.push_back(vk.create(vk.CreateFence, vk.DestroyFence,
                                      {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, cleanup_,
                                      "create a fence"));
    VkFence fence = idleFences_.back();
    idleFences_.pop_back();
    const std::vector<VkCommandBuffer> sent = std::exchange(queued_, {}),
                                       kept = std::exchange(forTransfers_, {});
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = static_cast<uint32_t>(sent.size()),
                               .pCommandBuffers = sent.data()};
    // Nothing is checked in between, so that no failure leaves work running.
    VkResult result = vk.QueueSubmit(vk.queue, 1, &info, fence);
    if (result == VK_SUCCESS)
      whileUnlocked([&] { result = vk.WaitForFences(vk.device, 1, &fence, VK_TRUE, UINT64_MAX); });
    if (result != VK_SUCCESS) vk.DeviceWaitIdle(vk.device);
    vk.check(result, "run the commands");
    vk.check(vk.ResetFences(vk.device, 1, &fence), "reset a fence");
    idleFences_.push_back(fence);
    idleCommands_.insert(idleCommands_.end(), kept.begin(), kept.end());
  }

  Allocator deviceMemory_{vk, Allocator::Place::Device};
  Allocator hostMemory_{vk, Allocator::Place::Host};
  VkCommandPool pool_ = VK_NULL_HANDLE;
  std::vector<VkFence> idleFences_;
  std::vector<VkCommandBuffer> queued_;
  /// For transfers: the one that is being recorded, all that are not yet submitted, and the others.
  VkCommandBuffer transfers_ = VK_NULL_HANDLE;
  std::vector<VkCommandBuffer> forTransfers_, idleCommands_;
  Cleanup cleanup_;
};

struct Pipeline {
  VkDescriptorSetLayout setLayout;
  VkPipelineLayout layout;
  VkPipeline handle;
};

class VulkanRecording final : public Recording {
 public:
  VulkanRecording(VulkanBackend& backend, std::span<const Pipeline> pipelines, const Batch& batch)
      : backend_(backend), vk_(backend.vk) {
    if (!batch.parameters.empty()) prepareDispatches(batch);
    commands_ = backend.newCommands(cleanup_);
    backend.begin(commands_);
    backend.barrier(commands_);
    for (const Step& step : batch.steps) {
      if (step.barrier) backend.barrier(commands_);
      step.kind == Command::Kind::Copy ? copy(step) : dispatch(step, pipelines[step.kernel]);
    }
    vk_.check(vk_.EndCommandBuffer(commands_), "record commands");
  }

  void submit(std::span<const std::byte> parameters) override {
    backend_.write(parameters_, parameters);
    backend_.enqueue(commands_);
  }

 private:
  void prepareDispatches(const Batch& batch) {
    parameters_ = backend_.allocate(batch.parameters.size());
    if (!parameters_) fail("out of memory: Vulkan has none for the kernels' parameters");
    cleanup_.add([this] { backend_.free(parameters_); });

    const auto steps = static_cast<uint32_t>(batch.steps.size());
    uint32_t buffers = 1;
    for (const Step& step : batch.steps) buffers += step.arguments.size();
    const std::array<VkDescriptorPoolSize, 2> sizes = {
        {{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, steps}, {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, buffers}}};
    descriptors_ = vk_.create(vk_.CreateDescriptorPool, vk_.DestroyDescriptorPool,
                              {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                               .maxSets = steps,
                               .poolSizeCount = sizes.size(),
                               .pPoolSizes = sizes.data()},
                              cleanup_, "create a descriptor pool");
  }

  void copy(const Step& step) const {
    const Argument& from = step.arguments[0];
    const Argument& to = step.arguments[1];
    const VkBufferCopy region = {from.offset, to.offset, from.length};
    vk_.CmdCopyBuffer(commands_, handleOf(from.buffer), handleOf(to.buffer), 1, &region);
  }

  void dispatch(const Step& step, const Pipeline& pipeline) const {
    const VkDescriptorSetAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = descriptors_,
        .descriptorSetCount = 1,
        .pSetLayouts = &pipeline.setLayout};
    VkDescriptorSet set = VK_NULL_HANDLE;
    vk_.check(vk_.AllocateDescriptorSets(vk_.device, &info, &set), "allocate descriptors");

    std::deque<VkDescriptorBufferInfo> ranges;
    std::vector<VkWriteDescriptorSet> writes;
    const auto bind = [&](uint32_t argument, VkDescriptorType type, VkDescriptorBufferInfo range) {
      writes.push_back({.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                        .dstSet = set,
                        .dstBinding = argument,
                        .descriptorCount = 1,
                        .descriptorType = type,
                        .pBufferInfo = &ranges.emplace_back(range)});
    };
    bind(format::gpu::kParametersArgument, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
         {handleOf(parameters_), step.parameterOffset, step.parameterBytes});
    for (const Argument& each : step.arguments)
      bind(each.argument, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
           {handleOf(each.buffer), each.offset, each.length});
    vk_.UpdateDescriptorSets(vk_.device, writes.size(), writes.data(), 0, nullptr);

    vk_.CmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle);
    vk_.CmdBindDescriptorSets(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.layout, 0, 1,
                              &set, 0, nullptr);
    vk_.CmdDispatch(commands_, step.grid.width, step.grid.height, 1);
  }

  VulkanBackend& backend_;
  Context& vk_;
  void* parameters_ = nullptr;
  VkDescriptorPool descriptors_ = VK_NULL_HANDLE;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  Cleanup cleanup_;
};

class VulkanKernels final : public Kernels {
 public:
  VulkanKernels(VulkanBackend& backend, const format::VariantT& variant)
      : backend_(backend), vk_(backend.vk) {
    for (const auto& kernel : variant.kernels)
      pipelines_.push_back(compile(*kernel, *variant.gpu->shaders[kernel->entry]));
  }

  std::unique_ptr<Recording> record(Batch batch) override {
    return std::make_unique<VulkanRecording>(backend_, pipelines_, batch);
  }

 private:
  Pipeline compile(const format::KernelT& kernel, const format::ShaderT& shader) {
    std::vector<VkDescriptorSetLayoutBinding> bindings = {{format::gpu::kParametersArgument,
                                                           VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 1,
                                                           VK_SHADER_STAGE_COMPUTE_BIT}};
    for (const Declaration& each : declarationsOf(kernel))
      bindings.push_back(
          {each.argument, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
    Pipeline pipeline = {};
    pipeline.setLayout = vk_.create(vk_.CreateDescriptorSetLayout, vk_.DestroyDescriptorSetLayout,
                                    {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                     .bindingCount = static_cast<uint32_t>(bindings.size()),
                                     .pBindings = bindings.data()},
                                    cleanup_, "lay out descriptors");
    pipeline.layout = vk_.create(vk_.CreatePipelineLayout, vk_.DestroyPipelineLayout,
                                 {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                  .setLayoutCount = 1,
                                  .pSetLayouts = &pipeline.setLayout},
                                 cleanup_, "lay out a pipeline");

    std::vector<uint32_t> words = wordsOf(shader);
    if (vk_.keepsOrderUnasked) words = withoutNoContraction(words);
    Cleanup temporary;
    VkShaderModule module = vk_.create(vk_.CreateShaderModule, vk_.DestroyShaderModule,
                                       {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = words.size() * sizeof(uint32_t),
                                        .pCode = words.data()},
                                       temporary, "load a shader");
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr,
        kernel.subgroup_size};
    const bool hasSubgroups = kernel.subgroup_size > 0;
    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = hasSubgroups ? &subgroups : nullptr,
                  .flags = hasSubgroups ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
                                        : 0U,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = kernel.name.c_str()},
        .layout = pipeline.layout};
    const VkResult result =
        vk_.CreateComputePipelines(vk_.device, VK_NULL_HANDLE, 1, &info, nullptr, &pipeline.handle);
    cleanup_.add([this, pipeline] { vk_.DestroyPipeline(vk_.device, pipeline.handle, nullptr); });
    vk_.check(result, "compile a kernel");
    return pipeline;
  }

  VulkanBackend& backend_;
  Context& vk_;
  std::vector<Pipeline> pipelines_;
  Cleanup cleanup_;
};

std::unique_ptr<Kernels> VulkanBackend::load(const format::VariantT& variant) {
  if (needs(variant, format::gpu::kFloat64) && needs(variant, format::gpu::kFloatControls) &&
      !vk.preservesFloat64)
    failUnfit("infinities and NaN in f64", properties_);
  return std::make_unique<VulkanKernels>(*this, variant);
}

}  // namespace
}  // namespace vulkan

std::unique_ptr<Backend> openVulkan(unsigned index) {
  return std::make_unique<vulkan::VulkanBackend>(index);
}

}  // namespace ingot::runtime::gpu
