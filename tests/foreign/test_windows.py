"""The command and the DLL for Windows, under Wine."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
DIGITS, TRIPLE = ROOT / "examples/digits.onnx", "--triple=x86_64-windows"


def wine(folder, *arguments):
    command = [ROOT / "tests/foreign/emulate", "x86_64-windows", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_paths_may_have_spaces_and_any_script(ingot):
    folder = ingot.folder / "мои 模型 😀"
    folder.mkdir()
    np.save(folder / "вход x.npy", np.random.default_rng(0).random((300, 7, 5), np.float32))
    ingot("compile", DIGITS, TRIPLE, "-o", folder / "数字.ingot")
    given = f"--input=@{folder.name}/вход x.npy"
    ingot("run", DIGITS, given, "--output=", "--output=@here.npy")
    there = f"{folder.name}\\é y.npy"
    for output in (f"@{there}", f"@{there}", f"+{there}"):
        flags = [given, "--threads=3", "--output=", f"--output={output}"]
        process = wine(ingot.folder, "ingot", "run", f"{folder.name}\\数字.ingot", *flags)
        assert process.returncode == 0, process.stderr
    with open(folder / "é y.npy", "rb") as file:
        for _ in range(2):
            np.testing.assert_array_equal(np.load(file), np.load(ingot.folder / "here.npy"))
    assert "没有.ingot" in wine(folder, "ingot", "run", "没有.ingot").stderr


def test_an_output_never_replaces_an_input_by_another_spelling(ingot):
    ingot("compile", DIGITS, TRIPLE, "-o", "model.ingot")
    before = (ingot.folder / "model.ingot").read_bytes()
    flags = ["--input=1x7x5xf32=1", "--output=", "--output=@.\\MODEL.ingot"]
    assert wine(ingot.folder, "ingot", "run", "model.ingot", *flags).returncode == 1
    assert (ingot.folder / "model.ingot").read_bytes() == before


def test_large_angles_are_reduced_exactly(ingot):
    (ingot.folder / "cos.mlir").write_text("""
        func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
          %y = math.cos %x : tensor<3xf32>
          return %y : tensor<3xf32>
        }""")
    ingot("compile", "cos.mlir", TRIPLE, "-o", "cos.ingot")
    x = np.float32([1e9, 3e20, -3e38])
    np.save(ingot.folder / "x.npy", x)
    wine(ingot.folder, "ingot", "run", "cos.ingot", "--input=@x.npy", "--output=@y.npy")
    np.testing.assert_allclose(np.load(ingot.folder / "y.npy"), np.cos(np.float64(x)), rtol=1e-6)


def test_a_c_program_uses_the_dll(ingot):
    ingot("compile", DIGITS, TRIPLE, "-o", "digits.ingot")
    process = wine(ingot.folder, "classify", "digits.ingot")
    assert process.returncode == 0 and "It is a 2" in process.stdout, process


def test_an_object_links_with_mingw(ingot):
    ingot("compile", DIGITS, TRIPLE, "--emit=object", "--bound", "batch=8", "-o", "digits.o")
    page = (ROOT / "docs/embedded.md").read_text()
    (ingot.folder / "main.c").write_text(page.split("```c\n")[1].split("```")[0])
    program = ROOT / "build-x86_64-windows/bin/object.exe"
    compiler = shutil.which("x86_64-w64-mingw32-gcc-posix")
    subprocess.run([compiler, "main.c", "digits.o", "-o", program], cwd=ingot.folder, check=True)
    assert wine(ingot.folder, "object").returncode == 0


def test_format_1_is_refused_for_its_calling_convention():
    flags = ["--function=accumulate", "--input=i64=1"]
    process = wine(ROOT, "ingot", "run", "tests/runtime/data/version1.ingot", *flags)
    assert process.returncode == 1
    assert "compiled for x86_64, and this machine is x86_64-windows" in process.stderr
