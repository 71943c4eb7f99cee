import pytest

import sysmill
from tests.reader.graphs import program_graphs, write_dataset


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
