"""The npm package and its demo page in Debian's Chromium, whose WebGPU runs on SwiftShader.

The models come from `make bench-models`. With SCREENSHOTS=FOLDER, the demo's pictures are kept.
"""

import functools
import http.server
import os
import threading
from pathlib import Path

import catalog
import chromium
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

PACKAGE = Path(__file__).resolve().parents[2] / "build-wasm32/web/package"
PATIENCE = 900_000
expect.set_options(timeout=PATIENCE / 10)

CALL = """async ([device, inputs]) => {
  const { load } = await import("/package/src/index.js");
  const { arrayFor } = await import("/package/src/tensors.js");
  const model = await load(await fetch("/model.ingot", { cache: "no-store" }), { device });
  const results = await model.call(inputs.map(({ shape, bytes }, i) => ({
    shape, data: new (arrayFor(model.functions[0].inputs[i].type))(Uint8Array.from(bytes).buffer),
  })));
  await model.dispose();
  return results.map(({ shape, data }) => ({ shape, bytes: [...new Uint8Array(data.buffer)] }));
}"""


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def browsers():
    """Gives Chromium with WebGPU, or without it."""
    with sync_playwright() as playwright:
        yield functools.cache(functools.partial(chromium.launch, playwright))


@pytest.fixture
def demo(browsers, tmp_path):
    """Opens the demo page. The test's folder is served too."""
    (tmp_path / "package").symlink_to(PACKAGE)
    handler = functools.partial(Files, directory=tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pages, errors = [], []

    def open_page(webgpu=True, before=lambda page: None):
        page = browsers(webgpu).new_page(viewport={"width": 720, "height": 560})
        pages.append(page)
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: errors.append(error))
        before(page)
        page.goto(f"http://127.0.0.1:{server.server_port}/package/demo/")
        return page

    yield open_page
    for page in pages:
        page.close()
    server.shutdown()
    assert errors == []


def draw(page, *corners):
    box = page.locator("#pad").bounding_box()
    for i, (x, y) in enumerate(corners):
        page.mouse.move(box["x"] + x, box["y"] + y)
        if i == 0:
            page.mouse.down()
    page.mouse.up()


def keep_screenshot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def test_the_demo_reads_drawings_and_pictures_on_both_back_ends(demo, tmp_path):
    page = demo()
    draw(page, (80, 40), (200, 40), (200, 140), (80, 140), (80, 240), (200, 240))
    expect(page.locator("#digit")).to_have_text("2")
    expect(page.locator("#detail")).to_contain_text("ms on wasm32")
    page.locator("#pad").screenshot(path=tmp_path / "two.png")

    page.get_by_label("WebGPU").check()
    page.get_by_text("Clear").click()
    expect(page.locator("#detail")).to_have_text("Ready.")
    draw(page, (200, 40), (80, 40), (80, 140), (200, 140), (200, 240), (80, 240))
    expect(page.locator("#digit")).to_have_text("5")
    expect(page.locator("#detail")).not_to_contain_text("wasm32")
    keep_screenshot(page, "demo")

    page.set_input_files("#picture", tmp_path / "two.png")
    expect(page.locator("#digit")).to_have_text("2")
    page.set_input_files("#picture", PACKAGE / "LICENSE")
    expect(page.get_by_role("alert")).to_contain_text("LICENSE is not a picture")


def test_the_demo_shows_progress_and_says_why_webgpu_is_missing(demo):
    held = []
    page = demo(False, lambda page: page.route("**/digits.ingot", lambda route: held.append(route)))
    expect(page.locator("#missing")).to_contain_text("WebGPU")
    expect(page.get_by_label("WebGPU")).to_be_disabled()
    expect(page.locator("#progress")).to_be_visible()
    keep_screenshot(page, "loading")
    while not held:
        page.wait_for_timeout(50)
    held[0].continue_()
    expect(page.locator("#detail")).to_have_text("Ready.")
    expect(page.locator("#progress")).to_be_hidden()


def assert_matches_the_cpu(page, ingot, model, inputs, device):
    ingot("compile", model, "-o", "model.ingot", "--triple=wasm32", f"--target={device}")
    given = [{"shape": each.shape, "bytes": list(each.tobytes())} for each in inputs]
    results = page.evaluate(CALL, [device, given])
    for i, each in enumerate(inputs):
        np.save(ingot.folder / f"in{i}.npy", each)
    flags = [f"--input=@in{i}.npy" for i in range(len(inputs))]
    ingot("run", model, *flags, *(f"--output=@out{i}.npy" for i in range(len(results))))
    for i, result in enumerate(results):
        expected = np.load(ingot.folder / f"out{i}.npy")
        actual = np.frombuffer(bytes(result["bytes"]), expected.dtype).reshape(result["shape"])
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-4, err_msg=str(model), strict=True)


def inputs_of(case):
    for flag in (case / "run_module_io_flags.txt").read_text().splitlines():
        if flag.startswith("--input=@"):
            yield np.load(case / flag.removeprefix("--input=@"))
        elif flag.startswith("--input="):
            kind, _, values = flag.removeprefix("--input=").strip("\"'").partition("=")
            *shape, element = kind.split("x")
            numbers = values.translate(str.maketrans("[],", "   ")).split()
            dtype = {"f32": np.float32, "i32": np.int32}[element]
            yield np.resize(np.array(numbers, dtype), [int(size) for size in shape])


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_the_founding_cases_match_the_cpu(demo, ingot, shared, device):
    page, models = demo(), sorted(shared.glob("cases/founding/*/model.*"))
    assert models
    for model in models:
        assert_matches_the_cpu(page, ingot, model, list(inputs_of(model.parent)), device)


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_minilm_matches_the_cpu(demo, ingot, device):
    inputs = catalog.MODELS["minilm"].inputs(2, 9)
    model = catalog.FOLDER / "minilm.onnx"
    assert_matches_the_cpu(demo(), ingot, model, list(inputs.values()), device)
