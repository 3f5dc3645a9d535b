import pytest

from inference.evaluation import intervals
from inference.quality import fitting


@pytest.fixture(autouse=True, scope="module")
def _fewer_repeats():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "_RESTARTS", 2)
        patch.setattr(intervals, "_RESAMPLES", 60)
        yield
