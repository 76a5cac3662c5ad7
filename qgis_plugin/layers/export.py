"""Export imagery that only QGIS can read as adjoining GeoTIFFs, one piece in memory at a time."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsDistanceArea,
    QgsGeometry,
    QgsPalettedRasterRenderer,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterPipe,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt

from ..engine.child import check_cancel
from .imagery import Imagery
from .requests import Requests, watched_requests

PIECE_PX = 2048
MOST_PIECES = 10_000
_MARGIN_PX = 112  # half a tile, since the model sees a little beyond the place


@dataclass(frozen=True)
class Place:
    """Where the user wants a result."""

    geometry: QgsGeometry
    crs: QgsCoordinateReferenceSystem


@dataclass(frozen=True)
class Piece:
    name: str
    extent: QgsRectangle
    width_px: int
    height_px: int


@dataclass(frozen=True)
class Exporter:
    place: Place | None
    resolution_m: float
    transforms: QgsCoordinateTransformContext
    feedback: QgsProcessingFeedback

    @property
    def identity(self) -> tuple[object, ...]:
        return self.resolution_m, self.place and self.place.geometry.asWkt()

    def export(self, layer: Imagery, folder: Path) -> list[str]:
        """Pieces that an earlier, cancelled export finished are kept."""
        pieces = self.plan(layer)
        folder.mkdir(parents=True, exist_ok=True)
        self.feedback.setProgressText(f"Exporting {layer.name}")
        stem = re.sub(r"\W+", "_", layer.name)[:40]
        paths = [folder / f"{stem}_{piece.name}.tif" for piece in pieces]
        for done, (piece, path) in enumerate(zip(pieces, paths), 1):
            if not path.exists():
                unfinished = folder.with_name("unfinished.tif")
                self._write(layer, piece, unfinished)
                unfinished.replace(path)
            self.feedback.setProgress(100 * done / len(pieces))
        return list(map(str, paths))

    def plan(self, layer: Imagery) -> list[Piece]:
        if not layer.crs.isValid():
            raise QgsProcessingException(f"{layer.name} has no CRS. Set one in its properties.")
        whole = layer.provider.extent()
        wanted, margin_px = QgsGeometry.fromRect(whole), 0
        if self.place is not None:
            wanted, margin_px = QgsGeometry(self.place.geometry), _MARGIN_PX
            wanted.transform(QgsCoordinateTransform(self.place.crs, layer.crs, self.transforms))
        box = wanted.boundingBox()
        if not box.intersects(whole):
            return []
        step_x, step_y, pixel_m = self._pixel(layer, box.intersect(whole).center())
        margin = margin_px * max(step_x, step_y)
        box = box.buffered(margin).intersect(whole)
        # Counted from the layer's own corner, so that its own pixels are not resampled.
        left, top = whole.xMinimum(), whole.yMaximum()
        columns = _span(box.xMinimum() - left, box.xMaximum() - left, step_x)
        rows = _span(top - box.yMaximum(), top - box.yMinimum(), step_y)
        if len(columns) * len(rows) > MOST_PIECES:
            raise QgsProcessingException(
                f"{layer.name} must be exported first, and at {pixel_m:.2f} m that takes over "
                f"{MOST_PIECES:,} pieces of {PIECE_PX} pixels. Choose a smaller extent or area."
            )
        pieces = []
        for row in rows:
            for column in columns:
                width, height = min(PIECE_PX, columns.stop - column), min(PIECE_PX, rows.stop - row)
                x, y = left + column * step_x, top - row * step_y
                extent = QgsRectangle(x, y - height * step_y, x + width * step_x, y)
                if wanted.intersects(extent.buffered(margin)):
                    name = f"{rows.index(row)}_{columns.index(column)}"
                    pieces.append(Piece(name, extent, width, height))
        self.feedback.pushInfo(
            f"Only QGIS can read {layer.name}. It is exported at {pixel_m:.2f} m a pixel, in "
            f"{len(pieces)} piece(s)."
        )
        return pieces

    def _pixel(self, layer: Imagery, at: QgsPointXY) -> tuple[float, float, float]:
        """A pixel's width and height in the layer's units, and its size on the ground."""
        ruler = QgsDistanceArea()
        ruler.setSourceCrs(layer.crs, self.transforms)
        ruler.setEllipsoid("EPSG:7030")
        nudge = 1e-4 if layer.crs.isGeographic() else 10
        unit_x_m = ruler.measureLine(at, QgsPointXY(at.x() + nudge, at.y())) / nudge
        unit_y_m = ruler.measureLine(at, QgsPointXY(at.x(), at.y() + nudge)) / nudge
        step_x, step_y = self.resolution_m / unit_x_m, self.resolution_m / unit_y_m
        provider = layer.provider
        # Enlarging would pass coarse imagery off as fine, and other resampling would blur it.
        if provider.name() != "gdal" and (zooms := provider.nativeResolutions()):
            nearest = min(zooms, key=lambda zoom: abs(math.log(zoom / step_x)))
            step_x = step_y = nearest
        elif provider.xSize() > 0:
            step_x = max(step_x, provider.extent().width() / provider.xSize())
            step_y = max(step_y, provider.extent().height() / provider.ySize())
        return step_x, step_y, step_x * unit_x_m

    def _write(self, layer: Imagery, piece: Piece, path: Path) -> None:
        check_cancel(self.feedback)
        provider = layer.provider.clone()
        pipe = QgsRasterPipe()
        pipe.set(provider)
        if provider.bandCount() == 1 and (table := provider.colorTable(1)):
            classes = QgsPalettedRasterRenderer.colorTableToClassData(table)
            pipe.set(QgsPalettedRasterRenderer(provider, 1, classes))
        elif provider.name() == "gdal":  # asked of a web layer, QGIS 3.44 writes only nodata
            provider.enableProviderResampling(True)
            provider.setZoomedOutResamplingMethod(provider.ResamplingMethod.Bilinear)
        writer = QgsRasterFileWriter(str(path))
        renamed = getattr(writer, "setCreationOptions", None)  # since QGIS 3.44
        (renamed or writer.setCreateOptions)(["COMPRESS=DEFLATE", "ZLEVEL=1", "TILED=YES"])
        reading = QgsRasterBlockFeedback()
        self.feedback.canceled.connect(reading.cancel, Qt.ConnectionType.DirectConnection)
        size = piece.width_px, piece.height_px
        with watched_requests() as requests:
            status = writer.writeRaster(
                pipe, *size, piece.extent, layer.crs, self.transforms, reading
            )
        check_cancel(self.feedback)
        written = status == QgsRasterFileWriter.WriterError.NoError
        if written and (requests.refused or requests.failed) and _is_opaque(path):
            requests = Requests()  # they were another layer's
        if requests.refused:
            self.feedback.pushWarning(
                f"The server of {layer.name} gave no imagery for {len(requests.refused)} "
                "request(s). That ground counts as nodata."
            )
        causes = [*requests.failed.values(), *reading.errors()]
        if causes or not written:
            cause = next(iter(causes), f"{path.parent} cannot be written.")
            raise QgsProcessingException(
                f"{layer.name} could not be exported. Run this again to go on from here.\n{cause}"
            )


def _is_opaque(path: Path) -> bool:
    piece = gdal.Open(str(path))
    return 0 not in piece.GetRasterBand(1).GetMaskBand().ReadRaster()


def _span(start: float, stop: float, step: float) -> range:
    """The first pixel of each piece along one axis."""
    return range(math.floor(start / step + 1e-6), math.ceil(stop / step - 1e-6), PIECE_PX)
