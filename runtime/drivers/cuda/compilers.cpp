#include "runtime/drivers/cuda/compilers.h"

#include <filesystem>

#include "format/error.h"
#include "runtime/drivers/gpu/backend.h"
#include "runtime/drivers/gpu/cleanup.h"

namespace ingot::runtime::gpu::cuda {
namespace {

/// Where the system, pip, conda and NVIDIA's installer put that version.
std::vector<std::string> placesOfNvrtc(int major) {
  const std::string file = fmt::format("libnvrtc.so.{}", major);
  std::vector<std::string> places = {file};
  for (const std::filesystem::path& packages : pythonPackageFolders())
    places.push_back(packages / "nvidia" / (major == 12 ? "cuda_nvrtc" : "cu13") / "lib" / file);
  for (const auto& [variable, folder] :
       {std::pair("CONDA_PREFIX", "lib"), std::pair("CUDA_HOME", "lib64")})
    if (const char* root = environmentVariable(variable))
      places.push_back(std::filesystem::path(root) / folder / file);
  places.push_back("/usr/local/cuda/lib64/" + file);
  return places;
}

}  // namespace

Compiler Compiler::nvrtc(int capability, int driverVersion) {
  constexpr const char* kVariable = "INGOT_NVRTC_LIBRARY";
  constexpr int kOldestForNvrtc13 = 75;
  const int major = driverVersion >= 13000 && capability >= kOldestForNvrtc13 ? 13 : 12;
  std::vector<std::string> places = placesOfNvrtc(major);
  if (major == 13)
    for (std::string& older : placesOfNvrtc(12)) places.push_back(std::move(older));
  const std::string advice =
      fmt::format("run `pip install nvidia-cuda-nvrtc{}`, or set {} to the path of NVRTC {}",
                  major == 12 ? "-cu12" : "", kVariable, major);
  Compiler compiler;
  const std::string refusal =
      compiler.adoptNvrtc(Library(kVariable, places, advice), capability, driverVersion);
  if (!refusal.empty()) fail("{}; {}", refusal, advice);
  return compiler;
}

std::string Compiler::adoptNvrtc(const Library& library, int capability, int driverVersion) {
  name_ = "NVRTC";
  INGOT_SHARED_COMPILER_FUNCTIONS(INGOT_CUDA_BIND)
  INGOT_NVRTC_FUNCTIONS(INGOT_CUDA_BIND)
  int major = 0, minor = 0;
  check(nvrtcVersion(&major, &minor));
  if (major > driverVersion / 1000)
    return fmt::format("NVRTC {} is too new for a driver of CUDA {}", major, driverVersion / 1000);
  // NVRTC opens this by its name alone, which finds it only if it is loaded or on the search path.
  library.loadNeighbour(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));

  int count = 0;
  check(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(nvrtcGetSupportedArchs(known.data()));
  int best = 0;
  for (int each : known)
    if (each <= capability && each > best) best = each;
  if (best == 0) return fmt::format("this NVRTC is too new for sm_{}", capability);
  givesPtx_ = best != capability;
  hasWgmma_ = !givesPtx_ && capability == 90 && major >= 12;
  options_ = {fmt::format("--gpu-architecture={}_{}{}", givesPtx_ ? "compute" : "sm", best,
                          hasWgmma_ ? "a" : ""),
              "--fmad=false", "--std=c++17"};
  return {};
}

Compiler Compiler::hiprtc(const std::string& architecture) {
  const Library library("INGOT_HIPRTC_LIBRARY", placesOfRocm("hiprtc"), "install ROCm 6 or 7");
  Compiler compiler;
#define INGOT_BIND_IN_COMPILER(name, hip, ...) library.bind(compiler.name, #hip);
  INGOT_SHARED_COMPILER_FUNCTIONS(INGOT_BIND_IN_COMPILER)
  compiler.name_ = "HIPRTC";
  compiler.options_ = {"--offload-arch=" + architecture, "-O3", "-ffp-contract=off",
                       "-fno-strict-aliasing", "-std=c++17"};
  return compiler;
}

void Compiler::check(Result result) const {
  if (result != 0) fail("{} failed with error {}", name_, result);
}

std::string Compiler::compile(std::string_view source) const {
  Handle program = nullptr;
  check(
      nvrtcCreateProgram(&program, std::string(source).c_str(), "kernels.cu", 0, nullptr, nullptr));
  Cleanup cleanup;
  cleanup.add([&] { nvrtcDestroyProgram(&program); });
  auto output = [&](Result (*measure)(Handle, size_t*), Result (*fetch)(Handle, char*)) {
    size_t size = 0;
    check(measure(program, &size));
    std::string bytes(size, '\0');
    check(fetch(program, bytes.data()));
    return bytes;
  };
  std::vector<const char*> options;
  for (const std::string& option : options_) options.push_back(option.c_str());
  if (nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) != 0) {
    const std::string log = output(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
    failToCompile(name_, log.substr(0, log.find('\0')));
  }
  return givesPtx_ ? output(nvrtcGetPTXSize, nvrtcGetPTX)
                   : output(nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

std::vector<std::string> placesOfRocm(std::string_view library) {
  const char* root = environmentVariable("ROCM_PATH");
  std::vector<std::string> places;
  for (const std::string& folder :
       {std::string(), fmt::format("{}/lib/", root ? root : "/opt/rocm")})
    for (const int version : {7, 6})
      places.push_back(fmt::format("{}lib{}.so.{}", folder, library, version));
  return places;
}

}  // namespace ingot::runtime::gpu::cuda
