"""Backups of every release restore, and whatever cannot be restored leaves nothing behind.

test_faults.py backs up running installations.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.servers import eventually
from tests.shared_data import ROOT
from tests.system.installation import assert_refused

RELEASED = sorted((ROOT / "tests" / "backups").glob("*.zip"))


def python(installation, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=installation.env, cwd=ROOT, text=True)


def shown_by(installation):
    return json.loads(python(installation, "-m", "tests.backups.unit", "show"))


def succeed(installation, *arguments):
    result = installation.run(*arguments)
    assert result.returncode == 0, result.stderr
    return result


def sql(installation, statement):
    with closing(sqlite3.connect(installation.data / "colonoq.sqlite3")) as database, database:
        return database.execute(statement).fetchall()


@pytest.fixture
def backup(tmp_path):
    shutil.unpack_archive(RELEASED[-1], tmp_path / "backup")
    return tmp_path / "backup"


@pytest.mark.parametrize("archive", RELEASED, ids=lambda path: path.stem)
def test_a_released_backup_restores_into_postgresql(archive, fresh, postgresql):
    shutil.unpack_archive(archive, fresh.folder / "backup")
    fresh.env["DATABASE_URL"] = postgresql.new_database()
    succeed(fresh, "migrate")  # as docker-compose.yml does before anything else
    assert "sign in again" in succeed(fresh, "restore", "backup").stderr
    assert shown_by(fresh) == json.loads(archive.with_suffix(".json").read_text())
    fresh.env["COLONOQ_DATA_DIR"] = str(fresh.folder / "other")
    assert_refused(fresh.run("restore", "backup"), "database is not empty")


def test_an_older_database_is_backed_up_as_it_is_and_upgraded_by_the_restore(fresh, backup):
    succeed(fresh, "restore", backup)
    assert_refused(fresh.run("restore", backup), "is not empty")
    python(fresh, "manage.py", "migrate", "--skip-checks", "analysis", "0004")
    older = sql(fresh, "SELECT count(*) FROM django_migrations")
    succeed(fresh, "backup", "older", "--without-originals")
    assert sql(fresh, "SELECT count(*) FROM django_migrations") == older
    assert_refused(fresh.run("backup", "older"), "never overwritten")
    assert_refused(fresh.run("backup", fresh.data / "inside"), "inside the data folder")

    sql(fresh, "INSERT INTO django_migrations VALUES (999, 'analysis', '9999_next', '2099-01-01')")
    assert_refused(fresh.run("token", "admin"), "newer ColonoQ")

    fresh.data = fresh.folder / "upgraded"
    fresh.env["COLONOQ_DATA_DIR"] = str(fresh.data)
    assert succeed(fresh, "restore", "older").stderr == ""
    assert sql(fresh, "SELECT count(*) FROM django_migrations") > older
    assert shown_by(fresh) == json.loads(RELEASED[-1].with_suffix(".json").read_text())
    checked = "SELECT DISTINCT pictures_version, full_rate_version FROM analysis_extraction"
    assert sql(fresh, checked) == [(0, 0)]
    [(unanalysed, state)] = sql(
        fresh,
        "SELECT key, state FROM procedures_video video JOIN analysis_job ON video_id = video.id "
        "WHERE procedure_id = 3 AND kind = 'analyse'",
    )
    assert state == "queued"
    assert [path.parent.name for path in fresh.data.glob("videos/*/original")] == [unanalysed]


def test_an_installation_keeps_its_key_through_a_restore_and_shares_it_with_none(fresh, backup):
    def key_after(*command):
        fresh.data = fresh.folder / "-".join(command)
        fresh.env["COLONOQ_DATA_DIR"] = str(fresh.data)
        succeed(fresh, *command)
        [(key,)] = sql(fresh, "SELECT key FROM operations_installation")
        return key

    upgraded = key_after("restore", backup.name)
    succeed(fresh, "backup", "later")
    assert key_after("restore", "later") == upgraded != key_after("migrate")


def test_what_is_damaged_or_newer_or_no_backup_is_refused(fresh, backup):
    manifest = json.loads((backup / "manifest.json").read_text())
    for change, cause in (
        ({"format_version": 2}, "newer ColonoQ"),
        ({"migrations": [*manifest["migrations"], ["analysis", "9999_next"]]}, "newer ColonoQ"),
        ({"sha256": {**manifest["sha256"], "files/../../outside": ""}}, "damaged"),
        ({"sha256": {**manifest["sha256"], "database/accounts.user.jsonl": ""}}, "accounts.user"),
    ):
        (backup / "manifest.json").write_text(json.dumps(manifest | change))
        assert_refused(fresh.run("restore", backup), cause)
    assert_refused(fresh.run("restore", "absent"), "not a backup")
    assert_refused(fresh.run("backup", "new"), "no installation here")
    assert sorted(path.name for path in fresh.folder.iterdir()) == ["backup", "data"]


def test_a_restore_that_is_killed_or_fails_late_leaves_nothing_usable(fresh, backup):
    features = max(backup.rglob("features.safetensors"))
    content = features.read_bytes()
    restoring = fresh.spawn("restore", backup)
    marks = "SELECT name FROM sqlite_master WHERE name = 'colonoq_restoring'"
    eventually(lambda: (fresh.data / "colonoq.sqlite3").exists() and sql(fresh, marks), "its start")
    restoring.kill()
    restoring.wait()
    assert_refused(fresh.run("migrate"), "run it again")

    features.write_bytes(content[:-1] + b"?")
    assert_refused(fresh.run("restore", backup, "--dry-run"), "features.safetensors")
    assert_refused(fresh.run("restore", backup), "features.safetensors")
    assert sql(fresh, "SELECT name FROM sqlite_master WHERE name NOT LIKE 'sqlite%'") == []
    assert not {"videos", "models", ".restoring"} & {path.name for path in fresh.data.iterdir()}


def test_a_backup_fails_for_any_missing_file_until_that_is_given_up(fresh, backup):
    assert "lacked files" in succeed(fresh, "restore", backup).stdout  # It has no review copies.
    (fresh.data / "videos").rename(fresh.folder / "volume")
    assert_refused(fresh.run("backup", "first"), "--accept-missing")
    assert not [*fresh.folder.glob("*first*"), *fresh.data.glob("last-backup")]
    (fresh.folder / "volume").rename(fresh.data / "videos")

    min(fresh.data.glob("videos/*/original")).unlink()
    succeed(fresh, "backup", "first", "--accept-missing")
    assert "given up" in succeed(fresh, "backup", "second").stdout
    logged = sql(fresh, "SELECT route, action, detail FROM accounts_accessentry ORDER BY id")[-3:]
    [(count,)] = sql(fresh, "SELECT count(*) FROM procedures_procedure")
    assert [each[:2] for each in logged] == [("restore", "changed"), *[("backup", "exported")] * 2]
    assert logged[-1][2].startswith(f"{count} procedures: 1-")
    next(fresh.data.glob("models/*/model.safetensors")).unlink()
    assert_refused(fresh.run("backup", "third"), "model.safetensors. Check")


def test_what_a_killed_backup_or_restore_left_goes_with_the_next_command(fresh, backup):
    succeed(fresh, "restore", backup)
    with next(fresh.data.glob("videos/*/original")).open("wb") as original:
        original.truncate(1 << 30)
    killed = fresh.spawn("backup", "usb/monday")
    eventually(lambda: list(fresh.folder.glob("usb/.*/files")), "it to start copying")
    killed.kill()
    killed.wait()
    for name in (".old.partial/database", ".at-work.partial/database", ".other.partial/notes"):
        (fresh.folder / name).mkdir(parents=True)
        if "at-work" not in name:
            os.utime(fresh.folder / name, (0, 0))
    os.truncate(original.name, 0)
    succeed(fresh, "backup", "tuesday")
    assert list((fresh.folder / "usb").iterdir()) == []
    assert {path.name for path in fresh.folder.glob(".*")} == {".at-work.partial", ".other.partial"}

    (fresh.data / ".restoring" / "videos").mkdir(parents=True)
    succeed(fresh, "migrate")
    assert not (fresh.data / ".restoring").exists()
