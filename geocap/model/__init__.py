"""Arrays to words and attention. Nothing here imports a GIS library."""
