"""Hand features to geocap as files, so that selections, edits and any provider all work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsVectorFileWriter,
    QgsWkbTypes,
)


def features_of(source: QgsProcessingFeatureSource) -> Iterator[QgsFeature]:
    """Invalid polygons too, which Processing would stop at."""
    unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    yield from source.getFeatures(QgsFeatureRequest(), unchecked)


def write_polygons(
    path: Path, features: Iterable[QgsFeature], fields: QgsFields, crs: QgsCoordinateReferenceSystem
) -> None:
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    # A layer's own "fid" and "geom" stay ordinary fields, whatever they hold.
    options.layerOptions = ["FID=geocap_fid", "GEOMETRY_NAME=geocap_geometry", "SPATIAL_INDEX=NO"]
    kind, transforms = QgsWkbTypes.Type.MultiPolygon, QgsCoordinateTransformContext()
    writer = QgsVectorFileWriter.create(str(path), fields, kind, crs, transforms, options)
    for feature in features:
        geometry = feature.geometry()
        geometry.convertToStraightSegment()
        geometry.convertGeometryCollectionToSubclass(QgsWkbTypes.GeometryType.PolygonGeometry)
        geometry.convertToMultiType()
        feature.setGeometry(geometry)
        if writer.errorMessage() or not writer.addFeature(feature):
            raise QgsProcessingException(f"The polygons cannot be saved: {writer.errorMessage()}")
