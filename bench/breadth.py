"""The suites that look for slow models and slow ops, against the faster of two peers.

A third of each is held out. Nobody looks at those while tuning, and they are reported apart.
"""

import argparse
import re
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

import catalog
import engines
import heats
import numpy as np
import op_cases
import report
from heats import Heat

ENTRANTS = ("ingot", "onnxruntime", "openvino")
# The table of ops has only the slowest cases, and the JSON all.
SHOWN_CASES = 12
# An op's turn is this share of a model's.
TURN_SHARE = 0.1

Item = TypeVar("Item")


def chosen(items: Sequence[Item], options: argparse.Namespace) -> list[tuple[Item, bool]]:
    """Those that the options ask for, each with whether it is held out."""
    marked = [(item, index % 3 == 2) for index, item in enumerate(items)]
    return [
        (item, held_out)
        for item, held_out in marked
        if re.search(options.only, str(item)) and not (held_out and options.tuning)
    ]


def lead(heat: Heat) -> float:
    """Of the first engine over the fastest of the others."""
    return min(heat.speedup(peer) for peer in list(heat.milliseconds)[1:])


def summary(marked: Sequence[tuple[Heat, bool]], floor: float) -> str:
    rows = []
    for held_out, title in enumerate(["Tuned for", "Held out"]):
        for threads in sorted({heat.threads for heat, _ in marked}):
            if leads := [lead(h) for h, own in marked if own == held_out and h.threads == threads]:
                figures = [f"{statistics.median(leads):.2f}", f"{min(leads):.2f}"]
                below = str(sum(each < floor for each in leads))
                rows.append([title, str(threads), str(len(leads)), *figures, below])
    titles = ["Over the faster peer", "Threads", "Cases", "Median", "Least", f"Under {floor}"]
    return report.table(titles, rows)


def rounded(milliseconds: float) -> str:
    """Three digits, with no exponent."""
    return np.format_float_positional(milliseconds, precision=3, fractional=False, trim="-")


def details(marked: Sequence[tuple[Heat, bool]], most: int | None = None) -> str:
    """A row for each model, from the smallest lead up."""
    by_model: dict[str, list[Heat]] = {}
    for heat, held_out in marked:
        title = catalog.MODELS[heat.model].title if heat.model in catalog.MODELS else heat.model
        by_model.setdefault(title + ", held out" * held_out, []).append(heat)
    ordered = sorted(by_model.items(), key=lambda each: min(map(lead, each[1])))[:most]
    rows = [
        [title, rounded(own[0].median("ingot")), *(f"{lead(heat):.2f}" for heat in own)]
        for title, own in ordered
    ]
    counts = [f"{h.threads} thread{'s' * (h.threads > 1)}" for h in ordered[0][1]]
    over = [f"Over ONNX Runtime and OpenVINO, {count}" for count in counts]
    return report.table(["Model", f"Ingot, ms, {counts[0]}", *over], rows)


def results_of(
    marked: Sequence[tuple[Heat, bool]], failures: list[str], floor: float, most: int | None
) -> report.Results:
    if not marked:
        return report.Results("", {}, failures=failures)
    data = [asdict(heat) | {"held_out": held_out, "lead": lead(heat)} for heat, held_out in marked]
    markdown = f"{summary(marked, floor)}\n{details(marked, most)}"
    return report.Results(markdown, {"heats": data}, failures=failures)


def wide(options: argparse.Namespace) -> report.Results:
    marked, failures = [], []
    for name, held_out in chosen(list(catalog.WIDE), options):
        try:
            marked += [
                (h, held_out) for h in heats.race(name, options.engines or ENTRANTS, options)
            ]
        except RuntimeError as error:
            failures.append(f"{name}: {error}")
    return results_of(marked, failures, 1.0, None)


def write_model(case: op_cases.Case, path: Path) -> catalog.Inputs:
    """Returns the inputs."""
    import onnx
    from onnx import helper, numpy_helper

    random, inputs, weights = np.random.default_rng(0), {}, []
    names = ["" if x is None else f"x{i}" for i, x in enumerate(case.operands)]
    for name, x in zip(names, case.operands, strict=True):
        if isinstance(x, op_cases.Data) and not x.is_weight:
            inputs[name] = x.make(random)
        elif x is not None:
            array = x.make(random) if isinstance(x, op_cases.Data) else x
            weights.append(numpy_helper.from_array(array, name))
    results = [f"y{i}" for i in range(case.results)]
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    node = helper.make_node(case.op, names, results, **case.attributes)
    outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], "case", ports, outputs, weights)
    opsets = [helper.make_opsetid("", case.opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return inputs


def race_op(case: op_cases.Case, options: argparse.Namespace) -> list[Heat]:
    """Empty for a case that ONNX Runtime lacks, since nothing would check the result."""
    types = {x.type for x in case.operands if isinstance(x, op_cases.Data)}
    # OpenVINO computes with 64-bit floats in 32 bits.
    left_out = {"openvino"} if op_cases.F64 in types else set()
    entrants = [name for name in options.engines or ENTRANTS if name not in left_out]
    # A step of a result that is rounded to 8 or 16 bits.
    is_rounded = op_cases.F16 in types or "Quantize" in case.op
    tolerance = 5e-3 if is_rounded else catalog.TOLERANCE
    brief = argparse.Namespace(**vars(options) | {"seconds": options.seconds * TURN_SHARE})
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "case.onnx"
        entry = engines.Entry(path, write_model(case, path), Path(scratch), name=str(case))
        try:
            expected = engines.onnx_runtime(entry, 1)()
        except RuntimeError as error:
            print(f"{case}: left out: {error}", file=sys.stderr)
            return []
        return heats.race_entry(entry, entrants, expected, brief, tolerance)


def ops(options: argparse.Namespace) -> report.Results:
    marked, failures = [], []
    for case, held_out in chosen(op_cases.all_cases(), options):
        try:
            marked += [(heat, held_out) for heat in race_op(case, options)]
        except RuntimeError as error:
            failures.append(f"{case}: {error}")
    return results_of(marked, failures, 0.9, SHOWN_CASES)
