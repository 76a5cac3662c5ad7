"""Other cameras and seasons, and the cloud, snow and shadow that hide the ground.

Pictures here are float32 RGB from 0 to 1.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Picture = NDArray[np.float32]


def recolour(picture: Picture, random: Generator, strength: float) -> Picture:
    """As another camera would see it: dark, hazy, grey, tinted, or with its leaves brown."""

    def chance(probability: float) -> bool:
        return random.random() < probability * strength

    def factor(spread: float, count: int = 1) -> Picture:
        return np.exp(random.normal(0, spread * strength, count)).astype(np.float32)

    picture = picture.copy()
    if chance(0.15):
        greenness = np.maximum(picture[..., 1] - picture[..., 0], 0) * random.uniform(0.5, 1)
        picture[..., 0] += greenness
        picture[..., 1] -= greenness / 2
    grey = _grey(picture)[..., None]
    mean = picture.mean()
    picture = grey + (picture - grey) * factor(0.4)
    picture = (mean + (picture - mean) * factor(0.3)) * factor(0.25) * factor(0.05, 3)
    picture = np.clip(picture, 0, 1) ** factor(0.25)
    if chance(0.15):
        haze = random.uniform(0.1, 0.45)
        picture = picture * (1 - haze) + haze * random.uniform(0.5, 0.9) * factor(0.04, 3)
    if chance(0.08):
        picture = np.repeat(_grey(picture)[..., None], 3, 2)
    return np.clip(picture, 0, 1).astype(np.float32)


def degrade(picture: Picture, random: Generator, strength: float) -> Picture:
    """As coarser imagery looks when enlarged, or sharpened, noisy imagery."""
    size = picture.shape[1::-1]
    draw = random.random() / strength
    if draw < 0.35:
        shrink = 1 / random.uniform(1.3, 3)
        small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        picture = np.asarray(cv2.resize(small, size, interpolation=cv2.INTER_LINEAR), np.float32)
    elif draw < 0.55:
        detail = picture - cv2.GaussianBlur(picture, (0, 0), 1.2).astype(np.float32)
        picture = picture + detail * random.uniform(0.5, 1.5)
    if random.random() < 0.2 * strength:
        noise = random.standard_normal((*picture.shape[:2], 1), np.float32)
        picture = picture + noise * random.uniform(0.004, 0.025)
    picture = np.clip(picture, 0, 1)
    if random.random() < 0.25 * strength:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(35, 90))]
        _, packed = cv2.imencode(
            ".jpg", np.rint(picture[..., ::-1] * 255).astype(np.uint8), quality
        )
        picture = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR_RGB), np.float32)
        picture /= 255
    return picture


def leafless(picture: Picture, trees: NDArray[np.bool_], random: Generator) -> Picture:
    """A wood in winter: brown litter, streaked by the shadows of trunks."""
    relief = _crowns(_grey(picture), trees) * random.uniform(0.15, 0.7)
    relief += _streaks(len(picture), random) * random.uniform(0.05, 0.2)
    relief += _streaks(len(picture), random) * random.uniform(0, 0.1)  # the boughs themselves
    relief += _noise(len(picture), random, 0.85) * random.uniform(0, 0.16)
    brown = random.uniform(0.22, 0.5) * np.array([1.15, 1, 0.8]) ** random.uniform(0.2, 1.4)
    evergreen = (_noise(len(picture), random, 1.2) > random.uniform(1.2, 3.5)) | ~trees
    return _blend(picture, (1 + relief[..., None]) * brown, _soft(~evergreen, 1.5))


def still_water(picture: Picture, water: NDArray[np.bool_], random: Generator) -> Picture:
    """Water of another depth and colour, from peat black to silt grey."""
    size = len(picture)
    hue = np.exp(random.normal((-0.22, 0.04, 0.04), (0.18, 0.03, 0.2)))
    colour = np.exp(random.uniform(np.log(0.06), np.log(0.45))) * hue
    ripples = cv2.GaussianBlur(random.standard_normal((size, size), np.float32), (0, 0), 0.9)
    surface = _noise(size, random, 0.5) * random.uniform(0, 0.08) + ripples * random.uniform(0, 0.1)
    return _blend(picture, (1 + surface[..., None]) * colour, _soft(water, 1.5))


def flood(picture: Picture, ground: NDArray[np.bool_], random: Generator) -> Picture:
    """Open ground as water that keeps a little of its grain, as a real camera's water does."""
    grey = _grey(picture)
    relief = grey - cv2.GaussianBlur(grey, (0, 0), random.uniform(2, 25))
    relief += cv2.GaussianBlur(random.standard_normal(grey.shape, np.float32), (0, 0), 0.7) * (
        relief[ground].std() * random.uniform(0, 4)
    )
    relief *= random.uniform(0.002, 0.014) / max(relief[ground].std(), 1e-4)
    hue = np.exp(random.normal((-0.2, 0, -0.03), (0.1, 0.01, 0.08)))
    colour = random.uniform(0.1, 0.45) * hue
    return _blend(picture, colour + relief[..., None], _soft(ground, 1.5))


