"""Web tiles: where z/x/y lies, and which zoom of a pyramid suits the model."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import shapely

from geocap.errors import SettingsError
from geocap.imagery.scale import ModelScale, TileSize

MAX_ZOOM = 30
_EQUATOR_M = 40_075_016.686
_NUMBER = "(0|[1-9][0-9]{0,9})"
_TILE_PATH = re.compile(rf"(.*/|){_NUMBER}/{_NUMBER}/{_NUMBER}(?:@[0-9]x)?\.\w+")


@dataclass(frozen=True, slots=True)
class WebTile:
    """A tile of the Web Mercator grid. Rows count from the north."""

    zoom: int
    x: int
    y: int

    @property
    def exists(self) -> bool:
        return 0 <= self.zoom <= MAX_ZOOM and 0 <= min(self.x, self.y) <= max(self.x, self.y) < (
            1 << self.zoom
        )

    def flipped(self) -> "WebTile":
        """From the TMS scheme, whose rows count from the south."""
        return WebTile(self.zoom, self.x, (1 << self.zoom) - 1 - self.y)

    def _latitude(self, y: float) -> float:
        return math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * y / (1 << self.zoom)))))

    @property
    def width_m(self) -> float:
        return _EQUATOR_M / (1 << self.zoom) * math.cos(math.radians(self._latitude(self.y + 0.5)))

    @property
    def footprint(self) -> shapely.Polygon:
        """In WGS 84."""
        west, east = (x / (1 << self.zoom) * 360 - 180 for x in (self.x, self.x + 1))
        return shapely.box(west, self._latitude(self.y + 1), east, self._latitude(self.y))


@dataclass(frozen=True)
class ZoomChoice:
    """What decides the zoom that a pyramid is read at."""

    model: ModelScale
    zoom: int | None = None
    tile_size: TileSize | None = None

    def pick(self, name: str, examples: Mapping[int, WebTile]) -> tuple[int, str]:
        """The zoom, given a tile of each that there is, and a note that says which."""
        zooms = ", ".join(map(str, sorted(examples)))
        if self.zoom is not None and self.zoom not in examples:
            raise SettingsError(f"{name} has no zoom {self.zoom}. Give --zoom one of: {zooms}.")
        model, size = self.model, self.tile_size
        wanted_m = size.value if size and size.unit == "m" else None

        def misfit(zoom: int) -> tuple[bool, float]:
            pixel_m = examples[zoom].width_m / model.size_px
            if wanted_m:
                return False, abs(math.log(examples[zoom].width_m / wanted_m))
            outside = not model.resolution_m[0] <= pixel_m <= model.resolution_m[1]
            return outside, abs(math.log(pixel_m / model.preferred_m))

        zoom = min(sorted(examples), key=misfit) if self.zoom is None else self.zoom
        note = f"{name}: reading zoom {zoom}, whose tiles are {examples[zoom].width_m:,.0f} m wide."
        return zoom, note + (f" --zoom chooses among {zooms}." if len(examples) > 1 else "")


def select_tiles(
    names: Sequence[str],
    prefix: str,
    sidecar: Callable[[str], bytes | None],
    choice: ZoomChoice,
) -> tuple[dict[str, WebTile | None], list[str]]:
    """What the z/x/y trees among the names hold, and notes on them.

    Every name in a tree is a key: of its tile if it is to be read, and of None if it is of
    another zoom. Numbered folders that cannot be a pyramid are left alone.
    """
    trees: dict[str, dict[str, WebTile]] = defaultdict(dict)
    for name in names:
        if match := _TILE_PATH.fullmatch(name):
            trees[match[1]][name] = WebTile(*map(int, match.groups()[1:]))
    chosen: dict[str, WebTile | None] = {}
    notes = []
    for root, tiles in trees.items():
        # gdal2tiles leaves the first file beside a TMS tree, and mb-util the second.
        resource = sidecar(f"{root}tilemapresource.xml") or b""
        metadata = sidecar(f"{root}metadata.json") or b""
        other_grid = re.search(rb'profile="(raster|geodetic|global-geodetic)"', resource)
        if other_grid or not all(tile.exists for tile in tiles.values()):
            continue
        if resource or re.search(rb'"scheme"\s*:\s*"tms"', metadata):
            tiles = {name: tile.flipped() for name, tile in tiles.items()}
        examples = {tile.zoom: tile for tile in tiles.values()}
        zoom, note = choice.pick((prefix + root).rstrip("/") or ".", examples)
        chosen |= {name: tile if tile.zoom == zoom else None for name, tile in tiles.items()}
        notes.append(note)
    return chosen, notes
