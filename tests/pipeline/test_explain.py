import html
import json
import os
import re
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from PIL import Image

import geocap
from geocap.errors import SceneError, SettingsError

# Points at each word of the best caption, and reports what the page then shows.
POINT = """<script>
const seen = [...document.querySelectorAll("#best button")].map(button => {
  button.dispatchEvent(new MouseEvent("mouseenter"));
  const dark = shade.getContext("2d").getImageData(0, 0, data.size, data.size).data;
  return {
    word: document.querySelector(".on").textContent,
    dark: [0, 25000, 50175].map(pixel => dark[4 * pixel + 3]),
    masks: [...document.querySelectorAll("#masks img:not(.tile):not([hidden])")].map(i => i.alt),
  };
});
const beams = document.querySelectorAll("#others p").length + 1;
const report = { seen, beams, source: byId("source").textContent };
add(document.body, "pre", { textContent: JSON.stringify(report) });
</script>"""


def test_a_point_gets_the_caption_that_run_gives_there(model, samples, tmp_path):
    _, tiles = geocap.run(samples / "scene.tif", model=model)
    points = tiles.representative_point().to_crs(4326)
    for caption, point in zip(tiles.caption, points, strict=True):
        explanation = geocap.explain(
            samples / "scene.tif", at=(point.x, point.y), at_crs="EPSG:4326", model=model
        )
        assert explanation.captions[0].text == caption


def test_the_figure_shows_the_tile_and_grows_with_the_caption(model, samples, tmp_path):
    explanation = geocap.explain(samples / "tiles/road.jpg", tmp_path / "x.png", model=model)
    figure = np.asarray(Image.open(tmp_path / "x.png").convert("RGB"))
    difference = cv2.matchTemplate(figure, explanation.rgb, cv2.TM_SQDIFF_NORMED)
    assert difference.min() < 1e-3
    panels = len(explanation.captions[0].words) + len(explanation.masks)
    assert figure.size > panels * explanation.rgb.size


@pytest.mark.parametrize(
    ("out", "at", "error", "message"),
    [
        ("x.png", "0,0", SceneError, "outside the scene"),
        ("x.png", "north", SettingsError, "X,Y"),
        ("x.pdf", None, SettingsError, r"\.png or an \.html"),
    ],
)
def test_a_mistake_is_named(model, samples, tmp_path, out, at, error, message):
    with pytest.raises(error, match=message):
        geocap.explain(samples / "scene.tif", tmp_path / out, at=at, model=model)
    assert not list(tmp_path.iterdir())


def test_pointing_at_a_word_lights_its_attention_and_mask(model, samples, tmp_path, require):
    require(chromium := shutil.which("chromium"), "needs Chromium")
    (tmp_path / "<").mkdir()
    image = shutil.copy(samples / "tiles/road.jpg", tmp_path / "</script><b>é.jpg")
    page = tmp_path / "x.html"
    explanation = geocap.explain(image, page, model=model)
    assert not re.search("https?:", page.read_text())
    page.write_text(page.read_text() + POINT)

    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += f" disable-component-update disable-sync dump-dom user-data-dir={tmp_path / 'user'}"
    flags += " no-sandbox" if os.geteuid() == 0 else ""
    command = [chromium, *(f"--{flag}" for flag in flags.split()), page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    report = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))

    best = explanation.captions[0]
    assert report["source"].endswith("</script><b>é.jpg")
    assert report["beams"] == len(explanation.captions) > 1
    assert [seen["word"] for seen in report["seen"]] == list(best.words)
    regions = explanation.regions.ravel()[[0, 25000, 50175]]
    for seen, noun, looks in zip(report["seen"], best.word_nouns, best.attention, strict=True):
        assert seen["masks"] == [name for name in explanation.masks if name == noun]
        assert seen["dark"] == pytest.approx(209 * (1 - looks[regions] / looks.max()), abs=1.5)
    assert any(seen["masks"] for seen in report["seen"])


def test_an_unknown_kind_of_mask_is_refused(model, samples):
    with pytest.raises(SettingsError, match="grounded or decoder"):
        geocap.explain(samples / "tiles/road.jpg", masks="Decoder", model=model)
