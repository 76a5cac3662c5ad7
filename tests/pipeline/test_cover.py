import csv
import datetime
import io
import sqlite3
import subprocess
import sys
from contextlib import closing

import geopandas
import numpy as np
import pandas
import pyogrio
import pytest
import rasterio
import shapely
from click.testing import CliRunner
from pyproj import Geod
from shapely.affinity import translate

import geocap
from geocap.cli import main
from geocap.errors import OutputError, SettingsError, VectorError
from geocap.output.geopackage import GeoPackage
from geocap.output.layers import result_layers

# Equal-area, so that the boxes below have the ground areas that their numbers say.
CRS = "EPSG:3035"


def placed(shape):
    return translate(shape, 4_300_000, 3_200_000)


def box(*corners):
    return placed(shapely.box(*corners))


def write_result(path, masks, tiles, crs=CRS):
    wkt = crs and rasterio.CRS.from_user_input(crs).to_wkt()
    tags = {"GEOCAP_NOUNS": '["tree", "bare ground", "water"]', "GEOCAP_NODATA_M2": "500"}
    with GeoPackage(path, result_layers(wkt), tags) as package:
        package.append("masks", list(masks), {"noun": list(masks.values())})
        footprints = [shapely.MultiPolygon([each]) for each in tiles]
        package.append("tiles", footprints, {"error": list(tiles.values())})
    return path


@pytest.fixture
def result(tmp_path):
    """Along x: tree to 40, bare ground to 70, unmapped to 100, failed to 200. y is 0 to 100."""
    masks = {box(0, 0, 40, 100): "tree", box(40, 0, 70, 100): "bare ground"}
    tiles = {box(0, 0, 100, 100): None, box(100, 0, 200, 100): "corrupt"}
    return write_result(tmp_path / "result.gpkg", masks, tiles)


@pytest.fixture
def zones():
    shapes = [box(-10, 0, 120, 10), box(20, 0, 50, 50)]  # they overlap
    return geopandas.GeoDataFrame({"name": ["strip", "Müller"]}, geometry=shapes, crs=CRS)


def assert_the_two_zones(table):
    wanted = {
        "zone_area_m2": [1300, 1500],
        "tree_m2": [400, 1000],
        "tree_pct": [100 * 4 / 13, 100 * 2 / 3],
        "bare_ground_m2": [300, 500],
        "water_m2": [0, 0],
        "unmapped_m2": [300, 0],
        "failed_m2": [200, 0],
        "nodata_m2": [100, 0],
    }
    for name, values in wanted.items():
        assert table[name].tolist() == pytest.approx(values, abs=0.2), name


def test_each_zone_gets_its_own_part_of_each_kind_of_ground(result, zones):
    table = geocap.cover(result, zones)
    assert_the_two_zones(table)
    assert table.filter(like="_pct").sum(axis=1).tolist() == pytest.approx([100, 100], abs=1e-3)
    assert table.name.tolist() == ["strip", "Müller"]


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("z.geojson", 4326),
        ("z.shp", 3857),
        ("z.shp.zip", 25832),
        ("z.gpkg", 2263),  # feet
        ("z.kml", 4326),
        ("z.gml", 4258),  # latitude first
        ("z.parquet", 4326),
    ],
)
def test_zones_in_any_format_and_crs_give_the_same_figures(result, zones, tmp_path, name, crs):
    path, moved = tmp_path / name, zones.to_crs(crs)
    moved.to_parquet(path) if name.endswith("parquet") else moved.to_file(path)
    assert_the_two_zones(geocap.cover(result, path))


def test_totals_take_nodata_from_the_run(result):
    shown = CliRunner().invoke(main, ["cover", str(result)])
    (row,) = csv.DictReader(io.StringIO(shown.stdout))
    wanted = {"zone_area": 20_500, "tree": 4000, "unmapped": 3000, "failed": 10_000, "nodata": 500}
    assert {name: float(row[f"{name}_m2"]) for name in wanted} == pytest.approx(wanted)


def test_invalid_and_empty_zones_keep_their_rows(result, tmp_path):
    bow_tie = placed(shapely.Polygon([(0, 0), (20, 20), (20, 0), (0, 20)]))
    overlapping_parts = shapely.MultiPolygon([box(0, 0, 20, 10), box(10, 0, 30, 10)])
    shapes = [bow_tie, overlapping_parts, None, placed(shapely.Point(5, 5)), box(0, 0, 5, 5)]
    geocap.cover(result, geopandas.GeoSeries(shapes, crs=CRS), tmp_path / "out.gpkg")
    table = geopandas.read_file(tmp_path / "out.gpkg")
    assert table.tree_m2.tolist() == pytest.approx([200, 300, 0, 0, 25])
    assert table.tree_pct.isna().tolist() == [False, False, True, True, False]


