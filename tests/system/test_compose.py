"""docker-compose.yml as Compose reads it. test_faults.py runs its commands."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.shared_data import ROOT
from tests.system.installation import Installation

SECRETS = "POSTGRES_PASSWORD=first\nREDIS_PASSWORD=second\n"


@pytest.fixture
def config(tmp_path):
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version", "--short"], capture_output=True)
            if version.returncode == 0 and not version.stdout.startswith(b"1."):
                break
    else:
        pytest.skip("Needs Docker Compose 2 or newer, but no engine.")
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)

    def read(settings, *options):
        (tmp_path / ".env").write_text(settings)
        return subprocess.run(
            [*command, *options, "config", "--format", "json"],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], "HOME": os.environ.get("HOME", "")},
            capture_output=True,
            text=True,
        )

    return read


@pytest.mark.parametrize("lacking", ["POSTGRES_PASSWORD", "REDIS_PASSWORD"])
def test_there_is_no_default_secret(config, lacking):
    result = config(SECRETS.replace(lacking, "OTHER"))
    assert result.returncode != 0
    assert f"Put a new {lacking} in .env" in result.stderr


def test_every_service_is_checked_confined_and_private(config):
    services = json.loads(config(SECRETS + "COLONOQ_PROXIES=1\n").stdout)["services"]
    assert services.keys() == {"migrate", "web", "worker", "sweep", "database", "broker"}
    assert "\nUSER 1000\n" in (ROOT / "Dockerfile").read_text()
    for name, service in services.items():
        assert ("healthcheck" in service) == (name != "migrate")
        assert service["image"] == "colonoq:local" or service["user"] in ("postgres", "redis")
        assert service["volumes"]
        hosts = [port["host_ip"] for port in service.get("ports", [])]
        assert hosts == ["127.0.0.1"] * (name == "web")
    assert services["web"]["environment"]["COLONOQ_PROXIES"] == "1"


def test_each_gpu_gets_a_worker_of_its_own(config):
    services = json.loads(config(SECRETS, "--profile", "two-gpus").stdout)["services"]
    for number in "01":
        [device] = services[f"gpu-worker-{number}"]["deploy"]["resources"]["reservations"][
            "devices"
        ]
        assert device["device_ids"] == [number]
        assert set(device["capabilities"]) == {"gpu", "compute", "utility", "video"}


@pytest.mark.parametrize("profile", ["gpu", "two-gpus"])
def test_the_documented_upgrade_renews_every_service(config, profile):
    def services(step, settings=""):
        [options] = re.findall(rf"^    docker compose (.*){step}\b", upgrading, re.M)
        result = config(SECRETS + settings, *shlex.split(options))
        return json.loads(result.stdout)["services"]

    manual = (ROOT / "docs" / "administrators" / "installation.md").read_text()
    upgrading = manual.partition("\n## Upgrading")[2].partition("\n## ")[0]
    settings = f"COMPOSE_PROFILES={profile}\n"
    started = services("up", settings)
    assert ("gpu-worker-0" in started, "gpu-worker-1" in started) == (True, profile == "two-gpus")
    # Also for those who gave the profile on the command line.
    assert services("down").keys() >= started.keys()
    [built] = [each["image"] for each in services("build").values() if "build" in each]
    for name in started.keys() - {"database", "broker"}:
        assert (started[name]["image"], started[name]["pull_policy"]) == (built, "never")


def as_in_its_container(service, folder, host_zone):
    """The image's variables under those of Compose, with `host_zone` for /etc/localtime."""
    [zone_file] = re.findall(r"^ENV TZ=:(\S+)$", (ROOT / "Dockerfile").read_text(), re.M)
    [mount] = [each for each in service["volumes"] if each["target"] == zone_file]
    assert (mount["source"], mount["read_only"]) == ("/etc/localtime", True)
    mounted = shutil.copy(Path("/usr/share/zoneinfo", host_zone), folder / "localtime")
    env = {"TZ": f":{mounted}", **service["environment"]}
    for name in ("COLONOQ_DATA_DIR", "DATABASE_URL", "REDIS_URL"):
        del env[name]
    return Installation(folder, **env)


def test_links_have_the_published_port_and_dates_the_hosts_zone(config, tmp_path):
    def installation(settings):
        services = json.loads(config(SECRETS + settings).stdout)["services"]
        return as_in_its_container(services["migrate"], tmp_path, "Pacific/Auckland")

    printed = installation("WEB_PORT=8123\n").run("migrate").stdout
    assert "  http://127.0.0.1:8123/" in printed
    assert "Pacific/Auckland" in printed
    chosen = "WEB_PORT=8123\nCOLONOQ_URL=https://q.example\nCOLONOQ_TIME_ZONE=Asia/Tokyo\n"
    printed = installation(chosen).run("migrate").stdout
    assert "  https://q.example/" in printed
    assert "Asia/Tokyo" in printed
    added = installation("").run("adduser", "ann", "--role=admin").stdout
    assert "http://127.0.0.1:8000/" in added

    script = (
        "from datetime import UTC, datetime; from django.utils.timezone import localdate; "
        "print(localdate(datetime(2026, 3, 2, 12, tzinfo=UTC)))"
    )
    env = installation("").env | {"DJANGO_SETTINGS_MODULE": "colonoq_web.settings"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env) == b"2026-03-03\n"
