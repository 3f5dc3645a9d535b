"""People browse a simulated hospital group while a large video is uploaded and another analysed."""

import argparse
import base64
import random
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin

import numpy as np
import requests

from benchmarks.footage import write_recording
from benchmarks.simulated_server import Server, add_options, simulated_server

_SIZE, _RATE = (1920, 1080), 30
_ANALYSED_S = 3600  # long enough to outlast the uploads
_SETTLING_S = 45
_BLOCK = 2**20


@dataclass
class _Phase:
    name: str
    times_ms: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    memory_mb: list[float] = field(default_factory=list)  # of all web processes together


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--reading-s", type=float, default=3, help="The mean pause between pages.")
    parser.add_argument("--gigabytes", type=float, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        analysed, large = Path(folder, "analysed.mp4"), Path(folder, "large.mp4")
        write_recording(analysed, _ANALYSED_S, (640, 360), _RATE, None)
        write_recording(large, 60, _SIZE, _RATE, None)
        seconds = round(60 * options.gigabytes * 1.02e9 / large.stat().st_size)
        write_recording(large, seconds, _SIZE, _RATE, None)
        print(f"The large video has {large.stat().st_size / 1e9:.2f} GB.", flush=True)
        with simulated_server(options) as server:
            phases = _run(server, analysed, large, options)
    for phase in phases:
        print(
            f"{phase.name}: {len(phase.memory_mb)} s, {len(phase.times_ms)} pages, "
            f"{len(phase.errors)} errors, a median of {np.median(phase.times_ms):.0f} ms, "
            f"95% under {np.percentile(phase.times_ms, 95):.0f} ms, web processes "
            f"{min(phase.memory_mb):.0f} to {max(phase.memory_mb):.0f} MB"
        )
    if errors := [error for phase in phases for error in phase.errors]:
        raise SystemExit("\n".join(errors))


def _run(server: Server, analysed: Path, large: Path, options: argparse.Namespace) -> list[_Phase]:
    from benchmarks.browsing import USERS, Browsing  # once Django is set up

    api, phases, done = server.api(), [_Phase("Before")], threading.Event()
    web = server.web_processes()

    def browse(browser: requests.Session, browsing: Browsing) -> None:
        while not done.wait(random.uniform(0, 2 * options.reading_s)):
            address, started = browsing.any_address(), time.perf_counter()
            try:
                browser.get(server.url + address, timeout=60).raise_for_status()
            except requests.RequestException as error:
                phases[-1].errors.append(str(error))
            phases[-1].times_ms.append(1000 * (time.perf_counter() - started))

    def watch_memory() -> None:
        while not done.wait(1):
            phases[-1].memory_mb.append(sum(each.memory_info().rss for each in web) / 1e6)

    busy = _upload(server, api, analysed, _multipart)
    with ThreadPoolExecutor(options.people + 1) as pool:
        try:
            running = [pool.submit(watch_memory)]
            for person in range(options.people):
                name = USERS[person % len(USERS)]
                running.append(pool.submit(browse, server.browser(name), Browsing(name, person)))
            time.sleep(_SETTLING_S)
            for name, send in (("Resumable upload", _resumable), ("Multipart upload", _multipart)):
                phases.append(_Phase(name))
                api.delete(_upload(server, api, large, send)).raise_for_status()
            phases.append(_Phase("After"))
            time.sleep(_SETTLING_S / 3)
            if (status := api.get(busy).json()["status"]) != "running":
                phases[-1].errors.append(f"The analysis was {status} before the end.")
        finally:
            done.set()
            api.delete(busy)
    for each in running:
        each.result()
    return phases


_Sender = Callable[[requests.Session, str, int, Path], None]


def _upload(server: Server, api: requests.Session, video: Path, send: _Sender) -> str:
    """To a new procedure, whose address this returns."""
    root = f"{server.url}/api/v1/"
    fields = {"site": "Simulated site 0", "physician": "Simulated Dr 001"}
    fields |= {"reference": uuid.uuid4().hex, "performed_on": "2025-06-02"}
    (made := api.post(f"{root}procedures/", json=fields)).raise_for_status()
    send(api, root, made.json()["id"], video)
    address = f"{root}procedures/{made.json()['id']}/"
    if [each["size"] for each in api.get(f"{address}videos/").json()["results"]] != [
        video.stat().st_size
    ]:
        raise SystemExit("The video did not arrive whole.")
    return address


def _resumable(api: requests.Session, root: str, procedure: int, video: Path) -> None:
    """In one piece, which is the hardest on the server's memory."""
    tus = {"Tus-Resumable": "1.0.0"}
    metadata = f"procedure {base64.b64encode(str(procedure).encode()).decode()}"
    announced = {"Upload-Length": str(video.stat().st_size), "Upload-Metadata": metadata}
    (made := api.post(f"{root}uploads/", headers=tus | announced)).raise_for_status()
    piece = {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
    address = urljoin(root, made.headers["Location"])
    api.patch(address, _Framed(b"", video, b""), headers=tus | piece).raise_for_status()


def _multipart(api: requests.Session, root: str, procedure: int, video: Path) -> None:
    boundary = uuid.uuid4().hex
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="a.mp4"\r\n\r\n'
    body = _Framed(head.encode(), video, f"\r\n--{boundary}--\r\n".encode())
    kind = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    api.post(f"{root}procedures/{procedure}/videos/", body, headers=kind).raise_for_status()


@dataclass(frozen=True)
class _Framed:
    """A body of known length that is never in memory as a whole."""

    head: bytes
    file: Path
    tail: bytes

    def __len__(self) -> int:
        return len(self.head) + self.file.stat().st_size + len(self.tail)

    def __iter__(self) -> Iterator[bytes]:
        yield self.head
        with self.file.open("rb") as file:
            yield from iter(lambda: file.read(_BLOCK), b"")
        yield self.tail


if __name__ == "__main__":
    main()
