import geopandas
import pytest
import shapely

from geocap.errors import VectorError
from geocap.vector.files import polygonal, read_areas

SQUARE = geopandas.GeoDataFrame(geometry=[shapely.box(1, 1, 2, 2)], crs=4326)


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "shp.zip", "geojson", "fgb", "kml", "parquet"])
def test_common_formats(tmp_path, suffix):
    path = tmp_path / f"área.{suffix}"
    (SQUARE.to_parquet if suffix == "parquet" else SQUARE.to_file)(path)
    areas = read_areas(path)
    assert polygonal(areas.to_crs(4326).geometry)[0].equals(SQUARE.geometry[0])


def test_the_only_layer_of_polygons_is_chosen_and_several_need_a_name(tmp_path):
    path = tmp_path / "project.gpkg"
    SQUARE.boundary.to_file(path, layer="fences")
    SQUARE.to_file(path, layer="parcels")
    assert read_areas(path).geom_type.item() == "Polygon"
    SQUARE.translate(5).to_file(path, layer="districts")
    with pytest.raises(VectorError, match=r"parcels, districts|districts, parcels"):
        read_areas(path)
    assert read_areas(f"{path}|layername=districts").total_bounds[0] == 6


def test_a_file_of_something_else_is_refused(tmp_path):
    (tmp_path / "notes.gpkg").write_text("notes")
    with pytest.raises(VectorError, match="cannot be read as polygons"):
        read_areas(tmp_path / "notes.gpkg")


def test_polygonal_mends_and_drops_what_has_no_area():
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    mixed = shapely.GeometryCollection([shapely.Point(9, 9), shapely.box(0, 0, 1, 3)])
    areas = polygonal([bow_tie, mixed, shapely.Point(1, 1), None])
    assert shapely.is_valid(areas).all() and shapely.area(areas).tolist() == [2, 3, 0, 0]
