import pytest

from inference.evaluation import held_out
from inference.quality import fitting


@pytest.fixture(autouse=True, scope="module")
def _fewer_repeats():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "_RESTARTS", 2)
        patch.setattr(held_out, "_RESAMPLES", 60)
        yield
