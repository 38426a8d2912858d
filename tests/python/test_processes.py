"""A model in its process: exits, forks, memory, and files that change under it."""

import os
import pickle
import select
import signal
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import ingot
import numpy as np
import pytest
from ingot import _cache, _program
from ingot.compat.iree.runtime import save_archive_file
from numpy.testing import assert_array_equal
from programs import ADD, SCALE, convert, parse_onnx, times
from test_cancel import FOREVER, HOST_LOOP

# Large enough that a loader would rather map it than read it.
W = np.arange(1 << 21, dtype=np.float32)


def python(code):
    prelude = "import ingot, numpy as np, os, threading\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def overwrite(path, shorten):
    with open(path, "r+b") as file:
        file.truncate(0) if shorten else file.write(b"\x7f" * os.path.getsize(path))


@pytest.mark.parametrize("shorten", [False, True])
def test_a_model_does_not_depend_on_its_files(cache, shorten):
    compiled, cached = ingot.compile(times(W)), ingot.compile(times(W))
    compiled.save("m.ingot")
    original = Path("m.ingot").read_bytes()
    loaded = ingot.load("m.ingot")
    save_archive_file({"w": W[:3]}, "w.safetensors")
    scaled = ingot.load(bytes(ingot.compile(SCALE)), parameters={"model": "w.safetensors"})

    for path in ("m.ingot", "w.safetensors", *cache.glob("*.ingot")):
        overwrite(path, shorten)
    for model in (compiled, cached, loaded, pickle.loads(pickle.dumps(loaded, 5))):
        assert_array_equal(model(np.ones_like(W)), W)
        assert bytes(model) == original
    assert_array_equal(scaled([2, 2, 2]), [0, 2, 4])


def test_a_cache_that_cannot_be_written_does_not_fail_a_compile(cache, monkeypatch):
    ingot.compile(ADD)
    write_whole = _cache.write_whole
    monkeypatch.setattr(_cache, "write_whole", lambda _, data: write_whole("/dev/full", data))
    with pytest.warns(UserWarning, match="No space left"):
        assert_array_equal(ingot.compile(times(W[:8]))(np.ones(8, np.float32)), W[:8])
    assert len(list(cache.glob("*.ingot"))) == 1


@pytest.mark.parametrize("argument", ["x", "x.tolist()", "Exported()"])
def test_the_interpreter_exits_while_daemon_threads_call(argument):
    ingot.compile(convert("f32", "i32")).save("m.ingot")
    python(f"""
        model, x, calls = ingot.load("m.ingot"), np.ones(50, "f"), threading.Semaphore(0)
        class Exported:
            def __dlpack__(self, **options):
                os.sched_yield()
                return x.__dlpack__(**options)
        def serve():
            while True:
                model({argument})
                calls.release()
        for _ in range(8):
            threading.Thread(target=serve, daemon=True).start()
        for _ in range(100):
            calls.acquire()
    """)


def test_the_compiler_ends_with_its_parent():
    # It would wait for ever for its model.
    os.mkfifo("model.mlir")
    code = "from ingot import _program; _program.run(['compile', 'model.mlir', '-o', 'out'])"
    with subprocess.Popen([sys.executable, "-c", code]) as parent, open("model.mlir", "w") as pipe:
        parent.kill()
        parent.wait()
        closing = select.poll()
        closing.register(pipe, select.POLLERR)
        assert closing.poll(60_000)
    assert _program.run(["--version"])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_calls_is_right_or_fails():
    add, counter = ingot.compile(ADD, threads=3), ingot.compile(HOST_LOOP)
    x, scope = np.ones((1 << 16, 3), np.float32), ingot.CancelScope()

    def serve(model, *inputs):
        with scope, pytest.raises(ingot.Cancelled):
            while True:
                model(*inputs)

    def child():
        signal.alarm(60)
        try:
            return (add(x, x)[0] == 2).all() and counter(1)[0] == 1
        except ingot.Error as error:
            return "forked while a call was changing" in str(error)

    threads = [threading.Thread(target=serve, args=a) for a in [(add, x, x), (counter, FOREVER)]]
    for thread in threads:
        thread.start()
    statuses = []
    for _ in range(10):
        if (pid := os.fork()) == 0:
            os._exit(0 if child() else 1)
        statuses.append(os.waitpid(pid, 0)[1])
    scope.cancel()
    for thread in threads:
        thread.join()
    assert statuses == [0] * 10


@pytest.mark.parametrize("count", [140_000, 530_000])
def test_kept_results_cost_their_own_size(count):
    ingot.compile(convert("f32", "i32")).save("m.ingot")
    ratio = python(f"""
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")
        model, x = ingot.load("m.ingot"), np.ones({count}, "f")
        model(x)
        before = resident()
        kept = [model(x) for _ in range(40)]
        print((resident() - before) / (40 * x.nbytes))
    """)
    assert float(ratio) < 1.2


def test_a_call_beyond_a_resource_limit_fails_and_the_next_works():
    graph = "g (float[1] x, int64[1] n) => (float[m] y) { y = Expand(x, n) }"
    ingot.compile(parse_onnx(graph)).save("m.ingot")
    printed = python("""
        import resource
        model = ingot.load("m.ingot", threads=1)
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        try:
            model([1], [1 << 30])
        except ingot.Error as error:
            print(error)
        print(model([1], [2]))
    """)
    assert printed.startswith("out of memory") and printed.endswith("[1. 1.]\n")


def test_matching_arguments_takes_steps_in_proportion_to_their_number():
    def steps(count):
        ports = [ingot.Port(f"layers.{i}.w", np.dtype("f"), ()) for i in range(count)]
        binder, taken = ingot._ports.Binder("main", ports), []

        def trace(*_):
            taken.append(None)
            return trace

        sys.settrace(trace)
        try:
            assert binder.bind([], {"layers": [{"w": i} for i in range(count)]})[-1] == count - 1
            assert binder.bind(range(count), {})[-1] == count - 1
        finally:
            sys.settrace(None)
        return len(taken)

    assert steps(400) < 5 * steps(100)
