import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from tests import devices

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data_folder():
    """Public data that may not be redistributed; docs/accuracy.md says what it is."""
    folder = Path(os.environ.get("SPARSUIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set SPARSUIT_DATA to their folder")
    return folder


@pytest.fixture(params=devices.NAMES)
def device(request, monkeypatch):
    """To pass as `device=`: it forces the array API's path, even on a CPU."""
    return devices.open_device(request.param, monkeypatch)
