"""Runs what export_samples.py wrote, and compares each result with eager PyTorch's.

    python compare_samples.py FOLDER [--device DEVICE] [OP...]

An op may be refused as not supported, and those are listed. Any other failure must be one of
known_differences.txt, and fails the run otherwise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
INGOT = Path(os.environ.get("INGOT_BUILD", HERE.parents[2] / "build")) / "bin" / "ingot"
# By the bytes of a real number. Relative to each value, plus a tenth of that of the largest.
TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-4}
# The phase of each eigenvector or singular vector is free. For each result of a call, this is the
# axis that such vectors lie along.
VECTOR_AXES = {"linalg.eigh": (None, -2), "linalg.svd": (-2, None, -1)}


def in_phase(actual, expected, axis):
    """Turns each vector of `actual`, as a whole, towards that of `expected`."""
    if axis is None or actual.shape != expected.shape:
        return actual
    overlap = (actual.conj() * expected).sum(axis, keepdims=True)
    return actual * np.where(overlap == 0, 1, overlap / abs(overlap)).astype(actual.dtype)


def difference(actual, expected):
    """Says how they differ, if they do."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"{actual.dtype}{actual.shape} should be {expected.dtype}{expected.shape}"
    if expected.dtype.kind in "fc":
        tolerance = TOLERANCES[expected.real.dtype.itemsize]
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0.1))
        agree = np.isclose(actual, expected, tolerance, largest * tolerance / 10, equal_nan=True)
    else:
        agree = actual == expected
    if np.all(agree):
        return None
    wrong = np.flatnonzero(~agree)
    return (
        f"{len(wrong)} of {expected.dtype}{expected.shape} differ, as at {wrong[0]}: "
        f"{actual.flat[wrong[0]]} should be {expected.flat[wrong[0]]}"
    )


def compare(case, device, scratch):
    """Gives the outcome, and the details."""
    command = [INGOT, "run", "model.mlir", f"--device={device}", "--threads=1"]
    for name, array in np.load(case / "inputs.npz").items():
        np.save(scratch / f"in_{name}.npy", array)
        command.append(f"--input=@{scratch}/in_{name}.npy")
    expected = list(np.load(case / "expected.npz").values())
    outputs = [scratch / f"out_{index}.npy" for index in range(len(expected))]
    command += [f"--output=@{path}" for path in outputs]
    process = subprocess.run(command, cwd=case, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        refused = process.returncode == 1 and "not supported" in process.stderr
        message = " ".join(process.stderr.split())[:300]
        return "unsupported" if refused else "failed", message or f"status {process.returncode}"
    axes = VECTOR_AXES.get(case.name, (None,))
    for index, (path, array) in enumerate(zip(outputs, expected, strict=True)):
        with np.errstate(all="ignore"):
            actual = in_phase(np.load(path), array, axes[index % len(axes)])
            if found := difference(actual, array):
                return "failed", f"result {index}: {found}"
    return "passed", ""


def known_differences():
    lines = (HERE / "known_differences.txt").read_text().splitlines()
    return {name for line in lines for name in line.partition("#")[0].split()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ops", nargs="*", help="as OP or EXPORTER/OP")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_intermixed_args()
    known = known_differences()
    outcomes = defaultdict(list)
    for model in sorted(options.folder.resolve().glob("*/*/model.mlir")):
        name = f"{model.parent.parent.name}/{model.parent.name}"
        if options.ops and not {name, model.parent.name} & set(options.ops):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            outcome, details = compare(model.parent, options.device, Path(scratch))
        if outcome == "failed" and {name, model.parent.name} & known:
            outcome = "known"
        if outcome != "passed":
            print(f"{outcome} {name}: {details}", flush=True)
        outcomes[outcome].append(name)
    print(", ".join(f"{len(names)} {outcome}" for outcome, names in sorted(outcomes.items())))
    return int(not outcomes["passed"] or bool(outcomes["failed"]))


if __name__ == "__main__":
    sys.exit(main())
