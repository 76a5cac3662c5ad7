import cv2
import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.warp import Resampling, calculate_default_transform, reproject

from geocap.errors import SceneError, SettingsError

UTM = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)
GEOD = pyproj.Geod(ellps="WGS84")
FOOT = 0.3048


def to_degrees(crs):
    return pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform


def control_points(crs):
    corners = [(0, 0), (480, 0), (480, 400), (0, 400)]
    return [GroundControlPoint(y, x, *to_degrees(crs)(*(UTM @ (x, y)))) for x, y in corners]


def rpcs():
    (west, north), (east, south) = (to_degrees(32633)(*(UTM @ p)) for p in [(0, 0), (480, 400)])
    one, longitude, latitude = np.eye(20)[:3]
    return RPC(
        height_off=0, height_scale=100, lat_off=(north + south) / 2, lat_scale=(north - south) / 2,
        long_off=(west + east) / 2, long_scale=(east - west) / 2,
        line_off=199.5, line_scale=200, samp_off=239.5, samp_scale=240,
        line_num_coeff=list(-latitude), line_den_coeff=list(one),
        samp_num_coeff=list(longitude), samp_den_coeff=list(one),
    )  # fmt: skip


def other_form(form, pixels):
    unplaced = {"crs": "EPSG:4326", "transform": None}
    if form == "south-up":
        return pixels[:, ::-1], {"transform": UTM @ Affine(1, 0, 0, 0, -1, 400)}
    if form == "turned":
        return pixels.transpose(0, 2, 1), {"transform": UTM @ Affine(0, 1, 0, 1, 0, 0)}
    if form == "feet":
        crs = "+proj=utm +zone=33 +datum=WGS84 +units=ft"
        return pixels, {"crs": crs, "transform": Affine.scale(1 / FOOT) @ UTM}
    if form == "GCPs":
        return pixels, unplaced | {"gcps": control_points(32633)}
    if form == "RPCs":
        return pixels, {"crs": None, "transform": None, "rpcs": rpcs()}
    if form == "oblong":
        return pixels.repeat(2, axis=2), {"transform": UTM @ Affine.scale(0.5, 1)}
    bounds = 500_000, 4_999_800, 500_240, 5_000_000
    transform, width, height = calculate_default_transform("EPSG:32633", form, 480, 400, *bounds)
    warped = np.zeros((3, height, width), "uint8")
    reproject(
        pixels, warped, src_transform=UTM, src_crs="EPSG:32633", dst_transform=transform,
        dst_crs=form, resampling=Resampling.cubic,
    )  # fmt: skip
    return warped, {"crs": form, "transform": transform}


@pytest.mark.parametrize(
    "form", ["south-up", "turned", "feet", "GCPs", "RPCs", "oblong", "EPSG:4326", "EPSG:3857"]
)
def test_the_same_picture_in_another_form_gives_the_same_pixels(write, read, photo, form):
    pixels, profile = other_form(form, photo())
    result = read(write(pixels, **profile), tile_size="112m")
    assert result.valid.shape == pytest.approx((400, 480), abs=1)
    expected = cv2.resize(photo().transpose(1, 2, 0), result.valid.shape[::-1])
    assert result.valid.mean() > 0.995
    assert (
        np.abs(result.rgb.astype(int) - expected)[result.valid].mean() < 1.5
    )  # a pixel off gives 4
    frame = result.mosaic.frame
    (corner,) = frame.to_crs([shapely.Point(frame.width, frame.height)], pyproj.CRS(32633).to_wkt())
    assert corner.distance(shapely.Point(500_240, 4_999_800)) < 0.3


def test_a_rotated_scene_is_set_upright(write, read):
    transform = UTM @ Affine.rotation(30)
    row, column = np.mgrid[:400, :480] + 0.5
    easting = (transform @ (column, row))[0] - 499_880
    result = read(write((easting / 2 + 30).round().astype("uint8")[None], transform=transform))
    frame = result.mosaic.frame
    row, column = np.nonzero(result.valid)
    expected = ((frame.transform @ (column + 0.5, row + 0.5))[0] - 499_880) / 2 + 30
    assert np.abs(result.rgb[row, column, 0] - expected).max() < 1.5
    assert len(row) == pytest.approx(400 * 480, rel=0.003)


