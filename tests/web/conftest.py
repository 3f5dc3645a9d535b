import shutil
from importlib import import_module

import pytest
from django.apps import apps
from django.db import transaction

from colonoq_web.audit.models import Profile
from tests.web import factories


@pytest.fixture(autouse=True)
def _database_and_clean_folders(db, settings, monkeypatch):
    """A test's own transaction never commits, so what waits for a commit runs at once."""
    monkeypatch.setattr(transaction, "on_commit", lambda action, **_: action())
    yield
    shutil.rmtree(settings.DATA_DIR / "videos", ignore_errors=True)
    for leftover in settings.FILE_UPLOAD_TEMP_DIR.iterdir():
        leftover.unlink()


@pytest.fixture
def admin():
    return factories.user("admin")


@pytest.fixture
def manager():
    return factories.user("manager", "North")


@pytest.fixture
def api(manager):
    return factories.with_token(manager)


@pytest.fixture
def pages(manager):
    return factories.signed_in(manager)


@pytest.fixture
def quick_fits(monkeypatch):
    monkeypatch.setattr("colonoq_web.analysis.jobs.lease.Lease._beat", lambda self: None)
    monkeypatch.setattr("inference.evaluation.fit_report.FRAMES", 40)
    monkeypatch.setattr("inference.evaluation.fit_report.REPEATS", 1)
    monkeypatch.setattr("inference.evaluation.fit_report._MOST_CLUSTERS", 3)
    monkeypatch.setattr("inference.evaluation.held_out._RESAMPLES", 60)
    monkeypatch.setattr("inference.quality.fitting._RESTARTS", 1)


def _add_profiles():
    if not Profile.objects.exists():
        migration = import_module("colonoq_web.audit.migrations.0002_guideline_profiles")
        migration.add_profiles(apps, None)
        migration = import_module("colonoq_web.audit.migrations.0004_positive_test_target")
        migration.add_targets(apps, None)


@pytest.fixture(scope="module")
def _profiles_put_back_at_the_end(django_db_setup, django_db_blocker):
    yield
    with django_db_blocker.unblock():
        _add_profiles()


@pytest.fixture
def _profiles_put_back(_profiles_put_back_at_the_end):
    """A test that commits ends by emptying every table, of what the migrations put there too."""
    _add_profiles()
