import gc

import pytest

from geocap.cli.startup import heavy_imports


def test_the_collector_rests_during_imports_and_works_again_even_if_they_fail():
    def fail():
        assert not gc.isenabled()
        raise ImportError

    with pytest.raises(ImportError), heavy_imports():
        fail()
    assert gc.isenabled()
    assert gc.get_freeze_count() > 0
