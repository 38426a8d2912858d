"""check_shaders.py finds the faults that it is there for."""

import os
import subprocess
import sys
from pathlib import Path

import check_shaders

KERNELS = Path(__file__).parents[1] / "runtime/kernels"


def saved(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in texts]


def test_chromium_refuses_what_wgpu_lets_pass(tmp_path):
    good = (KERNELS / "kernels.wgsl").read_text()
    files = saved(
        tmp_path,
        good=good,
        divergent=good.replace("workgroupBarrier();", "if worker < 3 { workgroupBarrier(); }"),
        infinite=good + "const infinity = bitcast<f32>(0x7f800000u);",
        large=good.replace("array<vec2u, 64>", "array<vec2u, 4096>"),
    )
    faulty = [Path(fault.split(":")[0]).name for fault in check_shaders.check_wgsl(files)]
    assert faulty == ["divergent", "infinite", "large"]


def test_nvrtc_reports_errors_and_spills(tmp_path):
    spilling = """extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile float* x) {
      __shared__ float shared[32];
      float held[40];
      _Pragma("unroll") for (int i = 0; i < 40; ++i) held[i] = x[threadIdx.x + i];
      shared[threadIdx.x] = held[0];
      __syncthreads();
      _Pragma("unroll") for (int i = 0; i < 40; ++i) x[threadIdx.x + i] = held[i] * shared[1];
    }"""
    faults = check_shaders.check_cuda(saved(tmp_path, spilling=spilling, broken="not CUDA"))
    assert ["spill stores" in fault for fault in faults] == [True, True, False, False]


def test_hiprtc_reports_errors_and_spills(tmp_path):
    spilling = """extern "C" __global__ void __launch_bounds__(1024) crowded(volatile float* x) {
      __shared__ float shared[32];
      float held[300];
      _Pragma("unroll") for (int i = 0; i < 300; ++i) held[i] = x[threadIdx.x + i];
      shared[threadIdx.x] = held[0];
      __syncthreads();
      _Pragma("unroll") for (int i = 0; i < 300; ++i) x[threadIdx.x + i] = held[i] * shared[1];
    }"""
    saved(tmp_path, **{"spilling.hip": spilling, "broken.hip": "no HIP"})
    # In a process of its own: HIPRTC's LLVM clashes with the one that lavapipe loads in this one.
    command = [sys.executable, check_shaders.__file__, tmp_path, "--targets=hip"]
    tests = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": str(tests)}
    faults = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout
    assert "spilling.hip:1:41 for gfx1100: ScratchSize" in faults
    assert "broken.hip:1:1: error" in faults


def test_spirv_val_refuses_a_shader_that_is_cut_short(build, tmp_path):
    (tmp_path / "short").write_bytes((build / "tests/runtime/add.spv").read_bytes()[:-4])
    assert len(check_shaders.check_spirv([tmp_path / "short"])) == 1
