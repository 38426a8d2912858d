"""The page of `ingot inspect --html`, in Debian's Chromium."""

import json

import chromium
import pytest
from playwright.sync_api import sync_playwright
from programs import COUNTER, parse_onnx


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield chromium.launch(playwright)


@pytest.fixture
def show(browser, ingot, tmp_path):
    """Opens the page, and afterwards checks that it had no error and fetched nothing."""
    page, problems = browser.new_page(), []
    page.set_default_timeout(300_000)
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or problems.append(r.url))

    def open_page(*flags):
        ingot("inspect", *flags, "--html", "-o", "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert problems == []


def column(page, number):
    return page.locator(f"#dispatches tbody tr:visible td:nth-child({number})").all_inner_texts()


def test_it_shows_each_dispatch_and_finds_source_ops(show, ingot, digits):
    ingot("compile", digits, "-o", "m.ingot")
    (function,) = json.loads(ingot("inspect", "m.ingot", "--json"))["targets"][0]["functions"]
    page = show("m.ingot", "--dim", "batch=64")
    kernels = [dispatch["kernel"] for dispatch in function["dispatches"]]
    assert [text.split()[0] for text in column(page, 2)] == kernels
    assert not page.locator("#time").is_visible()
    page.fill("input", "relu")
    # 64 pictures have 64 hidden values each, in f32. The first of three versions lists them.
    assert column(page, 4) == ["16.0 KiB", "", ""]


def test_live_tensors_do_not_overlap_and_lead_to_their_dispatch(show, digits):
    page = show(digits, "--dim", "batch=64")
    blocks = page.locator("#memory rect")
    boxes = blocks.evaluate_all(
        "all => all.map(r => ['x', 'y', 'width', 'height'].map(n => +r.getAttribute(n)))"
    )
    assert len(boxes) >= 3
    for index, (x, y, width, height) in enumerate(boxes):
        for x2, y2, width2, height2 in boxes[:index]:
            across = min(x + width, x2 + width2) - max(x, x2)
            assert min(across, min(y + height, y2 + height2) - max(y, y2)) < 1e-6
    blocks.first.click()
    assert page.locator("tr.chosen td").first.inner_text() == "0"


def test_a_profile_adds_times_that_sort(show, ingot, digits, tmp_path):
    ingot("compile", digits, "-o", "m.ingot")
    profile = ingot("bench", "m.ingot", "--dim", "batch=32", "--runs=9", "--profile", "--json")
    (tmp_path / "profile.json").write_text(profile)
    rows = sorted(json.loads(profile)["profile"], key=lambda row: -row["ms"])
    page = show("m.ingot", "--profile=profile.json")
    assert page.locator("#time rect").count() == len(rows)
    assert "[32, 7, 5]" in page.inner_text("#memory-note")
    page.click("#dispatches th:has-text('Time')")
    # The versions that did not run come last.
    timed = [str(row["dispatch"]) for row in rows]
    (function,) = json.loads(ingot("inspect", "m.ingot", "--json"))["targets"][0]["functions"]
    idle = [str(i) for i in range(len(function["dispatches"])) if str(i) not in timed]
    assert column(page, 1) == timed + idle
    assert column(page, 6)[0] == f"{rows[0]['share']:.1%}"


def test_each_function_has_its_view(show, tmp_path):
    (tmp_path / "counter.mlir").write_text(COUNTER)
    page = show("counter.mlir")
    page.select_option("select", index=1)
    assert page.inner_text("#signature") == "reset() -> ()"


def test_names_from_the_model_stay_text(show, tmp_path):
    name = "</script><img src=x onerror=alert(1)> <!-- é"
    model = parse_onnx("g (float[3] x) => (float[3] y) { y = Relu(x) }")
    model.graph.node[0].name = model.graph.node[0].input[0] = model.graph.input[0].name = name
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    page = show("m.onnx")
    assert name in page.inner_text("#signature")
    assert name in column(page, 3)[0]
    assert page.locator("img").count() == 0
