"""Runs clang-tidy on the built C++ files, or on those under the given paths.

A file that has passed is skipped until it, a project header that it includes, its compile command
or the checks change. It needs a finished build, for the generated and the precompiled headers.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
INCLUDE_FOLDERS = [ROOT, ROOT / "include", BUILD / "generated"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ingot/tidy"
TIDY = "clang-tidy-22"
# Built from .ci/tidy_scope.cpp. One file goes without, so that the precompiled headers are checked.
PLUGIN, WHOLE = BUILD / "tidy_scope.so", ROOT / "compiler/ir/dialect.cpp"


@functools.cache
def includes(file: Path) -> list[Path]:
    names = re.findall(r'^#include ["<](.+)[">]', file.read_text(encoding="utf-8"), re.MULTILINE)
    candidates = (folder / name for name in names for folder in INCLUDE_FOLDERS)
    return [path for path in candidates if path.is_file()]


def fingerprint(file: Path, settings: str) -> str:
    files = [file]
    for each in files:
        files += [header for header in includes(each) if header not in files]
    digest = hashlib.sha256(settings.replace(str(ROOT), "").encode())
    for each in files:
        digest.update(each.read_bytes())
    return digest.hexdigest()


def check(file: Path, settings: str, build: Path) -> bool:
    stamp = PASSED / fingerprint(file, settings)
    if stamp.exists():
        return True
    plugins = [] if file == WHOLE else [f"--load={PLUGIN}"]
    command = [TIDY, "--quiet", *plugins, "-p", str(build), str(file)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        print(process.stdout or process.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    wanted = [Path(argument).resolve() for argument in sys.argv[1:]] or [ROOT]
    commands = {
        file: (entry["command"], database.parent)
        # The Python extension has a build folder of its own.
        for database in [
            BUILD / "compile_commands.json",
            *BUILD.glob("python/compile_commands.json"),
        ]
        for entry in json.loads(database.read_text(encoding="utf-8"))
        if not (file := Path(entry["file"]).resolve()).is_relative_to(BUILD)
        and file.is_relative_to(ROOT)
        and any(map(file.is_relative_to, wanted))
    }
    if not commands:
        sys.exit("error: the build has no such C++ file")
    settings = subprocess.check_output([TIDY, "--version"], text=True)
    settings += (ROOT / ".clang-tidy").read_text(encoding="utf-8")
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))) as pool:
        checks = [
            pool.submit(check, file, settings + command, build)
            for file, (command, build) in commands.items()
        ]
    verdicts = [each.result() for each in checks]
    print(f"clang-tidy: {verdicts.count(False)} of {len(verdicts)} files have findings")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
