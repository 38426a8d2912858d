"""Has other compilers check the shaders that INGOT_SAVE_SHADERS has put in a folder.

SPIR-V goes to spirv-val, and WGSL to headless Chromium, which is stricter than wgpu. CUDA C++ goes
to NVRTC and HIP to HIPRTC, and there a kernel with workgroup memory must not spill registers.
"""

import argparse
import ctypes
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import chromium

HERE = Path(__file__).resolve().parent
# Only the last has wgmma.
ARCHITECTURES = ["sm_80", "sm_90a"]
# For a shader with these instructions. The others take turns.
AMD_ARCHITECTURES = {"_w32_gfx12(": "gfx1201", "_w32(": "gfx1100", "_mfma_": "gfx942"}
# HIPRTC takes a second to start, so it gets this many bytes of shaders at once.
BATCH_BYTES = 1 << 20
BROWSER_SECONDS = 1800
BROWSER_STARTS = 3

# With the default limits and no features, as any browser has them.
PAGE = """<script src="shaders.js"></script><script type="module">
const faults = [];
try {
  // There is no adapter until the browser's GPU process has started.
  let adapter;
  for (let tries = 0; tries < 120 && !(adapter = await navigator.gpu.requestAdapter()); ++tries)
    await new Promise((resolve) => setTimeout(resolve, 250));
  const device = await adapter.requestDevice();
  for (const [name, code] of Object.entries(shaders)) {
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ code });
    for (const [, entryPoint] of code.matchAll(/@compute[^{]*?\\bfn (\\w+)/g))
      device.createComputePipeline({ layout: "auto", compute: { module, entryPoint } });
    const error = await device.popErrorScope();
    if (error) faults.push(`${name}: ${error.message}`);
  }
  // A lost device accepts anything.
  device.pushErrorScope("validation");
  device.createShaderModule({ code: "not WGSL" });
  if (!await device.popErrorScope()) faults.push("Chromium lost its device");
} catch (error) {
  faults.push(`Chromium has no WebGPU: ${error}`);
}
console.log(`VERDICT ${encodeURIComponent(JSON.stringify(faults))} END`);
</script>"""


@functools.cache
def installed():
    return Path(subprocess.check_output([HERE / "install", "--where"], text=True).strip())


def each_in_parallel(check, files):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [fault for faults in pool.map(check, files) for fault in faults]


def check_spirv(files):
    def check(file):
        command = [installed() / "bin/spirv-val", "--target-env", "vulkan1.2", file]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        return [f"{file}: {process.stderr}"] if process.returncode else []

    return each_in_parallel(check, files)


def check_wgsl(files):
    # A GPU process that fails as it starts leaves that browser without WebGPU for good.
    for _ in range(BROWSER_STARTS):
        faults = ask_chromium(files)
        if not any(fault.startswith("Chromium has no WebGPU") for fault in faults):
            break
    return faults


def ask_chromium(files):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        shaders = {str(file): file.read_text(encoding="utf-8") for file in files}
        Path(folder, "shaders.js").write_text(f"const shaders = {json.dumps(shaders)};")
        Path(folder, "page.html").write_text(PAGE)
        command = ["chromium", "--headless", "--enable-logging=stderr"]
        command += [*chromium.OFFLINE, *chromium.WEBGPU, f"--user-data-dir={folder}/profile"]
        command += ["--no-sandbox"] * (os.geteuid() == 0)
        with subprocess.Popen(
            [*command, Path(folder, "page.html").as_uri()],
            stderr=subprocess.PIPE,
            text=True,
            env=chromium.environment(),
        ) as browser:
            timer = threading.Timer(BROWSER_SECONDS, browser.kill)
            timer.start()
            try:
                for line in browser.stderr:
                    if verdict := re.search(r"VERDICT (\S+) END", line):
                        return json.loads(unquote(verdict[1]))
            finally:
                timer.cancel()
                browser.terminate()
    return ["Chromium gave no verdict"]


def load_nvrtc():
    libraries = installed() / "wheels/nvidia/cu13/lib"
    ctypes.CDLL(libraries / "libnvrtc-builtins.so.13.0")
    return ctypes.CDLL(libraries / "libnvrtc.so.13")


