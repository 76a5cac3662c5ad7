"""The working pixel grid of a mosaic: north-up, with pixels that are square on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from geocap.imagery import ground
from geocap.imagery.ground import Points
from geocap.imagery.placement import Placement, apply, border
from geocap.imagery.scale import ModelScale, TileSize, working_resolution

Geometries: TypeAlias = Sequence[shapely.Geometry] | NDArray[Any]

# A working pixel this close to the sheet's own is taken to be the same, which spares resampling.
_SNAP = 0.01
# Up to this size, a polygon's area follows from the map's scale at its centroid.
_SMALL_M = 20_000


@dataclass(frozen=True)
class Frame:
    width: int
    height: int
    transform: Affine  # from this grid's pixels to `crs`
    crs: str | None
    pixel_m: float  # at the centre; nominal if there is no CRS

    @property
    def _placement(self) -> Placement:
        return Placement(self.width, self.height, self.crs, self.transform)

    def pixels_of(self, sheet: Placement, pixels: Points) -> Points:
        """A sheet's pixels, as pixels of this grid."""
        middle_x = self.transform.c + self.transform.a * self.width / 2
        return apply(~self.transform, sheet.in_crs(pixels, self.crs, middle_x))

    def corner_in(self, sheet: Placement) -> Points:
        """This grid's first corner, as a column and row of a sheet.

        Sheets are thinned and averaged in steps counted from here, so that a scene gives the same
        pixels whether it is whole, cut up, or stored upside down.
        """
        corner = sheet.from_crs(np.array([[self.transform.c, self.transform.f]]), self.crs)
        return np.asarray(np.nan_to_num(corner[0], posinf=0, neginf=0))

    def outline_of(self, sheet: Placement) -> shapely.Geometry:
        ring = self.pixels_of(sheet, border(sheet.width, sheet.height))
        outline = shapely.Polygon(ring[np.isfinite(ring).all(axis=1)]).simplify(1e-3)
        return shapely.make_valid(outline, method="structure")

    def to_crs(self, geometries: Geometries, crs: str | None) -> NDArray[Any]:
        """Geometries in grid pixels, in a CRS. Longitudes run on past 180 without a tear."""
        place = self._placement
        moved: NDArray[Any] = shapely.transform(
            _array(geometries), lambda pixels: place.in_crs(pixels, crs or self.crs)
        )
        return moved

    def from_crs(self, geometries: Geometries, crs: str | None) -> NDArray[Any]:
        """Geometries of a CRS, in grid pixels. Parts that are far from the frame may be dropped."""
        shapes, place = _array(geometries), self._placement
        crs = crs if crs and self.crs else self.crs
        if not ground.same_crs(crs, self.crs) or ground.full_turn(crs):
            extended = shapely.get_dimensions(shapes) > 0
            shapes[extended] = self._nearby_parts(shapes[extended], crs)
        moved: NDArray[Any] = shapely.transform(shapes, lambda points: place.from_crs(points, crs))
        return moved

    def _nearby_parts(self, shapes: NDArray[Any], crs: str | None) -> NDArray[Any]:
        """Cut shapes down to the frame's surroundings, where one CRS maps well on to the other."""
        outline = self._placement.outline(crs)
        if not len(outline):
            return np.full(len(shapes), shapely.Polygon())
        low, high = outline.min(axis=0), outline.max(axis=0)
        margin = (high - low) / 10
        turn = ground.full_turn(crs)
        if turn:  # stay within half a turn of the centre, or the ends would change sides
            margin[0] = min(margin[0], (turn * (1 - 1e-9) - (high - low)[0]) / 2)
        box = shapely.box(*(low - margin), *(high + margin))
        shapes = shapely.make_valid(shapes)
        parts: NDArray[Any] = shapely.intersection(shapes, box)
        for shift in (-turn, turn) if turn else ():
            moved = shapely.transform(shapes, lambda points, by=shift: points + np.array([by, 0]))
            beyond = shapely.intersects(moved, box)
            parts[beyond] = shapely.union(parts[beyond], shapely.intersection(moved[beyond], box))
        if not ground.same_crs(crs, self.crs):  # straight lines of one are curves in the other
            parts = shapely.segmentize(parts, (high - low).max() / 256)
        return parts

    def area_m2(self, geometries: Geometries) -> NDArray[np.float64]:
        """The true ground areas of geometries in grid pixels; NaN if there is no CRS."""
        shapes = _array(geometries)
        if self.crs is None:
            return np.full(len(shapes), np.nan)
        areas: NDArray[np.float64] = shapely.area(shapes)
        (some,) = np.nonzero(areas > 0)
        if not len(some):
            return areas
        centres = shapely.get_coordinates(shapely.centroid(shapes[some]))
        start, right, below = (apply(self.transform, centres + step) for step in _STEPS)
        pixel_m2 = ground.cross(
            ground.offsets_m(start, right, self.crs), ground.offsets_m(start, below, self.crs)
        )
        areas[some] *= np.where(np.isfinite(pixel_m2), pixel_m2, self.pixel_m**2)
        bounds = shapely.bounds(shapes[some])
        for i in some[(bounds[:, 2:] - bounds[:, :2]).max(axis=1) * self.pixel_m > _SMALL_M]:
            if np.isfinite(exact := self._geodesic_area_m2(shapes[i], self.crs)):
                areas[i] = exact
        return areas

    def _geodesic_area_m2(self, shape: shapely.Geometry, crs: str) -> float:
        total = 0.0
        for polygon in shapely.get_parts(shapely.segmentize(shape, _SMALL_M / self.pixel_m)):
            for i, ring in enumerate(shapely.get_rings(polygon)):
                points = apply(self.transform, shapely.get_coordinates(ring))
                total += ground.ring_area_m2(points, crs) * (-1 if i else 1)
        return total


