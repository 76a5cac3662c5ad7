"""Coordinates and true distances, in any CRS. A CRS travels as WKT, and x is always first."""

import math
import sys
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pyproj
import rasterio
from numpy.typing import NDArray
from pyproj.exceptions import ProjError
from rasterio.crs import CRS

from geocap.errors import SceneError, SettingsError

Points: TypeAlias = NDArray[np.float64]  # (points, 2)


@lru_cache(maxsize=64)
def _crs(wkt: str) -> pyproj.CRS:
    return pyproj.CRS(wkt)


@lru_cache(maxsize=64)
def parse_crs(text: str) -> str:
    """The WKT of a CRS as a user or a .prj file gives it."""
    try:
        crs = pyproj.CRS(text)
    except ProjError:
        crs = None
    if crs is None or not (crs.is_geographic or crs.is_projected):
        raise SettingsError(
            f"--crs {text[:60]!r} is not a coordinate system that geocap knows. "
            "Give a code such as EPSG:32633, or WKT."
        )
    with rasterio.Env():
        code = crs.to_epsg(min_confidence=100)
        return sys.intern((CRS.from_epsg(code) if code else CRS.from_wkt(crs.to_wkt())).to_wkt())


def is_on_ground(wkt: str) -> bool:
    """False for a local or engineering CRS, which says nothing of where or how large a scene is."""
    return _crs(wkt).is_geographic or _crs(wkt).is_projected


def crs_name(wkt: str) -> str:
    return _crs(wkt).name


@lru_cache(maxsize=64)
def same_crs(a: str | None, b: str | None) -> bool:
    if a is None or b is None or a == b:
        return a == b
    return _crs(a).equals(_crs(b), ignore_axis_order=True)


@lru_cache(maxsize=64)
def full_turn(wkt: str | None) -> float | None:
    """How far x goes once round the Earth; None unless it is in proportion to longitude.

    That is 360 in degrees, 400 in grads, and the equator's length in Web Mercator.
    """
    if wkt is None or not is_on_ground(wkt):
        return None
    if _crs(wkt).is_geographic:
        return round(math.tau / _crs(wkt).axis_info[0].unit_conversion_factor, 9)
    geographic = geographic_crs(wkt)
    places = np.array([[11.0, 0], [11, 45], [-101, -30]])
    starts, ends = (convert(places + np.array([east, 0]), geographic, wkt) for east in (0, 1))
    steps = np.abs(ends - starts)[:, 0]
    if not np.allclose(steps, steps[0], rtol=1e-9):
        return None
    return float(steps[0]) * (full_turn(geographic) or 360)


@lru_cache(maxsize=64)
def geographic_crs(wkt: str) -> str:
    """Longitude and latitude on the CRS's own ellipsoid, which need not be the Earth's."""
    crs = _crs(wkt).geodetic_crs
    assert crs is not None
    return crs.to_wkt()


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(_crs(source), _crs(target), always_xy=True)
    except ProjError:
        raise SceneError(
            f"Coordinates in {crs_name(source)} cannot be converted to {crs_name(target)}. "
            "Keep the inputs and the output in one of the two."
        ) from None


def near_longitude(points: Points, x: float, crs: str | None) -> Points:
    """Move points by whole turns to lie near x, so that nothing tears at 180 degrees."""
    turn = full_turn(crs)
    if turn is None:
        return points
    return np.column_stack(
        [points[:, 0] + turn * np.round((x - points[:, 0]) / turn), points[:, 1]]
    )


def convert(points: Points, source: str | None, target: str | None) -> Points:
    """Points in another CRS; NaN for those that have no place in it."""
    if source is None or target is None or same_crs(source, target):
        return points
    if len(points) == 1:  # pyproj takes an array of one for a scalar, which NumPy deprecates
        return convert(points.repeat(2, axis=0), source, target)[:1]
    moved = np.column_stack(_transformer(source, target).transform(points[:, 0], points[:, 1]))
    return np.where(np.isfinite(moved), moved, np.nan)


def _degrees(points: Points, crs: str) -> Points:
    geographic = geographic_crs(crs)
    return convert(points, crs, geographic) * (360 / (full_turn(geographic) or 360))


@lru_cache(maxsize=64)
def _geod(wkt: str) -> pyproj.Geod:
    geod = _crs(wkt).get_geod()
    assert geod is not None
    return geod


def offsets_m(start: Points, end: Points, crs: str) -> Points:
    """Metres east and north from each start to its end."""
    a, b = _degrees(start, crs), _degrees(end, crs)
    azimuth, _, distance = _geod(crs).inv(*a.T.tolist(), *b.T.tolist())
    angle = np.radians(azimuth)
    return np.column_stack([np.sin(angle) * distance, np.cos(angle) * distance])


def ring_area_m2(ring: Points, crs: str) -> float:
    return abs(_geod(crs).polygon_area_perimeter(*_degrees(ring, crs).T)[0])


def cross(a: Points, b: Points) -> NDArray[np.float64]:
    """The areas of the parallelograms with sides a and b."""
    return np.abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])
