import cv2
import pytest
from pyproj import CRS

from geocap.errors import SceneError

WORLD = "0.5\r\n0\r\n0\r\n-0.5\r\n500000.25\r\n4999999.75\r\n"


@pytest.fixture
def picture(tmp_path, photo):
    cv2.imwrite(tmp_path / "a.b.png", photo().transpose(1, 2, 0))
    (tmp_path / "a.b.PRJ").write_text(CRS(32633).to_wkt("WKT1_ESRI"), "utf-8-sig")
    return tmp_path / "a.b.png"


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig"])
def test_a_world_file_places_the_picture_however_notepad_saved_it(picture, mosaic_of, encoding):
    picture.with_suffix(".pgw").write_bytes(WORLD.encode(encoding))
    mosaic = mosaic_of(picture)
    assert mosaic.frame.transform[:6] == (0.5, 0, 500_000, 0, -0.5, 5_000_000)
    assert CRS(mosaic.frame.crs).to_epsg() == 32633
    assert {path.name for path in mosaic.files} == {"a.b.png", "a.b.pgw", "a.b.PRJ"}


@pytest.mark.parametrize("content", [WORLD.encode("utf-16"), WORLD[:-12].encode(), b"0\n" * 6])
def test_a_world_file_that_cannot_be_read_is_named_as_the_cause(picture, mosaic_of, content):
    picture.with_suffix(".pgw").write_bytes(content)
    with pytest.raises(SceneError, match=r"world file of .*a\.b\.png cannot be read"):
        mosaic_of(picture)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("pixel", "x"),
    [
        ("0.5", "500,000.25"),
        ("0.5", "500,000"),
        ("0.5", "500 000.25"),
        ("0.5", "500'000.25"),
        ("0,5", "500.000,25"),
        ("0,5", "500.000"),
        ("0,5", "500\N{NO-BREAK SPACE}000,25"),
        ("1", "2.500.000"),
    ],
)
def test_thousands_separators_are_refused_by_line(picture, mosaic_of, pixel, x, encoding):
    picture.with_suffix(".pgw").write_text(f"{pixel}\n0\n0\n-{pixel}\n{x}\n4999999\n", encoding)
    with pytest.raises(SceneError, match="thousands separators") as refusal:
        mosaic_of(picture)
    assert repr(x) in str(refusal.value)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,000\n0,000\n0,000\n-1,000\n500,500\n4999999,500\n", (1, 0, 500, 0, -1, 5e6)),
        ("1.0 m\n0\n\n0\n-1.0 m\n500.500\n4.9999995E+6\x1a\nNotes", (1, 0, 500, 0, -1, 5e6)),
        ("0.4\n0.3\n0.3\n-0.4\n500.35\n4999999.95\n", (0.4, 0.3, 500, 0.3, -0.4, 5e6)),
    ],
)
def test_decimal_commas_remarks_and_rotation_are_read(
    picture, mosaic_of, content, expected, encoding
):
    picture.with_suffix(".pgw").write_text(content, encoding)
    (layer,) = mosaic_of(picture).layers
    assert layer.level.sheet.placement.model[:6] == pytest.approx(expected, rel=1e-12)


def test_a_minus_sign_that_gdal_would_read_as_zero_is_refused(picture, mosaic_of):
    picture.with_suffix(".pgw").write_text(WORLD.replace("500000", "\N{MINUS SIGN}500"), "utf-8")
    with pytest.raises(SceneError, match="cannot be read"):
        mosaic_of(picture)


def test_a_world_file_that_is_not_used_does_no_harm(write, photo, mosaic_of):
    path = write(photo())
    path.with_suffix(".tfw").write_text(WORLD.replace("500000", "300,000"))
    assert mosaic_of(path).frame.transform.c == 500_000
