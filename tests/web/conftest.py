import shutil
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection, transaction

from colonoq_web.audit.models import Profile
from tests.web import factories


@pytest.fixture(autouse=True)
def _callbacks_at_the_commit(db, monkeypatch):
    """A test's own transaction never commits, so the end of the outermost one inside stands in.

    Django still keeps the callbacks until then, and drops those of a block that is rolled back.
    """
    real_exit, real_on_commit = transaction.Atomic.__exit__, transaction.on_commit

    def run_if_committed():
        if all(block._from_testcase for block in connection.atomic_blocks):
            while connection.run_on_commit:
                _, action, _ = connection.run_on_commit.pop(0)
                action()

    def exit_block(block, *error):
        real_exit(block, *error)
        run_if_committed()

    def on_commit(*arguments, **options):
        real_on_commit(*arguments, **options)
        run_if_committed()

    monkeypatch.setattr(transaction.Atomic, "__exit__", exit_block)
    monkeypatch.setattr(transaction, "on_commit", on_commit)


@pytest.fixture(autouse=True)
def _clean_folders(db, settings):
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
    monkeypatch.setattr("inference.evaluation.intervals._RESAMPLES", 60)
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
