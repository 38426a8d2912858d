"""`ingot inspect --html`. `make test-page` tries the page itself in a browser."""

import json
import re
from pathlib import Path

DIGITS = Path(__file__).parents[2] / "examples/digits.onnx"


def function_in(page):
    data = re.search(r'<script type="application/json" id="report">(.*?)</script>', page)[1]
    return json.loads(data)["targets"][0]["functions"][0]


def test_the_memory_plan_is_for_the_given_sizes(ingot):
    ingot("compile", DIGITS, "-o", "m.ingot")
    function = function_in(ingot("inspect", "m.ingot", "--html", "--dim", "batch=3"))
    sizes = [tensor["bytes"] for tensor in function["tensors"]]
    # The hidden layer, the scores and the digits.
    assert {3 * 64 * 4, 3 * 10 * 4, 3 * 8} <= set(sizes)


def test_a_profile_must_be_the_modules_own(ingot, tmp_path):
    profile = ingot("bench", DIGITS, "--runs=2", "--warmup=0", "--profile", "--json")
    flags = ["inspect", DIGITS, "--html", "--profile=p.json", "-o", "page.html"]
    for encoding in ("utf-8", "utf-8-sig"):
        (tmp_path / "p.json").write_text(profile, encoding, newline="\r\n")
        ingot(*flags)
    page = (tmp_path / "page.html").read_text()
    times = [each["ms"] for each in function_in(page)["dispatches"] if "ms" in each]
    assert times == [row["ms"] for row in json.loads(profile)["profile"]]

    for text, message in [
        (profile.replace('"kernel": "', '"kernel": "other'), "the profile of another module"),
        (profile[:-9], "is not a profile"),
        ("[" * 100_000, "is not a profile"),
    ]:
        (tmp_path / "p.json").write_text(text)
        assert message in ingot.error(*flags)
    assert (tmp_path / "page.html").read_text() == page
