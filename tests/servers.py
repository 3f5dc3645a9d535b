"""Throw-away PostgreSQL, Redis and nginx servers on loopback. No test touches a system's own."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
import redis


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def eventually(check, what, patience_s=180, every_s=0.1):
    """The first true value of `check()`. The limit only keeps a fault from hanging the run."""
    deadline = time.monotonic() + patience_s
    while not (value := check()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(every_s)
    return value


def _program(name):
    """Without it a test is skipped, or fails in CI."""
    debians = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    path = debians[-1] if debians else shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs {name} on the PATH.")
    return str(path)


class _Server:
    def __init__(self):
        self.port, self.password = free_port(), secrets.token_hex(12)
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="colonoq-server-"))
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self.stop()
        shutil.rmtree(self._folder)

    def _prepare(self):
        pass

    def _launch(self, command, **options):
        log = self._folder / "log"
        with log.open("a") as output:
            self._process = subprocess.Popen(
                command, cwd=self._folder, stdout=output, stderr=output, **options
            )
        eventually(lambda: self._process.poll() is not None or self._answers(), command[0])
        assert self._process.poll() is None, log.read_text()


class PostgreSQL(_Server):
    def url(self, database="postgres"):
        return f"postgres://colonoq:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"colonoq_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _prepare(self):
        password_file = self._folder / "password"
        password_file.write_text(self.password)
        self._as = {}
        if os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, password_file):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        # Sorted by a language's rules, as a real server's text is and SQLite's is not.
        text = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        access = ["--username=colonoq", f"--pwfile={password_file}", "--auth=password"]
        command = [_program("initdb"), "--no-sync", *text, *access, "data"]
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True, **self._as)

    def start(self):
        place = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self._launch([_program("postgres"), *place, "-c", "fsync=off"], **self._as)

    def stop(self):
        """With no shutdown checkpoint, so that the next start recovers as from a crash."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis(_Server):
    arguments = ()

    @property
    def url(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}"

    def start(self):
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", self.password]
        self._launch([_program("redis-server"), *self.arguments, *place])

    def stop(self):
        """It is killed and loses its files, so that it starts again empty."""
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)
        self._folder.mkdir()

    @contextmanager
    def hanging(self):
        """Connections are still accepted, by the kernel, but nothing is answered."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.RedisError:
            return False


class Nginx(_Server):
    """With one `server` block, which listens at `address`."""

    def __init__(self, block, address):
        super().__init__()
        self._block, self._address = block, address

    def start(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (self._folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; error_log stderr; events {}"
            f"http {{ access_log off; {folders} {self._block} }}"
        )
        self._launch([_program("nginx"), "-p", self._folder, "-c", "nginx.conf", "-e", "stderr"])

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(self._address) == 0