@pytest.mark.parametrize(
    ("crs", "transform", "tile_size"),
    [
        ("EPSG:3857", Affine(1, 0, 2e6, 0, -1, 1e7), None),
        ("EPSG:4326", Affine(8e-6, 0, 179.998, 0, -8e-6, -62), None),
        ("EPSG:2263", Affine(1.5, 0, 1e6, 0, -1.5, 2e5), None),
        ("EPSG:3031", Affine(0.5, 0, -100, 0, -0.5, 100), None),
        ("EPSG:4326", Affine(0.1, 0, 0, 0, -0.1, 70), "224px"),
    ],
)
def test_areas_are_geodesic(write, mosaic_of, photo, crs, transform, tile_size):
    frame = mosaic_of(write(photo(), crs=crs, transform=transform), tile_size=tile_size).frame
    shape = shapely.box(0, 0, frame.width, frame.height / 2) - shapely.box(10, 10, 90, 60)
    (placed,) = frame.to_crs([shape.segmentize(2)], None)
    on_earth = shapely.transform(placed, to_degrees(crs), interleaved=False)
    expected = abs(GEOD.geometry_area_perimeter(shapely.orient_polygons(on_earth))[0])
    assert frame.area_m2([shape])[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("crs", "left", "top"),
    [  # on Taveuni
        ("EPSG:32760", 819_350, 8_118_100),
        ("EPSG:3857", 20_037_450, -1_920_000),
        ("EPSG:3857", -20_037_600, -1_920_000),
        ("EPSG:3395", 20_037_300, -1_920_000),
        ("EPSG:4087", 20_037_450, -1_890_000),
    ],
)
def test_nothing_tears_at_the_antimeridian(write, read, photo, crs, left, top):
    transform = Affine(0.5, 0, left, 0, -0.5, top)
    frame = read(write(photo(), crs=crs, transform=transform)).mosaic.frame
    wgs84 = pyproj.CRS(4326).to_wkt()
    (outline,) = frame.to_crs([shapely.box(0, 0, frame.width, frame.height)], wgs84)
    west, _, east, _ = outline.bounds
    assert east - west < 0.01
    assert west % 360 < 180 < east % 360
    halves = [shapely.box(170, -30, 180, 0), shapely.box(-180, -30, -170, 0)]
    parts = frame.from_crs(halves, wgs84) & shapely.box(0, 0, frame.width, frame.height)
    assert shapely.area(parts).min() > 0
    assert shapely.area(parts).sum() == pytest.approx(frame.width * frame.height, rel=1e-4)


def test_web_mercator_sheets_join_across_the_antimeridian(write, read, photo):
    edge = 6_378_137 * np.pi
    sheets = [
        write(half, f"{left}.tif", crs="EPSG:3857", transform=Affine(0.5, 0, left, 0, -0.5, 200))
        for half, left in zip(np.split(photo(), 2, axis=2), (edge - 120, -edge), strict=True)
    ]
    assert np.array_equal(read(sheets).planes, photo())


def test_control_points_on_both_sides_of_the_antimeridian(write, read, photo):
    corners = [(0, 0, 179.999, 0), (0, 480, -179.99884, 0), (400, 0, 179.999, -0.00181)]
    gcps = [GroundControlPoint(*corner) for corner in corners]
    result = read(write(photo(), crs="EPSG:4326", transform=None, gcps=gcps))
    assert result.valid.mean() > 0.99
    assert result.mosaic.native_m == pytest.approx(0.5, rel=0.01)


def test_an_area_of_interest_may_be_the_whole_world(write, mosaic_of, photo):
    frame = mosaic_of(write(photo())).frame
    (world,) = frame.from_crs([shapely.box(-180, -90, 180, 90)], pyproj.CRS(4326).to_wkt())
    assert world.contains(shapely.box(0, 0, 480, 400))


def test_fine_imagery_is_averaged_and_not_thinned(write, read):
    stripes = np.tile(np.array([50, 150], "uint8"), (1, 2000, 1000))
    result = read(write(stripes, transform=UTM @ Affine.scale(0.14)))
    assert result.planes.shape == (3, 400, 400)
    assert np.abs(result.planes.astype(int) - 100).max() <= 10


def test_a_picture_needs_a_tile_size_in_pixels(write, read, photo):
    path = write(photo(), "picture.png", crs=None, transform=None)
    for options in ({}, {"tile_size": "80m"}, {"crs": "EPSG:32633"}):
        with pytest.raises(SceneError, match=r"no georeferencing.*--tile-size 224px"):
            read(path, **options)
    result = read(path, tile_size="224px")
    assert np.array_equal(result.planes, photo())
    assert np.isnan(result.mosaic.frame.area_m2([shapely.box(0, 0, 1, 1)])).all()


def test_coarse_imagery_needs_a_tile_size_in_pixels(write, read, photo):
    assert read(write(photo(), transform=UTM @ Affine.scale(6))).valid.all()  # 3 m
    path = write(photo(), transform=UTM @ Affine.scale(20))
    with pytest.raises(SceneError, match=r"10\.0 m.*--tile-size"):
        read(path, tile_size="2240m")
    assert "outside the model's range" in read(path, tile_size="224px").mosaic.warnings[0]


def test_a_missing_crs_comes_from_the_option_or_a_prj_file(write, read, photo):
    path = write(photo(), crs=None)
    with pytest.raises(SceneError, match="--crs"):
        read(path)
    with pytest.raises(SettingsError, match="--crs"):
        read(path, crs="UTM")
    with pytest.raises(SceneError, match="no real place"):
        read(path, crs=4326)
    assert pyproj.CRS(read(path, crs="epsg:32633").mosaic.frame.crs).to_epsg() == 32633
    path.with_suffix(".prj").write_text(pyproj.CRS(32632).to_wkt("WKT1_ESRI"), "utf-8-sig")
    mosaic = read(path, crs="EPSG:32633").mosaic
    assert pyproj.CRS(mosaic.frame.crs).to_epsg() == 32632
    assert "keeps its own CRS" in mosaic.warnings[0]
