"""An explanation as one PNG: the regions, each word's attention, and the masks."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from geocap.output.explanation import Explanation, Pixels, brightness, mask_layer, region_borders

_COLUMNS = 6
_GAP_PX, _LINE_PX = 8, 28


def write_figure(path: Path, explanation: Explanation) -> None:
    rgb, caption = explanation.rgb, explanation.captions[0]
    masks = {noun: mask_layer(noun, mask) for noun, mask in explanation.masks.items()}
    lit = brightness(caption.attention)[:, explanation.regions, None] * rgb
    sections = {
        f"{caption.text}  (score {caption.score:.2f})": [
            ("tile", _over(rgb)),
            ("regions", _over(rgb, region_borders(explanation.regions))),
            ("all nouns", _over(rgb, *masks.values())),
        ],
        "Where each word looked": [
            (word if noun in (None, word) else f"{word} ({noun})", _over(picture.astype(np.uint8)))
            for word, noun, picture in zip(caption.words, caption.word_nouns, lit, strict=True)
        ],
        "Masks": [
            (f"{noun} {explanation.masks[noun].mean():.1%}", _over(rgb, layer))
            for noun, layer in masks.items()
        ],
    }

    across, down = rgb.shape[1] + _GAP_PX, rgb.shape[0] + _LINE_PX
    heights = [_LINE_PX + _GAP_PX + down * -(-len(p) // _COLUMNS) for p in sections.values()]
    page = Image.new("RGB", (_GAP_PX + _COLUMNS * across, _GAP_PX + sum(heights)), "white")
    draw, top = ImageDraw.Draw(page), _GAP_PX
    for (title, panels), height in zip(sections.items(), heights, strict=True):
        draw.text((_GAP_PX, top), title, "black", ImageFont.load_default(20))
        for number, (label, picture) in enumerate(panels):
            row, column = divmod(number, _COLUMNS)
            x, y = _GAP_PX + column * across, top + _LINE_PX + row * down
            page.paste(picture, (x, y))
            draw.text((x, y + picture.height + 2), label, "black", ImageFont.load_default(16))
        top += height
    page.save(path, "PNG", compress_level=3)


def _over(rgb: Pixels, *layers: Pixels) -> Image.Image:
    picture = Image.fromarray(rgb).convert("RGBA")
    for layer in layers:
        picture.alpha_composite(Image.fromarray(layer))
    return picture
