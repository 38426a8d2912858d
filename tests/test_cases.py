"""Every public case gives its expected results, on the reference interpreter and on each device."""

import pytest

REFUSED = [("doubles-stay-doubles", "webgpu"), ("doubles-stay-doubles", "metal")]


@pytest.mark.parametrize("device", ["reference", "cpu", "vulkan", "webgpu", "metal", "cuda", "hip"])
@pytest.mark.parametrize("group", ["founding", "reported"])
def test_cases_give_their_expected_results(ingot, shared, group, device):
    models = sorted((shared / "cases" / group).glob("*/model.*"))
    assert models
    failures = []
    for model in models:
        flags = ["--flagfile=run_module_io_flags.txt", f"--device={device}"]
        if (model.parent.name, device) in REFUSED:
            assert "--demote-f64" in ingot.error("run", model.name, *flags, cwd=model.parent)
            continue
        process = ingot.run("run", model.name, *flags, cwd=model.parent)
        if process.returncode != 0 or "[SUCCESS]" not in process.stdout:
            failures.append(f"{model.parent.name}: {process.stderr or process.stdout}")
    assert not failures, "\n".join(failures)
