"""Plants one fault at a time in the product, and checks that the tests notice.

The changed file is compiled in a temporary folder and linked ahead of the library that it belongs
to, so neither the sources nor the build are touched.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"


def compile_with(fault, folder):
    """The object file of the source with the fault in it."""
    source = ROOT / fault["file"]
    text = source.read_text()
    if text.count(fault["old"]) != 1:
        sys.exit(f"{fault['file']} does not hold exactly one `{fault['old']}`")
    changed, made = folder / source.name, folder / "fault.o"
    changed.write_text(text.replace(fault["old"], fault["new"]))
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(next(e for e in entries if Path(e["file"]) == source)["command"])
    words[words.index("-o") + 1], words[words.index("-c") + 1] = made, changed
    subprocess.run([*words, "-w"], cwd=BUILD, check=True)
    return made


def link_with(made, program, folder):
    listed = subprocess.check_output(["ninja", "-t", "commands", "-s", f"bin/{program}"], cwd=BUILD)
    words = shlex.split(listed.decode().split("&&")[1])
    words[words.index("-o") + 1] = folder / program
    subprocess.run([words[0], made, *words[1:]], cwd=BUILD, check=True)
    return folder / program


def passes(command):
    return subprocess.run(command, cwd=ROOT, capture_output=True, timeout=600).returncode == 0


def is_caught(fault):
    program, tests = fault["caught_by"].split()
    arguments = [f"--gtest_filter={tests}", "--gtest_fail_fast"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if passes([link_with(compile_with(fault, folder), program, folder), *arguments]):
            return False
    if not passes([BUILD / "bin" / program, *arguments]):
        sys.exit(f"`{fault['caught_by']}` fails without the fault too")
    return True


def main():
    faults = tomllib.loads((Path(__file__).parent / "faults.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of faults.toml; all by default")
    names = parser.parse_args().names or list(faults)
    missed = 0
    for name in names:
        caught = is_caught(faults[name])
        missed += not caught
        print(f"{'caught' if caught else 'MISSED'} {name}", flush=True)
    print(f"{len(names) - missed} of {len(names)} planted faults are caught")
    return missed > 0


if __name__ == "__main__":
    sys.exit(main())
