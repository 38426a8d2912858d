"""What the two wheels hold, and what they need from the system."""

import os
import re
import subprocess
import sys
from pathlib import Path

import ingot
import pytest

SYSTEM = r"ld-linux|linux-vdso|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so"


def run(site, *command):
    environment = os.environ | {"PYTHONPATH": str(site)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("name", "megabytes"), [("compiler", 100), ("runtime", 3)])
def test_a_wheel_is_small_and_has_its_own_libraries(build, name, megabytes, monkeypatch):
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    (wheel,) = (build / "wheels" / name).glob("*.whl")
    assert wheel.stat().st_size < megabytes * 1e6
    package = (wheel.parent / "site/ingot").resolve()
    assert (package / "py.typed").exists()
    for binary in [*package.glob("_native*.so"), *package.glob("bin/ingot")]:
        for line in subprocess.check_output(["ldd", binary], text=True).splitlines():
            assert re.search(SYSTEM, line) or Path(line.split()[2]).is_relative_to(package), line


def test_the_runtime_wheel_runs_a_module_but_cannot_compile(build, digits):
    ingot.compile(digits).save("digits.ingot")
    script = f"""
import ingot, numpy
print(ingot.load("digits.ingot")(numpy.ones((4, 7, 5), "f4"))[0].shape)
ingot.compile({str(digits)!r})
"""
    process = run(build / "wheels/runtime/site", sys.executable, "-c", script)
    assert process.stdout == "(4,)\n"
    assert "this needs the compiler; install ingot-ml" in process.stderr


def test_importing_loads_no_compiler_and_no_framework(build):
    script = "import ingot, sys; print(list(sys.modules), open('/proc/self/maps').read())"
    process = run(build / "wheels/compiler/site", sys.executable, "-c", script)
    assert "ingot._native" in process.stdout
    assert not re.search(r"LLVM|MLIR|bin/ingot|'(torch|jax|onnx|ml_dtypes)'", process.stdout)


def test_the_commands(build, digits):
    site = build / "wheels/compiler/site"
    assert run(site, site / "bin/ingot", "--version").stdout == f"ingot {ingot.__version__}\n"
    assert run(site, site / "bin/ingot", "compile").returncode == 2
    compat = site / "ingot/bin/compat"
    assert run(site, compat / "iree-compile", digits, "-o", "d.vmfb").returncode == 0
    process = run(site, compat / "iree-run-module", "--module=d.vmfb", "--input=1x7x5xf32=0")
    assert process.stdout.startswith("EXEC @main")
