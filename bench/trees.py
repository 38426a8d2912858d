"""Forests of scikit-learn, XGBoost and LightGBM, converted to ONNX, against ONNX Runtime."""

import functools
import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import Any

import ingot
import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import report
import skl2onnx
import timing
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble

FEATURES, MANY_ROWS = 30, 10_000


def models() -> Iterator[tuple[str, bytes]]:
    x, labels = datasets.make_classification(
        5000, FEATURES, n_informative=12, n_classes=3, random_state=0
    )
    x, amounts = x.astype(np.float32), x[:, 0] * x[:, 1] + labels
    ports = [("X", FloatTensorType([None, FEATURES]))]
    for name, model, y in (
        ("Random forest, 3 classes", ensemble.RandomForestClassifier(100, random_state=0), labels),
        ("Random forest, regression", ensemble.RandomForestRegressor(50, random_state=0), amounts),
        ("Gradient boosting, 2 classes", ensemble.GradientBoostingClassifier(), labels > 0),
    ):
        options = {"zipmap": False} if y is not amounts else None
        yield name, skl2onnx.to_onnx(model.fit(x, y), x[:1], options=options).SerializeToString()
    for name, model, y in (
        ("XGBoost, 3 classes", xgboost.XGBClassifier(), labels),
        ("XGBoost, regression", xgboost.XGBRegressor(), amounts),
    ):
        yield (
            name,
            onnxmltools.convert_xgboost(model.fit(x, y), initial_types=ports).SerializeToString(),
        )
    for name, model, y in (
        ("LightGBM, 2 classes", lightgbm.LGBMClassifier(verbose=-1), (labels > 0) * 1),
        ("LightGBM, regression", lightgbm.LGBMRegressor(verbose=-1), amounts),
    ):
        converted = onnxmltools.convert_lightgbm(model.fit(x, y), initial_types=ports, zipmap=False)
        yield name, converted.SerializeToString()


def in_turn(session: Any, feeds: list[dict[str, Any]]) -> Callable[[], Any]:
    return functools.partial(next, map(functools.partial(session.run, None), cycle(feeds)))


def ratio(source: bytes, rows: int, inputs: int, threads: int, options: Namespace) -> float:
    """Ingot's speed over ONNX Runtime's on `inputs` inputs in turn, once their results agree."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    data = np.random.default_rng(0).normal(0, 2, (inputs, rows, FEATURES)).astype(np.float32)
    runs = {
        name: in_turn(engine.InferenceSession(source, settings), [{"X": x} for x in data])
        for name, engine in (("own", ingot), ("peer", onnxruntime))
    }
    # Labels may differ where two classes tie.
    if not all(np.allclose(runs["own"]()[-1], runs["peer"]()[-1], 1e-4, 1e-4) for _ in data):
        raise RuntimeError("the scores differ from ONNX Runtime's")
    times = timing.interleave(runs, options.rounds, options.seconds)
    return statistics.median(b / a for a, b in zip(times["own"], times["peer"], strict=False))


def suite(options: Namespace) -> report.Results:
    # A processor learns the branches that one row takes, which favours an engine that branches.
    cases = [(1, 1, 1), (1, 1000, 1), *((MANY_ROWS, 1, threads) for threads in options.threads)]
    rows = [
        [name, *(f"{ratio(source, *case, options):.2f}" for case in cases)]
        for name, source in models()
    ]
    titles = [f"{MANY_ROWS:,} rows, threads: {threads}" for threads in options.threads]
    markdown = report.table(["Over ONNX Runtime", "The same 1 row", "1 new row", *titles], rows)
    return report.Results(markdown, {"ratios": rows})
