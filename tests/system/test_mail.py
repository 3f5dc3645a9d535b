"""Real commands and a real SMTP server. tests/web/feedback/ has the server's other faults."""

import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.mail_server import MailServer, links_in
from tests.servers import eventually, free_port
from tests.system.installation import Installation


@pytest.fixture
def server():
    with MailServer() as started:
        yield started


def add_anna(unit):
    return unit.run("adduser", "anna", "--role", "admin", "--email", "anna@hospital.example")


@pytest.fixture
def unit(tmp_path, server):
    """With one message that waits, because the mail server was down."""
    down = f"smtp://127.0.0.1:{free_port()}"
    made = Installation(tmp_path, EMAIL_URL=down, COLONOQ_JOB_LEASE_S="0.5")
    said = add_anna(made).stdout
    assert "Connection refused" in said
    assert "/password/" in said
    made.env["EMAIL_URL"] = server.url
    return made


def stored(unit, query="SELECT state FROM feedback_message"):
    with closing(sqlite3.connect(unit.data / "colonoq.sqlite3", timeout=30)) as database:
        return [row[0] for row in database.execute(query)]


@contextmanager
def sweep_that_is_killed(unit):
    process = unit.spawn("sweep")
    try:
        yield
    finally:
        process.kill()
        process.wait()


def test_adduser_mails_the_link_in_place_of_printing_it(tmp_path, server):
    unit = Installation(tmp_path, EMAIL_URL=server.url, COLONOQ_URL="https://q.hospital.example")
    assert "/password/" not in add_anna(unit).stdout
    assert links_in(server.received[0])[0].startswith("https://q.hospital.example/password/")
    assert f"The server answers at 127.0.0.1:{server.port}" in unit.run("doctor").stdout


@pytest.mark.parametrize(("killed_at", "outcome"), [("RCPT", "sent"), ("DATA", "unsure")])
def test_a_message_arrives_once_though_the_sweep_is_killed(unit, server, killed_at, outcome):
    def last_beat():
        return stored(unit, "SELECT seen_at FROM operations_heartbeat")

    server.holds_at = killed_at
    with sweep_that_is_killed(unit):
        eventually(server.is_holding.is_set, "the message")
        if killed_at == "DATA":
            before = eventually(last_beat, "a heartbeat")
            eventually(lambda: last_beat() != before, "the sweep's other chores")
    assert stored(unit) == [{"RCPT": "connecting", "DATA": "sending"}[killed_at]]
    server.holds_at = None
    with sweep_that_is_killed(unit):
        eventually(lambda: stored(unit) == [outcome], "the outcome")
    assert server.recipients == ["anna@hospital.example"]


def test_a_restored_backup_does_not_send_again(unit, server, tmp_path):
    assert unit.run("backup", tmp_path / "backup").returncode == 0
    (tmp_path / "new").mkdir()
    restored = Installation(tmp_path / "new", EMAIL_URL=server.url)
    [manifest] = (tmp_path / "backup").rglob("manifest.json")
    assert restored.run("restore", manifest.parent).returncode == 0
    assert stored(restored) == ["dropped", "dropped"]  # her link, and this week's digest


def test_a_bad_email_url_is_named_without_its_password(tmp_path):
    unit = Installation(tmp_path, EMAIL_URL="smtp://me:hunter2/x@127.0.0.1")
    for command in ("migrate", "doctor"):
        result = unit.run(command)
        assert result.returncode == 1
        assert "EMAIL_URL must look like" in (said := result.stdout + result.stderr)
        assert "hunter2" not in said


def test_simulated_data_is_never_mailed(tmp_path, server):
    unit = Installation(tmp_path, EMAIL_URL=server.url)
    unit.data.mkdir()
    (unit.data / "simulated").touch()
    assert "/password/" in add_anna(unit).stdout
    assert (server.received, stored(unit)) == ([], [])
