"""A real installation, driven as its users drive it: by command, HTTP and browser."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import psutil
import requests

from tests.servers import eventually, free_port
from tests.system import preloaded

PASSWORD = "correct horse battery"
_PROGRAM = str(Path(sys.executable).with_name("colonoq"))


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    [line] = result.stderr.splitlines()
    assert cause in line


class Installation:
    def __init__(self, folder, program=None, **env):
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self.program = str(program or _PROGRAM)
        self.env = {**os.environ, "COLONOQ_DATA_DIR": str(self.data), **env}
        del self.env["DJANGO_SETTINGS_MODULE"]
        self.env.pop("COLUMNS", None)  # pytest-xdist sets it, and commands would wrap their lines.
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def run(self, *arguments, cold=False):
        """With `cold`, as for an installed copy, the command imports its libraries itself."""
        command = [self.program, *map(str, arguments)]
        if not cold and self.program == _PROGRAM:
            return preloaded.run(command, env=self.env, cwd=self.folder)
        return subprocess.run(
            command,
            env=self.env,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def spawn(self, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [self.program, *map(str, arguments)]
            return subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=log, stderr=log)

    def start(self, command="up"):
        (self.folder / "log").write_text("")
        self.process = self.spawn(command, "--port", self.port)
        eventually(lambda: "is running at" in self.log or self.process.poll() is not None, "start")
        assert self.process.poll() is None, self.log
        return self

    @contextmanager
    def serving(self):
        """The web server alone, which costs half as much to start as `up`."""
        web = self.spawn("web", "--port", self.port)
        try:
            eventually(lambda: web.poll() is not None or self.is_healthy(), "the web server")
            assert web.poll() is None, self.log
            yield self
        finally:
            web.terminate()
            web.wait()

    def is_healthy(self):
        try:
            return requests.get(f"{self.url}/healthz").status_code == 200
        except requests.ConnectionError:
            return False

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)

    def add_user(self, name, role, *sites):
        """Returns an API session. The user can also sign in, with PASSWORD."""
        added = self.run("adduser", name, "--role", role, *(f"--site={site}" for site in sites))
        assert added.returncode == 0, added.stderr
        if link := re.search(r"/password/\S+", added.stdout):
            with requests.Session() as visitor:
                form = visitor.get(self.url + link[0])
                fields = {"new_password1": PASSWORD, "new_password2": PASSWORD}
                fields["csrfmiddlewaretoken"] = visitor.cookies["csrftoken"]
                assert visitor.post(form.url, fields).url.endswith("/sign-in/")
        return Api(self.url, self.run("token", name).stdout.strip())


class Api(requests.Session):
    def __init__(self, url, token):
        super().__init__()
        self.base = f"{url}/api/v1/"
        self.headers.update({"Authorization": f"Bearer {token}", "Connection": "close"})

    def request(self, method, url, *args, **kwargs):
        return super().request(method, urljoin(self.base, url), *args, **kwargs)

    def add_procedure(self, reference, video=None, **fields):
        given = {"site": "North", "physician": "Dr A", "performed_on": "2026-03-02", **fields}
        made = self.post("procedures/", json={"reference": reference, **given})
        assert made.status_code == 201, made.text
        address = f"procedures/{made.json()['id']}/"
        if video:
            with video.open("rb") as file:
                sent = self.post(address + "videos/", files={"file": file})
            assert sent.status_code == 201, sent.text
        return address

    def wait_for(self, address, *statuses):
        def reached():
            procedure = self.get(address).json()
            return procedure["status"] in statuses and procedure

        # Seldom, as each request takes the CPU from the worker.
        return eventually(reached, " or ".join(statuses), every_s=0.4)
