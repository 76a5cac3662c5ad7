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
