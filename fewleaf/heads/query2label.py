"""Query2Label (Liu et al., 2021): each class has a learned query that looks for its own evidence in a feature map."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from fewleaf.attention import attend
from fewleaf.heads.supervised import ClassScores

WIDTH, LAYERS, HEADS = 256, 6, 4


class FewQueryAttention(nn.MultiheadAttention):
    """torch's weights and result. On the pyramid's finest level, keys and values would be most of the work."""

    def forward(self, queries: Tensor, memory: Tensor, *_: object, **__: object) -> tuple[Tensor, None]:  # type: ignore[override]
        weights, dropout = (self.in_proj_weight, self.in_proj_bias), self.dropout * self.training
        return self.out_proj(attend(queries, memory, *weights, self.num_heads, dropout)), None


def _decoder_layer() -> nn.Module:
    layer = nn.TransformerDecoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True, norm_first=True)
    layer.multihead_attn = FewQueryAttention(WIDTH, HEADS, layer.dropout.p)
    return layer


class Query2Label(nn.Module):
    """QST's head: the last feature map, through a 1×1 convolution, into a transformer decoder."""

    uses_maps = True

    def __init__(self, widths: list[int], classes: int, scale: float | None) -> None:
        super().__init__()
        self.neck = self.make_neck(widths)
        self.queries, self.norm = nn.Parameter(torch.randn(classes, WIDTH)), nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(_decoder_layer() for _ in range(LAYERS))
        self.scores = ClassScores(WIDTH, classes, scale)

    def make_neck(self, widths: list[int]) -> nn.Module:
        return nn.Conv2d(widths[-1], WIDTH, 1)

    def levels(self, maps: list[Tensor]) -> list[Tensor]:
        return [self.neck(maps[-1])]

    def forward(self, maps: list[Tensor]) -> Tensor:
        return torch.stack([self._decode(level) for level in self.levels(maps)]).mean(0)

    def _decode(self, level: Tensor) -> Tensor:
        memory, queries = level.flatten(2).mT.contiguous(), self.queries.expand(level.shape[0], -1, -1)
        for layer in self.layers:
            queries = layer(queries, memory)
        return self.scores(self.norm(queries))


class PyramidQuery2Label(Query2Label):
    """QPST's head: every level of a feature pyramid goes through one decoder, and the logits are averaged."""

    def make_neck(self, widths: list[int]) -> nn.Module:
        from torchvision.ops import FeaturePyramidNetwork

        return FeaturePyramidNetwork(widths, WIDTH)

    def levels(self, maps: list[Tensor]) -> list[Tensor]:
        return list(self.neck(OrderedDict((str(at), stage) for at, stage in enumerate(maps))).values())
