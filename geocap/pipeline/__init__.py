"""The jobs: each joins imagery, the model, polygons and output."""
