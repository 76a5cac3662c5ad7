"""Scenes, archives of tiles and the tile grid."""
