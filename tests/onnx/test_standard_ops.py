"""What the node tests leave out: older opsets, dynamic sizes and rare attributes."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from small_models import Fed, case, f32, floats, i32, i64, integers, one_node, positive

X = floats(2, 3, 4)
IMAGE = floats(2, 4, 7, 9)
ANY_IMAGE = Fed(IMAGE, dynamic=(0, 2, 3))
ANY_X = Fed(X, dynamic=(0, 1, 2))
END = np.iinfo(np.int64).max

OLDER_OPSETS = [
    case("clip", "Clip", X, min=-0.5, max=0.25, opset=7),
    case("softmax flattens", "Softmax", X, opset=11),
    case("log softmax flattens", "LogSoftmax", X, axis=0, opset=7),
    case("hardmax flattens", "Hardmax", X, opset=11),
    case("slice", "Slice", X, starts=[1, -3], ends=[9, -1], axes=[1, 2], opset=9),
    case("pad", "Pad", X, pads=[0, 1, -1, 0, 0, 2], value=1.5, opset=10),
    case("split", "Split", X, split=[1, 3], axis=-1, outputs=2, opset=11),
    case("squeeze", "Squeeze", floats(1, 3, 1), axes=[-1], opset=11),
    case("unsqueeze", "Unsqueeze", X, axes=[4, 0], opset=7),
    case("reduce", "ReduceMean", X, axes=[0, 2], keepdims=0, opset=13),
    case("reduce everything", "ReduceSum", X, opset=11),
    case("top k", "TopK", X, k=2, outputs=2, opset=9),
    case("upsample", "Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5], opset=7),
    case("upsample linear", "Upsample", IMAGE, f32(1, 1, 2, 3), mode="linear", opset=9),
    case("resize shrinks", "Resize", IMAGE, f32(1, 1, 0.6, 1.7), opset=10),
    case("resize shrinks at run time", "Resize", IMAGE, Fed(f32(1, 1, 0.6, 1.7)), opset=10),
    case(
        "resize for tensorflow",
        "Resize",
        IMAGE,
        f32(),
        f32(1, 1, 1.5, 2),
        coordinate_transformation_mode="tf_half_pixel_for_nn",
        nearest_mode="floor",
        opset=11,
    ),
    case(
        "batch norm of each pixel",
        "BatchNormalization",
        X,
        *(positive(3, 4, seed=n) for n in range(4)),
        spatial=0,
        opset=7,
    ),
    case("dropout", "Dropout", X, ratio=0.3, opset=7),
    case("grid sample", "GridSample", IMAGE, floats(2, 3, 5, 2), mode="bicubic", opset=16),
    case(
        "roi align",
        "RoiAlign",
        IMAGE,
        f32([1, 1, 6.5, 5], [-3, 2, 4, 12]),
        i64(1, 0),
        output_height=2,
        output_width=3,
        opset=10,
    ),
    case("dft", "DFT", floats(2, 6, 5, 1), onesided=1, opset=17),
    case("hamming window", "HammingWindow", np.int64(9), opset=17),
]

DYNAMIC_SIZES = [
    case(
        "conv",
        "Conv",
        ANY_IMAGE,
        floats(6, 2, 3, 2),
        floats(6),
        group=2,
        strides=[2, 3],
        auto_pad="SAME_LOWER",
    ),
    case(
        "conv transposed",
        "ConvTranspose",
        ANY_IMAGE,
        floats(4, 3, 3, 2),
        floats(6),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 2, 1],
        output_padding=[1, 2],
        dilations=[2, 1],
    ),
    case(
        "conv transposed same",
        "ConvTranspose",
        ANY_IMAGE,
        floats(4, 3, 3, 4),
        strides=[2, 3],
        auto_pad="SAME_LOWER",
    ),
    case(
        "average pool",
        "AveragePool",
        ANY_IMAGE,
        kernel_shape=[3, 2],
        strides=[3, 2],
        pads=[1, 0, 1, 0],
        ceil_mode=1,
        count_include_pad=1,
    ),
    case(
        "max pool",
        "MaxPool",
        ANY_IMAGE,
        kernel_shape=[2, 3],
        strides=[2, 2],
        pads=[1, 1, 0, 1],
        ceil_mode=1,
        outputs=2,
    ),
    case("global pool", "GlobalAveragePool", ANY_IMAGE),
    case(
        "resize nearest",
        "Resize",
        ANY_IMAGE,
        None,
        f32(1, 1, 2, 3),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    case("resize linear", "Resize", ANY_IMAGE, None, f32(1, 1, 1.7, 0.5), mode="linear"),
    case(
        "resize antialias",
        "Resize",
        ANY_IMAGE,
        None,
        None,
        i64(3, 4),
        axes=[2, 3],
        mode="cubic",
        antialias=1,
        exclude_outside=1,
    ),
    case("reshape", "Reshape", ANY_X, i64(0, -1, 2)),
    case("reshape at run time", "Reshape", ANY_X, Fed(i64(0, -1, 2))),
    case("slice backwards", "Slice", ANY_X, i64(-1, -9), i64(-END, -END), i64(2, 1), i64(-2, -1)),
    case(
        "slice at run time",
        "Slice",
        ANY_X,
        *map(Fed, [i64(END, 1), i64(-END, END), i64(-1, 1), i64(-3, 1)]),
    ),
    case("reduce at run time", "ReduceMean", ANY_X, Fed(i64(-1, 0)), keepdims=0),
    case("pad at run time", "Pad", ANY_X, Fed(i64(2, 1)), None, Fed(i64(-2)), mode="reflect"),
    case("cumsum at run time", "CumSum", ANY_X, Fed(np.int64(-2)), reverse=1),
    case("uneven split", "Split", ANY_X, axis=1, num_outputs=2, outputs=2),
    case("expand", "Expand", Fed(floats(3, 1), dynamic=(0, 1)), Fed(i64(2, 1, 5))),
    case("layer norm", "LayerNormalization", ANY_X, floats(4), floats(4, seed=1), outputs=3),
    case("unique", "Unique", Fed(i64(3, 1, 3, 7, 1, 0), dynamic=(0,)), sorted=0, outputs=4),
    case("unique of nothing", "Unique", Fed(f32(), dynamic=(0,)), outputs=4),
    case("no nonzeros", "NonZero", Fed(X * 0, dynamic=(1,))),
]

SEQUENCES = Fed(floats(5, 3, 4), dynamic=(0, 1))
LENGTHS = Fed(i32(5, 2, 3), dynamic=(0,))


def layer(gates, directions=2):
    return (
        floats(directions, gates * 6, 4),
        floats(directions, gates * 6, 6) / 3,
        floats(directions, gates * 12),
    )


RARE_ATTRIBUTES = [
    case(
        "lstm",
        "LSTM",
        SEQUENCES,
        *layer(4),
        LENGTHS,
        floats(2, 3, 6),
        floats(2, 3, 6, seed=1),
        floats(2, 18),
        direction="bidirectional",
        hidden_size=6,
        outputs=3,
    ),
    case(
        "lstm coupled",
        "LSTM",
        SEQUENCES,
        *layer(4, 1),
        input_forget=1,
        clip=0.8,
        hidden_size=6,
        outputs=3,
    ),
    case(
        "gru",
        "GRU",
        SEQUENCES,
        *layer(3),
        LENGTHS,
        direction="bidirectional",
        linear_before_reset=1,
        hidden_size=6,
        outputs=2,
    ),
    case(
        "gru activations",
        "GRU",
        SEQUENCES,
        *layer(3, 1),
        activations=["HardSigmoid", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
        hidden_size=6,
    ),
    case(
        "rnn",
        "RNN",
        SEQUENCES,
        *layer(1, 1),
        LENGTHS,
        direction="reverse",
        activations=["Relu"],
        hidden_size=6,
        outputs=2,
    ),
    case(
        "max roi pool",
        "MaxRoiPool",
        IMAGE,
        f32([1, 2, 2, 13, 10], [0, -6, 4, 8, 24]),
        pooled_shape=[2, 3],
        spatial_scale=0.5,
    ),
    case(
        "suppression",
        "NonMaxSuppression",
        Fed(floats(2, 40, 4), dynamic=(1,)),
        Fed(floats(2, 3, 40), dynamic=(2,)),
        i64(9),
        f32(0.2),
        f32(-0.5),
    ),
    case("determinant", "Det", floats(2, 3, 5, 5)),
    case("complex stft", "STFT", floats(2, 50, 2), np.int64(7), None, np.int64(8), onesided=0),
    case("stft", "STFT", floats(2, 50, 1), np.int64(7), floats(16)),
    case(
        "integer matmul by column",
        "MatMulInteger",
        integers(np.uint8, 2, 3, 5),
        integers(np.uint8, 5, 4),
        np.uint8(9),
        integers(np.uint8, 4),
    ),
    case(
        "quantized conv by feature",
        "QLinearConv",
        integers(np.uint8, 1, 4, 5, 5),
        np.float32(0.02),
        np.uint8(100),
        integers(np.int8, 6, 2, 3, 3) // 2,
        positive(6) / 100,
        np.zeros(6, np.int8),
        np.float32(0.1),
        np.uint8(120),
        i32(1, -200, 3000, 4, 5, 6),
        group=2,
        pads=[1, 1, 1, 1],
    ),
]


@pytest.mark.parametrize("model", OLDER_OPSETS)
def test_older_opsets_match_onnx_runtime(check, model):
    check(*model)


@pytest.mark.parametrize("model", DYNAMIC_SIZES)
def test_dynamic_sizes_match_onnx_runtime(check, model):
    check(*model)


@pytest.mark.parametrize("model", RARE_ATTRIBUTES)
def test_rare_attributes_match_onnx_runtime(check, model):
    check(*model)


def test_group_normalization_scales_groups_before_opset_21(check):
    scale, bias = floats(2), floats(2, seed=1)
    groups = IMAGE.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    expected = (normal * scale[:, None] + bias[:, None]).reshape(IMAGE.shape)
    check(
        *one_node("GroupNormalization", IMAGE, scale, bias, num_groups=2, opset=18),
        expected=[expected],
    )


# The elements and the bytes of a block.
GGUF_FORMATS = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
}


@pytest.mark.parametrize("name", GGUF_FORMATS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_gguf_blocks_match_the_onnx_evaluator(check, name):
    elements, size = GGUF_FORMATS[name]
    model, data = one_node(
        "DequantizePacked",
        integers(np.uint8, 3 * size),
        format=f"gguf:{name}",
        shape=[3, elements],
        opset=29,
    )
    check(model, data, expected=ReferenceEvaluator(model).run(None, {"in0": data}))


@pytest.mark.parametrize("features", [3, 16])
@pytest.mark.parametrize(
    ("size", "stride", "pads", "extra"),
    [
        (4, 2, (1, 1), 0),
        (4, 2, (1, 0), 1),
        (8, 4, (2, 7), 0),
        (2, 2, (1, 0), 1),
        (6, 2, (3, 2), 0),
        (3, 2, (1, 1), 1),
        (3, 2, (0, 2), 0),
        (5, 3, (4, 0), 2),
    ],
)
def test_a_transposed_convolution_crops_its_phases(check, features, size, stride, pads, extra):
    options = {"strides": [stride] * 2, "output_padding": [extra] * 2}
    weights = floats(4, features, size, size)
    for image in (IMAGE, ANY_IMAGE):
        check(*one_node("ConvTranspose", image, weights, pads=[*pads, *pads[::-1]], **options))


@pytest.mark.parametrize("count", [1, 2, 3, 8, 37, 300])
@pytest.mark.parametrize("most", [0, 5, 1000])
def test_suppression_ranks_equal_scores_by_their_place(check, count, most):
    scores = np.round(floats(2, 3, count) * 3)
    scores[0, 1] = np.where(np.arange(count) % 2, 0.0, -0.0)
    scores[1, 0] = -9
    scores[1, 1, ::3], scores[1, 2, ::2] = np.inf, np.nan
    for dynamic in (False, True):
        inputs = Fed(floats(2, count, 4), (1,) * dynamic), Fed(scores, (2,) * dynamic)
        check(*one_node("NonMaxSuppression", *inputs, i64(most), f32(0.3), f32(-2.5)))


def test_suppression_of_many_classes_and_boxes(check):
    inputs = floats(2, 1100, 4), floats(2, 19, 1100)
    check(*one_node("NonMaxSuppression", *inputs, i64(12), f32(0.4)))