def grain(picture: Picture, random: Generator) -> Picture:
    """Coloured grain and blotches. The data's compression has wiped them from its smooth ground."""
    size = len(picture)
    specks = random.standard_normal(picture.shape, np.float32)
    specks += random.standard_normal((size, size, 1), np.float32) * random.uniform(0, 1.5)
    blurred = cv2.GaussianBlur(specks, (0, 0), random.uniform(0.5, 1.4))
    blotches = np.dstack([_noise(size, random, 0.65) for _ in range(3)])
    noise = blurred / blurred.std() * random.uniform(0.003, 0.016) + blotches * random.uniform(
        0, 0.012
    )
    return np.asarray(np.clip(picture + noise, 0, 1), np.float32)


def looks_like_water(picture: Picture) -> NDArray[np.bool_]:
    """Where the picture is smooth, not bright, and at least as blue as it is red."""
    grey = _grey(picture)
    texture = cv2.blur(abs(grey - cv2.GaussianBlur(grey, (0, 0), 3)), (15, 15))
    red, green, blue = cv2.split(cv2.blur(picture, (15, 15)))
    return np.asarray((texture < 0.006) & (grey < 0.5) & (blue >= red) & (blue > 0.85 * green))


def looks_like_snow(picture: Picture) -> NDArray[np.bool_]:
    """Where the picture is very bright, and has no colour."""
    red, green, blue = cv2.split(cv2.blur(picture, (5, 5)))
    return np.asarray((np.minimum(green, blue) > 0.82) & (abs(red - blue) < 0.05))


def tint(picture: Picture, where: NDArray[np.bool_], random: Generator) -> Picture:
    """Give one kind of ground another brightness and hue, and keep its texture."""
    mean = picture[where].mean(0)
    hue = np.exp(random.normal(0, 0.1, 3)) * (mean + random.uniform(0, 0.8) * (mean.mean() - mean))
    target = np.clip(hue * np.exp(random.normal(0, 0.5)), 0.02, 0.88)
    changed = (picture - mean) * random.uniform(0.5, 1.3) + target
    return _blend(picture, changed, _soft(where, 1.0))


def cloud(picture: Picture, random: Generator, *, at_sea: bool) -> tuple[Picture, Picture]:
    """The picture under cloud, and the cloud's opacity."""
    size = len(picture)
    thickness = _noise(size, random, 0.55) * random.uniform(0.25, 0.7) + random.uniform(-0.1, 1.4)
    opacity = np.clip(thickness, 0, 1)
    billows = 1 + random.uniform(0.02, 0.14) * _noise(size, random, random.uniform(0.4, 0.65))
    colour = random.uniform(0.4, 1.0) * np.exp(random.normal((-0.02, 0, 0.03), 0.02))
    if (
        at_sea and random.random() < 0.3
    ):  # a scene with no land is given the colour balance of its sea
        mean = np.add(cv2.mean(picture)[:3], 0.05)
        colour = colour * (mean / mean.max()) ** random.uniform(0, 1)
    return _blend(picture, billows[..., None] * colour, opacity), opacity


def snow(
    picture: Picture,
    ground: NDArray[np.bool_],
    trees: NDArray[np.bool_],
    tall: NDArray[np.bool_],
    random: Generator,
) -> tuple[Picture, Picture]:
    """The picture with snow on its open ground and between bare trees, and where it hides all."""
    size, grey, streaks = len(picture), _grey(picture), _streaks(len(picture), random)
    relief = grey - cv2.GaussianBlur(grey, (0, 0), random.uniform(2, 12))
    relief /= max(relief[ground | ~ground.any()].std(), 0.015)
    depth = _noise(size, random, 0.65) + relief * random.uniform(0, 0.9) + random.uniform(1, 4)
    lying = _along_edges(ground, picture)
    opacity = lying * np.clip(depth * random.uniform(0.3, 2), 0, 1)

    slopes = (_noise(size, random, 0.45) - random.uniform(0.3, 4)) * random.uniform(0.4, 3)
    reach = _soft(_cast(tall, random) | tall, random.uniform(1, 5))
    cast = (reach - 0.5 + streaks * reach * random.uniform(0, 0.25)) * 5 * (random.random() < 0.7)
    tracks = (-relief - 0.5) * random.uniform(0, 0.2)
    shade = np.clip(np.maximum.reduce([slopes, cast, tracks]), 0, 1)[..., None]
    white = random.uniform(0.82, 1) * np.array([1, 1, 0.99]) * np.exp(random.normal(0, 0.012, 3))
    blue = random.uniform(0.25, 0.7) ** np.array([1.3, 1, 0.8]) ** random.uniform(0.5, 1.6)
    cover = white * (1 - shade * (1 - blue)) + relief[..., None] * random.uniform(0.002, 0.025)

    dull = (picture + grey[..., None]) / 2 * random.uniform(0.6, 1.3)
    cold = dull * np.array([0.85, 1, 1.1]) ** random.uniform(-0.3, 1)
    straw = random.uniform(0.45, 0.8) * np.array([1.12, 1, 0.83]) ** random.uniform(0.3, 1.3)
    cold = _blend(cold, straw * (1 + 0.08 * relief[..., None]), lying)
    woods = 1 + _crowns(grey, trees) * random.uniform(0.2, 0.8) + streaks * random.uniform(0, 0.15)
    needles = random.uniform(0.18, 0.4) * np.array([0.65, 1, 1.2]) ** random.uniform(-0.2, 1.2)
    cold = _blend(cold, woods[..., None] * needles, _soft(trees, 1.5))
    glimpses = streaks + _noise(size, random, 0.6) - random.uniform(0, 3)
    floor = np.clip(glimpses * 0.3, 0, 0.7) * _soft(trees, 1.5)
    wintry = _blend(cold, white * blue ** random.uniform(), floor.astype(np.float32))
    return _blend(wintry, cover, opacity), opacity


