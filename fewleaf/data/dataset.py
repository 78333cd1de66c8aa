"""A collection as a torch `Dataset`."""

import torch
from torch import Tensor
from torch.utils.data import Dataset

from fewleaf.data.collection import Collection
from fewleaf.data.framing import read_square


class PhotoDataset(Dataset[tuple[Tensor, int]]):
    """Item i is photo i as (3, size, size) in 0..1, and its index into `collection.classes`."""

    def __init__(self, collection: Collection, size: int = 224) -> None:
        self.collection, self.size = collection, size

    def __len__(self) -> int:
        return len(self.collection)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        pixels = torch.tensor(read_square(self.collection.photos[index].path, self.size))
        return pixels.permute(2, 0, 1) / 255, int(self.collection.labels[index])
