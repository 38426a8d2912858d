#include "compiler/codegen/gpu/generate.h"

#include "compiler/codegen/gpu/choose_tile.h"
#include "compiler/codegen/gpu/emitters.h"
#include "compiler/codegen/gpu/languages.h"
#include "compiler/codegen/versions.h"
#include "format/gpu_abi.h"
#include "format/signature.h"

namespace ingot::gpu {
namespace {

namespace abi = format::gpu;

/// After so much text a new shader starts, so that a driver can compile several at once.
constexpr size_t kBytesOfShader = 128 << 10;
/// A dynamic number of rows gets versions for these: a GEMV, a tile's worth, a few tiles, and
/// enough for the largest ones.
constexpr auto kUsualRows = std::to_array<int64_t>({1, 16, 128, 2048});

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

void require(format::GpuImageT& image, std::string_view feature) {
  if (!llvm::is_contained(image.features, feature)) image.features.emplace_back(feature);
}

/// All that a kernel's code depends on, but for the language.
std::string keyOf(size_t listed, const Schedule& schedule, const std::optional<TiledForm>& form,
                  const GpuTarget& target) {
  const MatrixUnit* unit =
      schedule.tile.matrixUnits ? matrixUnitFor(form.value(), target) : nullptr;
  const bool mayShuffle =
      unit || schedule.reducers > 1 || (schedule.tile && form.value().attention);
  return fmt::format("{} {} {} {}", listed, schedule.str(), unit ? unit->feature : "",
                     mayShuffle ? target.subgroupSize : 0);
}

}  // namespace

struct Generator::Emitted {
  std::string name, code;
  /// Without its body.
  Shader shader;
  Shape scalars;
  codegen::BoundsReport bounds;
};

Generator::Generator(const ir::Program& program, const GpuTarget& portable, CodegenOptions options,
                     Observer observer, std::string prefix)
    : kernels_(codegen::listKernels(program)),
      options_(std::move(options)),
      observer_(std::move(observer)),
      prefix_(std::move(prefix)) {
  for (codegen::ListedKernel& listed : kernels_)
    if (watchesLoops(listed.kernel, portable))
      listed.kernel.errors.push_back(
          listed.source + ": the device cut a loop short, as lavapipe does after 65535 trips");
}

Generator::~Generator() = default;

const Generator::Emitted& Generator::emit(size_t listed, const Schedule& schedule,
                                          const std::optional<TiledForm>& form,
                                          const GpuTarget& target) {
  std::unique_ptr<Emitted>& emitted = emitted_[keyOf(listed, schedule, form, target)];
  if (emitted) return *emitted;
  const codegen::Kernel& kernel = kernels_[listed].kernel;
  for (const codegen::Binding& binding : kernel.bindings)
    if (const int64_t count = rangeOf(binding.count).low;
        std::cmp_greater(count, abi::kMaxBindingBytes / byteSize(binding.type)))
      fail("a tensor of {} bytes is beyond a GPU's limit of {}", count * byteSize(binding.type),
           abi::kMaxBindingBytes);
  const char* tiled = form && form->attention ? "attention" : "contract";
  const std::string name =
      prefix_ + nameOf(kernel, emitted_.size() - 1, schedule.tile ? tiled : "");
  observer_.dump(name + ".txt", [&] { return schedule.str() + '\n' + kernel.str(); });

  ShaderBuilder code(target, name, schedule.threads);
  BodyEmitter body(code, kernel, options_.checked);
  auto input = [&](Op op, uint32_t number = 0) { return code.compute(op, Type::Word, {}, number); };
  const Value task =
      input(Op::GroupY) * input(Op::Parameter, abi::kGridWidthWord) + input(Op::GroupX);
  if (product(kernel.domain) != 0)
    code.when(task < input(Op::Parameter, abi::kTasksWord), [&] {
      if (!schedule.tile)
        emitUntiled(body, schedule, task);
      else if (form.value().attention)
        emitAttention(body, form.value(), schedule.tile, task);
      else
        emitTile(body, form.value(), schedule.tile, task);
      if (watchesLoops(kernel, target)) failIfLoopsAreCut(body);
    });
  const Shape scalars = body.indexing.scalars();
  if (scalars.size() > abi::kMaxScalars)
    fail("it depends on {} sizes, and a GPU's limit is {}", scalars.size(), abi::kMaxScalars);
  Shader shader = std::move(code).finish(abi::parameterBytes(scalars.size()) / sizeof(uint32_t));
  if (schedule.tile) shader.residentGroups = kResidentThreads / schedule.threads;

  const bool isSpirv = target.language == ShaderLanguage::Spirv;
  const std::string text = isSpirv ? writeSpirv(shader) : '\n' + print(shader, target.language);
  observer_.dump(fmt::format("{}.{}", name, target.fileExtension),
                 [&] { return preambleOf(target, shader.matrixUnit) + text; });
  shader.body.clear();
  shader.assemblies.clear();
  emitted = std::make_unique<Emitted>(name, text, std::move(shader), scalars, body.memory.bounds());
  return *emitted;
}

/// Kernels that need nothing of their family are kept apart, so that variants share their shader.
void Generator::addCode(const Emitted& emitted, const GpuTarget& target, format::KernelT& kernel,
                        format::GpuImageT& image) {
  const Shader& shader = emitted.shader;
  const std::optional<MatrixUnit>& unit = shader.matrixUnit;
  if (!shaderWith_.contains(&emitted)) {
    const auto [entry, isNew] = shaderOf_.try_emplace(
        {unit ? std::optional(unit->factor) : std::nullopt, shader.copiesAsynchronously && !unit},
        image.shaders.size());
    if (isNew || target.hasShaderPerKernel ||
        image.shaders[entry->second]->code.size() > kBytesOfShader) {
      entry->second = image.shaders.size();
      llvm::append_range(image.shaders.emplace_back(std::make_unique<format::ShaderT>())->code,
                         preambleOf(target, unit));
    }
    shaderWith_[&emitted] = entry->second;
    llvm::append_range(image.shaders[entry->second]->code, emitted.code);
  }
  kernel.entry = shaderWith_[&emitted];

  kernel.workgroup_size = shader.threads;
  kernel.workgroup_bytes = shader.workgroupBytes();
  const bool isSpirv = target.language == ShaderLanguage::Spirv;
  if (isSpirv) kernel.subgroup_size = shader.subgroupSize;
  if (shader.usesFloat64) require(image, abi::kFloat64);
  if (shader.subgroupSize > 0)
    require(image, isSpirv ? abi::subgroupsOf(shader.subgroupSize) : std::string(abi::kSubgroups));
  if (shader.copiesAsynchronously) require(image, abi::kSm80);
  if (unit) require(image, unit->feature);
}

Generator::Code Generator::addTo(format::VariantT& variant, const GpuTarget& target) {
  variant.target = target.name;
  if (!variant.gpu) variant.gpu = std::make_unique<format::GpuImageT>();
  if (target.language == ShaderLanguage::Spirv) require(*variant.gpu, abi::kFloatControls);
  if (target.language >= ShaderLanguage::Cuda) require(*variant.gpu, abi::kParameterBuffer);
  shaderOf_.clear();
  shaderWith_.clear();

  Code code;
  auto choose = [&](const codegen::Kernel& kernel) { return chooseSchedule(kernel, target); };
  for (auto [number, listed] : llvm::enumerate(kernels_)) try {
      observer_.progress("compiling kernels", number, kernels_.size());
      const codegen::Kernel& kernel = listed.kernel;
      const std::optional<TiledForm> form = TiledForm::of(kernel);
      for (auto& [schedule, applies] :
           codegen::chooseVersions<Schedule>(kernel, kUsualRows, choose)) {
        if (options_.reschedule)
          schedule =
              Schedule::parse(options_.reschedule({"", alternativesTo(schedule, kernel, target)}));
        const Emitted& emitted = emit(number, schedule, form, target);
        listed.launch(variant.kernels.size(), applies, emitted.scalars,
                      countTasks(kernel, form, schedule), 0, code.launches);
        format::KernelT& described =
            listed.describeIn(variant, emitted.name, emitted.bounds, options_.checked);
        described.schedule = schedule.str();
        described.fallback = fallbackOf(kernel, schedule);
        described.scalars = emitted.scalars.size();
        described.only_watches_loops = watchesLoops(kernel, target) && described.errors.size() == 1;
        for (const codegen::Binding& binding : kernel.bindings)
          described.writes.push_back(binding.written);
        addCode(emitted, target, described, *variant.gpu);
      }
    } catch (const Error& error) {
      fail("{}: {}", listed.source, error.what());
    }
  for (const auto& [kind, shader] : shaderOf_)
    if (kind.first) code.matrixTypes.push_back(*kind.first);
  return code;
}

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

}  // namespace ingot::gpu
