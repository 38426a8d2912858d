"""The ops of the com.microsoft domain match ONNX Runtime, which defines them."""

import numpy as np
import pytest
from small_models import Fed, case, f32, floats, i32, i64, integers, one_node, positive

X = Fed(floats(2, 5, 32), dynamic=(0, 1))
VECTORS = [floats(32, seed=n) for n in range(3)]
MASK = i32([1, 1, 1, 1, 1], [1, 1, 0, 0, 0])
COSINES, SINES = np.cos(floats(16, 8)), np.sin(floats(16, 8))

FUSED = [
    case("gelu", ".Gelu", X),
    case("bias gelu", ".BiasGelu", X, VECTORS[0]),
    case("fast gelu", ".FastGelu", X, VECTORS[0]),
    case("quick gelu", ".QuickGelu", X),
    case(
        "skip norm",
        ".SkipLayerNormalization",
        X,
        floats(2, 5, 32, seed=1),
        *VECTORS,
        outputs=["y", "", "", "sum"],
    ),
    case(
        "skip rms norm",
        ".SkipSimplifiedLayerNormalization",
        X,
        floats(1, 5, 32),
        *VECTORS[:2],
        epsilon=0.1,
        outputs=["y", "", "", "sum"],
    ),
    case("rms norm", "SimplifiedLayerNormalization", X, VECTORS[0], epsilon=0.1),
    case(
        "embeddings",
        ".EmbedLayerNormalization",
        MASK * 6,
        MASK,
        floats(7, 32),
        floats(9, 32),
        floats(2, 32),
        *VECTORS[:2],
        MASK,
        outputs=3,
    ),
    case(
        "matmul",
        ".FusedMatMul",
        floats(4, 2, 3),
        floats(2, 5, 4),
        transA=1,
        transB=1,
        transBatchA=1,
        alpha=0.5,
    ),
    case(
        "gemm",
        ".FusedGemm",
        floats(3, 4),
        floats(4, 5),
        floats(5),
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    case(
        "conv",
        ".FusedConv",
        floats(1, 2, 4, 4),
        floats(3, 2, 3, 3),
        floats(3),
        floats(1, 3, 2, 2),
        activation="Clip",
        activation_params=[-1.0, 2.0],
    ),
]

PROJECTION = floats(32, 96) / 6, floats(96)
KEYS, VALUES = floats(2, 5, 32, seed=1), floats(2, 5, 32, seed=2)
PAST = [floats(2, 2, 3, 16, seed=n) for n in range(2)]
GROUPED = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}

