"""How training photos are varied. `transforms.augment` does it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Augmentation:
    """The defaults are the ViTRelNet paper's."""

    flip: float = 0.5  # chance of a horizontal flip
    rotation: float = 20.0  # degrees either way; corners are filled with black
    colour: float = 0.2  # brightness, contrast and saturation factors lie within 1 ± this
    hue: float = 0.1  # turns of the colour wheel either way
    zoom: float = 0.0  # crop away up to this share of each side's length
    spoil: float = 0.0  # the chance of bad light, and again of bad focus
