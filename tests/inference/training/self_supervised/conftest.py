import pytest

from tests.made_frames import made_cache


@pytest.fixture(scope="session")
def frame_cache(tmp_path_factory):
    return made_cache(tmp_path_factory.mktemp("frames"))