ATTENTION = [
    case("padded", ".Attention", X, *PROJECTION, MASK, num_heads=4),
    case(
        "ends",
        ".Attention",
        X,
        *PROJECTION,
        i32(5, 2),
        None,
        floats(1, 4, 5, 5),
        num_heads=4,
        scale=0.2,
    ),
    case(
        "ends and starts",
        ".Attention",
        X,
        *PROJECTION,
        i32(5, 4, 1, 0),
        num_heads=4,
        qkv_hidden_sizes=[24, 24, 48],
    ),
    case(
        "past",
        ".Attention",
        X,
        *PROJECTION,
        None,
        np.stack(PAST),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    case(
        "quantized",
        ".QAttention",
        integers(np.uint8, 2, 5, 32),
        integers(np.uint8, 32, 96),
        PROJECTION[1],
        np.float32(0.01),
        positive(96) / 500,
        MASK,
        np.uint8(120),
        integers(np.uint8, 96) // 8 + 110,
        num_heads=4,
    ),
    case(
        "multi-head",
        ".MultiHeadAttention",
        X,
        KEYS,
        VALUES,
        PROJECTION[1],
        MASK,
        floats(2, 1, 5, 5),
        num_heads=4,
    ),
    case(
        "multi-head past",
        ".MultiHeadAttention",
        X,
        KEYS,
        VALUES,
        None,
        None,
        None,
        *PAST,
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    case("multi-head cached", ".MultiHeadAttention", X, *PAST, PROJECTION[1], num_heads=2),
    case("rotary", ".RotaryEmbedding", X, i64(3), COSINES, SINES),
    case(
        "rotary in part",
        ".RotaryEmbedding",
        floats(2, 3, 5, 24),
        MASK.astype(np.int64) * 7,
        COSINES,
        SINES,
        rotary_embedding_dim=16,
        num_heads=3,
        interleaved=1,
    ),
    case(
        "grouped prompt",
        ".GroupQueryAttention",
        floats(2, 5, 64),
        KEYS,
        VALUES,
        None,
        None,
        i32(4, 4),
        np.int32(5),
        COSINES,
        SINES,
        do_rotary=1,
        **GROUPED,
    ),
    case(
        "grouped step",
        ".GroupQueryAttention",
        floats(2, 1, 128),
        None,
        None,
        *(Fed(x, dynamic=(2,)) for x in PAST),
        Fed(i32(3, 3)),
        Fed(np.int32(4)),
        COSINES,
        SINES,
        do_rotary=1,
        rotary_interleaved=1,
        softcap=2.0,
        **GROUPED,
    ),
    case(
        "grouped window",
        ".GroupQueryAttention",
        floats(1, 5, 128),
        None,
        None,
        *(x[:1] for x in PAST),
        i32(7),
        np.int32(8),
        local_window_size=3,
        **GROUPED,
    ),
    case(
        "grouped sinks",
        ".GroupQueryAttention",
        floats(2, 5, 64),
        KEYS,
        VALUES,
        None,
        None,
        i32(4, 4),
        np.int32(5),
        None,
        None,
        None,
        floats(2, 1, 5, 5),
        floats(4),
        **GROUPED,
    ),
]


def quantized(*shape, seed=0):
    return (
        integers(np.uint8, *shape, seed=seed),
        np.float32(0.031 + seed / 100),
        np.uint8(120 + seed),
    )


RESULT = np.float32(0.0437), np.uint8(100)
BLOCKS = {"K": 40, "N": 6, "block_size": 16}

QUANTIZED = [
    case("add", ".QLinearAdd", *quantized(4, 5), *quantized(5, seed=1), *RESULT),
    case("mul", ".QLinearMul", *quantized(4, 5), *quantized(4, 5, seed=1), *RESULT),
    case("sigmoid", ".QLinearSigmoid", *quantized(4, 5), np.float32(1 / 256), np.uint8(0)),
    case("leaky relu", ".QLinearLeakyRelu", *quantized(4, 5), *RESULT, alpha=0.3),
    case(
        "pool",
        ".QLinearAveragePool",
        *quantized(1, 5, 5, 3),
        *RESULT,
        kernel_shape=[3, 3],
        channels_last=1,
    ),
    case(
        "global pool", ".QLinearGlobalAveragePool", *quantized(2, 3, 4, 4), *RESULT, channels_last=0
    ),
    case("concat", ".QLinearConcat", *RESULT, *quantized(2, 3), *quantized(2, 4, seed=1), axis=1),
    case("where", ".QLinearWhere", MASK > 0, *quantized(2, 5), *quantized(2, 5, seed=1), *RESULT),
    case(
        "gemm",
        ".QGemm",
        *quantized(3, 4),
        *quantized(5, 4, seed=1),
        i32(1, 20, 300, 4000, -50),
        np.float32(0.37),
        np.uint8(100),
        transB=1,
    ),
    case(
        "gemm to float", ".QGemm", *quantized(4, 3), *quantized(4, 5, seed=1), transA=1, alpha=0.5
    ),
    case("dynamic matmul", ".DynamicQuantizeMatMul", X, *quantized(32, 6), floats(6)),
    case(
        "dynamic matmul of long rows", ".DynamicQuantizeMatMul", floats(3, 300), *quantized(300, 6)
    ),
    case(
        "matmul to float",
        ".MatMulIntegerToFloat",
        integers(np.uint8, 2, 3, 4),
        integers(np.uint8, 4, 5),
        f32(0.1),
        positive(5),
        np.uint8(3),
        integers(np.uint8, 5),
        floats(5),
    ),
    case(
        "4 bits",
        ".MatMulNBits",
        floats(2, 3, 40),
        integers(np.uint8, 6, 3, 8),
        positive(6, 3) / 8,
        bits=4,
        **BLOCKS,
    ),
    case(
        "4 bits and zero points",
        ".MatMulNBits",
        floats(3, 40),
        integers(np.uint8, 6, 3, 8),
        positive(18) / 8,
        integers(np.uint8, 12),
        None,
        floats(6),
        bits=4,
        **BLOCKS,
    ),
    case(
        "8 bits",
        ".MatMulNBits",
        floats(3, 40),
        integers(np.uint8, 6, 3, 16),
        positive(6, 3) / 128,
        integers(np.uint8, 6, 3),
        bits=8,
        **BLOCKS,
    ),
    case(
        "2 bits",
        ".MatMulNBits",
        floats(3, 40),
        integers(np.uint8, 6, 3, 4),
        positive(6, 3),
        bits=2,
        **BLOCKS,
    ),
    case(
        "gather",
        ".GatherBlockQuantized",
        integers(np.uint8, 7, 24),
        Fed(i64([6, 0], [-2, 3])),
        positive(7, 3),
        integers(np.uint8, 7, 2),
        block_size=16,
    ),
]


@pytest.mark.parametrize("model", FUSED)
def test_fused_ops(check, model):
    check(*model)


@pytest.mark.parametrize("model", ATTENTION)
def test_attention(check, model):
    check(*model)


@pytest.mark.parametrize("model", QUANTIZED)
def test_quantized_ops(check, model):
    check(*model)


def test_quantized_softmax(check):
    model, x = one_node(
        ".QLinearSoftmax", *quantized(4, 5), np.float32(1 / 256), np.uint8(0), axis=-1
    )
    model.graph.node[0].attribute.add(name="opset", i=13, type="INT")
    check(model, x)


def test_quantized_lstm_is_the_lstm_of_its_dequantized_weights(check, run):
    x, scale, zero = floats(5, 3, 4), f32(0.01), np.uint8([128])
    weights = [integers(np.uint8, 1, size, 24) for size in (4, 6)]
    real = [(w.swapaxes(1, 2) - np.float32(128)) * scale for w in weights]
    plain, _ = one_node("LSTM", x, *real, hidden_size=6)
    check(plain, x)
    rest = [None] * 5 + [scale, zero] * 2
    check(
        *one_node(".DynamicQuantizeLSTM", x, *weights, *rest, hidden_size=6),
        expected=run(plain, [x]),
    )


def test_group_norm(check, run):
    x, scale, bias = floats(2, 6, 3, 4), floats(6), floats(6, seed=1)
    (y,) = run(one_node("GroupNormalization", x, scale, bias, num_groups=2)[0], [x])
    model = one_node(".GroupNorm", np.moveaxis(x, 1, 3).copy(), scale, bias, groups=2, activation=1)
    check(*model, expected=[np.moveaxis(y / (1 + np.exp(-y)), 1, 3)])


def test_bias_add_and_split_gelu(check, run):
    x, bias = X.value, VECTORS[0]
    check(*one_node(".BiasAdd", x, bias, KEYS), expected=[x + bias + KEYS])
    value, gate = np.split(x + bias, 2, axis=-1)
    (activated,) = run(one_node("Gelu", gate)[0], [gate])
    check(*one_node(".BiasSplitGelu", x, bias), expected=[value * activated])
