"""Has other compilers check the shaders that INGOT_SAVE_SHADERS has put in a folder.

SPIR-V goes to spirv-val, and WGSL to headless Chromium, which is stricter than wgpu. CUDA C++ goes
to NVRTC for each architecture, and a kernel with workgroup memory must not spill registers.
"""

import argparse
import ctypes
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
ARCHITECTURES = ["sm_80", "sm_90"]
BROWSER_SECONDS = 1800

# With the default limits and no features, as any browser has them.
PAGE = """<script src="shaders.js"></script><script type="module">
const faults = [];
try {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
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


def each_in_parallel(check, files):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [fault for faults in pool.map(check, files) for fault in faults]


def check_spirv(files):
    def check(file):
        command = ["spirv-val", "--target-env", "vulkan1.2", file]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        return [f"{file}: {process.stderr}"] if process.returncode else []

    return each_in_parallel(check, files)


def check_wgsl(files):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        shaders = {str(file): file.read_text(encoding="utf-8") for file in files}
        Path(folder, "shaders.js").write_text(f"const shaders = {json.dumps(shaders)};")
        Path(folder, "page.html").write_text(PAGE)
        command = ["chromium", "--headless", "--enable-logging=stderr"]
        command += [*chromium.OFFLINE, *chromium.WEBGPU, f"--user-data-dir={folder}/profile"]
        command += ["--no-sandbox"] * (os.geteuid() == 0)
        environment = {key: value for key, value in os.environ.items() if not key.startswith("VK_")}
        with subprocess.Popen(
            [*command, Path(folder, "page.html").as_uri()],
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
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
    folder = subprocess.check_output([HERE / "install", "--where"], text=True).strip()
    libraries = Path(folder, "wheels/nvidia/cu13/lib")
    ctypes.CDLL(libraries / "libnvrtc-builtins.so.13.0")
    return ctypes.CDLL(libraries / "libnvrtc.so.13")


def compile_cuda(nvrtc, source, architecture):
    """Whether it compiles, and the log."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernels.cu", 0, None, None)
    words = [f"-arch={architecture}", "--fmad=false", "--std=c++17", "--no-cache", "-Xptxas=-v"]
    options = (ctypes.c_char_p * len(words))(*(word.encode() for word in words))
    status = nvrtc.nvrtcCompileProgram(program, len(words), options)
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status == 0, log.value.decode()


def check_cuda(files):
    nvrtc = load_nvrtc()

    def check(job):
        file, architecture = job
        compiled, log = compile_cuda(nvrtc, file.read_bytes(), architecture)
        if not compiled:
            return [f"{file} for {architecture}: {log}"]
        reports = log.split("Compiling entry function ")[1:]
        if len(reports) != file.read_bytes().count(b"__global__"):
            return [f"{file} for {architecture}: ptxas did not report on each kernel"]
        return [
            f"{file} for {architecture}: {report.split()[0]} has {spill[0]}"
            for report in reports
            if "bytes smem" in report and (spill := re.search(r"[1-9]\d* bytes spill \w+", report))
        ]

    return each_in_parallel(check, [(file, each) for file in files for each in ARCHITECTURES])


CHECKS = {"vulkan": check_spirv, "webgpu": check_wgsl, "cuda": check_cuda}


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
