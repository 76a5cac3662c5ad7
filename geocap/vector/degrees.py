"""Polygons of any CRS in longitude and latitude, cut at 180° and closed over the poles.

GDAL's RFC 7946 mode does this too, but it loses holes at 180° and gets polar rings wrong.
"""

from collections.abc import Callable

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.vector.polygons import Geometries, polygonal

Points = NDArray[np.float64]  # (points, 2)
ToDegrees = Callable[[NDArray[np.float64], NDArray[np.float64]], tuple[Points, Points]]

_DECIMALS = 11  # a micrometre: the usual 7 make thin polygons invalid
_TOLERANCE_DEG = 1e-7  # a centimetre: how far an edge may stray from its true course
_MOST_HALVINGS = 24  # an edge through a pole never comes straight
_LEAST_COSINE = 1e-8  # so that an edge along latitude 90 keeps its direction
_WORLD = shapely.box(-180, -90, 180, 90)


def in_degrees(geometries: Geometries, to_degrees: ToDegrees) -> Geometries:
    """Valid polygons within ±180°, with their shells anticlockwise, as RFC 7946 has them."""
    kind, points, (starts, *owners) = shapely.to_ragged_array(geometries)
    degrees, starts = _followed(points, starts, to_degrees)
    moved: Geometries = shapely.from_ragged_array(kind, degrees, (starts, *owners))
    west, _, east, _ = shapely.bounds(moved).T
    for place in np.flatnonzero(east - west > 180):
        moved[place] = shapely.union_all([_cut(part) for part in shapely.get_parts(moved[place])])
    return np.asarray(shapely.orient_polygons(polygonal(moved)))


def _followed(
    points: Points, starts: NDArray[np.intp], to_degrees: ToDegrees
) -> tuple[Points, NDArray[np.intp]]:
    """Rings in degrees, and where each starts. An edge is halved until it is straight there too."""

    def convert(some: Points) -> Points:
        longitudes, latitudes = to_degrees(some[:, 0], some[:, 1])
        return np.column_stack([_wrapped(longitudes), latitudes]).round(_DECIMALS)

    degrees = convert(points)
    edges = np.delete(np.arange(len(points)), starts[1:] - 1)  # by their first points
    for _ in range(_MOST_HALVINGS):
        middles = (points[edges] + points[edges + 1]) / 2
        true = convert(middles)
        bent = _stray(degrees[edges], degrees[edges + 1], true) > _TOLERANCE_DEG
        edges = edges[bent]
        if not len(edges):
            break
        points = np.insert(points, edges + 1, middles[bent], axis=0)
        degrees = np.insert(degrees, edges + 1, true[bent], axis=0)
        starts = starts + np.searchsorted(edges, starts)
        edges = np.add.outer(edges + np.arange(len(edges)), [0, 1]).ravel()
    return degrees, starts


def _stray(first: Points, last: Points, middle: Points) -> NDArray[np.float64]:
    """How far each true middle lies from that of the chord, in degrees of a great circle."""
    east = _wrapped(middle[:, 0] - first[:, 0] - _wrapped(last[:, 0] - first[:, 0]) / 2)
    north = middle[:, 1] - (first[:, 1] + last[:, 1]) / 2
    return np.asarray(np.hypot(east * np.cos(np.radians(middle[:, 1])).clip(_LEAST_COSINE), north))


def _wrapped(longitudes: NDArray[np.float64]) -> NDArray[np.float64]:
    return longitudes - 360 * np.round(longitudes / 360)


def _cut(polygon: shapely.Polygon) -> shapely.Geometry:
    shell, *holes = (_inside(shapely.get_coordinates(ring)) for ring in shapely.get_rings(polygon))
    return shapely.difference(shell, shapely.union_all(holes)) if holes else shell


def _inside(ring: Points) -> shapely.Geometry:
    """What a ring encloses, when each of its edges goes the short way round the globe."""
    turns = np.cumsum(np.round(-np.diff(ring[:, 0], prepend=ring[0, 0]) / 360))
    if not turns.any():
        return polygonal([shapely.Polygon(ring)])[0]
    reach = int(np.abs(turns).max()) + 1
    copies = [ring + np.outer(turns + shift, [360, 0]) for shift in range(-reach, reach + 1)]
    if winding := int(turns[-1]):  # round a pole: the copies join into one line
        line = np.vstack(copies[::winding])
        pole = np.copysign(90, ring[:, 1].mean())
        copies = [np.vstack([line, (line[-1, 0], pole), (line[0, 0], pole)])]
    parts = shapely.intersection(polygonal([shapely.Polygon(copy) for copy in copies]), _WORLD)
    return shapely.union_all(polygonal(parts))
