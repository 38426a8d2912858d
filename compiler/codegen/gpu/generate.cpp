#include "compiler/codegen/gpu/generate.h"

#include "compiler/codegen/gpu/emitters.h"
#include "compiler/codegen/gpu/languages.h"
#include "compiler/codegen/kernel_list.h"
#include "compiler/codegen/versions.h"
#include "format/gpu_abi.h"
#include "format/signature.h"

namespace ingot::gpu {
namespace {

namespace abi = format::gpu;

/// Threads on a core, which leaves each all 255 registers. NVIDIA's compiler would take 128, and
/// spill.
constexpr int64_t kResidentInAttention = 256;

struct Emitted {
  Shader shader;
  Shape scalars;
  codegen::BoundsReport bounds;
};

/// A kernel whose loops the device may cut short ends with one more, and fails if that is cut
/// short.
bool watchesLoops(const codegen::Kernel& kernel, const GpuTarget& target) {
  return target.mayCutLoops &&
         llvm::any_of(kernel.body.statements, [](auto& s) { return !s.blocks.empty(); });
}

void failIfLoopsAreCut(BodyEmitter& body) {
  ShaderBuilder& code = body.code;
  const Value trips = code.unknownThree();
  const Values made = code.loop(code.word(0), trips, 1, code.word(0),
                                [](Value, auto count) { return Values{count[0] + 1}; });
  body.memory.failIf(ne(made[0], trips), body.kernel.errors.size());
}

Emitted emitKernel(const codegen::Kernel& kernel, const std::optional<TiledForm>& form,
                   const Schedule& schedule, const GpuTarget& target, bool checked,
                   const std::string& name) {
  for (const codegen::Binding& binding : kernel.bindings)
    if (const int64_t count = rangeOf(binding.count).low;
        std::cmp_greater(count, abi::kMaxBindingBytes / byteSize(binding.type)))
      fail("a tensor of {} bytes is beyond a GPU's limit of {}", count * byteSize(binding.type),
           abi::kMaxBindingBytes);
  ShaderBuilder code(target, name, schedule.threads);
  BodyEmitter body(code, kernel, checked);
  auto input = [&](Op op, uint32_t number = 0) { return code.compute(op, Type::Word, {}, number); };
  const Value task =
      input(Op::GroupY) * input(Op::Parameter, abi::kGridWidthWord) + input(Op::GroupX);
  if (product(kernel.domain) != 0)
    code.when(task < input(Op::Parameter, abi::kTasksWord), [&] {
      schedule.tile ? emitTile(body, form.value(), schedule.tile, task)
                    : emitUntiled(body, schedule, task);
      if (watchesLoops(kernel, target)) failIfLoopsAreCut(body);
    });
  const Shape scalars = body.indexing.scalars();
  if (scalars.size() > abi::kMaxScalars)
    fail("it depends on {} sizes, and a GPU's limit is {}", scalars.size(), abi::kMaxScalars);
  Shader shader = std::move(code).finish(abi::parameterBytes(scalars.size()) / sizeof(uint32_t));
  if (schedule.tile && form.value().attention)
    shader.residentGroups = kResidentInAttention / schedule.threads;
  return {std::move(shader), scalars, body.memory.bounds()};
}

void noteNeeds(const Shader& shader, format::KernelT& kernel, format::GpuImageT& image) {
  kernel.workgroup_size = shader.threads;
  for (const Memory& memory : shader.memories)
    kernel.workgroup_bytes += memory.words * sizeof(uint32_t);
  for (auto [feature, needed] : {std::pair(abi::kFloat64, shader.usesFloat64),
                                 std::pair(abi::kSubgroups, shader.usesSubgroups)})
    if (needed && !llvm::is_contained(image.features, feature))
      image.features.emplace_back(feature);
}

/// Returns the number of the shader that holds it.
size_t addCode(const std::string& code, const GpuTarget& target, format::GpuImageT& image) {
  const ShaderLanguage language = target.language;
  if (image.shaders.empty() || target.hasShaderPerKernel) {
    format::ShaderT& added = *image.shaders.emplace_back(std::make_unique<format::ShaderT>());
    if (language != ShaderLanguage::Spirv) llvm::append_range(added.code, preambleOf(language));
  }
  llvm::append_range(image.shaders.back()->code, code);
  return image.shaders.size() - 1;
}

/// Adds one version of a kernel to `variant`.
void addKernel(const codegen::ListedKernel& listed, const codegen::Version<Schedule>& version,
               const GpuTarget& target, bool checked, const Observer& observer,
               format::VariantT& variant, Launches& launches) {
  const codegen::Kernel& kernel = listed.kernel;
  const Schedule& schedule = version.schedule;
  const std::optional<TiledForm> form = TiledForm::of(kernel);
  const size_t number = variant.kernels.size();
  const char* tiled = form && form->attention ? "attention" : "contract";
  const std::string name = nameOf(kernel, number, schedule.tile ? tiled : "");
  observer.dump(name + ".txt", [&] { return schedule.str() + '\n' + kernel.str(); });
  const auto [shader, scalars, bounds] = emitKernel(kernel, form, schedule, target, checked, name);
  const bool isSpirv = target.language == ShaderLanguage::Spirv;
  const std::string code = isSpirv ? writeSpirv(shader) : '\n' + print(shader, target.language);
  observer.dump(fmt::format("{}.{}", name, target.fileExtension),
                [&] { return isSpirv ? code : std::string(preambleOf(target.language)) + code; });

  listed.launch(number, version.applies, scalars, countTasks(kernel, form, schedule), 0, launches);
  format::KernelT& described = listed.describeIn(variant, name, bounds, checked);
  described.schedule = schedule.str();
  described.fallback = fallbackOf(kernel, schedule);
  described.scalars = scalars.size();
  described.entry = addCode(code, target, *variant.gpu);
  for (const codegen::Binding& binding : kernel.bindings)
    described.writes.push_back(binding.written);
  noteNeeds(shader, described, *variant.gpu);
}

}  // namespace

void dropArenas(MemoryPlan& plan) {
  plan.cellOf.clear();
  for (auto& [block, segments] : plan.segments)
    for (Segment& segment : segments) segment.cells.clear();
}

void checkTypes(const ir::Program& program, const GpuTarget& target) {
  if (target.hasFloat64) return;
  auto check = [&](ElementType type, const std::string& what) {
    if (realType(type) == ElementType::F64)
      fail("{} is {}, and {} has no f64; pass --demote-f64 to use f32 in its place", what,
           nameOf(type), target.name);
  };
  for (const format::SignatureT& signature : program.signatures) {
    for (auto [i, input] : llvm::enumerate(signature.inputs))
      check(input->type, inputText(signature, i));
    for (size_t i = 0; i < declaredResults(signature); ++i)
      check(signature.results[i]->type, fmt::format("result {} of @{}", i, signature.name));
  }
}

Launches generateCode(const ir::Program& program, const GpuTarget& target,
                      const CodegenOptions& options, const Observer& observer,
                      format::VariantT& variant) {
  variant.target = target.name;
  variant.gpu = std::make_unique<format::GpuImageT>();
  if (target.language == ShaderLanguage::Spirv)
    variant.gpu->features.emplace_back(abi::kFloatControls);

  Launches launches;
  std::vector<codegen::ListedKernel> list = codegen::listKernels(program);
  auto choose = [&](const codegen::Kernel& kernel) { return chooseSchedule(kernel, target); };
  for (auto [number, listed] : llvm::enumerate(list)) try {
      observer.progress("compiling kernels", number, list.size());
      if (watchesLoops(listed.kernel, target))
        listed.kernel.errors.push_back(
            listed.source + ": the device cut a loop short, as lavapipe does after 65535 trips");
      for (auto& version : codegen::chooseVersions<Schedule>(listed.kernel, choose)) {
        if (options.reschedule)
          version.schedule = Schedule::parse(options.reschedule({"", {version.schedule.str()}}));
        addKernel(listed, version, target, options.checked, observer, variant, launches);
      }
    } catch (const Error& error) {
      fail("{}: {}", listed.source, error.what());
    }
  return launches;
}

}  // namespace ingot::gpu
