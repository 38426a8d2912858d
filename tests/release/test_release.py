"""What `make release` has built, as a user installs it."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RELEASE, DIGITS = ROOT / "build/release", ROOT / "examples/digits.onnx"
RUN = ("run", DIGITS, f"--flagfile={ROOT}/examples/digits.flags")
TWO = "00000 01110 00010 01110 01000 01110 00000"
SCRIPT = f"""
import os, sys, threading, time, ingot
model = getattr(ingot, sys.argv[1])(sys.argv[2])
digit, _ = model([[[float(pixel) for pixel in row] for row in "{TWO}".split()]])
print(digit[0], os.confstr("CS_GNU_LIBC_VERSION"))
def serve():
    while True:
        model([[[0.0] * 5] * 7])
# The interpreter must exit cleanly while these run.
for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
time.sleep(0.1)
"""


@pytest.fixture(autouse=True)
def outside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_CACHE_MB", "0")


def output(*command):
    return subprocess.check_output(command, text=True)


def conda(*packages):
    output(ROOT / ".ci/install-conda", Path("conda").resolve(), *packages)
    return Path("conda").resolve()


def install_runtime(monkeypatch, machine, python):
    """Beside an interpreter that cannot run pip itself, or whose glibc pip would not see."""
    (wheel,) = RELEASE.glob(f"ingot_ml_runtime-*-abi3-*{machine}.whl")
    flags = [f"--platform=manylinux_{glibc}_{machine}" for glibc in ("2_28", "2_27", "2_17")]
    flags += [f"--python-version={python}", "--only-binary=:all:", "--target=site"]
    output(sys.executable, "-m", "pip", "install", wheel, *flags)
    monkeypatch.setenv("PYTHONPATH", "site")


def test_the_runtime_runs_on_glibc_2_28(ingot, monkeypatch):
    prefix = conda("python=3.13", "sysroot_linux-64=2.28")
    install_runtime(monkeypatch, "x86_64", "3.13")
    ingot("compile", DIGITS, "-o", "digits.ingot")
    old = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [old / "ld-linux-x86-64.so.2", "--library-path", f"{old}:{prefix}/lib"]
    python = [*loader, prefix / "bin/python", "-c", SCRIPT]
    assert output(*python, "load", ingot.folder / "digits.ingot") == "2 glibc 2.28\n"

    output("tar", "xf", *RELEASE.glob("ingot-runtime-*-x86_64-manylinux.tar.gz"))
    (folder,) = Path().glob("ingot-runtime-*")
    library = [f"-I{folder}/include", f"-L{folder}/lib", f"-Wl,-rpath,{folder}/lib", "-lingot"]
    output("cc", ROOT / "examples/classify.c", *library, "-o", "classify")
    assert "It is a 2" in output("./classify", ingot.folder / "digits.ingot")
    assert "available" in output(*loader, folder / "bin/ingot", "devices")


def test_the_runtime_runs_on_aarch64(ingot, monkeypatch):
    prefix = Path("conda").resolve()
    flags = ["--quiet", "--yes", "--channel=conda-forge", "--platform=linux-aarch64"]
    output("micromamba", "create", *flags, f"--prefix={prefix}", "python=3.14")
    install_runtime(monkeypatch, "aarch64", "3.14")
    ingot("compile", DIGITS, "--triple=aarch64", "-o", "digits.ingot")
    python = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", prefix / "bin/python", "-c", SCRIPT]
    assert output(*python, "load", ingot.folder / "digits.ingot").startswith("2 ")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_whole_package_compiles_a_model(source):
    output(sys.executable, "-m", "venv", "venv")
    wheel = ["ingot-ml", f"--find-links={RELEASE}"]
    output("venv/bin/pip", "install", *(wheel if source == "wheel" else [f"git+file://{ROOT}"]))
    assert output("venv/bin/python", "-c", SCRIPT, "compile", DIGITS).startswith("2 ")
    assert "2xi64=4 7" in output("venv/bin/ingot", *RUN)


def test_the_archive_compiles_a_model():
    output("tar", "xf", *RELEASE.glob("ingot-*-x86_64-linux.tar.gz"))
    (program,) = Path().glob("ingot-*/bin/ingot")
    assert "2xi64=4 7" in output(program, *RUN)
