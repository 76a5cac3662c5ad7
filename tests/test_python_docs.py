import re

import pytest


def test_the_examples_run(samples, tmp_path, monkeypatch, capsys):
    page = (samples.parent / "docs" / "python.md").read_text(encoding="utf-8")
    (tmp_path / "sample_tiles").symlink_to(samples)
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)

    area_m2 = names["masks"].area_m2.sum()
    for same in ("from_dataset", "on_the_ground"):
        assert names[same].masks.area_m2.sum() == pytest.approx(area_m2, rel=0.01)
    assert {"masks.gpkg", "masks.png", "road.html"} <= {path.name for path in tmp_path.iterdir()}
    assert "exists. Add --overwrite" in capsys.readouterr().out
