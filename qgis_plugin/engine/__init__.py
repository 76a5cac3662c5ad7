"""Finding, installing and starting the geocap command, outside QGIS."""
