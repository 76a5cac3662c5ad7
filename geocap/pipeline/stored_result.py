"""Read back what `geocap run` wrote, a part at a time."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from geocap.errors import VectorError
from geocap.output.formats import GEOPACKAGE, tiles_path
from geocap.output.layers import MASKS, TILES
from geocap.output.stamp import read_tags
from geocap.vector.files import gdal_address, vector_path

_FEATURES_AT_ONCE = 10_000


@dataclass(frozen=True)
class StoredLayer:
    path: Path
    name: str | None
    field: str  # the one that says what kind of ground a feature is
    count: int
    crs: CRS | None
    bounds: tuple[float, float, float, float] | None
    tags: dict[str, str]

    @classmethod
    def open(cls, path: Path, name: str | None, field: str) -> Self:
        if not path.is_file():
            raise VectorError(f"There is no file {path}. Give a result of `geocap run`, whole.")
        with _explained(path):
            info = pyogrio.read_info(
                gdal_address(path), layer=name, force_feature_count=True, force_total_bounds=True
            )
        tags = read_tags(info["layer_metadata"] or {})
        if info["features"] and field not in info["fields"]:
            raise VectorError(f"{path} has no field {field}. Give a result of `geocap run`.")
        crs = CRS(info["crs"]) if info["crs"] else None
        return cls(path, name, field, info["features"], crs, info["total_bounds"], tags)

    def parts(self) -> Iterator[Any]:
        """GeoDataFrames of the geometry and `field`."""
        # GeoJSON would be parsed from its start again for each part.
        size = max(1, self.count) if "json" in self.path.suffix.lower() else _FEATURES_AT_ONCE
        for start in range(0, self.count, size):
            with _explained(self.path):
                part = pyogrio.read_dataframe(
                    gdal_address(self.path),
                    layer=self.name,
                    columns=[self.field],
                    skip_features=start,
                    max_features=size,
                )
            yield part


@dataclass(frozen=True)
class StoredResult:
    masks: StoredLayer
    tiles: StoredLayer

    @classmethod
    def open(cls, source: str | os.PathLike[str]) -> Self:
        path = vector_path(source)
        if path.suffix.lower() == GEOPACKAGE:
            masks = StoredLayer.open(path, MASKS, "noun")
            return cls(masks, StoredLayer.open(path, TILES, "error"))
        masks = StoredLayer.open(path, None, "noun")
        return cls(masks, StoredLayer.open(tiles_path(path), None, "error"))

    @property
    def nouns(self) -> list[str]:
        """Those that the run looked for, unless another program dropped the tags."""
        return list(json.loads(self.masks.tags.get("GEOCAP_NOUNS", "[]")))

    @property
    def nodata_m2(self) -> float:
        """Ground within the scenes that had no imagery; NaN if that is not known."""
        return float(self.masks.tags.get("GEOCAP_NODATA_M2", "nan"))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (DataLayerError, DataSourceError) as error:
        raise VectorError(
            f"{path} is damaged, or is not a result of `geocap run`, with its masks and tiles."
        ) from error
