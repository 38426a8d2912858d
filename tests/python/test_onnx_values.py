"""ONNX's strings, sequences, maps and classical models, against ONNX Runtime."""

import ingot
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def parse(text, ml=3):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": {ml}]>{text}'
    )


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict):
        assert actual == pytest.approx(expected, abs=1e-5)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def check(model, *feeds):
    ours, theirs = (
        each.InferenceSession(model.SerializeToString()) for each in (ingot, onnxruntime)
    )
    for feed in feeds:
        assert_same(ours.run(None, feed), theirs.run(None, feed))
    for describe in ("get_inputs", "get_outputs"):
        ports = ([(x.name, x.type) for x in getattr(each, describe)()] for each in (ours, theirs))
        assert next(ports) == next(ports)
    return ours


def one_node(op, x, outputs=1, ml=3, **attributes):
    names = [f"y{i}" for i in range(outputs)]
    port = helper.make_tensor_value_info(
        "x", helper.np_dtype_to_tensor_dtype(x.dtype), [None, *x.shape[1:]]
    )
    node = helper.make_node(op, ["x"], names, domain="ai.onnx.ml", **attributes)
    model = parse("g () => () {}", ml)
    model.graph.CopyFrom(
        helper.make_graph([node], "g", [port], [onnx.ValueInfoProto(name=n) for n in names])
    )
    return model


WORDS = np.array([["b", "☃"], ["", "a"], ["never seen", "b"]], object)
HOLES = np.float32([[np.nan, 1], [0, np.nan], [-0.0, 2]])
LINEAR = {"coefficients": floats(6).tolist(), "intercepts": floats(3).tolist()}
SVM = {"support_vectors": floats(12).tolist(), "kernel_params": [0.4, 0.2, 3.0]}
THREE = SVM | {
    "vectors_per_class": [1, 3, 2],
    "coefficients": floats(12).tolist(),
    "rho": [0.1, -0.2, 0.3],
}
TWO = SVM | {"vectors_per_class": [4, 2], "coefficients": floats(6).tolist(), "rho": [0.1]}


