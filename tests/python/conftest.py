"""These tests import the package as it is installed from a wheel: see python.mk."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Each needs its own packages, and is run by naming it.
collect_ignore = ["frameworks"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each test starts in its own folder, with an empty compile cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("INGOT_CACHE_MB", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def digits():
    return ROOT / "examples/digits.onnx"


@pytest.fixture
def run_snippets(tmp_path):
    """Runs a page's Python blocks in order, as a reader in a clone would. Or the `first` few."""

    def run(page, first=None):
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
        blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
        assert blocks
        script = tmp_path / "snippets.py"
        script.write_text("\n".join(blocks[:first]))
        exec(compile(script.read_text(), script, "exec"), {"__name__": "snippets"})

    return run
