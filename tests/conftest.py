import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings
from samples import write_events

import coffea_pu as pu

matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that neither worker is left alone with one at the end."""
    longest = {"test_export", "test_examples", "test_tutorials", "test_cli", "test_extending"}
    items.sort(key=lambda item: item.path.stem not in longest)


@pytest.fixture(scope="session")
def real():
    """The folder of real input files."""
    if not os.environ.get("COFFEA_PU_TEST_DATA"):
        pytest.skip("COFFEA_PU_TEST_DATA does not name the folder of real input files")
    return Path(os.environ["COFFEA_PU_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A file of 40 Z(νν) events at pileup 20."""
    return write_events(tmp_path_factory.mktemp("sample") / "z.root", "znunu", 40, 20)


@pytest.fixture
def events(sample):
    return pu.read(sample, 0, 8)
