"""An explanation as one HTML page that needs no other file and no network."""

import base64
import io
import json
from pathlib import Path

from PIL import Image

from geocap.output.colours import noun_colour
from geocap.output.explanation import Explanation, Pixels, brightness, mask_layer, region_borders


def write_page(path: Path, explanation: Explanation) -> None:
    data = {
        "source": explanation.source,
        "tile": _data_url(explanation.rgb),
        "borders": _data_url(region_borders(explanation.regions)),
        "regions": explanation.regions.ravel().tolist(),
        "size": len(explanation.regions),
        "nouns": [
            {
                "name": noun,
                "share": float(mask.mean()),
                "colour": noun_colour(noun),
                "layer": _data_url(mask_layer(noun, mask)),
            }
            for noun, mask in explanation.masks.items()
        ],
        "captions": [
            {
                "score": caption.score,
                "words": caption.words,
                "nouns": caption.word_nouns,
                "brightness": brightness(caption.attention).astype(float).round(3).tolist(),
            }
            for caption in explanation.captions
        ],
    }
    # With no "<" in it, no name or word can end the script element that holds the data.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    path.write_text(template.replace("{{data}}", text), encoding="utf-8")


def _data_url(pixels: Pixels) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
