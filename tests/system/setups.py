"""The two ways to run ColonoQ, with the same handles for doing them harm."""

import os
import re
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import redis
import yaml

from tests.servers import eventually
from tests.shared_data import ROOT
from tests.system.installation import Installation

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def command_of(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not any(map(command_of, processes)), "the killed to end")


def family_of(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


class _SetUp(Installation):
    def __init__(self, folder, **env):
        paths = filter(None, [str(Path(__file__).with_name("trap")), os.environ.get("PYTHONPATH")])
        super().__init__(folder, PYTHONPATH=os.pathsep.join(paths), TRAP_FOLDER=str(folder), **env)
        self.services = {}

    def start_service(self, name, *arguments):
        self.services[name] = self.spawn(*arguments)

    def close(self):
        for process in filter(None, [self.process, *self.services.values()]):
            if process.poll() is None:
                kill_all(family_of(process))
                process.wait()

    @contextmanager
    def holding_a_worker(self):
        """The next worker to be well into a video waits there. Yields a way to wait for it."""
        (self.folder / "gate").touch()

        def held():
            [path] = eventually(lambda: list(self.folder.glob("held-*")), "a worker to be held")
            return psutil.Process(int(path.name.removeprefix("held-")))

        try:
            yield held
        finally:
            for path in [self.folder / "gate", *self.folder.glob("held-*")]:
                path.unlink(missing_ok=True)

    def sql(self, statement):
        with closing(self.connect()) as connection, connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def analysis_of(self, address):
        """Its job's id, attempts and lapses."""
        [found] = self.sql(
            "SELECT job.id, attempt, lapses FROM analysis_job job, procedures_video video "
            f"WHERE video_id = video.id AND kind = 'analyse' AND procedure_id = {id_in(address)}"
        )
        return found


def id_in(address):
    return int(address.split("/")[1])


class OneMachine(_SetUp):
    """`colonoq up`, which restarts what dies."""

    @property
    def broker_url(self):
        return f"sqla+sqlite:///{self.data / 'broker.sqlite3'}"

    def connect(self, name="colonoq"):
        return sqlite3.connect(self.data / f"{name}.sqlite3", timeout=30)

    def kill(self, service):
        word = {"web": "gunicorn", "worker": "celery"}[service]
        [main] = [
            each for each in psutil.Process(self.process.pid).children() if word in command_of(each)
        ]
        kill_all(family_of(main))

    def add_worker(self):
        self.start_service("second worker", "worker", "--queues=gpu")

    def messages_waiting(self):
        with closing(self.connect("broker")) as broker:
            return broker.execute("SELECT count(*) FROM kombu_message WHERE visible").fetchone()[0]

    @contextmanager
    def losing_messages(self):
        yield
        with closing(self.connect("broker")) as broker, broker:
            broker.execute("DELETE FROM kombu_message")

    def freeze(self, process):
        """Never while it holds the lock that every writer needs."""
        with closing(self.connect()) as connection:
            connection.execute("BEGIN IMMEDIATE")
            process.suspend()
            eventually(lambda: process.status() == psutil.STATUS_STOPPED, "it to freeze")


class Group(_SetUp):
    """The services of docker-compose.yml as plain processes, with loopback for their network."""

    def __init__(self, folder, postgresql, broker, **env):
        self.postgresql, self.broker = postgresql, broker
        self._variables = {
            "POSTGRES_PASSWORD": postgresql.password,
            "REDIS_PASSWORD": broker.password,
        }
        given = COMPOSE["web"]["environment"]
        database = postgresql.new_database().rpartition("@")[2]
        self.broker_url = self._filled(given["REDIS_URL"]).replace(
            "@broker", f"@127.0.0.1:{broker.port}"
        )
        database_url = self._filled(given["DATABASE_URL"]).replace("database/colonoq", database)
        super().__init__(folder, DATABASE_URL=database_url, REDIS_URL=self.broker_url, **env)

    def _filled(self, text):
        def value(match):
            name, sign, default = match.groups()
            return self._variables[name] if sign == "?" else default

        return re.sub(r"\$\{(\w+):([-?])([^}]*)\}", value, text)

    def _arguments(self, service, words):
        arguments = [self._filled(word).replace("0.0.0.0", "127.0.0.1") for word in words]
        return [*arguments, f"--port={self.port}"] if service == "web" else arguments

    def _start(self, service):
        self.start_service(service, *self._arguments(service, COMPOSE[service]["command"]))

    def start(self):
        migrated = self.run(*COMPOSE["migrate"]["command"])
        assert migrated.returncode == 0, migrated.stderr
        for service in ("web", "worker", "sweep"):
            self._start(service)
        eventually(self.is_healthy, "the web server")
        return self

    def passes_health_check(self, service):
        form, program, *words = COMPOSE[service]["healthcheck"]["test"]
        assert (form, program) == ("CMD", "colonoq")
        return self.run(*self._arguments(service, words)).returncode == 0

    def connect(self):
        return psycopg.connect(self.env["DATABASE_URL"])

    def kill(self, service):
        kill_all(family_of(self.services[service]))
        self.services[service].wait()
        self._start(service)

    def terminate(self, service):
        self.services[service].send_signal(signal.SIGTERM)

    def add_worker(self):
        self._start("gpu-worker-0")

    def messages_waiting(self):
        with redis.Redis.from_url(self.broker_url) as client:
            return client.llen("gpu")

    @contextmanager
    def losing_messages(self):
        self.broker.stop()
        try:
            yield
        finally:
            self.broker.start()

    def freeze(self, process):
        process.suspend()


@contextmanager
def small_disk(folder):
    """A file system of the test's own at `folder`, where the machine lets it mount one."""
    folder.mkdir()
    with suppress(FileNotFoundError):
        mount = ["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder]
        subprocess.run(mount, capture_output=True, check=False)
    try:
        yield
    finally:
        if folder.is_mount():
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder):
    ballast = folder / ".ballast"
    try:
        with ballast.open("wb", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        yield
    finally:
        ballast.unlink()
