import pytest

import sysmill
from sysmill.io import mapped
from tests.reader.graphs import program_graphs, write_dataset


@pytest.fixture(autouse=True)
def no_earlier_loads():
    """A background load that an earlier test left running would hold this one's shards."""
    mapped._forget_pins()


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """A dataset's folder and its rows. Tests do not change it."""
    folder = tmp_path_factory.mktemp("graphs")
    return folder, write_dataset(folder, program_graphs())


@pytest.fixture
def dataset(written):
    return sysmill.open(written[0])


@pytest.fixture
def rows(written):
    return written[1]


@pytest.fixture
def table(dataset):
    return dataset.table("functions")