@pytest.mark.parametrize(
    ("crs", "corners", "zone"),
    [
        (3857, (0, 9e6, 4000, 9e6 + 4000), (-1, 62, 1, 63)),
        (4326, (179.99, -17, 180.01, -16.99), (-180, -18, -179, -16)),
    ],
)
def test_areas_are_geodesic(tmp_path, crs, corners, zone):
    ground = shapely.box(*corners)
    result = write_result(tmp_path / "r.gpkg", {ground: "water"}, {ground: None}, f"EPSG:{crs}")
    (row,) = geocap.cover(result, geopandas.GeoSeries([shapely.box(*zone)], crs=4326)).itertuples()

    def geodesic(shape):
        return Geod(ellps="WGS84").geometry_area_perimeter(shape.segmentize(0.001))[0]

    share = 0.5 if crs == 4326 else 1  # the zone holds only what lies east of 180°
    in_degrees = geopandas.GeoSeries([ground], crs=crs).to_crs(4326)[0]
    assert row.water_m2 == pytest.approx(share * geodesic(in_degrees), rel=1e-5)
    assert row.zone_area_m2 == pytest.approx(geodesic(shapely.box(*zone)), rel=1e-5)


@pytest.fixture
def awkward(zones, tmp_path):
    zones["name"] = ['=HYPERLINK("x")', "007"]
    zones["Tree_M2"] = [-1.5, 2]
    zones["=total"] = pandas.array([2**53 + 1, None], dtype="Int64")
    zones["surveyed"] = [datetime.date(2024, 2, 1), None]
    zones["parcel"] = [41, 97]
    zones["slope"] = np.float32([0.1, 2])
    path = tmp_path / "zones.gpkg"
    zones.to_file(path, FID="parcel", use_arrow=True)
    return path


def test_a_csv_keeps_the_zones_fields_and_runs_no_formula(result, awkward, tmp_path):
    geocap.cover(result, awkward, tmp_path / "out.csv")
    first, second = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))
    own = ["parcel", "name", "zone_Tree_M2", "'=total", "surveyed"]
    wanted = ["41", '\'=HYPERLINK("x")', "-1.5", "9007199254740993", "2024-02-01"]
    assert [first[name] for name in own] == wanted
    assert [second[name] for name in own] == ["97", "007", "2.0", "", ""]
    assert float(first["tree_m2"]) == pytest.approx(400) and first["slope"] == "0.1"


def test_a_geopackage_keeps_the_fields_types_and_its_other_layers(result, awkward, zones, tmp_path):
    out = tmp_path / "project.gpkg"
    zones[["geometry"]].to_file(out, layer="mine")
    with pytest.raises(OutputError, match="--overwrite"):
        geocap.cover(result, awkward, out)
    for _ in range(2):
        geocap.cover(result, awkward, out, overwrite=True)
    assert set(pyogrio.list_layers(out)[:, 0]) == {"mine", "cover"}
    with closing(sqlite3.connect(out)) as database:
        row = database.execute('SELECT parcel, name, "=total", surveyed FROM cover').fetchone()
    assert row == (41, '=HYPERLINK("x")', 2**53 + 1, "2024-02-01")
    assert_the_two_zones(geopandas.read_file(out, layer="cover"))


def test_a_geopackage_takes_times_in_utc_and_keys_of_any_size(result, zones, tmp_path):
    zones["seen"] = pandas.Timestamp("2024-02-01T10:00+02:00")
    zones["cell"] = np.uint64([2**63 + 1, 7])
    geocap.cover(result, zones, tmp_path / "out.gpkg")
    with closing(sqlite3.connect(tmp_path / "out.gpkg")) as database:
        row = database.execute("SELECT seen, cell FROM cover").fetchone()
    assert row == ("2024-02-01T08:00:00.000Z", "9223372036854775809")


def test_edits_that_an_open_program_has_saved_are_counted(result):
    odd = result.rename(result.with_name("trees!.gpkg"))
    with closing(sqlite3.connect(odd, isolation_level=None)) as other:
        other.executescript("PRAGMA journal_mode = WAL; DELETE FROM masks WHERE noun = 'tree'")
        script = f"import geocap; print(geocap.cover({str(odd)!r}).tree_m2[0])"
        assert float(subprocess.check_output([sys.executable, "-c", script])) == 0


