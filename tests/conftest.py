import os
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def require():
    """Skip a test whose needs are missing, except in CI, where that is a failure."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def shared(require):
    data = ROOT.parent / "shared" / "data"
    require(data.is_dir(), "needs the public data sets in ../shared/data")
    return data


@pytest.fixture(scope="session")
def samples():
    return ROOT / "sample_tiles"


@pytest.fixture(scope="session")
def model():
    from geocap import load_model

    return load_model(device="cpu")
