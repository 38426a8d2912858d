"""The PyTorch networks of the `wide` suite, at their published sizes and with seeded weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from networks import Network, wrap
from torch import Tensor, nn
from torch.nn import functional


class Calling(nn.Module):
    """A module whose one result comes from a function of it and the inputs."""

    def __init__(self, module: nn.Module, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.module, self.function = module, function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(self.module, *inputs)


def calibrated(module: nn.Module, *shape: int) -> Network:
    """With the initial statistics of batch norms, activations would fade to zero or explode."""
    norms = [each for each in module.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)]
    module.eval()
    for norm in norms:
        norm.train().momentum = 1.0
        nn.init.uniform_(norm.weight, 0.5, 1.5)
        nn.init.normal_(norm.bias, 0.0, 0.3)
    if norms:
        with torch.no_grad():
            module(torch.randn(4, *shape))
    return Network(module.eval(), {"x": torch.randn(1, *shape)})


def vision(
    name: str, *shape: int, pick: Callable[..., Tensor] | None = None, **options: Any
) -> Network:
    import torchvision

    model = torchvision.models.get_model(name, **options)
    return calibrated(Calling(model, pick) if pick else model, *(shape or (3, 224, 224)))


def from_timm(name: str, side: int = 224) -> Network:
    import timm

    model = timm.create_model(name)
    # Some start with a classifier of zeros, which would hide any error before it.
    if not model.get_classifier().weight.any():
        model.get_classifier().reset_parameters()
    return calibrated(model, 3, side, side)


def segmenter(name: str, side: int) -> Network:
    return vision(name, 3, side, side, pick=lambda m, x: m(x)["out"], weights_backbone=None)


def detector(name: str, side: int) -> Network:
    """Up to the scores and boxes of every anchor."""

    def heads(model: Any, x: Tensor) -> Tensor:
        return torch.cat(list(model.head(list(model.backbone(x).values())).values()), -1)

    return vision(name, 3, side, side, pick=heads, weights_backbone=None)


def transformer(kind: str, inputs: dict[str, Tensor], **sizes: Any) -> Network:
    from transformers import AutoConfig, AutoModel

    return wrap(AutoModel.from_config(AutoConfig.for_model(kind, **sizes)), inputs)


def tokens(length: int) -> dict[str, Tensor]:
    return {"input_ids": torch.randint(1000, 30000, (1, length))}


def blocks(width: int, layers: int, heads: int, inner: int) -> dict[str, int]:
    names = "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size"
    return dict(zip(names, (width, layers, heads, inner), strict=True))


def whisper() -> Network:
    from transformers import WhisperConfig, WhisperModel

    return wrap(WhisperModel(WhisperConfig()).encoder, {"input_features": torch.randn(1, 80, 3000)})


def hifigan() -> Network:
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    config = SpeechT5HifiGanConfig(initializer_range=0.03)
    return Network(SpeechT5HifiGan(config).eval(), {"x": torch.randn(1, 100, 80)})


def segformer() -> Network:
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    model = SegformerForSemanticSegmentation(SegformerConfig(num_labels=150))
    return wrap(model, {"pixel_values": torch.randn(1, 3, 512, 512)})


def diffusion() -> Network:
    """The U-Net of DDPM for CIFAR-10."""
    from diffusers import UNet2DModel

    model = UNet2DModel(
        block_out_channels=(128, 256, 256, 256),
        down_block_types=("DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
        attention_head_dim=None,
    )
    inputs = {"x": torch.randn(1, 3, 32, 32), "step": torch.tensor([37.0])}
    return Network(Calling(model, lambda m, x, step: m(x, step).sample).eval(), inputs)


def unet() -> Network:
    widths = [32, 64, 128, 256]

    def twice(given: int, made: int) -> nn.Module:
        first, second = nn.Conv2d(given, made, 3, padding=1), nn.Conv2d(made, made, 3, padding=1)
        return nn.Sequential(
            first, nn.BatchNorm2d(made), nn.ReLU(), second, nn.BatchNorm2d(made), nn.ReLU()
        )

    def run(parts: Any, x: Tensor) -> Tensor:
        skipped: list[Tensor] = []
        for down in parts[0]:
            skipped.append(x := down(functional.max_pool2d(x, 2) if skipped else x))
        for up, merge, skip in zip(parts[1], parts[2], skipped[-2::-1], strict=True):
            x = merge(torch.cat([up(x), skip], 1))
        return parts[3](x)

    parts = [
        nn.ModuleList(map(twice, [3, *widths], widths)),
        nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[-2::-1]),
        nn.ModuleList(twice(2 * n, n) for n in widths[-2::-1]),
        nn.Conv2d(widths[0], 2, 1),
    ]
    return calibrated(Calling(nn.ModuleList(parts), run), 3, 256, 256)


def super_resolution() -> Network:
    """ESPCN, at three times the size."""
    layers = [nn.Conv2d(1, 64, 5, padding=2), nn.Tanh(), nn.Conv2d(64, 32, 3, padding=1), nn.Tanh()]
    model = nn.Sequential(*layers, nn.Conv2d(32, 9, 3, padding=1), nn.PixelShuffle(3))
    return calibrated(model, 1, 224, 224)


def style_transfer() -> Network:
    """Johnson's network, with reflected borders and instance norms."""

    def layer(given: int, made: int, size: int, stride: int = 1) -> nn.Module:
        conv = nn.Conv2d(given, made, size, stride, size // 2, padding_mode="reflect")
        return nn.Sequential(conv, nn.InstanceNorm2d(made, affine=True), nn.ReLU())

    def residual() -> nn.Module:
        return Calling(nn.Sequential(layer(128, 128, 3), layer(128, 128, 3)), lambda m, x: x + m(x))

    down = [layer(3, 32, 9), layer(32, 64, 3, 2), layer(64, 128, 3, 2)]
    up = [
        nn.Upsample(scale_factor=2),
        layer(128, 64, 3),
        nn.Upsample(scale_factor=2),
        layer(64, 32, 3),
    ]
    last = nn.Conv2d(32, 3, 9, padding=4, padding_mode="reflect")
    return calibrated(nn.Sequential(*down, *(residual() for _ in range(5)), *up, last), 3, 224, 224)


def recurrent(layer: nn.Module, *shape: int) -> Network:
    return Network(Calling(layer, lambda m, x: m(x)[0]).eval(), {"x": torch.randn(*shape)})


def graph_network(attends: bool) -> Network:
    """Two layers of a GCN or a GAT, on a graph of PubMed's size."""
    nodes, edges = 19717, 88648

    def run(layers: Any, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        def summed(messages: Tensor) -> Tensor:
            total = messages.new_zeros(nodes, messages.shape[1])
            return total.scatter_add(0, target[:, None].expand_as(messages), messages)

        for project, score in layers:
            x = project(x)
            ends = score(x)
            weights = torch.ones(edges, 1)
            if attends:
                weights = functional.leaky_relu(ends[source, :1] + ends[target, 1:]).exp()
            x = functional.elu(x + summed(x[source] * weights) / (summed(weights) + 1))
        return x

    layers = nn.ModuleList(nn.ModuleList([nn.Linear(n, 64), nn.Linear(64, 2)]) for n in (500, 64))
    source, target = torch.randint(nodes, (2, edges))
    inputs = {"x": torch.randn(nodes, 500), "source": source.clone(), "target": target.clone()}
    return Network(Calling(layers, run).eval(), inputs)


BY_FILE: dict[str, Callable[[], Network]] = {
    "densenet": partial(vision, "densenet121"),
    "inception": partial(vision, "inception_v3", 3, 299, 299, aux_logits=False, init_weights=False),
    "squeezenet": partial(vision, "squeezenet1_1"),
    "shufflenet": partial(vision, "shufflenet_v2_x1_0"),
    "resnext": partial(vision, "resnext50_32x4d"),
    "regnet": partial(vision, "regnet_y_800mf"),
    "mobilenetv3": partial(vision, "mobilenet_v3_large"),
    "swin": partial(from_timm, "swin_tiny_patch4_window7_224"),
    "mixer": partial(from_timm, "mixer_s16_224"),
    "mobilevit": partial(from_timm, "mobilevit_s", 256),
    "inceptionnext": partial(from_timm, "inception_next_tiny"),
    "poolformer": partial(from_timm, "poolformer_s12"),
    "ssdlite": partial(detector, "ssdlite320_mobilenet_v3_large", 320),
    "fcos": partial(detector, "fcos_resnet50_fpn", 320),
    "yolos": lambda: transformer(
        "yolos",
        {"pixel_values": torch.randn(1, 3, 512, 512)},
        image_size=(512, 512),
        **blocks(192, 12, 3, 768),
    ),
    "deeplab": partial(segmenter, "deeplabv3_mobilenet_v3_large", 520),
    "unet": unet,
    "segformer": segformer,
    "espcn": super_resolution,
    "style": style_transfer,
    "fcn": partial(segmenter, "fcn_resnet50", 224),
    "r3d": partial(vision, "r3d_18", 3, 8, 112, 112),
    "whisper": whisper,
    "r2plus1d": partial(vision, "r2plus1d_18", 3, 8, 112, 112),
    "hifigan": hifigan,
    "pythia": lambda: transformer(
        "gpt_neox", tokens(2048), use_cache=False, **blocks(512, 6, 8, 2048)
    ),
    "wav2vec2": lambda: transformer("wav2vec2", {"input_values": torch.randn(1, 32000)}),
    "mobilebert": lambda: transformer("mobilebert", tokens(128)),
    "lstm": lambda: recurrent(nn.LSTM(650, 650, 2), 35, 20, 650),
    "albert": lambda: transformer("albert", tokens(128), **blocks(768, 12, 12, 3072)),
    "gcn": partial(graph_network, False),
    "diffusion": diffusion,
    "gru": lambda: recurrent(nn.GRU(128, 256, 2, bidirectional=True), 200, 1, 128),
    "llama": lambda: transformer(
        "llama", tokens(512), use_cache=False, num_key_value_heads=3, **blocks(576, 30, 9, 1536)
    ),
    "ghostnet": partial(from_timm, "ghostnet_100"),
    "gat": partial(graph_network, True),
}
