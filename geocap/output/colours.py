"""One colour for each noun, the same in QGIS, previews, rasters and explanations."""

import colorsys
import zlib

Colour = tuple[int, int, int]

# Ground cover looks as it does on a map. Small objects are loud, so that they show against it.
_NATURAL: dict[str, Colour] = {
    "airplane": (255, 64, 192),
    "bare ground": (166, 124, 82),
    "boat": (255, 140, 26),
    "bridge": (120, 72, 120),
    "building": (208, 72, 56),
    "car": (255, 226, 31),
    "dock": (110, 70, 40),
    "farmland": (214, 200, 92),
    "grass": (150, 208, 104),
    "parking lot": (144, 140, 176),
    "pavement": (196, 196, 196),
    "railway": (48, 40, 56),
    "road": (92, 92, 98),
    "runway": (128, 146, 156),
    "sand": (240, 220, 168),
    "shrub": (120, 144, 64),
    "sports court": (240, 144, 128),
    "sports field": (56, 192, 144),
    "stadium": (152, 80, 200),
    "storage tank": (208, 168, 232),
    "swimming pool": (72, 224, 240),
    "tree": (32, 112, 56),
    "water": (52, 120, 208),
}


def noun_colour(noun: str) -> Colour:
    """Red, green and blue, from 0 to 255. A user's own noun gets a colour fixed by its name."""
    if noun in _NATURAL:
        return _NATURAL[noun]
    hue, saturation, value, _ = zlib.crc32(noun.encode()).to_bytes(4)
    red, green, blue = colorsys.hsv_to_rgb(hue / 256, 0.5 + saturation / 640, 0.65 + value / 850)
    return round(255 * red), round(255 * green), round(255 * blue)