@pytest.mark.parametrize(
    ("op", "x", "attributes"),
    [
        ("Scaler", np.int64([[1, 2], [3, 9]]), {"offset": [1.5, 2.0], "scale": [2.0, 3.0]}),
        *[("Normalizer", np.float32([[0, 0], [3, -4]]), {"norm": n}) for n in ("MAX", "L1", "L2")],
        ("Imputer", HOLES, {"imputed_value_floats": [5.0, 6.0], "replaced_value_float": np.nan}),
        ("Imputer", np.int64([[0, 7]]), {"imputed_value_int64s": [3], "replaced_value_int64": 7}),
        ("FeatureVectorizer", floats(2, 3), {"inputdimensions": [5]}),
        ("OneHotEncoder", WORDS, {"cats_strings": ["a", "☃", "b"]}),
        ("OneHotEncoder", np.int64([[9, -4], [0, 1]]), {"cats_int64s": [1, -4, 9]}),
        ("CategoryMapper", WORDS, {"cats_strings": ["a", "b"], "cats_int64s": [7, 3]}),
        ("CategoryMapper", np.int64([[3, 4]]), {"cats_strings": ["a", "b"], "cats_int64s": [7, 3]}),
        ("LabelEncoder", WORDS, {"keys_strings": ["", "b"], "values_strings": ["x", "a"]}),
        (
            "LabelEncoder",
            HOLES,
            {"keys_floats": [2.0, np.nan, 0.0], "values_int64s": [1, 2, 3], "ml": 4},
        ),
        ("ZipMap", floats(3, 2), {"classlabels_strings": ["no", "yes"]}),
        ("LinearRegressor", floats(4, 2), LINEAR | {"targets": 3}),
        *[
            (
                "LinearClassifier",
                floats(9, 2),
                LINEAR | {"classlabels_strings": list("abc"), "post_transform": t},
            )
            for t in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
        ],
        *[
            (
                "SVMClassifier",
                floats(9, 2),
                THREE | {"classlabels_ints": [4, 5, 6], "kernel_type": k},
            )
            for k in ("LINEAR", "POLY", "RBF", "SIGMOID")
        ],
        ("SVMClassifier", floats(9, 2), TWO | {"classlabels_ints": [0, 1], "kernel_type": "RBF"}),
        (
            "SVMClassifier",
            floats(9, 2),
            THREE
            | {
                "classlabels_ints": [4, 5, 6],
                "prob_a": [-1.0, -2.0, -0.5],
                "prob_b": [0.0, 0.2, 0.1],
            },
        ),
        *[
            (
                "SVMRegressor",
                floats(9, 2),
                SVM
                | {
                    "n_supports": 6,
                    "coefficients": TWO["coefficients"],
                    "rho": [0.1],
                    "kernel_type": "RBF",
                    "one_class": one,
                },
            )
            for one in (0, 1)
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_op_of_the_ml_domain(op, x, attributes):
    check(one_node(op, x, 2 if "Classifier" in op else 1, **attributes), {"x": x})


def random_forest(kind, targets_of_leaf):
    """Twelve lopsided trees with every kind of test, for features that often equal a threshold."""
    nodes, weights = [], []

    def grow(tree, depth):
        place = len(nodes)
        nodes.append([tree, place, 0, "LEAF", 0.0, 0, 0, 0])
        if depth == 0 or RANDOM.random() < 0.15:
            weights.extend([tree, place, t, float(floats(1)[0])] for t in targets_of_leaf(tree))
        else:
            mode = "BRANCH_" + RANDOM.choice(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
            test = [int(RANDOM.integers(4)), mode, float(RANDOM.choice(LEVELS[1:]))]
            nodes[place][2:] = [
                *test,
                int(RANDOM.integers(2)),
                grow(tree, depth - 1),
                grow(tree, depth - 1),
            ]
        return place

    for tree in range(12):
        grow(tree, 5)
    names = (
        "treeids nodeids featureids modes values missing_value_tracks_true truenodeids falsenodeids"
    )
    lists = {
        f"nodes_{n}": list(v) for n, v in zip(names.split(), zip(*nodes, strict=True), strict=True)
    }
    names = ("treeids", "nodeids", "ids", "weights")
    return lists | {
        f"{kind}_{n}": list(v) for n, v in zip(names, zip(*weights, strict=True), strict=True)
    }


LEVELS = np.float32([np.nan, -np.inf, -1, -0.0, 0.1, 0.1000001, 2, np.inf])


@pytest.mark.parametrize(
    "targets", [lambda tree: [tree % 3], lambda tree: [0, 1, 2]], ids=["boosted", "forest"]
)
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_trees_route_ties_infinities_and_missing_values(targets, aggregate):
    feeds = [{"x": RANDOM.choice(LEVELS, (rows, 4))} for rows in (1, 7, 8, 2500)]
    attributes = random_forest("target", targets) | {"n_targets": 3, "base_values": [1.0, 2.0, 3.0]}
    session = check(
        one_node(
            "TreeEnsembleRegressor", feeds[0]["x"], aggregate_function=aggregate, **attributes
        ),
        *feeds,
    )
    assert session.run(None, {"x": floats(0, 4)})[0].shape == (0, 3)


@pytest.mark.parametrize("labels", [["no", "yes"], ["a", "b", "c"]])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_trees_classify(labels, transform):
    x = RANDOM.choice(LEVELS, (50, 4))
    attributes = random_forest("class", lambda tree: [tree % 3 if len(labels) > 2 else 0])
    check(
        one_node(
            "TreeEnsembleClassifier",
            x,
            2,
            classlabels_strings=labels,
            post_transform=transform,
            **attributes,
        ),
        {"x": x},
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": 0}, "same branch|no node"),
        ({"nodes_featureids": 4}, "test feature 4, but there are 4"),
        ({"target_ids": 1}, "no target 1"),
    ],
)
def test_a_faulty_forest_is_refused(change, message):
    attributes = random_forest("target", lambda tree: [0])
    attributes |= {name: [value] * len(attributes[name]) for name, value in change.items()}
    with pytest.raises(ingot.Error, match=message):
        ingot.compile(one_node("TreeEnsembleRegressor", floats(1, 4), n_targets=1, **attributes))


def test_strings_are_moved_and_compared_but_never_computed_with():
    text = """g (string[n, 2] x) => (string[] y, bool[] same)
    <string[1] a = {"a"}, int64[1] one = {1}> {
      second = Gather<axis = 1>(x, one)
      same = Equal(x, a)
      y = %s(x, second)
    }"""
    session = check(parse(text % "Concat<axis = 1>"), {"x": WORDS})
    with pytest.raises(ingot.Error, match="takes strings"):
        session.run(None, {"x": np.zeros((1, 2), np.int64)})
    with pytest.raises(ingot.Error, match="cannot take strings"):
        ingot.compile(parse(text % "Add"))


def test_sequences_come_in_and_go_out():
    model = parse("""g (seq(float[?, 3]) s, float[?, 3] x, int64 i) =>
        (seq(float[?, ?]) more, seq(float[?, ?]) fewer, seq(float[?, ?]) turned,
         float[] one, float[] all, int64 n) {
      more = SequenceInsert(s, x, i)
      fewer = SequenceErase(more)
      one = SequenceAt(more, i)
      all = ConcatFromSequence<axis = 0>(more)
      n = SequenceLength(fewer)
      turned = SequenceMap<body = b (float[?, 3] a) => (float[3, ?] t) { t = Transpose(a) }>(s)
    }""")
    three = [floats(2, 3), floats(0, 3), floats(4, 3)]
    feeds = [
        {"s": s, "x": floats(5, 3), "i": np.array(i)}
        for s, i in ((three, 1), (three, -3), (three[:1], 1))
    ]
    session = check(model, *feeds)
    with pytest.raises(ingot.Error, match="a sequence of 3 has no position 4"):
        session.run(None, feeds[0] | {"i": np.array(4)})
    with pytest.raises(ingot.Error, match="float32 arrays of rank 2"):
        session.run(None, feeds[0] | {"s": [floats(3)]})


@pytest.mark.parametrize(
    "split", ["<axis = 1, keepdims = 0>(x)", "<axis = 1>(x, two)", "<axis = 1>(x, sizes)"]
)
def test_a_split_has_a_dynamic_count_of_pieces(split):
    model = parse(f"""g (float[2, n, 3] x, int64[k] sizes) => (seq(float[]) s, float[] y)
    <int64 two = {{2}}> {{
      s = SplitToSequence{split}
      y = ConcatFromSequence<axis = 1>(s)
    }}""")
    check(model, *({"x": floats(2, sum(s), 3), "sizes": np.int64(s)} for s in ([1], [2, 0, 3])))


def test_loops_and_branches_change_a_length():
    model = parse("""g (int64 trips, bool more, float[2] x) => (float[] y) {
      none = SequenceEmpty()
      s = Loop(trips, , none) <body =
          b (int64 i, bool go, seq(float[2]) old) => (bool on, seq(float[2]) new) {
        on = Identity(go)
        f = Cast<to = 1>(i)
        row = Mul(x, f)
        new = SequenceInsert(old, row)
      }>
      first = SequenceConstruct(x)
      t = If(more) <then_branch = a () => (seq(float[2]) u) { u = SequenceInsert(s, x) },
                    else_branch = c () => (seq(float[2]) v) { v = Identity(first) }>
      y = ConcatFromSequence<axis = 1, new_axis = 1>(t)
    }""")
    cases = ((0, True), (3, False), (3000, True))
    check(model, *({"trips": np.array(n), "more": np.array(b), "x": floats(2)} for n, b in cases))
