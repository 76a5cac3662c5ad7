"""A plane on which areas are true ground areas, for comparing polygons of different CRSs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import LambertAzimuthalEqualAreaConversion

from geocap.errors import VectorError
from geocap.vector.polygons import Geometries, polygonal

# An edge that is straight in its own CRS is curved here, by 0.2 mm over this length.
_LONGEST_EDGE_M = 100
_MOST_ADDED_VERTICES = 10_000
_EARTH_RADIUS_M = 6_371_000


@dataclass(frozen=True)
class EqualAreaPlane:
    crs: CRS

    @classmethod
    def around(cls, point: tuple[float, float], crs: CRS) -> Self:
        """`crs` must be tied to a globe. Its datum is kept, so that nothing shifts."""
        globe = crs.to_2d().geodetic_crs
        if globe is not None and globe.is_derived:  # a rotated pole
            globe = globe.source_crs
        longitude, latitude = Transformer.from_crs(crs, globe, always_xy=True).transform(*point)
        if not np.isfinite(longitude + latitude):
            raise VectorError(
                "The result reaches off the Earth, so it cannot be measured. Check its CRS, or "
                "map a part of the scene with --bounds."
            )
        conversion = LambertAzimuthalEqualAreaConversion(latitude, longitude)
        return cls(ProjectedCRS(conversion, geodetic_crs=globe))

    def project(self, geometries: Geometries, crs: CRS) -> Geometries:
        """Valid polygons, and None for any that has no place on the plane."""
        unit_m = crs.axis_info[0].unit_conversion_factor
        unit_m *= _EARTH_RADIUS_M if crs.is_geographic else 1
        longest = np.fmax(
            _LONGEST_EDGE_M / unit_m, shapely.length(geometries) / _MOST_ADDED_VERTICES
        )
        transformer = Transformer.from_crs(crs, self.crs, always_xy=True)
        projected: Geometries = shapely.transform(
            shapely.segmentize(geometries, longest), transformer.transform, interleaved=False
        )
        with np.errstate(invalid="ignore"):
            lost = ~np.isfinite(shapely.length(projected))
        if crs.is_geographic:
            lost |= self._hold_the_far_side(geometries, crs)
        projected[lost] = None
        projected[~lost] = polygonal(projected[~lost])
        return projected

    def _hold_the_far_side(self, geometries: Geometries, crs: CRS) -> NDArray[np.bool_]:
        """The point opposite the centre becomes the plane's whole rim."""
        x, y = Transformer.from_crs(self.crs, crs, always_xy=True).transform(0, 0)
        far_side = shapely.MultiPoint([(x - 180, -y), (x + 180, -y)])
        return np.asarray(shapely.intersects(geometries, far_side))
