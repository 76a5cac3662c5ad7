"""A picture of the imagery with its polygons and a legend."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from geocap.output.colours import noun_colour
from geocap.output.raster import FAILED_COLOUR
from geocap.output.stamp import STAMP
from geocap.vector.labels import FAILED, NODATA, UNMAPPED, Labels

SIDE_PX = 2000  # the longest side of all panels together
MAX_PANELS = 16
_FILL = 0.42  # how much of a polygon's colour covers the imagery
_MARGIN_PX, _LINE_PX, _FONT_PX = 12, 26, 16


@dataclass(frozen=True)
class Panel:
    """One mosaic, at the size it is shown."""

    rgb: NDArray[np.uint8]
    labels: Labels


def panel_side_px(panels: int) -> int:
    return SIDE_PX // _columns(panels)


def write_preview(
    path: Path, panels: Sequence[Panel], nouns: Sequence[str], shares: Mapping[str, float]
) -> None:
    """`shares` has the legend's nouns in order, each with its share of the ground."""
    pictures = [_paint(panel, nouns) for panel in panels]
    entries = [(f"{noun}  {share:.1%}", noun_colour(noun)) for noun, share in shares.items()]
    if any((panel.labels == FAILED).any() for panel in panels):
        entries.append(("failed", FAILED_COLOUR))
    font = ImageFont.load_default(_FONT_PX)
    text_px = math.ceil(max((font.getlength(text) for text, _ in entries), default=0))

    columns = _columns(len(pictures))
    step_x = max(picture.width for picture in pictures) + _MARGIN_PX
    step_y = max(picture.height for picture in pictures) + _MARGIN_PX
    legend_x = _MARGIN_PX + columns * step_x
    height = max(math.ceil(len(pictures) / columns) * step_y, len(entries) * _LINE_PX)
    size = (legend_x + _LINE_PX + text_px + _MARGIN_PX, height + _MARGIN_PX)
    page = Image.new("RGB", size, "white")
    for number, picture in enumerate(pictures):
        row, column = divmod(number, columns)
        page.paste(picture, (_MARGIN_PX + column * step_x, _MARGIN_PX + row * step_y))
    draw = ImageDraw.Draw(page)
    for number, (text, colour) in enumerate(entries):
        y = _MARGIN_PX + number * _LINE_PX
        draw.rectangle((legend_x, y, legend_x + _FONT_PX + 2, y + _FONT_PX + 2), colour, "grey")
        draw.text((legend_x + _LINE_PX, y), text, "black", font)
    stamp = PngInfo()
    for key, value in STAMP.items():
        stamp.add_text(key, value)
    page.save(path, "PNG", compress_level=3, pnginfo=stamp)


def _columns(panels: int) -> int:
    return math.ceil(math.sqrt(panels))


def _paint(panel: Panel, nouns: Sequence[str]) -> Image.Image:
    labels = panel.labels
    palette = np.full((256, 3), 255, np.uint8)
    palette[1 : len(nouns) + 1] = [noun_colour(noun) for noun in nouns]
    palette[FAILED] = FAILED_COLOUR
    cover = np.full(256, round(255 * _FILL), np.uint8)
    cover[[UNMAPPED, NODATA]] = 0, 255
    opacity = cover[labels]
    # Each side of an edge gets a line in its own colour.
    edges = np.zeros(labels.shape, bool)
    for flags, values in ((edges, labels), (edges.T, labels.T)):
        changes = values[1:] != values[:-1]
        flags[1:] |= changes
        flags[:-1] |= changes
    opacity[edges & (labels != UNMAPPED)] = 255
    return Image.composite(*map(Image.fromarray, (palette[labels], panel.rgb, opacity)))
