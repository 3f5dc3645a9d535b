import shutil
from pathlib import Path

import pytest
import tzlocal.unix

from colonoq_web import time_zone
from colonoq_web.time_zone import time_zone_name

pytestmark = pytest.mark.one_database

ZONES = Path("/usr/share/zoneinfo")


@pytest.fixture(autouse=True)
def localtime(tmp_path, monkeypatch):
    """A machine that names no zone, and whose /etc/localtime is this path."""
    monkeypatch.delenv("TZ", raising=False)
    monkeypatch.setattr(time_zone, "_MACHINES_FILE", tmp_path / "etc" / "localtime")
    find = tzlocal.unix._get_localzone_name
    monkeypatch.setattr(time_zone, "get_localzone_name", lambda: find(str(tmp_path)))
    (tmp_path / "etc").mkdir()
    return tmp_path / "etc" / "localtime"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["Europe/Berlin", "Europe/Paris", "America/Phoenix", "Asia/Kolkata", "Etc/UTC"]
)
def test_a_zone_is_known_by_its_rules_whatever_the_image_calls_it(name, localtime):
    (localtime.parent / "timezone").write_text("Etc/UTC\n")
    # Another release of the zone database has other bytes.
    content = (ZONES / name).read_bytes()
    localtime.write_bytes(content[:5] + b"?" + content[6:])
    assert time_zone_name() == name


def test_a_link_gives_its_name_and_a_setting_goes_first(localtime, monkeypatch):
    localtime.symlink_to(ZONES / "Europe" / "Lisbon")
    assert time_zone_name() == "Europe/Lisbon"
    monkeypatch.setenv("TZ", ":Asia/Tokyo")
    assert time_zone_name() == "Asia/Tokyo"
    monkeypatch.setenv("COLONOQ_TIME_ZONE", "UTC")
    assert time_zone_name() == "UTC"


def test_a_copied_file_needs_no_name_and_a_machine_without_one_runs_on_utc(localtime):
    assert time_zone_name() == "UTC"
    shutil.copy(ZONES / "America" / "Sao_Paulo", localtime)
    assert time_zone_name() == "America/Sao_Paulo"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("COLONOQ_TIME_ZONE", "Europe/Berln"),
        ("COLONOQ_TIME_ZONE", "Europe"),
        ("TZ", "CET-1CEST"),
        ("TZ", f":{ZONES}/nothing-is-mounted"),
        ("TZ", f":{ZONES}"),
        ("TZ", f":{__file__}"),
    ],
)
def test_a_zone_that_cannot_be_told_is_refused_and_not_taken_for_utc(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SystemExit, match="Set COLONOQ_TIME_ZONE"):
        time_zone_name()
