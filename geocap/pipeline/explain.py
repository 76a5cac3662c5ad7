"""`geocap.explain`: one tile's caption, where each word looked, and its masks."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import shapely
from numpy.typing import NDArray

from geocap.errors import SceneError, SettingsError
from geocap.imagery import ground
from geocap.imagery.grid import TileGrid
from geocap.imagery.opening import open_mosaics
from geocap.imagery.picture import read_picture
from geocap.imagery.sources import Scene, source_of
from geocap.model.reading import MaskSource
from geocap.output.explanation import Explanation
from geocap.output.explanation_figure import write_figure
from geocap.output.explanation_page import write_page
from geocap.output.publish import claim
from geocap.pipeline.caption_rows import LEAST_COVER
from geocap.pipeline.labelling import label_tile
from geocap.pipeline.settings import FilePath, JobKeywords, JobSettings, MaskSettings, coordinates
from geocap.pipeline.tiles import cut_window

if TYPE_CHECKING:
    from geocap.model.model import Model

_WRITERS = {".png": write_figure, ".html": write_page, ".htm": write_page}


class _Tile(NamedTuple):
    source: str
    rgb: NDArray[np.uint8]
    valid: NDArray[np.bool_]
    files: Sequence[Path]


def explain(
    image: Scene,
    out: FilePath | None = None,
    *,
    at: str | Sequence[float] | None = None,
    at_crs: Any = None,
    masks: MaskSource = "grounded",
    **settings: Unpack[JobKeywords],
) -> Explanation:
    """Caption an image, or the tile of a scene at a point, and show how.

    Args:
        image: A path, a URL, an open rasterio dataset or an array.
        out: A .png or .html to write.
        at: The x and y of a point in a scene. Its tile is the one that `run` uses there.
        at_crs: The CRS of that point, if it is not the scene's.
        masks: Noun attention, or "decoder" for the paper's binarized attention.
        settings: The options of `geocap explain`, with underscores.
    """
    checked = MaskSettings(masks=masks, **settings)
    point = _point(at, at_crs)
    write = _WRITERS.get(Path(out).suffix.lower()) if out else None
    if out and not write:
        raise SettingsError(f"Cannot write an explanation as {out}. Name a .png or an .html file.")
    model = checked.load_model()
    if point:
        tile = _tile_at(image, point, at_crs, model, checked)
    else:
        tile = _whole(image, model, checked)
    explanation = _explain(tile, model, checked.beam, masks)
    if out and write:
        with claim(out, overwrite=checked.overwrite, inputs=tile.files) as output:
            write(output.staged, explanation)
            output.publish()
    return explanation


def _point(at: str | Sequence[float] | None, crs: Any) -> shapely.Point | None:
    if at is None:
        if crs:
            raise SettingsError("--at-crs is the CRS of a point. Give the point with --at X,Y.")
        return None
    if len(numbers := coordinates(at)) == 2:
        return shapely.Point(numbers)
    raise SettingsError(f"--at must be X,Y, as in 541060,4977950, not {at!r}.")


def _whole(image: Scene, model: "Model", settings: JobSettings) -> _Tile:
    source = source_of(image)
    picture = read_picture(source, settings.read_options(), model)
    return _Tile(source.name, *picture.squared(), picture.files)


def _explain(tile: _Tile, model: "Model", beam: int | None, masks: MaskSource) -> Explanation:
    name, rgb, valid, _ = tile
    if not valid.any():
        raise SceneError(f"{name} has no data there. Choose a place that has imagery.")
    (reading,) = model.read(rgb[None], valid[None], beam=beam, masks=masks)
    winners = label_tile(model.lexicon, reading.scores, rgb, valid, voting=masks == "grounded")
    found = {noun: (winners == plane) & valid for plane, noun in enumerate(model.nouns)}
    ranked = sorted(found, key=lambda noun: -found[noun].sum())
    shown = {noun: found[noun] for noun in ranked if found[noun].mean() >= LEAST_COVER}
    return Explanation(name, rgb, reading.captions, reading.regions, shown)


def _tile_at(
    scene: Scene, point: shapely.Point, crs: Any, model: "Model", settings: JobSettings
) -> _Tile:
    crs = ground.parse_crs(str(crs)) if crs else None
    mosaics = open_mosaics(scene, model, settings.read_options())
    files = [file for mosaic in mosaics for file in mosaic.files]
    for mosaic in mosaics:
        frame = mosaic.frame
        ((column, row),) = shapely.get_coordinates(frame.from_crs([point], crs))
        if 0 <= column <= frame.width and 0 <= row <= frame.height:
            window = TileGrid(frame.width, frame.height, model.size_px).tile_at(column, row).window
            pixels = mosaic.read(window.left, window.top, window.width, window.height)
            mosaic.close()
            for error in pixels.errors.values():
                raise SceneError(error)
            rgb, valid = cut_window(pixels, window, window, frame)
            return _Tile(mosaic.names[max(int(pixels.sheet.max()), 0)], rgb, valid, files)
    raise SceneError(
        f"The point {point.x:.10g}, {point.y:.10g} is outside the scene. It is read as x, y in the "
        "scene's CRS; for longitude, latitude add --at-crs EPSG:4326."
    )