def test_cover_does_not_wait_for_torch(result):
    script = f"import geocap, sys; geocap.cover({str(result)!r}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_result_with_a_rotated_pole_is_measured(tmp_path):
    rotated = "+proj=ob_tran +o_proj=longlat +o_lat_p=40 +o_lon_p=0 +lon_0=10 +R=6371000"
    square = shapely.box(0, 0, 0.001, 0.001)
    result = write_result(tmp_path / "r.gpkg", {square: "tree"}, {square: None}, rotated)
    side_m = 6_371_000 * np.radians(0.001)
    assert geocap.cover(result).tree_m2[0] == pytest.approx(side_m**2, rel=1e-4)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_zones_with_no_crs_or_a_wrong_one_need_it_said(result, zones, tmp_path):
    zones.set_crs(None, allow_override=True).to_file(tmp_path / "bare.shp")
    zones.set_crs(4326, allow_override=True).to_file(tmp_path / "wrong.geojson")
    for name in ("bare.shp", "wrong.geojson"):
        with pytest.raises(VectorError, match="--zones-crs"):
            geocap.cover(result, tmp_path / name)
        assert_the_two_zones(geocap.cover(result, tmp_path / name, zones_crs=CRS))


def test_a_result_with_no_crs_gives_shares_but_no_square_metres(tmp_path, zones):
    masks, tiles = {box(0, 0, 40, 100): "tree"}, {box(0, 0, 100, 100): None}
    result = write_result(tmp_path / "bare.gpkg", masks, tiles, crs=None)
    table = geocap.cover(result, zones.set_crs(None, allow_override=True))
    assert table.tree_pct[1] == pytest.approx(100 * 2 / 3, abs=1e-3)
    assert table.tree_m2.isna().all()
    with pytest.raises(VectorError, match="no CRS"):
        geocap.cover(result, zones)


def test_an_empty_result_is_all_nodata_and_says_so(tmp_path, zones, caplog):
    table = geocap.cover(write_result(tmp_path / "empty.gpkg", {}, {}), zones)
    assert table.nodata_m2.tolist() == pytest.approx([1300, 1500])
    assert "No zone lies on the mapped imagery" in caplog.text


def test_mistakes_are_named(result, awkward, tmp_path):
    with pytest.raises(VectorError, match="not a result"):
        geocap.cover(awkward)
    with pytest.raises(SettingsError, match=r"\.csv or \.gpkg"):
        geocap.cover(result, out=tmp_path / "cover.xlsx")
    with pytest.raises(OutputError, match="also an input"):
        geocap.cover(result, awkward, awkward, overwrite=True)
    with pytest.raises(VectorError, match="round the globe"):
        geocap.cover(result, geopandas.GeoSeries([shapely.box(-180, -90, 180, 90)], crs=4326))
    with closing(sqlite3.connect(result)) as database, database:
        database.execute(
            "UPDATE gpkg_metadata SET metadata ="
            """ replace(metadata, 'FORMAT_VERSION">1', 'FORMAT_VERSION">99')"""
        )
    with pytest.raises(VectorError, match="format version 99"):
        geocap.cover(result)


@pytest.mark.parametrize("suffix", [".gpkg", ".fgb", ".geojson"])
def test_cover_agrees_with_a_pixel_count_of_the_raster(samples, model, tmp_path, suffix):
    out, raster = tmp_path / f"result{suffix}", tmp_path / "nouns.tif"
    masks = geocap.run(samples / "scene.tif", out, raster=raster, model=model).masks
    with rasterio.open(raster) as file:
        labels = file.read(1)
        corners = [(row, column) for row in range(0, 200, 50) for column in range(0, 300, 50)]
        shapes = [
            shapely.box(*file.window_bounds(((row, row + 50), (column, column + 50))))
            for row, column in corners
        ]
        table = geocap.cover(out, geopandas.GeoSeries(shapes, crs=file.crs))
    assert len(masks) > 0
    for noun in set(masks.noun):
        marked = labels == model.nouns.index(noun) + 1
        counted = [100 * marked[r : r + 50, c : c + 50].mean() for r, c in corners]
        assert np.allclose(table[noun.replace(" ", "_") + "_pct"], counted, atol=1)
