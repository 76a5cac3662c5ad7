"""Where a sheet's pixels lie: by a geotransform, by control points or by RPCs."""

import math
import sys
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import rasterio
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import GCPTransformer, RPCTransformer

from geocap.imagery import ground
from geocap.imagery.access import GDAL_ERRORS
from geocap.imagery.ground import Points

# Where QGIS draws a picture that has no georeferencing.
PICTURE = Affine.scale(1, -1)


def apply(transform: Affine, points: Points) -> Points:
    a, b, c, d, e, f = transform[:6]
    x, y = points[:, 0], points[:, 1]
    return np.column_stack([a * x + b * y + c, d * x + e * y + f])


def border(width: float, height: float, steps: int = 16) -> Points:
    """Points around a rectangle, close enough together to follow its curves in another CRS."""
    rise, zero = np.arange(steps) / steps, np.zeros(steps)
    x = np.concatenate([rise, zero + 1, 1 - rise, zero])
    y = np.concatenate([zero, rise, zero + 1, 1 - rise])
    return np.column_stack([x * width, y * height])


@dataclass(frozen=True)
class Placement:
    width: int
    height: int
    crs: str | None
    model: Affine | tuple[GroundControlPoint, ...] | RPC

    @property
    def located(self) -> bool:
        """Whether the sheet has map coordinates, even if in an unknown CRS."""
        return self.model != PICTURE if isinstance(self.model, Affine) else True

    @property
    def centre(self) -> Points:
        return np.array([[self.width / 2, self.height / 2]])

    def to_map(self, pixels: Points) -> Points:
        if isinstance(self.model, Affine):
            return apply(self.model, pixels)
        with rasterio.Env(), self._transformer() as transformer:
            points = np.column_stack(transformer.xy(pixels[:, 1], pixels[:, 0], offset="ul"))
        if isinstance(self.model, RPC):
            return ground.near_longitude(points, self.model.long_off, self.crs)
        return points

    def to_pixels(self, points: Points) -> Points:
        if isinstance(self.model, Affine):
            return apply(~self.model, points)
        with rasterio.Env(), self._transformer() as transformer:
            rows, columns = transformer.rowcol(points[:, 0], points[:, 1], op=np.positive)
        return np.column_stack([columns, rows])

    def _transformer(self) -> Any:
        if isinstance(self.model, RPC):  # with no terrain model, the scene's mean height is best
            height = self.model.height_off
            return RPCTransformer(self.model, RPC_HEIGHT=height, RPC_PIXEL_ERROR_THRESHOLD=0.001)
        return GCPTransformer(list(self.model))

    def in_crs(self, pixels: Points, crs: str | None, near_x: float | None = None) -> Points:
        """Pixels as points of a CRS. Longitudes are continuous, and as near `near_x` as may be."""
        points = ground.convert(self.to_map(np.vstack([self.centre, pixels])), self.crs, crs)
        if not ground.same_crs(self.crs, crs):
            points = ground.near_longitude(points, points[0, 0], crs)
        if near_x is not None:
            points = points + (ground.near_longitude(points[:1], near_x, crs) - points[:1])
        return points[1:]

    def from_crs(self, points: Points, crs: str | None) -> Points:
        points = ground.convert(points, crs, self.crs)
        if ground.full_turn(self.crs):
            points = ground.near_longitude(points, self.to_map(self.centre)[0, 0], self.crs)
        return self.to_pixels(points)

    def outline(self, crs: str | None, near_x: float | None = None) -> Points:
        points = self.in_crs(border(self.width, self.height), crs, near_x)
        return points[np.isfinite(points).all(axis=1)]

    def pixel_size(self) -> float:
        """The side of a square as large as the middle pixel: in metres, if there is a CRS."""
        try:
            corners = self.to_map(self.centre + np.array([[0, 0], [0, 0], [1, 0], [0, 1]]))
        except GDAL_ERRORS:  # control points that lie on one line
            return math.nan
        start, end = corners[:2], corners[2:]
        sides = end - start if self.crs is None else ground.offsets_m(start, end, self.crs)
        return float(np.sqrt(ground.cross(sides[:1], sides[1:])[0]))

    def with_crs(self, crs: str) -> Self:
        """Take a CRS if the sheet has coordinates but none of its own."""
        if self.crs is not None or not self.located:
            return self
        if not isinstance(self.model, tuple) or not ground.full_turn(crs):
            return replace(self, crs=crs)
        points = np.array([(gcp.x, gcp.y) for gcp in self.model])
        points = ground.near_longitude(points, points[0, 0], crs)
        gcps = (
            GroundControlPoint(gcp.row, gcp.col, x, y, id=gcp.id)
            for gcp, (x, y) in zip(self.model, points.tolist(), strict=True)
        )
        return replace(self, crs=crs, model=tuple(gcps))


def read_placement(dataset: Any) -> Placement:
    """The dataset's own georeferencing."""
    gcps, gcp_crs = dataset.gcps
    transform, crs = dataset.transform, dataset.crs
    model: Affine | tuple[GroundControlPoint, ...] | RPC
    if transform not in (Affine.identity(), PICTURE) and not transform.is_degenerate:
        model = transform
    elif len(gcps) >= 3:
        model, crs = tuple(gcps), gcp_crs or crs
    elif dataset.rpcs:
        model, crs = dataset.rpcs, rasterio.CRS.from_epsg(4326)
    else:
        model = PICTURE
    placement = Placement(dataset.width, dataset.height, None, model)
    if crs and ground.is_on_ground(wkt := sys.intern(crs.to_wkt())):
        return placement.with_crs(wkt)
    return placement
