"""The drivers and their vendors' libraries: missing ones, wrong ones, and their headers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from check_shaders import installed

ROOT = Path(__file__).parents[2]
GPUS = ["vulkan", "webgpu", "metal", "cuda", "hip"]
ADD = ROOT / "tests/tools/add.mlir"


def states(ingot, **environment):
    """For each device, whether it is available, and its description or the reason."""
    lines = ingot("devices", env=os.environ | environment).splitlines()
    return {name: rest for name, *rest in (line.split(maxsplit=2) for line in lines)}


def test_every_gpu_is_emulated(ingot):
    found = states(ingot)
    assert {name: found[name][0] for name in GPUS} == dict.fromkeys(GPUS, "available"), found


@pytest.mark.skipif(sys.platform == "darwin", reason="it has Metal")
def test_a_user_never_gets_a_stand_in(ingot):
    unset = {name: "" for name in os.environ if re.fullmatch(r"INGOT_\w+_LIBRARY", name)}
    assert "Stand-in" not in str(states(ingot, **unset))
    message = ingot.error("run", ADD, "--device=metal", env=os.environ | unset)
    assert message == "error: the device 'metal' is not available: Metal exists only on macOS\n"


@pytest.mark.parametrize("name", [*GPUS, "nvrtc"])
def test_a_missing_or_wrong_library_is_named(ingot, name):
    variable, device = f"INGOT_{name.upper()}_LIBRARY", name.replace("nvrtc", "cuda")
    for library, reason in [("/no/such é.so", "/no/such é.so"), ("libm.so.6", "has no function")]:
        environment = os.environ | {variable: library}
        message = ingot.error("run", ADD, f"--device={device}", env=environment)
        assert f"'{device}' is not available" in message and reason in message


def test_the_driver_takes_the_real_nvrtc_from_its_wheel(ingot):
    environment = {"INGOT_NVRTC_LIBRARY": os.environ["INGOT_STAND_IN_NVRTC"], "LD_DEBUG": "files"}
    process = ingot.run("devices", env=os.environ | environment)
    assert re.search(r"^cuda +available", process.stdout, re.MULTILINE)
    assert re.search(r"calling init: \S+/wheels/\S+/libnvrtc-builtins", process.stderr)


def test_nvrtc_is_found_where_pip_puts_it(ingot, tmp_path):
    packages = tmp_path / "lib/python3.12/site-packages"
    packages.mkdir(parents=True)
    (packages / "nvidia").symlink_to(installed() / "wheels/nvidia")
    environment = {"INGOT_NVRTC_LIBRARY": "", "VIRTUAL_ENV": str(tmp_path), "LD_DEBUG": "files"}
    loader = ["/lib64/ld-linux-x86-64.so.2", "--inhibit-cache", ingot.program, "devices"]
    process = subprocess.run(
        loader,
        env=os.environ | environment | {"LD_LIBRARY_PATH": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"calling init: {packages}/nvidia/cu13/lib/libnvrtc.so.13" in process.stderr


def test_rocms_own_library_has_every_function(ingot):
    found = states(ingot, INGOT_HIP_LIBRARY=str(installed() / "lib/libamdhip64.so.6"))
    assert found["hip"] == ["unavailable", "HIP finds no GPU that Ingot can use"]
    assert (
        states(ingot, INGOT_HIPRTC_LIBRARY=str(installed() / "lib/libhiprtc.so.6"))["hip"][0]
        == "available"
    )


def test_wgpu_with_the_stable_header_runs_a_model(ingot):
    library = installed() / "wheels/wgpu/resources/libwgpu_native-release.so"
    environment = os.environ | {"INGOT_WEBGPU_LIBRARY": str(library)}
    model = ROOT / "examples/digits.onnx"
    assert "webgpu agrees" in ingot("verify", model, "--device=webgpu", env=environment)


def test_a_machine_without_a_vulkan_driver_is_told_so(ingot):
    found = states(ingot, VK_ICD_FILENAMES="/no/such.json", INGOT_VULKAN_VALIDATION="0")
    assert found["vulkan"] == ["unavailable", "Vulkan has no driver; install one for your GPU"]
    assert found["webgpu"] == ["unavailable", "WebGPU finds no GPU that Ingot can use"]
    assert found["cpu"][0] == "available"


# Two functions are called alike if their arguments have the same sizes, and so do the numbers
# that those point to.
SAME_CALL = """
#include <cstddef>
#include <type_traits>
template <typename T> constexpr size_t kind() {
  if constexpr (std::is_pointer_v<T>) {
    using To = std::remove_pointer_t<T>;
    if constexpr (std::is_scalar_v<To>) return 1000 + kind<To>();
    return 8;
  } else if constexpr (std::is_void_v<T>) return 0;
  // A large struct is passed in memory, and may have room to spare.
  else return sizeof(T) > 64 ? 64 : sizeof(T);
}
template <typename R, typename... A, typename S, typename... B>
constexpr bool sameCall(R (*)(A...), S (*)(B...)) {
  return kind<R>() == kind<S>() && ((kind<A>() == kind<B>()) && ...);
}
"""


def assert_compiles(lines, headers="include"):
    includes = [ROOT, installed() / headers, installed() / "wheels/nvidia/cu13/include"]
    command = ["clang++-22", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    command += [f"-I{each}" for each in includes]
    source = SAME_CALL + "\n".join(lines)
    process = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr


def test_the_cuda_declarations_agree_with_nvidias_headers():
    text = (ROOT / "runtime/drivers/cuda/api.h").read_text()
    constants = {
        "kErrorOutOfMemory": "CUDA_ERROR_OUT_OF_MEMORY",
        "kErrorNoDevice": "CUDA_ERROR_NO_DEVICE",
        "kAttributeMaxThreadsPerBlock": "CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
        "kAttributeComputeCapabilityMajor": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
        "kAttributeComputeCapabilityMinor": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
        "kAttributeMaxSharedMemoryPerBlockOptIn": (
            "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"
        ),
        "kFunctionMaxThreadsPerBlock": "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK",
        "kFunctionMaxDynamicSharedBytes": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
        "kStreamNonBlocking": "CU_STREAM_NON_BLOCKING",
        "kEventDisableTiming": "CU_EVENT_DISABLE_TIMING",
        "kCaptureModeThreadLocal": "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL",
    }
    assert re.findall(r"constexpr \w+ (\w+)", text) == list(constants)
    assert_compiles(
        [
            '#include <cuda.h>\n#include <nvrtc.h>\n#include "runtime/drivers/cuda/api.h"',
            "#include <string_view>\nusing namespace ingot::runtime::gpu::cuda;",
            *(f"static_assert({ours} == {theirs});" for ours, theirs in constants.items()),
            # cuda.h renames a function that has a newer version than the one declared.
            "#define TEXT(name) #name",
            "#define CHECK(name, hip, ...) static_assert(std::string_view(#name) == TEXT(name) &&"
            " sameCall((Result (*)(__VA_ARGS__))0, name));",
            "INGOT_SHARED_FUNCTIONS(CHECK) INGOT_CUDA_FUNCTIONS(CHECK)",
            "INGOT_SHARED_COMPILER_FUNCTIONS(CHECK) INGOT_NVRTC_FUNCTIONS(CHECK)",
        ]
    )


def layout_checks(structs, theirs, sizes="=="):
    """That each of our structs has the fields of the one that `theirs` names in their places."""
    checks = []
    for name, body in structs.items():
        other = theirs(name)
        checks.append(f"sizeof({name}) {sizes} sizeof({other})")
        fields = re.findall(r"(\w+)(?: = \w+)?[;,]", re.sub(r"\(\*(\w+)\)\([^;]*", r"\1", body))
        checks += [
            f"offsetof({name}, {field}) == offsetof({other}, {field}) && "
            f"sizeof({name}::{field}) == sizeof({other}::{field})"
            for field in fields
        ]
    return checks


def declarations(text):
    """The names of the constants, and the bodies of the structs."""
    structs = re.findall(r"^struct (\w+) \{(.*?)^(?:\};|$)", text, re.MULTILINE | re.DOTALL)
    return re.findall(r"constexpr \w+ ([A-Z]\w+)", text), dict(structs)


@pytest.mark.parametrize("headers", ["include", "wheels/wgpu/resources"])
def test_the_webgpu_declarations_agree_with_wgpus_headers(headers):
    text, _, later = (
        (ROOT / "runtime/drivers/webgpu/api.h").read_text().partition("namespace stable {")
    )
    constants, structs = declarations(text)
    shared = structs.pop("CallbackInfo")
    structs |= dict.fromkeys(re.findall(r"using (\w+) = CallbackInfo", text), shared)
    if headers != "include":
        new_constants, new_structs = declarations(later)
        constants = ["stable::" * (name in new_constants) + name for name in constants]
        structs = {
            "stable::" * (name in new_structs) + name: body
            for name, body in (structs | new_structs).items()
        }

    def theirs(name):
        renamed = {"ProgrammableStageDescriptor": "ComputeState"} if headers != "include" else {}
        return "WGPU" + renamed.get(name, name.removeprefix("stable::"))

    checks = [f"{name} == {theirs(name)}" for name in constants] + layout_checks(
        structs, theirs, ">="
    )
    # These are passed in arrays.
    checks += [
        f"sizeof({name}) == sizeof({theirs(name)})" for name in structs if name.endswith("Entry")
    ]
    assert len(checks) > 100
    assert_compiles(
        [
            '#include <wgpu.h>\n#include "runtime/drivers/webgpu/api.h"',
            "using namespace ingot::runtime::gpu::webgpu;",
            *(f"static_assert({check});" for check in checks),
            "#define CHECK(name, ...)"
            " static_assert(sameCall((std::add_pointer_t<__VA_ARGS__>)0, wgpu##name));",
            "INGOT_WEBGPU_FUNCTIONS(CHECK)",
        ],
        headers,
    )


def test_the_vulkan_extensions_agree_with_current_headers():
    constants, structs = declarations((ROOT / "runtime/drivers/vulkan/extensions.h").read_text())

    def suffix(name):
        return "EXT" if "LAYER" in name.upper() else "KHR"

    checks = [f"{name} == VK_{name}_{suffix(name)}" for name in constants]
    checks += layout_checks(structs, lambda name: f"Vk{name}{suffix(name)}")
    assert len(checks) > 40
    assert_compiles(
        [
            '#include <vulkan/vulkan_core.h>\n#include "runtime/drivers/vulkan/extensions.h"',
            "using namespace ingot::runtime::gpu::vulkan;",
            *(f"static_assert({check});" for check in checks),
        ]
    )
