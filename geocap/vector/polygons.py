"""Valid polygons from whatever a file or an overlay gives."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

Geometries = NDArray[np.object_]


def polygonal(geometries: Any) -> Geometries:
    """The valid, flat, polygonal part of each geometry; an empty polygon where there is none."""
    areas: Geometries = shapely.force_2d(np.array(geometries, dtype=object))
    areas[shapely.is_missing(areas)] = shapely.Polygon()
    broken = ~shapely.is_valid(areas)
    areas[broken] = shapely.make_valid(areas[broken], method="structure", keep_collapsed=False)
    kinds = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    for place in np.flatnonzero(~np.isin(shapely.get_type_id(areas), kinds)):
        parts = shapely.get_parts(areas[place])
        parts = parts[shapely.area(parts) > 0]
        areas[place] = shapely.union_all(polygonal(parts)) if len(parts) else shapely.Polygon()
    return areas
