"""Calls that end early: by a cancel scope, a future or a signal."""

import contextlib
import os
import signal
import threading

import ingot
import numpy as np
import pytest
from ingot.compat import onnxruntime
from numpy.testing import assert_array_equal
from programs import ADD, parse_onnx

FOREVER = 1 << 62

# Adds 1 to the first element of its state `n` times, in place.
HOST_LOOP = """
util.global private mutable @state = dense<0> : tensor<4096xi32>
func.func @main(%n: index) -> tensor<4096xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant dense<1> : tensor<1xi32>
  scf.for %i = %c0 to %n step %c1 {
    %old = util.global.load @state : tensor<4096xi32>
    %first = tensor.extract_slice %old[0] [1] [1] : tensor<4096xi32> to tensor<1xi32>
    %more = arith.addi %first, %one : tensor<1xi32>
    %new = tensor.insert_slice %more into %old[0] [1] [1] : tensor<1xi32> into tensor<4096xi32>
    util.global.store %new, @state : tensor<4096xi32>
  }
  %result = util.global.load @state : tensor<4096xi32>
  return %result : tensor<4096xi32>
}
"""

# Each element counts up to its own value, inside the kernel.
KERNEL_LOOP = """
#same = affine_map<(i) -> (i)>
func.func @main(%ends: tensor<?xi64>) -> tensor<?xi64> {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %sums = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%ends : tensor<?xi64>) outs(%ends : tensor<?xi64>) {
  ^bb0(%end: i64, %unused: i64):
    %sum = scf.for %i = %zero to %end step %one iter_args(%total = %zero) -> i64 : i64 {
      %next = arith.addi %total, %i : i64
      scf.yield %next : i64
    }
    linalg.yield %sum : i64
  } -> tensor<?xi64>
  return %sums : tensor<?xi64>
}
"""

# The distances between all pairs, summed for each element or over all of them. None is stored.
ALL_PAIRS = """g (float[n] x) => (float[{shape}] y) {{
  axis = Constant<value = int64[1] {{1}}>()
  axes = Constant<value = int64[{count}] {{{axes}}}>()
  column = Unsqueeze(x, axis)
  difference = Sub(column, x)
  distance = Abs(difference)
  y = ReduceSum<keepdims = 0>(distance, axes)
}}"""

COUNTING = """g (int64 n, float[2] x) => (float[2] y) {
  y = Loop<body = step (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
    on = Identity(go)
    w = Neg(v)
  }>(n, "", x)
}"""


@pytest.fixture
def counter():
    return ingot.compile(HOST_LOOP)


@contextlib.contextmanager
def repeating_signal(handler):
    old = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, old)


@pytest.mark.parametrize("device", os.environ.get("INGOT_DEVICES", "cpu").split(","))
def test_a_deadline_ends_a_loop_and_undoes_its_changes(device):
    counter = ingot.compile(HOST_LOOP, target=device)
    assert counter(2)[0] == 2
    with ingot.CancelScope(timeout=0.05), pytest.raises(ingot.DeadlineExceeded) as caught:
        counter(FOREVER)
    assert isinstance(caught.value, TimeoutError) and isinstance(caught.value, ingot.Error)
    assert counter(1)[0] == 3


@pytest.mark.parametrize("threads", [1, 3])
def test_a_deadline_ends_a_loop_inside_a_kernel(threads):
    model = ingot.compile(KERNEL_LOOP, threads=threads)
    for ends in ([FOREVER], [0] * 100_000 + [FOREVER]):
        with ingot.CancelScope(timeout=0.05), pytest.raises(ingot.DeadlineExceeded):
            model(np.array(ends))
    assert model(np.array([4, 200_000])).tolist() == [6, 19_999_900_000]


@pytest.mark.parametrize(("shape", "axes"), [("n", "1"), ("", "0, 1")])
def test_a_deadline_ends_one_long_kernel(shape, axes):
    text = ALL_PAIRS.format(shape=shape, axes=axes, count=axes.count(",") + 1)
    model = ingot.compile(parse_onnx(text))
    with ingot.CancelScope(timeout=0.05), pytest.raises(ingot.DeadlineExceeded):
        model(np.zeros(1 << 23, np.float32))
    assert model(np.array([0, 1, 3], np.float32)).sum() == 12


def test_any_thread_cancels_a_scope_and_those_inside_it(counter):
    with ingot.CancelScope() as outer, ingot.CancelScope(timeout=1e6):
        threading.Timer(0.05, outer.cancel).start()
        for trips in (FOREVER, 0):
            with pytest.raises(ingot.Cancelled, match="was cancelled"):
                counter(trips)
    assert outer.cancelled
    assert counter(1)[0] == 1


def test_submitted_calls_are_cancelled(counter):
    running, waiting = counter.submit(FOREVER), counter.submit(5)
    while not running.running():
        os.sched_yield()
    assert waiting.cancel()
    running.cancel()
    assert isinstance(running.exception(), ingot.Cancelled)
    with ingot.CancelScope(timeout=0.01):
        late = counter.submit(FOREVER)
    assert isinstance(late.exception(), ingot.DeadlineExceeded)
    assert counter.submit(1).result()[0] == 1


def test_a_signal_ends_a_call_only_if_its_handler_raises(counter):
    add, sums = ingot.compile(ADD), []

    def handler(*_):
        if len(sums) < 2:
            sums.append(add([[1, 2, 3]], [[1, 1, 1]])[0].tolist())
        elif len(sums) == 2:
            sums.append("raised")
            raise KeyboardInterrupt

    with repeating_signal(handler), pytest.raises(KeyboardInterrupt):
        counter(FOREVER)
    assert sums == [[[2, 3, 4]], [[2, 3, 4]], "raised"]
    assert counter(1)[0] == 1


def test_run_options_terminate_a_session():
    session = onnxruntime.InferenceSession(parse_onnx(COUNTING).SerializeToString())
    options, x = onnxruntime.RunOptions(), np.ones(2, np.float32)
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(ingot.Cancelled):
        session.run(None, {"n": np.array(FOREVER), "x": x}, options)
    options.terminate = False
    assert_array_equal(session.run(None, {"n": np.array(3), "x": x}, options)[0], -x)
