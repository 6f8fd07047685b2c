import pytest

from turnfold.schemas.batches import load_arrow


@pytest.fixture(scope="session", autouse=True)
def _large_batches_go_through_arrow():
    load_arrow()
