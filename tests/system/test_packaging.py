"""Installed copies, run from another folder."""

import shutil
import site
import subprocess
import sys

import pytest
import requests

from tests.shared_data import ROOT, shared
from tests.system.installation import Installation


def call(*command, **options):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


@pytest.fixture
def checkout(tmp_path):
    """A repository of what would be committed now."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    copy = tmp_path / "checkout"
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        call("git", *step, cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_serves_and_scores(way, checkout, tmp_path):
    source = f"git+{checkout.as_uri()}"
    if way == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", checkout)
        [source] = (tmp_path / "dist").iterdir()
    environment = tmp_path / "environment"
    call(sys.executable, "-m", "venv", "--without-pip", environment)
    python = environment / "bin" / "python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    shutil.rmtree(checkout)
    # Gigabytes of dependencies are borrowed. The path file in their folder that points at this
    # checkout is not read, because that folder is not one of the new environment's own.
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    (tmp_path / "elsewhere").mkdir()
    program = environment / "bin" / "colonoq"
    installation = Installation(tmp_path / "elsewhere", program, PYTHONPATH="").start()
    try:
        api = installation.add_user("admin", "admin")
        address = api.add_procedure("1", shared("clips/polyp-appears.mp4"))
        assert api.wait_for(address, "scored", "failed")["score"]["q_offline"] > 0
        for asset in ("css/colonoq.css", "plotly.min.js"):
            assert requests.get(f"{installation.url}/static/{asset}").status_code == 200
    finally:
        installation.stop()