_STEPS = np.array([[0.0, 0], [1, 0], [0, 1]])


def _array(geometries: Geometries) -> NDArray[Any]:
    shapes = np.empty(len(geometries), object)
    shapes[:] = geometries
    return shapes


def fit_frame(
    placements: Sequence[Placement], native: float, tile_size: TileSize | None, model: ModelScale
) -> Frame:
    """The frame that just holds the sheets, in the first one's CRS.

    `native` is the finest sheet's pixel size: in metres, or in map units if there is no CRS.
    """
    first = placements[0]
    near_x = first.to_map(first.centre)[0, 0]
    points = np.vstack([place.outline(first.crs, near_x) for place in placements])
    low, high = points.min(axis=0), points.max(axis=0)
    extent = high - low
    unit = _unit_lengths((low + high) / 2, extent, first.crs)
    pixel = working_resolution(native, float((extent * unit).max()), tile_size, model)
    step = pixel / unit
    if isinstance(first.model, Affine) and first.model.b == first.model.d == 0:
        own = np.abs([first.model.a, first.model.e])
        fitted = abs(float((extent / step).max()) - model.size_px) < 0.5  # to just one tile
        if not fitted and (np.abs(step / own - 1) < _SNAP).all():
            step = own
    # The step then gives a little, so that the grid ends exactly where the imagery does.
    width, height = (max(1, round(count)) for count in (extent / step).tolist())
    transform = Affine(extent[0] / width, 0, low[0], 0, -extent[1] / height, high[1])
    pixel_m = model.preferred_m if first.crs is None else pixel
    return Frame(width, height, Affine(*map(float, transform[:6])), first.crs, pixel_m)


def _unit_lengths(centre: Points, extent: Points, crs: str | None) -> NDArray[np.float64]:
    """The metres in one unit of x, and of y."""
    if crs is None:
        return np.ones(2)
    step = extent / 1000
    offsets = ground.offsets_m(np.array([centre, centre]), centre + np.diag(step), crs)
    lengths: NDArray[np.float64] = np.hypot(*offsets.T) / step
    return lengths
