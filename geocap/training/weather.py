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
    grey = picture.mean(2, keepdims=True)
    mean = picture.mean()
    picture = grey + (picture - grey) * factor(0.4)
    picture = (mean + (picture - mean) * factor(0.3)) * factor(0.25) * factor(0.05, 3)
    picture = np.clip(picture, 0, 1) ** factor(0.25)
    if chance(0.15):
        haze = random.uniform(0.1, 0.45)
        picture = picture * (1 - haze) + haze * random.uniform(0.5, 0.9) * factor(0.04, 3)
    if chance(0.08):
        picture = np.repeat(picture.mean(2, keepdims=True), 3, 2)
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
    return np.clip(picture, 0, 1)


def tint(picture: Picture, where: NDArray[np.bool_], random: Generator) -> Picture:
    """Give one kind of ground another brightness and hue, and keep its texture."""
    mean = picture[where].mean(0)
    hue = np.exp(random.normal(0, 0.1, 3)) * (mean + random.uniform(0, 0.8) * (mean.mean() - mean))
    target = np.clip(hue * np.exp(random.normal(0, 0.5)), 0.02, 0.88)
    changed = (picture - mean) * random.uniform(0.5, 1.3) + target
    return _blend(picture, changed, _soft(where, 1.0))


def cloud(picture: Picture, random: Generator) -> tuple[Picture, Picture]:
    """The picture under cloud, and the cloud's opacity."""
    size = len(picture)
    thickness = _noise(size, random, 0.55) * random.uniform(0.25, 0.7) + random.uniform(-0.1, 1.4)
    opacity = np.clip(thickness, 0, 1)
    billows = 1 + random.uniform(0.02, 0.14) * _noise(size, random, random.uniform(0.4, 0.65))
    colour = random.uniform(0.4, 1.0) * np.exp(random.normal((-0.02, 0, 0.03), 0.02))
    return _blend(picture, billows[..., None] * colour, opacity), opacity


def snow(picture: Picture, ground: NDArray[np.bool_], random: Generator) -> tuple[Picture, Picture]:
    """The picture with snow on its open ground, and the snow's opacity."""
    size = len(picture)
    lying = ground & (_noise(size, random, 0.7) > random.uniform(-2.5, -0.3))
    shade = np.clip(_noise(size, random, 0.7) - random.uniform(-0.5, 1.5), 0, 1)[..., None]
    white = random.uniform(0.78, 1.02) * np.exp(random.normal((-0.03, -0.01, 0.02), 0.01))
    grey = picture.mean(2, keepdims=True)
    relief = (grey - grey.mean()) * random.uniform(0, 0.25)
    cover = white * (1 - shade * random.uniform(0.1, 0.45) * np.array([1, 0.85, 0.55])) + relief
    opacity = _soft(lying, 0.8)
    wintry = (picture + grey) / 2 * random.uniform(0.45, 1)
    return _blend(wintry, cover, opacity), opacity


def shadow(picture: Picture, random: Generator, *, deep: bool) -> tuple[Picture, Picture]:
    """The picture with a tall building's shadow across it, and the shadow's opacity."""
    size = len(picture)
    where = np.zeros((size, size), np.uint8)
    angle = random.uniform(0, 180)
    for _ in range(random.integers(1, 4)):
        box = tuple(random.uniform(0, size, 2)), tuple(random.uniform(0.1, 0.5, 2) * size), angle
        cv2.fillConvexPoly(where, cv2.boxPoints(box).astype(np.int32), (1,))
    light = random.uniform(0.01, 0.05) if deep else random.uniform(0.25, 0.6)
    sky = random.uniform(0, 0.05) * np.array([0.6, 0.8, 1.2])
    opacity = _soft(where > 0, 0.8)
    return _blend(picture, picture * light + sky, opacity), opacity


def _noise(size: int, random: Generator, roughness: float) -> Picture:
    """Fractal noise, of mean 0 and deviation 1."""
    total = np.zeros((size, size), np.float32)
    for octave in range(6):
        grid = random.standard_normal((2 + 2 ** (octave + 1) // 2,) * 2, np.float32)
        total += roughness**octave * cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)
    return np.asarray((total - total.mean()) / total.std(), np.float32)


def _soft(where: NDArray[np.bool_], sigma_px: float) -> Picture:
    return np.asarray(cv2.GaussianBlur(where.astype(np.float32), (0, 0), sigma_px), np.float32)


def _blend(under: Picture, over: NDArray[np.floating], opacity: Picture) -> Picture:
    return np.clip(under + (over - under) * opacity[..., None], 0, 1).astype(np.float32)
