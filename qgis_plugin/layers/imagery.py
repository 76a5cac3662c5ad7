"""What a raster layer is, as the user has set it up in QGIS."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMultiBandColorRenderer,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsSingleBandGrayRenderer,
)


@dataclass(frozen=True)
class Imagery:
    name: str
    source: str
    provider: QgsRasterDataProvider  # a copy, which is safe to read on another thread
    crs: QgsCoordinateReferenceSystem
    bands: tuple[int, ...]  # red, green and blue; empty leaves the choice to geocap
    alpha_band: int | None
    nodata: float | None  # the value that the user added under Transparency

    @classmethod
    def of(
        cls, layer: QgsRasterLayer, typed_bands: bool, typed_crs: QgsCoordinateReferenceSystem
    ) -> Imagery:
        """What was typed in the dialog comes before what is set on the layer."""
        provider, renderer = layer.dataProvider(), layer.renderer()
        added = provider.userNoDataValues(1)
        return cls(
            name=layer.name(),
            source=layer.source(),
            provider=provider.clone(),
            crs=typed_crs if typed_crs.isValid() and not provider.crs().isValid() else layer.crs(),
            bands=() if typed_bands else _chosen_bands(layer),
            alpha_band=renderer.alphaBand() if renderer and renderer.alphaBand() > 0 else None,
            nodata=added[0].min() if added else None,
        )

    @property
    def identity(self) -> tuple[object, ...]:
        """All that decides its pixels."""
        changed = Path(self.source).stat().st_mtime_ns if self.is_file else None
        return self.source, changed, wkt(self.crs), self.bands, self.alpha_band, self.nodata

    @property
    def is_file(self) -> bool:
        return self.provider.name() == "gdal" and Path(self.source).is_file()


def wkt(crs: QgsCoordinateReferenceSystem) -> str:
    return str(crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED_GDAL))


def crs_text(crs: QgsCoordinateReferenceSystem) -> str:
    """A CRS for the command line. Codes such as USER:100000 mean nothing outside QGIS."""
    return str(crs.authid()) if crs.authid().startswith("EPSG:") else wkt(crs)


def _chosen_bands(layer: QgsRasterLayer) -> tuple[int, ...]:
    renderer = layer.renderer()
    if isinstance(renderer, QgsSingleBandGrayRenderer) and layer.bandCount() >= 3:
        return (renderer.usesBands()[0],) * 3
    if isinstance(renderer, QgsMultiBandColorRenderer):
        bands = renderer.redBand(), renderer.greenBand(), renderer.blueBand()
        # QGIS shows 1, 2, 3 whatever they hold, so that is no choice, and may be false colour.
        if min(bands) > 0 and bands != (1, 2, 3):
            return bands
    return ()
