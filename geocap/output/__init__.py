"""GeoPackages, tables, styles and pictures."""
