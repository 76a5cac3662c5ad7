"""The two layers of a result."""

from geocap.output.geopackage import Layer

MASKS, TILES = "masks", "tiles"

_MASK_FIELDS = {
    "noun": str,
    "caption": str,
    "in_caption": bool,
    "score": float,
    "area_m2": float,
    "tile_id": int,
    "source": str,
}
_TILE_FIELDS = {
    "tile_id": int,
    "caption": str,
    "score": float,
    "nouns": str,
    "valid_fraction": float,
    "error": str,
    "source": str,
}


def result_layers(crs_wkt: str | None) -> tuple[Layer, Layer]:
    return (
        Layer(MASKS, "Polygon", _MASK_FIELDS, crs_wkt),
        Layer(TILES, "MultiPolygon", _TILE_FIELDS, crs_wkt),
    )
