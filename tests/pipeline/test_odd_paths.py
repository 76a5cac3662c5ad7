import pytest

import geocap


@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".geojson"])
def test_a_path_may_look_like_part_of_a_url(model, samples, tmp_path, suffix):
    made, odd = tmp_path / "made", tmp_path / "!Projects"
    made.mkdir()
    tiles = geocap.run(samples / "scene.tif", model=model).tiles
    tiles[["tile_id", "geometry"]].head(1).to_file(made / f"zone{suffix}")
    zone, out = made.rename(odd) / f"zone{suffix}", odd / "a;b.gpkg"
    assert len(geocap.run(samples / "scene.tif", out, aoi=zone, model=model).tiles) == 1
    assert geocap.cover(out, zones=zone).tree_pct[0] > 30
