import sqlite3
import struct
from contextlib import closing

import geopandas
import pyogrio
import pytest
import shapely
from pyproj import CRS

from geocap.errors import OutputError
from geocap.output import replace_layers
from geocap.output.geopackage import GeoPackage, Layer
from geocap.output.publish import claim

PARCELS = geopandas.GeoDataFrame({"owner": ["Ann"]}, geometry=[shapely.box(0, 0, 1, 1)], crs=2056)


def publish(path, nouns, crs="EPSG:32633"):
    layers = [Layer("masks", "Polygon", {"noun": str}, CRS(crs).to_wkt())]
    with claim(path, overwrite=True, layers=layers) as output:
        with GeoPackage(output.staged, layers, {"NOUNS": ",".join(nouns)}) as package:
            boxes = [shapely.box(10 * at, 0, 10 * at + 5, 5) for at in range(len(nouns))]
            package.append("masks", boxes, {"noun": nouns})
            package.set_style("masks", f"<{nouns[0]}/>")
        output.publish()


def query(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's #1?.gpkg"


def test_replacing_keeps_the_users_layers_and_styles(out):
    PARCELS.to_file(out, layer="parcels")
    publish(out, ["tree", "road", "car"])
    query(out, "UPDATE layer_styles SET styleName = 'mine'")
    publish(out, ["water", "boat"])
    publish(out, ["sand", "dock"])

    assert geopandas.read_file(out, layer="parcels").equals(PARCELS)
    assert list(geopandas.read_file(out, layer="masks", bbox=(9, 0, 30, 9)).noun) == ["dock"]
    styles = query(out, "SELECT styleName, styleQML, useAsDefault FROM layer_styles")
    assert styles == [("mine", "<tree/>", 1), ("geocap", "<sand/>", 0)]
    assert len(query(out, "SELECT * FROM gpkg_metadata")) == 1
    masks = pyogrio.read_info(out, layer="masks")
    assert (masks["features"], masks["total_bounds"]) == (2, (0, 0, 15, 5))
    assert masks["layer_metadata"]["NOUNS"] == "sand,dock"


@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_the_index_follows_later_edits_as_the_files_version_prescribes(out, version):
    PARCELS.to_file(out, layer="parcels", VERSION=version)
    publish(out, ["tree", "road"])
    names = {name for (name,) in query(out, "SELECT name FROM sqlite_master")}
    assert {name.replace("parcels", "masks") for name in names} <= names

    car = geopandas.GeoDataFrame({"noun": ["car"]}, geometry=[shapely.box(50, 0, 55, 5)], crs=32633)
    car.to_file(out, layer="masks", mode="a")
    edit = "UPDATE masks SET geom = (SELECT geom FROM masks WHERE noun = 'car') WHERE noun = 'tree'"
    with closing(sqlite3.connect(out)) as database, database:
        database.create_function("ST_IsEmpty", 1, lambda blob: False)
        for at, name in enumerate(("ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")):
            database.create_function(name, 1, lambda b, at=at: struct.unpack("<4d", b[8:40])[at])
        database.execute(edit)
    assert set(geopandas.read_file(out, layer="masks", bbox=(49, 0, 60, 9)).noun) == {"car", "tree"}


@pytest.mark.parametrize(  # Equal Earth has no WKT 1
    "projections", [("tmerc", "tmerc"), ("tmerc", "eqearth"), ("eqearth", "eqearth")]
)
def test_two_custom_crss_do_not_take_each_others_id(out, projections):
    theirs, ours = (
        f"+proj={name} +lon_0={degrees} +datum=WGS84"
        for name, degrees in zip(projections, (3.3, 4.4), strict=True)
    )
    shapes = PARCELS.geometry.to_wkb().to_numpy()  # `to_file` would ask for WKT 1
    pyogrio.raw.write(out, shapes, [], [], layer="parcels", geometry_type="Polygon", crs=theirs)
    publish(out, ["tree"], ours)
    for layer, crs in (("parcels", theirs), ("masks", ours)):
        assert geopandas.read_file(out, layer=layer).crs.equals(crs)
    ((srs_id, blob),) = query(
        out, "SELECT srs_id, geom FROM masks, gpkg_contents WHERE table_name = 'masks'"
    )
    assert int.from_bytes(blob[4:8], "little") == srs_id


def test_a_renamed_copy_of_an_earlier_result_is_not_in_the_way(out):
    PARCELS.to_file(out, layer="last_year", IDENTIFIER="masks")
    publish(out, ["tree"])
    assert query(out, "SELECT owner, noun FROM last_year, masks") == [("Ann", "tree")]


def test_a_path_that_gdal_cannot_take_is_named(tmp_path):
    with pytest.raises(OutputError, match="not UTF-8"):
        publish(tmp_path / "caf\udce9.gpkg", ["tree"])


def test_a_file_held_open_in_wal_mode_stays_sound(out):
    publish(out, ["tree"])
    with closing(sqlite3.connect(out, isolation_level=None)) as other:
        other.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes AS SELECT 'unsaved'")
        publish(out, ["water"])
        assert other.execute("SELECT noun FROM masks").fetchall() == [("water",)]
    assert query(out, "SELECT * FROM notes, pragma_integrity_check") == [("unsaved", "ok")]


def test_a_failure_midway_leaves_the_old_layer(out, monkeypatch):
    publish(out, ["tree"])

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(replace_layers, "store_style", fail)
    with pytest.raises(OutputError, match="No space left"):
        publish(out, ["water"])
    assert query(out, "SELECT noun FROM masks") == [("tree",)]


def test_the_users_own_layer_of_that_name_is_not_replaced(out):
    PARCELS.to_file(out, layer="Masks")
    with pytest.raises(OutputError, match="geocap did not make"):
        publish(out, ["tree"])


def test_a_locked_file_is_refused_before_the_work(out, monkeypatch):
    monkeypatch.setattr(replace_layers, "_CHECK_TIMEOUT_S", 0)
    publish(out, ["tree"])
    with closing(sqlite3.connect(out)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(OutputError, match="locked"), claim(out, overwrite=True):
            pytest.fail("the work began")


def test_a_second_run_on_one_output_is_refused_and_harms_nothing(out):
    with claim(out, overwrite=True) as first:
        first.staged.write_text("first")
        with pytest.raises(OutputError, match="Another geocap"), claim(out, overwrite=True):
            pytest.fail("the work began")
        first.publish()
    assert out.read_text() == "first" and list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize(
    ("name", "overwrite", "words"),
    [
        ("old.gpkg", False, "--overwrite"),
        ("old.gpkg", True, "not a GeoPackage"),
        ("link.tif", True, "also an input"),
        ("missing/new.gpkg", True, "does not exist"),
        ("folder", True, "is a folder"),
        ("x" * 300, True, "too long"),
    ],
)
def test_refusals_change_nothing(tmp_path, name, overwrite, words):
    for file in ("old.gpkg", "scene.tif"):
        (tmp_path / file).write_text("precious" * 99)
    (tmp_path / "link.tif").hardlink_to(tmp_path / "scene.tif")
    (tmp_path / "folder").mkdir()
    before = sorted(tmp_path.rglob("*"))
    claimed = claim(tmp_path / name, overwrite=overwrite, inputs=[tmp_path / "scene.tif"])
    with pytest.raises(OutputError, match=words), claimed:
        pytest.fail("the work began")
    assert sorted(tmp_path.rglob("*")) == before


def test_a_file_that_appears_during_the_work_is_not_replaced(out):
    with pytest.raises(OutputError, match="--overwrite"), claim(out, overwrite=False) as output:
        output.staged.write_text("ours")
        out.write_text("theirs")
        output.publish()
    assert out.read_text() == "theirs"
