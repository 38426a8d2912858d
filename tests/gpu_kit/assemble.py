"""Puts the GPU kit together from a finished build.

usage: assemble.py KIT SUITES NVRTC, of which the last is a folder with the wheel's contents
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from conformance.conformance import find_cases, read_known_failures

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
LARGEST_KIT_BYTES = 50_000_000
CASES_PER_SUITE = 60
# Every Linux with a new enough C library has these.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|stdc\+\+|gcc_s)\.so")


def copy(source, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, destination)


def add_programs(folder):
    copy(BUILD / "bin/ingot-kit", folder / "bin/ingot")
    for name in ("ingot-fuzz", "ingot-time", "kernel_tests"):
        (folder / "bin" / name).symlink_to("ingot")
    copy(BUILD / "bin/runtime_tests", folder / "bin/runtime_tests")
    subprocess.run(["llvm-strip-22", folder / "bin/runtime_tests"], check=True)
    linked = subprocess.check_output(["ldd", BUILD / "bin/ingot-kit"], text=True)
    for name, path in re.findall(r"(\S+) => (\S+)", linked):
        if not SYSTEM_LIBRARIES.match(name):
            copy(Path(path), folder / "lib" / name)
    for data in ("tests/runtime/data", "tests/runtime/kernels"):
        copy(ROOT / data, folder / data)
    for shader in BUILD.glob("tests/runtime/*.spv"):
        copy(shader, folder / shader.relative_to(ROOT))


def add_spare_libraries(folder, nvrtc):
    for file in [*nvrtc.glob("nvidia/*/lib/libnvrtc*"), *nvrtc.glob("*-info/License.txt")]:
        copy(file, folder / "lib/spare" / file.name)
    for name in ("libvulkan.so.1", "libEGL.so.1", "libGLdispatch.so.0"):
        copy(Path("/usr/lib/x86_64-linux-gnu") / name, folder / "lib/spare" / name)


def add_public_cases(folder, suites):
    """An even sample of the cases that pass on every device."""
    listed = []
    for suite in sorted(license_file.parent for license_file in suites.glob("*/LICENSE")):
        failures = ROOT / f"tests/conformance/known_failures/{suite.name}.txt"
        known = set().union(*(read_known_failures(failures, d) for d in ("cuda", "hip", "vulkan")))
        cases = [case for case in find_cases(suite) if case.name not in known]
        copy(suite / "LICENSE", folder / suite.name / "LICENSE")
        for case in cases[:: len(cases) // CASES_PER_SUITE + 1]:
            path = case.folder if case.arguments[0] == "run" else case.folder / case.arguments[1]
            listed.append(path.relative_to(suites))
            copy(path, folder / listed[-1])
    if not listed:
        print(f"The kit has no public cases, since {suites} has none.")
    (folder / "cases.txt").write_text("".join(f"{path}\n" for path in listed))


def main(kit, suites, nvrtc):
    shutil.rmtree(kit, ignore_errors=True)
    for name in ("run", "peers.py", "workloads.txt"):
        copy(HERE / name, kit / name)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        add_programs(folder)
        add_spare_libraries(folder, nvrtc)
        add_public_cases(folder, suites)
        describe = ["git", "describe", "--always", "--dirty"]
        commit = subprocess.run(describe, cwd=ROOT, capture_output=True, check=False).stdout
        (folder / "commit.txt").write_bytes(b"Ingot " + commit)
        packer = "xz --threads=0 --x86 --lzma2=preset=4"
        archive = kit / "programs.tar.xz"
        subprocess.run(["tar", "-I", packer, "-cf", archive, "-C", folder, "."], check=True)
    size = sum(file.stat().st_size for file in kit.iterdir())
    print(f"{kit} has {size / 1e6:.1f} MB. Copy it to a machine with a GPU, and start its `run`.")
    if size > LARGEST_KIT_BYTES:
        sys.exit(f"That is more than {LARGEST_KIT_BYTES / 1e6:.0f} MB.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