def compile_with(library, prefix, source, words):
    """Whether it compiles, and the log."""

    def call(name, *arguments):
        return getattr(library, prefix + name)(*arguments)

    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    call("CreateProgram", ctypes.byref(program), source, b"kernels.cu", 0, None, None)
    options = (ctypes.c_char_p * len(words))(*(word.encode() for word in words))
    status = call("CompileProgram", program, len(words), options)
    call("GetProgramLogSize", program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    call("GetProgramLog", program, log)
    call("DestroyProgram", ctypes.byref(program))
    return status == 0, log.value.decode()


def check_cuda(files):
    nvrtc = load_nvrtc()

    def check(job):
        file, architecture = job
        words = [f"-arch={architecture}", "--fmad=false", "--std=c++17", "--no-cache", "-Xptxas=-v"]
        compiled, log = compile_with(nvrtc, "nvrtc", file.read_bytes(), words)
        if not compiled:
            return [f"{file} for {architecture}: {log}"]
        reports = log.split("Compiling entry function ")[1:]
        if len(reports) != file.read_bytes().count(b"__global__"):
            return [f"{file} for {architecture}: ptxas did not report on each kernel"]
        if waits := re.search("wgmma.* are serialized.*", log):
            return [f"{file} for {architecture}: {waits[0]}"]
        return [
            f"{file} for {architecture}: {report.split()[0]} has {spill[0]}"
            for report in reports
            if "used 1 barriers" in report
            and (spill := re.search(r"[1-9]\d* bytes spill \w+", report))
        ]

    jobs = [
        (file, each) for file in files for each in ARCHITECTURES[b"wgmma" in file.read_bytes() :]
    ]
    return each_in_parallel(check, jobs)


def check_hip(files):
    hiprtc = ctypes.CDLL(installed() / "lib/libhiprtc.so.6")
    batches = {architecture: [""] for architecture in AMD_ARCHITECTURES.values()}
    for number, file in enumerate(files):
        text = file.read_text(encoding="utf-8").replace('extern "C" ', "")
        needed = (each for instruction, each in AMD_ARCHITECTURES.items() if instruction in text)
        own = batches[next(needed, list(batches)[number % len(batches)])]
        own[-1] += f'\nnamespace shader{number} {{\n#line 1 "{file.name}"\n{text}\n}}'
        own += [""] * (len(own[-1]) > BATCH_BYTES)

    def check(job):
        architecture, source = job
        words = [f"--offload-arch={architecture}", "-O3", "-ffp-contract=off"]
        words += ["-fno-strict-aliasing", "-Rpass-analysis=kernel-resource-usage"]
        compiled, log = compile_with(hiprtc, "hiprtc", source.encode(), words)
        if not compiled:
            return [f"for {architecture}: {line}" for line in log.splitlines() if "error:" in line]
        reports = re.findall(r"(\S+): remark: Function Name(.*?)LDS Size \S+ (\d+)", log, re.DOTALL)
        if len(reports) != source.count("__global__"):
            return [f"HIPRTC did not report on each kernel for {architecture}"]
        return [
            f"{place} for {architecture}: {spill[0]}"
            for place, report, shared in reports
            if shared != "0" and (spill := re.search(r"ScratchSize \S+ [1-9]\d*", report))
        ]

    jobs = [(each, source) for each, sources in batches.items() for source in sources if source]
    return each_in_parallel(check, jobs)


CHECKS = {"vulkan": check_spirv, "webgpu": check_wgsl, "cuda": check_cuda, "hip": check_hip}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--targets", nargs="+", choices=CHECKS, default=list(CHECKS))
    options = parser.parse_args()
    failed = False
    for target in options.targets:
        files = sorted(options.folder.glob(f"*.{target}"))
        faults = CHECKS[target](files) if files else [f"{options.folder} has none for {target}"]
        print(
            *faults, f"{target}: {len(faults)} faults in {len(files)} shaders", sep="\n", flush=True
        )
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
