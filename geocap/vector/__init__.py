"""Attention to polygons, and joining them across blocks."""
