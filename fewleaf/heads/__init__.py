"""Heads by name."""

from collections.abc import Callable

from torch import nn

from fewleaf.heads.base import FewShotHead, Support
from fewleaf.registry import Registry

__all__ = ["HEADS", "SUPERVISED_HEADS", "FewShotHead", "Support"]

HEADS: Registry[Callable[[int], FewShotHead]] = Registry(
    "head",
    {
        "relation": "fewleaf.heads.relation:RelationHead",
        "prototype": "fewleaf.heads.prototype:PrototypeHead",
        "cosine": "fewleaf.heads.cosine:CosineHead",
        "ridge": "fewleaf.heads.ridge:RidgeHead",
        "matching": "fewleaf.heads.matching:MatchingHead",
        "logistic": "fewleaf.heads.logistic:LogisticHead",
        "anil": "fewleaf.heads.anil:AnilHead",
        "feat": "fewleaf.heads.feat:FeatHead",
        "tim": "fewleaf.heads.tim:TimHead",
        "laplacian": "fewleaf.heads.laplacian:LaplacianHead",
    },
)
SUPERVISED_HEADS: Registry[type[nn.Module]] = Registry(
    "supervised head",
    {
        "linear": "fewleaf.heads.supervised:LinearHead",
        "mlp": "fewleaf.heads.supervised:MlpHead",
        "probe": "fewleaf.heads.supervised:ProbeHead",
        "query2label": "fewleaf.heads.query2label:Query2Label",
        "pyramid": "fewleaf.heads.query2label:PyramidQuery2Label",
    },
)
