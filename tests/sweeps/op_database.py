"""PyTorch's own sample calls of each op, through `torch.compile`, against eager mode."""

import itertools
import re
import warnings

import ingot._torch.backend
import numpy as np
import torch
from sweep import Verdict, attempt, run, tensors_in
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map_only

SAMPLES = {torch.float32: 4, torch.int32: 1}
# Their results are random or uninitialised.
UNCOMPARABLE = re.compile(
    r"rand|empty|dropout|bernoulli|multinomial|^normal|^uniform|^cauchy|^exponential|^geometric"
    r"|log_normal|rrelu|fractional_max|resize_|jiterator|lowrank|multi_head"
)
OPS = {op.full_name: op for op in op_db if not UNCOMPARABLE.search(op.full_name)}


def samples_of(op):
    """Evenly spread over what PyTorch offers for each type, from the end, where the options are."""
    for dtype, count in SAMPLES.items():
        if op.supports_dtype(dtype, "cpu"):
            offered = list(itertools.islice(op.sample_inputs("cpu", dtype), 300))
            for index in np.linspace(len(offered) - 1, 0, min(count, len(offered))):
                sample = offered[int(index)]
                options = {k: v for k, v in sample.kwargs.items() if k != "dropout_p"}
                yield (sample.input, *sample.args), options


def judge(name, announce):
    op = OPS[name].op
    samples = attempt("skipped", lambda: list(samples_of(OPS[name])))

    def results(backend):
        torch.compiler.reset()
        copies = tree_map_only(torch.Tensor, torch.clone, samples)

        def call_all():
            return [op(*args, **kwargs) for args, kwargs in copies]

        function = torch.compile(call_all, backend=backend) if backend else call_all
        return function(), tensors_in(copies)

    expected = attempt("skipped", lambda: results(None))
    if not samples:
        raise Verdict("skipped", "it has no samples")

    def compare(actual):
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)

    announce()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            actual = attempt("refused", lambda: results("ingot"))
        attempt("wrong", lambda: compare(actual))
    except Verdict:
        attempt("skipped", lambda: compare(results("aot_eager")))
        raise
    if left := [str(each.message) for each in caught if "Ingot leaves" in str(each.message)]:
        raise Verdict("eager", left[0].partition(" to PyTorch")[0])
    return "untraced" if torch._dynamo.utils.counters["graph_break"] else "compiled"


if __name__ == "__main__":
    # The first compilation imports much, which the cases' processes then inherit.
    torch.compile(torch.sin, backend="aot_eager")(torch.ones(1))
    ingot._torch.backend.core_decompositions()
    run(OPS, judge, ("compiled", "eager", "untraced"), 0.98)
