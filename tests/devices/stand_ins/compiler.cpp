// A stand-in for NVRTC, and with STAND_IN_HIP for HIPRTC. Its "machine code" is the source as C++
// for the host, which cuda.cpp compiles. If INGOT_STAND_IN_NVRTC names the real NVRTC, that must
// accept CUDA C++ first.
#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>
#include <vector>

#include <dlfcn.h>

#include "runtime/drivers/cuda/api.h"
#include "tests/devices/stand_ins/controls.h"

namespace ingot::stand_in {
namespace {

using runtime::gpu::cuda::Handle;
using runtime::gpu::cuda::Result;

constexpr Result kInvalidInput = 3;
constexpr Result kInvalidOption = 5;
constexpr Result kCompilationFailed = 6;
constexpr std::array kArchitectures = {75, 80, 86, 89, 90};

struct Program {
  std::string source, log, image;
  /// Only a real architecture, `sm_`, gives machine code.
  bool native = false;
};

struct RealNvrtc {
  explicit RealNvrtc(const std::string& path) {
    // As the driver does: see runtime/drivers/cuda/compilers.cpp.
    dlopen((path.substr(0, path.rfind('/')) + "/libnvrtc-builtins.so.13.0").c_str(), RTLD_NOW);
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
    require(library, path + " can be loaded");
#define INGOT_FIND(name, ...) name = reinterpret_cast<decltype(name)>(dlsym(library, #name));
    INGOT_SHARED_COMPILER_FUNCTIONS(INGOT_FIND)
  }

  Result check(Program& program, int count, const char* const* options) const {
    Handle real = nullptr;
    nvrtcCreateProgram(&real, program.source.c_str(), "kernels.cu", 0, nullptr, nullptr);
    const Result result = nvrtcCompileProgram(real, count, options);
    size_t size = 0;
    nvrtcGetProgramLogSize(real, &size);
    program.log.resize(size);
    nvrtcGetProgramLog(real, program.log.data());
    nvrtcDestroyProgram(&real);
    return result;
  }

  INGOT_SHARED_COMPILER_FUNCTIONS(INGOT_CUDA_POINTER)
};

/// For each kernel, the functions and the number that cuda.cpp looks for.
std::string entriesOf(const std::string& source) {
  constexpr std::string_view kStart = "extern \"C\" __global__ void";
  std::ostringstream entries;
  for (size_t at = 0; (at = source.find(kStart, at)) != std::string::npos; ++at) {
    std::istringstream words(source.substr(at + kStart.size(), 300));
    std::string name;
    int threads = 1024;
    if (std::getline(words >> std::ws, name, '('); name == "__launch_bounds__") {
      (words >> threads).ignore(100, ')');
      std::getline(words >> std::ws, name, '(');
    }
    entries << "extern \"C\" { int threadsOf_" << name << " = " << threads << ";\n"
            << "void run_" << name << "(void** values) { stand_in::invoke(" << name
            << ", values); }\n"
            << "int parameterOf_" << name << "(int i) { return stand_in::parameter(" << name
            << ", i); } }\n";
  }
  return entries.str();
}

/// The call that stands for an `asm` statement, whose text goes from its first quote to its end.
std::string callFor(const std::string& statement) {
  const size_t textEnd = statement.find('"', 1), nameEnd = statement.find_first_of(" ;");
  std::vector<std::string> operands;
  for (size_t at = textEnd + 1; (at = statement.find("\"(", at)) != std::string::npos;) {
    const size_t start = ++at;
    for (int depth = 0; (depth += (statement[at] == '(') - (statement[at] == ')')) > 0;) ++at;
    operands.push_back(statement.substr(start, at + 1 - start));
  }
  std::string call = statement.substr(1, nameEnd - 1);
  std::erase(call, ':');
  std::ranges::replace(call, '.', '_');
  call = "stand_in::ptx::" + call + '(';
  for (size_t at = nameEnd, digits = 0; at < textEnd; ++at)
    if (statement[at] == '%')
      call += operands.at(std::stoul(statement.substr(at + 1, 4), &digits)), at += digits;
    else if (statement[at] == ',' || std::isdigit(statement[at]) != 0)
      call += statement[at];
  return call + ");";
}

std::string forHost(const std::string& source) {
  std::istringstream lines(source);
  std::string text;
  for (std::string line; std::getline(lines, line); text += '\n') {
    const std::string rest = line.substr(std::min(line.find_first_not_of(' '), line.size()));
    if (rest.starts_with("extern __shared__"))
      text += "uint4* const dynamicShared = reinterpret_cast<uint4*>(standInThread.sharedBegin);";
    else
      text += rest.starts_with("asm") ? callFor(rest.substr(rest.find('"'))) : line;
  }
  return text;
}

Result measure(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return 0;
}

Result fetch(const std::string& text, char* destination) {
  std::memcpy(destination, text.c_str(), text.size() + 1);
  return 0;
}

}  // namespace

#define NVRTC_FUNCTION STAND_IN_EXPORT Result

NVRTC_FUNCTION nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

NVRTC_FUNCTION nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return 0;
}

