"""`ingot tune`, and compiling with the schedules that it wrote. Nothing here depends on a time."""

import json
from pathlib import Path

import pytest

DIGITS = Path(__file__).resolve().parents[2] / "examples/digits.onnx"
FLAGS = ["--dim", "batch=20"]


@pytest.fixture
def schedules(ingot, tmp_path):
    ingot("tune", DIGITS, *FLAGS, "-o", "s.json", "--seconds=0")
    return json.loads((tmp_path / "s.json").read_text())["schedules"]


def save(folder, schedules, encoding="utf-8"):
    (folder / "s.json").write_text(
        json.dumps({"schedules": schedules}, indent=1), encoding, newline="\r\n"
    )


def schedules_in(ingot, *flags):
    report = json.loads(ingot("inspect", DIGITS, *FLAGS, *flags, "--json"))
    return [kernel["schedule"] for kernel in report["targets"][0]["kernels"]]


def test_a_module_gets_the_schedules_of_the_file(ingot, tmp_path, schedules):
    assert sorted(schedules_in(ingot, "--schedules=s.json")) == sorted(schedules.values())
    # A tile with one row fewer is always a candidate.
    usual = next(text for text in schedules_in(ingot) if " rows=" in text and text[5] in "3456789")
    lower = f"tile={int(usual[5]) - 1}{usual[6:]}"
    for key in schedules:
        save(tmp_path, {key: lower}, "utf-8-sig")
        if ingot.run("compile", DIGITS, *FLAGS, "-o", "m", "--schedules=s.json").returncode == 0:
            break
    assert lower in schedules_in(ingot, "--schedules=s.json")
    assert "agrees" in ingot("verify", DIGITS, *FLAGS, "--schedules=s.json")


def test_a_file_that_does_not_fit_is_refused(ingot, tmp_path, schedules):
    def error(*flags):
        return ingot.error("compile", DIGITS, "-o", "m", "--schedules=s.json", *flags)

    other = ingot.run("compile", DIGITS, "-o", "other", "--schedules=s.json", "--triple=wasm32")
    assert "warning: 's.json' has no schedule for any kernel" in other.stderr
    save(tmp_path, dict.fromkeys(schedules, "tile=99,99,8 columns=7"))
    assert "not one that its kernel can take" in error(*FLAGS)
    for text in ("", "[]", '{"schedules": {"a": 1}}', "[" * 100_000):
        (tmp_path / "s.json").write_text(text)
        assert "is not a file of schedules" in error(*FLAGS)
    assert not (tmp_path / "m").exists()


def test_only_a_source_model_on_the_cpu_is_tuned(ingot):
    ingot("compile", DIGITS, "-o", "m")
    assert "already compiled" in ingot.error("tune", "m", "-o", "s.json")
    assert "CPU" in ingot.error("tune", DIGITS, "--device=vulkan", "-o", "s.json")
