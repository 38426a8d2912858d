"""The results of a suite, as Markdown tables and as JSON."""

import importlib.metadata
import json
import os
import platform
import re
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import catalog
import engines
from heats import Heat

PAGE = catalog.ROOT / "docs" / "performance.md"
# The package that gives each peer's version.
PACKAGES = {
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "torch.compile": "torch",
    "llama.cpp": "llama-cpp-python",
    "IREE": "iree-base-runtime",
}


@dataclass
class Results:
    markdown: str
    data: dict[str, Any]
    svg: str = ""
    failures: list[str] = field(default_factory=list)


def processor() -> str:
    """A virtual machine's name for its processor often leaves out the generation."""
    facts = dict(re.findall(r"^(.+?)\t+: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in facts or "cpu family" not in facts:
        return platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [titles, ["---"] + ["---:"] * (len(titles) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def title_of(engine: str) -> str:
    return engines.TITLES.get(engine, engine)


def entrants(heats: Sequence[Heat]) -> list[str]:
    return list(dict.fromkeys(engine for heat in heats for engine in heat.milliseconds))


def mean_speedups(heats: Sequence[Heat]) -> dict[int, dict[str, float]]:
    """Of the first engine over each of the others, on the models that both ran, by threads."""
    means = {}
    for threads in sorted({heat.threads for heat in heats}):
        own = [heat for heat in heats if heat.threads == threads]
        means[threads] = {
            peer: statistics.geometric_mean(h.speedup(peer) for h in own if peer in h.milliseconds)
            for peer in entrants(own)[1:]
        }
    return means


def speed_table(heats: Sequence[Heat], peaks: dict[int, float]) -> str:
    """`peaks` has the GFLOP/s for each number of threads, or is empty."""
    first, *peers = entrants(heats)
    rows = []
    for threads, means in mean_speedups(heats).items():
        for heat in (heat for heat in heats if heat.threads == threads):
            model, milliseconds = catalog.MODELS[heat.model], heat.median(first)
            row = [model.title, str(threads), f"{milliseconds:.{1 + (milliseconds < 10)}f}"]
            if peaks:
                share = 1000 * (model.gflop or 0) / milliseconds / peaks[threads]
                row.append(f"{share:.0%}" if share else "")
            row += [f"{heat.speedup(p):.2f}" if p in heat.milliseconds else "fails" for p in peers]
            rows.append(row)
        cells = [f"**{means[peer]:.2f}**" if peer in means else "" for peer in peers]
        rows.append(["**Geometric mean**", str(threads), "", *[""] * bool(peaks), *cells])
    titles = ["Model", "Threads", f"{title_of(first)}, ms", *["Share of peak"] * bool(peaks)]
    return table([*titles, *(f"Over {title_of(peer)}" for peer in peers)], rows)


def error_table(heats: Sequence[Heat]) -> str:
    names = entrants(heats)
    rows = {
        heat.model: [catalog.MODELS[heat.model].title]
        + [f"{heat.errors[name]:.2%}" if name in heat.errors else "" for name in names]
        for heat in heats
    }
    return table(["Largest error", *map(title_of, names)], list(rows.values()))


def of_heats(heats: Sequence[Heat], peaks: dict[int, float]) -> Results:
    markdown = speed_table(heats, peaks)
    if any(h.errors[name] > catalog.TOLERANCE for h in heats for name in h.milliseconds):
        markdown += "\n" + error_table(heats)
    data = {
        "heats": [asdict(heat) for heat in heats],
        "geometric_mean_speedups": mean_speedups(heats),
        "peak_gflops": peaks,
    }
    return Results(markdown, data)


def write(results: Results, stem: Path) -> None:
    """Writes STEM.json, STEM.md, and STEM.svg if there is a chart."""
    machine = {"processor": processor(), "cores": len(os.sched_getaffinity(0))}
    data = machine | results.data | {"failures": results.failures}
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.json").write_text(json.dumps(data, indent=2) + "\n")
    Path(f"{stem}.md").write_text(results.markdown)
    if results.svg:
        Path(f"{stem}.svg").write_text(results.svg)


def publish(results: Results, suite: str, rounds: int) -> None:
    """Replaces what the manual has between the suite's two marks, and its chart if it shows one."""
    peers = [
        f"{title} {importlib.metadata.version(package).partition('+')[0]}"
        for title, package in PACKAGES.items()
        if title in results.markdown
    ]
    cores = len(os.sched_getaffinity(0))
    method = ", ".join([f"{processor()}, {cores} cores, {rounds} rounds", *peers])
    between = re.compile(rf"(?<=<!-- {suite} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page = PAGE.read_text(encoding="utf-8")
    section = f"{results.markdown}\n*{method}.*\n"
    PAGE.write_text(between.sub(lambda _: section, page, count=1), "utf-8")
    if f"({suite}.svg)" in page:
        (PAGE.parent / f"{suite}.svg").write_text(results.svg)