NVRTC_FUNCTION nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kArchitectures, architectures);
  return 0;
}

NVRTC_FUNCTION nvrtcCreateProgram(void** program, const char* source, const char*, int headers,
                                  const char* const*, const char* const*) {
  if (headers != 0) return kInvalidInput;
  ++standInControls.live;
  *program = new Program{source};
  return 0;
}

NVRTC_FUNCTION nvrtcDestroyProgram(void** program) {
  --standInControls.live;
  delete static_cast<Program*>(*program);
  *program = nullptr;
  return 0;
}

NVRTC_FUNCTION nvrtcCompileProgram(void* handle, int count, const char* const* options) {
  Program& program = *static_cast<Program*>(handle);
  const auto given = [&](const std::string& option) {
    return std::count(options, options + count, option) > 0;
  };
#ifdef STAND_IN_HIP
  require(given("-ffp-contract=off") && given("-fno-strict-aliasing"),
          "the options are those of the module's format");
  program.native = true;
  const bool isCdna = std::string_view(options[0]).starts_with("--offload-arch=gfx9");
  program.image = std::string("#define STAND_IN_SUBGROUP_SIZE ") + (isCdna ? "64" : "32") +
                  "\n#include <cuda_kernel.h>\n#include <amdgcn.h>\n" + program.source + "\n" +
                  entriesOf(program.source);
  return 0;
#endif
  require(given("--fmad=false"), "products and sums are not fused unasked");
  const bool hasWgmma = given("--gpu-architecture=sm_90a");
  bool known = program.native = hasWgmma;
  for (int each : kArchitectures) {
    program.native |= given("--gpu-architecture=sm_" + std::to_string(each));
    known |= program.native || given("--gpu-architecture=compute_" + std::to_string(each));
  }
  if (!known) return kInvalidOption;
  if (const char* path = std::getenv("INGOT_STAND_IN_NVRTC"); path && *path) {
    static const RealNvrtc kReal(path);
    if (kReal.check(program, count, options) != 0) return kCompilationFailed;
  }
  program.image = std::string("#include <cuda_kernel.h>\n#include <") +
                  (hasWgmma ? "wgmma" : "ptx") + ".h>\n" + forHost(program.source) +
                  entriesOf(program.source);
  return 0;
}

NVRTC_FUNCTION nvrtcGetProgramLogSize(void* program, size_t* size) {
  return measure(static_cast<Program*>(program)->log, size);
}
NVRTC_FUNCTION nvrtcGetProgramLog(void* program, char* log) {
  return fetch(static_cast<Program*>(program)->log, log);
}
NVRTC_FUNCTION nvrtcGetPTXSize(void* program, size_t* size) {
  return measure(static_cast<Program*>(program)->image, size);
}
NVRTC_FUNCTION nvrtcGetPTX(void* program, char* code) {
  return fetch(static_cast<Program*>(program)->image, code);
}
NVRTC_FUNCTION nvrtcGetCUBINSize(void* program, size_t* size) {
  require(static_cast<Program*>(program)->native, "a virtual architecture has no machine code");
  return nvrtcGetPTXSize(program, size);
}
NVRTC_FUNCTION nvrtcGetCUBIN(void* program, char* code) { return nvrtcGetPTX(program, code); }

#ifdef STAND_IN_HIP
#define STAND_IN_ALIAS(name, hip, ...) \
  NVRTC_FUNCTION hip(__VA_ARGS__) __attribute__((alias(#name)));
INGOT_SHARED_COMPILER_FUNCTIONS(STAND_IN_ALIAS)
#endif

}  // namespace ingot::stand_in