def shadow(
    picture: Picture, tall: NDArray[np.bool_], random: Generator, *, deep: bool
) -> tuple[Picture, Picture]:
    """The picture under a low sun, and the shadows' opacity."""
    light = random.uniform(0.01, 0.1) if deep else random.uniform(0.15, 0.55)
    sky = random.uniform(0, 0.05 if deep else 0.12) * np.array([0.6, 0.8, 1.2])
    # Haze lies between the camera and the shadow, and is not dimmed.
    haze = np.quantile(_grey(picture)[::4, ::4], 0.01) * random.uniform(0.3, 1) * (1 - light)
    sky += haze * np.array([0.85, 1, 1.12]) ** random.random()
    opacity = _soft(_cast(_along_edges(tall, picture) > 0.5, random), 0.8)
    if not deep and random.random() < 0.35:  # of a hill or a cloud
        opacity = np.clip(_noise(len(picture), random, 0.45) * random.uniform(1, 8), 0, 1)
    return _blend(picture, picture * light + sky, opacity), opacity


def _cast(tall: NDArray[np.bool_], random: Generator) -> NDArray[np.bool_]:
    """Where the shadows of trees and buildings fall."""
    reach = int(6 * 12 ** random.random())
    ray = np.zeros((2 * reach + 1,) * 2, np.uint8)
    dx, dy = np.rint(reach * _direction(random)).astype(int).tolist()
    cv2.line(ray, (reach, reach), (reach + dx, reach + dy), (1,))
    return np.asarray((cv2.dilate(tall.astype(np.uint8), ray) > 0) & ~tall)


def _grey(picture: Picture) -> Picture:
    return picture @ np.full(3, 1 / 3, np.float32)  # ten times as fast as `mean`


def _crowns(grey: Picture, trees: NDArray[np.bool_]) -> Picture:
    """How much lighter each place is than the trees' mean, as a share of it."""
    return np.asarray(grey / max(grey[trees | ~trees.any()].mean(), 0.02) - 1)


def _streaks(size: int, random: Generator) -> Picture:
    """Like the shadows of trunks, with a deviation of 1."""
    trunk = np.zeros((15, 15), np.float32)
    dx, dy = np.rint(random.uniform(3, 7) * _direction(random)).astype(int).tolist()
    cv2.line(trunk, (7 - dx, 7 - dy), (7 + dx, 7 + dy), (1,))
    streaks = cv2.filter2D(random.standard_normal((size, size), np.float32), -1, trunk)
    streaks = cv2.GaussianBlur(streaks, (0, 0), random.uniform(0.6, 1.4))
    return np.asarray(streaks / streaks.std(), np.float32)


def _direction(random: Generator) -> NDArray[np.float64]:
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _noise(size: int, random: Generator, roughness: float) -> Picture:
    """Fractal noise, of mean 0 and deviation 1."""
    total = np.zeros((size, size), np.float32)
    for octave in range(6):
        grid = random.standard_normal((2 + 2 ** (octave + 1) // 2,) * 2, np.float32)
        total += roughness**octave * cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)
    return np.asarray((total - total.mean()) / total.std(), np.float32)


def _soft(where: NDArray[np.bool_], sigma_px: float) -> Picture:
    return np.asarray(cv2.GaussianBlur(where.astype(np.float32), (0, 0), sigma_px), np.float32)


def _along_edges(where: NDArray[np.bool_], picture: Picture) -> Picture:
    """Labels' edges are jagged, and a head would know synthetic weather by them."""
    guided = cv2.ximgproc.guidedFilter(_grey(picture), where.astype(np.float32), 7, 0.002)
    return np.asarray(np.clip(2 * guided - 0.5, 0, 1), np.float32)


def _blend(under: Picture, over: NDArray[np.floating], opacity: Picture) -> Picture:
    return np.clip(under + (over - under) * opacity[..., None], 0, 1).astype(np.float32)
