import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "cli": {"pipeline", "training", "output", "model"},
    "training": {"pipeline", "output", "imagery", "model"},
    "pipeline": {"output", "vector", "imagery", "model"},
    "output": {"vector", "model"},
    "vector": {"model"},
    "imagery": set(),
    "model": set(),
}


def imported(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    used = {name[1] for name in imported(f"geocap/{package}") if name[0] == "geocap" and name[1:]}
    assert used & set(MAY_IMPORT) - {package} <= MAY_IMPORT[package]


def test_the_model_imports_no_gis_library():
    libraries = {name[0] for name in imported("geocap/model")}
    assert "torch" in libraries
    assert not libraries & {"rasterio", "shapely", "pyogrio", "geopandas", "pyproj"}
