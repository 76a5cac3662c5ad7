import json
import zipfile

import geopandas
import pytest
import shapely

from geocap.errors import VectorError
from geocap.vector.files import read_areas
from geocap.vector.polygons import polygonal
from geocap.vector.zones import read_zones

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


@pytest.mark.parametrize(
    ("inner", "outer"), [("doc.kml", "a.kmz"), ("b.shp", "a.zip"), ("b.gdb", "a.zip")]
)
def test_kmz_and_zipped_folders(tmp_path, inner, outer):
    (tmp_path / "parcels").mkdir()
    driver = "OpenFileGDB" if inner == "b.gdb" else None
    SQUARE.assign(Name="x").to_file(tmp_path / "parcels" / inner, driver=driver)
    with zipfile.ZipFile(tmp_path / outer, "w") as archive:
        for path in (tmp_path / "parcels").rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
        archive.writestr(f"__MACOSX/parcels/._{inner}", "junk")
    assert read_areas(tmp_path / outer).total_bounds == pytest.approx([1, 1, 2, 2])
    assert read_zones(tmp_path / outer).Name.item() == "x"


def test_fields_in_the_wrong_encoding_matter_only_to_zones(tmp_path):
    SQUARE.assign(name="Zürich").to_file(tmp_path / "a.shp", encoding="cp1252")
    (tmp_path / "a.cpg").write_text("UTF-8")
    assert len(read_areas(tmp_path / "a.shp")) == 1
    with pytest.raises(VectorError, match=r"not UTF-8.*\.cpg"):
        read_zones(tmp_path / "a.shp")


def test_the_numeric_ids_of_geojson_features_are_a_field(tmp_path):
    (tmp_path / "a.geojson").write_text(json.dumps(SQUARE.__geo_interface__).replace('"0"', "77"))
    assert read_zones(tmp_path / "a.geojson").id.tolist() == [77]


@pytest.mark.filterwarnings("error")
def test_an_open_ring_is_closed_without_a_python_warning(tmp_path):
    path = tmp_path / "a.geojson"
    path.write_text('{"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 1], [0, 1]]]}')
    assert read_zones(path).geometry[0].area == 2
