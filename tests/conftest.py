import gc
from contextlib import nullcontext

import pytest
from hypothesis import settings

from tests.settings import postgresql

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Or each full garbage collection would walk through all that was imported, torch included."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """pytest-django asks for this before it creates the test database."""
    with postgresql or nullcontext():
        yield
