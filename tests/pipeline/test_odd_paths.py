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


@pytest.mark.parametrize("suffix", [".gpkg", ".fgb", ".geojson"])
@pytest.mark.parametrize("name", ["new!trees", "a;b"])
def test_an_output_goes_only_where_it_is_named(
    write_scene, painting, paint_model, tmp_path, monkeypatch, name, suffix
):
    scene = write_scene(painting[:200, :200])
    (folder := tmp_path / "out").mkdir()
    monkeypatch.chdir(folder)
    masks, _ = geocap.run(scene, name + suffix, model=paint_model)
    assert {path.name.split(".")[0] for path in folder.iterdir()} == {name}
    assert geocap.cover(name + suffix).tree_m2[0] == pytest.approx(masks.area_m2.sum(), rel=1e-3)
