"""Views: the tiles that training sees, drawn from a data set's images."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from geocap.model.config import SIZE_PX
from geocap.model.reading import CELL_PX
from geocap.training import weather
from geocap.training.dataset import Dataset

# plain: the image as it is. varied: turned and recoloured, so that its captions still hold.
# The others need labels, and come in any weather. collage: images side by side at any scale, which
# keeps a noun from leaning on the rest of its tile. close-up: a part of one image, enlarged.
# crop: the same for an image labelled only at points, which cannot say where weather would lie.
Kind = Literal["plain", "varied", "collage", "close-up", "crop"]
WHOLE_KINDS = ("plain", "varied")

# Beside the label values 0 to 255:
UNLABELLED = -1
HIDDEN = -2  # by cloud, snow or deep shadow

# Raise this when views are drawn or model-labelled differently, so that cached ones are not reused.
VIEWS_VERSION = 4

CELLS = SIZE_PX // CELL_PX  # along a view's side

_OPEN_GROUND = ("grass", "bare ground", "farmland", "sand")
_MIN_PATCH_PX = 40
_CROP_TRIES = 2


@dataclass(frozen=True)
class View:
    picture: weather.Picture
    values: NDArray[np.int16]  # each pixel's label value
    sources: NDArray[np.int32]  # the example that each pixel came from

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return self.picture, self.values, self.sources

    @property
    def pixels(self) -> NDArray[np.uint8]:
        return np.asarray(cv2.convertScaleAbs(self.picture, alpha=255), np.uint8)


def resampled(labels: NDArray[Any], side: int) -> NDArray[Any]:
    """A square of that side, with the label that lies at the middle of each of its places."""
    rows, columns = (((np.arange(side) + 0.5) * n / side).astype(int) for n in labels.shape)
    return np.asarray(labels.take(rows, 0).take(columns, 1))


def draw_view(dataset: Dataset, index: int, kind: Kind, random: Generator) -> View:
    view = _whole(dataset, index)
    if kind == "plain":
        return view
    view = _turned(view, random)
    if kind == "varied":
        picture = weather.degrade(weather.recolour(view.picture, random, 0.5), random, 0.5)
        return replace(view, picture=picture)
    if kind == "crop":
        crops = [_zoomed(view, random) for _ in range(_CROP_TRIES)]
        wanted = [HIDDEN, *(value for label in dataset.classes for value in label.values)]
        view = max(crops, key=lambda crop: np.isin(crop.values, wanted).sum())
        picture = weather.recolour(view.picture, random, 0.7)
        picture = weather.grain(picture, random) if random.random() < 0.6 else picture
        return replace(view, picture=weather.degrade(picture, random, 0.4))

    if random.random() < 0.15:
        view = _reseasoned(_one_class(view, random), dataset, random)
    elif kind == "collage":
        view = _collage(view, dataset, random)
    else:
        view = _reseasoned(_zoomed(view, random), dataset, random)
    if kind == "close-up" and random.random() < 0.2:
        view = _flooded(view, dataset, random)
    view = replace(view, picture=weather.recolour(view.picture, random, 1))
    if kind == "close-up":
        # Enlarged and recoloured, a meadow can become a perfect likeness of a lake.
        alike = weather.looks_like_water(view.picture) & ~_where(view, dataset, "water")
        alike &= view.values != HIDDEN
        view = replace(view, values=np.where(alike, UNLABELLED, view.values).astype(np.int16))
        if random.random() < 0.6:
            view = replace(view, picture=weather.grain(view.picture, random))
    # No one could tell white, colourless ground from snow, and snow is by far the commoner.
    white = weather.looks_like_snow(view.picture) & _where(view, dataset, *_OPEN_GROUND)
    view = replace(view, values=np.where(white, HIDDEN, view.values).astype(np.int16))
    view = _weathered(view, dataset, random)
    return replace(
        view, picture=weather.degrade(view.picture, random, 1 if kind == "collage" else 0.5)
    )


def _whole(dataset: Dataset, index: int) -> View:
    example = dataset.examples[index]
    picture = np.divide(example.read_image(), 255, dtype=np.float32)
    shape = picture.shape[:2]
    labels = example.read_labels() if example.labels else np.full(shape, UNLABELLED)
    values = labels.astype(np.int16)
    values[labels == dataset.hidden_value] = HIDDEN
    return _resized(View(picture, values, np.full(values.shape, index, np.int32)), SIZE_PX)


def _resized(view: View, side: int) -> View:
    if view.picture.shape[:2] == view.values.shape == (side, side):
        return view
    method = cv2.INTER_AREA if side < len(view.picture) else cv2.INTER_LINEAR
    picture = np.asarray(cv2.resize(view.picture, (side, side), interpolation=method), np.float32)
    return View(picture, resampled(view.values, side), resampled(view.sources, side))


def _picked(view: View, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> View:
    return View(*(a.take(rows, 0).take(columns, 1) for a in view.arrays))


def _part(view: View, top: int, left: int, side: int) -> View:
    return View(*(a[top : top + side, left : left + side] for a in view.arrays))


def _zoomed(view: View, random: Generator) -> View:
    side = int(SIZE_PX * np.exp(random.uniform(np.log(0.35), 0)))
    top, left = random.integers(0, SIZE_PX - side + 1, 2)
    return _resized(_part(view, top, left, side), SIZE_PX)


def _turned(view: View, random: Generator) -> View:
    turns, step = int(random.integers(4)), int(random.choice([-1, 1]))
    return View(*(np.ascontiguousarray(np.rot90(a, turns)[::step]) for a in view.arrays))


def _collage(first: View, dataset: Dataset, random: Generator) -> View:
    labelled = [index for index, example in enumerate(dataset.examples) if example.labels]
    side = int(SIZE_PX * np.exp(random.uniform(np.log(0.33), np.log(1.25))))
    count = SIZE_PX // side + 1
    wholes = first, *(_whole(dataset, i) for i in random.choice(labelled, count**2 - 1))
    pieces = [_reseasoned(_turned(_resized(w, side), random), dataset, random) for w in wholes]

    def joined(parts: tuple[NDArray[Any], ...]) -> NDArray[Any]:
        return np.vstack([np.hstack(parts[i : i + count]) for i in range(0, count**2, count)])

    sheet = View(*map(joined, zip(*(piece.arrays for piece in pieces), strict=True)))
    top, left = random.integers(0, count * side - SIZE_PX + 1, 2)
    return _part(sheet, top, left, SIZE_PX)


def _one_class(view: View, random: Generator) -> View:
    """The widest patch of one class, mirrored out to a tile: open water, a wood, a great roof."""
    values, counts = np.unique(view.values, return_counts=True)
    inside = np.pad(view.values == random.choice(values, p=counts / counts.sum()), 1)
    room = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    row, column = divmod(int(room.argmax()), SIZE_PX)
    half = int(room.max()) - 1
    if 2 * half < _MIN_PATCH_PX:
        return view
    mirrored = np.pad(np.arange(-half, half), (0, SIZE_PX), "reflect")[:SIZE_PX]
    return _picked(view, row + mirrored, column + mirrored)


def _where(view: View, dataset: Dataset, *nouns: str) -> NDArray[np.bool_]:
    return np.isin(
        view.values, [v for c in dataset.classes if c.nouns[0] in nouns for v in c.values]
    )


def _reseasoned(view: View, dataset: Dataset, random: Generator) -> View:
    """Now and then, one kind of ground as it looks at another time or place."""
    picture = view.picture
    if random.random() < 0.18 and (trees := _where(view, dataset, "tree")).mean() > 0.2:
        picture = weather.leafless(picture, trees, random)
    if random.random() < 0.3 and (water := _where(view, dataset, "water")).any():
        picture = weather.still_water(picture, water, random)
    if random.random() < 0.25:
        picture = weather.tint(picture, view.values == random.choice(view.values.ravel()), random)
    return replace(view, picture=picture)


def _flooded(view: View, dataset: Dataset, random: Generator) -> View:
    ground = _where(view, dataset, "water", *_OPEN_GROUND)
    water = next((label.values[0] for label in dataset.classes if label.nouns[0] == "water"), None)
    if water is None or ground.mean() < 0.3:
        return view
    values = np.where(ground, water, view.values).astype(np.int16)
    return View(weather.flood(view.picture, ground, random), values, view.sources)


def _weathered(view: View, dataset: Dataset, random: Generator) -> View:
    ground = _where(view, dataset, *_OPEN_GROUND)
    tall = _where(view, dataset, "tree", "building", "stadium", "storage tank")
    at_sea = _where(view, dataset, "water").mean() > 0.8
    draw = random.random()
    if draw < (0.3 if at_sea else 0.04):
        picture, opacity = weather.cloud(view.picture, random, at_sea=bool(at_sea))
    elif 0.38 < draw < 0.5:
        trees = _where(view, dataset, "tree")
        picture, opacity = weather.snow(view.picture, ground, trees, tall, random)
    elif 0.5 < draw < 0.6:
        picture, opacity = weather.shadow(view.picture, tall, random, deep=True)
    elif 0.6 < draw < 0.76:
        return replace(view, picture=weather.shadow(view.picture, tall, random, deep=False)[0])
    elif draw > 0.92:
        return _with_nodata(view, random)
    else:
        return view
    values = np.select([opacity > 0.7, opacity > 0.45], [HIDDEN, UNLABELLED], view.values)
    return View(picture, values.astype(np.int16), view.sources)


def _with_nodata(view: View, random: Generator) -> View:
    """A scene's edge, filled as the model fills it."""
    rows, columns = np.indices(view.values.shape) / SIZE_PX - 0.5
    angle = random.uniform(0, 2 * np.pi)
    valid = rows * np.sin(angle) + columns * np.cos(angle) < random.uniform(-0.3, 0.3)
    picture = np.where(valid[..., None], view.picture, view.picture[valid].mean(0))
    return View(picture, np.where(valid, view.values, UNLABELLED).astype(np.int16), view.sources)
