import pytest

from tests.streams.sources.files import Files


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
