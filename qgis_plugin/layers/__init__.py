"""Layers of QGIS to files that geocap reads, and its results back to layers."""
