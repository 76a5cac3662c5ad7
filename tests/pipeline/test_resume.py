import numpy as np
import pytest
from geopandas.testing import assert_geodataframe_equal

import geocap
from geocap.pipeline.resume import SavedWork, fingerprint


def break_off(scene, out, model, **settings):
    def interrupt(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        geocap.run(scene, out, model=model, progress=interrupt, jobs=1, **settings)
    assert not out.exists()
    read = sum(model.batches)
    model.batches.clear()
    return read


def test_a_broken_run_goes_on_and_ends_with_the_same_features(write_scene, painting, paint_model):
    scene = write_scene(painting)
    out = scene.with_name("masks.gpkg")
    read = break_off(scene, out, paint_model)
    calls = []
    resumed = geocap.run(scene, out, model=paint_model, progress=lambda *call: calls.append(call))

    total = len(resumed.tiles)
    assert sum(paint_model.batches) == total - read
    assert (calls[0], calls[-1]) == ((read, total), (total, total))
    assert sorted(scene.parent.iterdir()) == [out, scene]
    for one, other in zip(resumed, geocap.run(scene, model=paint_model), strict=True):
        assert_geodataframe_equal(one, other)


@pytest.mark.parametrize("change", ["scene", "model", "beam", "bidx"])
def test_work_saved_for_something_else_is_not_used(write_scene, painting, paint_model, change):
    scene = write_scene(painting[:500, :900])
    out = scene.with_name("masks.gpkg")
    break_off(scene, out, paint_model)
    if change == "scene":
        write_scene(np.flipud(painting[:500, :900]))
    if change == "model":
        paint_model.digest = "1" * 64
    settings = {"beam": {"beam": 2}, "bidx": {"bidx": "3,2,1"}}.get(change, {})
    _, tiles = geocap.run(scene, out, model=paint_model, **settings)
    assert sum(paint_model.batches) == len(tiles)


def test_settings_of_the_polygons_apply_to_saved_tiles_too(write_scene, painting, paint_model):
    scene = write_scene(painting)
    out = scene.with_name("masks.gpkg")
    break_off(scene, out, paint_model, nouns="road", bounds="500000,4999800,500400,5000000")
    resumed = geocap.run(scene, out, model=paint_model, min_area=50)
    assert_geodataframe_equal(
        resumed.masks, geocap.run(scene, model=paint_model, min_area=50).masks
    )


@pytest.mark.parametrize("kept_bytes", [0, 5000])
def test_damaged_saved_work_is_dropped(tmp_path, kept_bytes):
    with SavedWork(tmp_path, fingerprint("job")) as saved:
        saved.put({str(key): b"work" * 999 for key in range(9)})
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:kept_bytes] + b"rubbish" * 9000)
    with SavedWork(tmp_path, fingerprint("job")) as saved:
        assert not saved.resumed and saved.get("1") is None
