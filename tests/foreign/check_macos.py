"""Checks the syntax of each file of the compiler, the command and `make test-cpu` against macOS.

It takes the files and their flags from the build for this machine, and the headers from Zig.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = "CLI flatbuffers fmt gmock google gtest minizip nlohmann spirv xxhash.h zconf.h zlib.h"


def compiler(headers):
    (zig,) = ROOT.glob("build/venv-zig/lib/*/site-packages/ziglang/lib")
    for name in LIBRARIES.split():
        (headers / name).symlink_to(Path("/usr/include") / name)
    # Apple's math.h asks for a part of float.h, after which Zig's libc++ would hide the rest.
    (headers / "float.h").symlink_to("/usr/lib/llvm-22/lib/clang/22/include/float.h")
    system = [headers, zig / "libcxx/include", zig / "libcxxabi/include"]
    # libc++ would take these from a header that its own build writes.
    settings = "HAS_THREADS=1 HAS_MONOTONIC_CLOCK=1 HAS_FILESYSTEM=1 HAS_LOCALIZATION=1"
    settings += " HAS_WIDE_CHARACTERS=1 HAS_UNICODE=1 HAS_RANDOM_DEVICE=1 ABI_VERSION=1 FLOAT_H"
    settings += " ABI_NAMESPACE=__1 HARDENING_MODE_DEFAULT=_LIBCPP_HARDENING_MODE_NONE"
    settings += " ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE PSTL_BACKEND_SERIAL"
    return [
        *("clang++-22", "--target=arm64-apple-macos13", "-std=c++20", "-nostdlibinc", "-w"),
        *(f"-isystem{folder}" for folder in system),
        f"-idirafter{zig}/libc/include/any-darwin-any",
        *(f"-D_LIBCPP_{setting}" for setting in settings.split()),
        *(f"-I{ROOT}", f"-I{ROOT}/include"),
        *(f"-I{ROOT}/build/generated", "-isystem/usr/lib/llvm-22/include"),
    ]


def main():
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    targets = r"CMakeFiles/(ingot|ingot-fuzz|ingot_\w+|(compiler|runtime)_tests|module_writer)\.dir"
    elsewhere = (f"{ROOT}/runtime/", f"{ROOT}/build/")
    entries = [x for x in entries if re.search(targets, x["command"])]
    entries = [x for x in entries if not x["file"].startswith(elsewhere)]
    with tempfile.TemporaryDirectory() as scratch:
        clang, header = compiler(Path(scratch)), f"{scratch}/precompiled.pch"
        source = ROOT / "compiler/ir/precompiled.h"
        precompile = ["-fpch-instantiate-templates", "-xc++-header", source, "-o", header]
        subprocess.run([*clang, *precompile], check=True)

        def check(entry):
            words = shlex.split(entry["command"])
            flags = [word for word in words if word.startswith("-D")]
            flags += ["-include-pch", header] if "-include-pch" in words else []
            return subprocess.run([*clang, *flags, "-fsyntax-only", entry["file"]]).returncode

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            codes = list(pool.map(check, entries))
    print(f"{codes.count(0)} of {len(codes)} files pass")
    return int(any(codes) or not codes)


if __name__ == "__main__":
    sys.exit(main())
