"""The binaries for macOS, which nothing here can run."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM, LIBRARY = (ROOT / "build-arm64-macos" / x for x in ("bin/ingot", "lib/libingot.dylib"))


def lines(*command):
    return subprocess.check_output(command, text=True).splitlines()


@pytest.mark.parametrize("binary", [PROGRAM, LIBRARY], ids=["program", "library"])
def test_every_undefined_symbol_is_the_systems(binary):
    assert "ARM64" in "".join(lines("llvm-objdump-22", "--macho", "--private-header", binary))
    undefined = lines("llvm-nm-22", "--undefined-only", "--format=darwin", binary)
    assert any("_pthread_jit_write_protect_np" in line for line in undefined)
    assert [line for line in undefined if not line.endswith("(from libSystem)")] == []
    assert b"MTLCopyAllDevices" in binary.read_bytes()


def test_the_library_has_the_whole_c_api():
    header = (ROOT / "include/ingot/ingot.h").read_text()
    declared = set(re.findall(r"^(?!typedef)[a-z].*?[ *](ingot_\w+)\(", header, re.MULTILINE))
    defined = {x[1:] for x in lines("llvm-nm-22", "--defined-only", "-gj", LIBRARY)}
    assert declared - defined == {"ingot_custom_ops"}
