"""Real processes, killed, hung and starved, on one machine and as a group.

Each set-up is started once, and its tests run in this order: the later ones have two workers.
"""

import base64
import http.client
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count, islice

import av
import pytest
import requests
from celery import Celery

from tests.recordings import RATE, write_video
from tests.servers import Redis, eventually
from tests.shared_data import shared
from tests.system.installation import PASSWORD, Api, Installation
from tests.system.setups import (
    COMPOSE,
    Group,
    OneMachine,
    command_of,
    filled,
    id_in,
    small_disk,
)

SETTINGS = {
    "COLONOQ_JOB_LEASE_S": "6",
    "COLONOQ_MIN_FREE_GB": "0.001",
    "COLONOQ_METRICS_TOKEN": "for-prometheus",
    "COLONOQ_API_REQUESTS_PER_MINUTE": "100000",
    "COLONOQ_SEGMENTED_FRAMES": "0",
    "OMP_NUM_THREADS": "1",
}
TUS = {"Tus-Resumable": "1.0.0", "Content-Type": "application/offset+octet-stream"}
_references = count(1)


@pytest.fixture(scope="module", params=["one machine", "group"])
def running(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with ExitStack() as stack:
        if request.param == "group":
            postgresql, broker = request.getfixturevalue("postgresql"), Redis()
            broker.arguments = COMPOSE["broker"]["command"][1:]
            setup = Group(folder, postgresql, stack.enter_context(broker), **SETTINGS)
        else:
            setup = OneMachine(folder, **SETTINGS)
        stack.enter_context(small_disk(setup.data))
        stack.callback(setup.close)
        yield setup.start()
    assert "Patient" not in setup.log


def only_on(kind, running):
    if not isinstance(running, kind):
        pytest.skip("The other set-up has no such part.")


@pytest.fixture(scope="module")
def api(running):
    return running.add_user("admin", "admin")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Two seconds of each of two real clips."""

    def cut(name):
        with av.open(shared(f"clips/{name}.mp4")) as clip:
            frames = islice(clip.decode(video=0), 0, 6 * RATE, 3)
            pictures = [frame.to_image(width=256, height=208) for frame in frames]
        path = tmp_path_factory.mktemp("cuts") / "cut.mp4"
        return write_video(path, lambda t_s: pictures[round(t_s * RATE)], seconds=2).read_bytes()

    return [cut("inspection-a"), cut("polyp-appears")]


@pytest.fixture(scope="module")
def undisturbed(api, videos):
    addresses = [send(api, video) for video in videos]
    scores = [api.wait_for(each, "scored", "failed")["score"]["q_offline"] for each in addresses]
    assert scores[0] != pytest.approx(scores[1], rel=0.01)
    return scores


def new_procedure(api, **fields):
    return api.add_procedure(f"Patient-{next(_references)}", **fields)


def upload(api, address, video, ending=b""):
    """What follows the video's end makes it a new file with the same pictures."""
    file = ("Patient Name.mp4", video + address.encode() + ending)
    return api.post(address + "videos/", files={"file": file})


def send(api, video, ending=b"", **fields):
    address = new_procedure(api, **fields)
    sent = upload(api, address, video, ending)
    assert sent.status_code == 201, sent.text
    return address


def assert_scored_once(running, api, address, q_offline):
    done = api.wait_for(address, "scored", "failed")
    assert done["error"] == ""
    assert done["score"]["q_offline"] == pytest.approx(q_offline, abs=1e-6)
    job, *_ = running.analysis_of(address)
    eventually(lambda: f"Finished job {job} " in running.log, "the worker to say so")
    assert running.log.count(f"Finished job {job} ") == 1
    eventually(lambda: len(list(running.data.glob(f"videos/*/analyse-{job}-*"))) == 1, "tidying")


def signed_in(installation):
    session = requests.Session()
    session.headers["Connection"] = "close"
    fields = {"username": "admin", "password": PASSWORD}
    session.get(f"{installation.url}/sign-in/")
    assert press(session, f"{installation.url}/sign-in/", **fields).url == f"{installation.url}/"
    return session


def press(session, url, **fields):
    return session.post(url, {**fields, "csrfmiddlewaretoken": session.cookies["csrftoken"]})


def test_the_job_of_a_killed_worker_resumes_by_itself(running, api, videos, undisturbed):
    with running.holding_a_worker() as held:
        address = send(api, videos[0])
        held()
        running.kill("worker")
    assert_scored_once(running, api, address, undisturbed[0])
    assert running.analysis_of(address)[1:] == (2, 1)


def test_an_upload_resumes_after_the_web_server_is_killed(running, api, videos, undisturbed):
    address, content = new_procedure(api), videos[0] + bytes(3 << 20)
    metadata = f"procedure {base64.b64encode(str(id_in(address)).encode()).decode()}"
    wanted = {"Upload-Length": str(len(content)), "Upload-Metadata": metadata}
    url = api.post("uploads/", headers=TUS | wanted).headers["Location"]
    with closing(http.client.HTTPConnection("127.0.0.1", running.port)) as unfinished:
        headers = {**api.headers, **TUS, "Upload-Offset": 0, "Content-Length": len(content)}
        unfinished.request("PATCH", url, content[: 2 << 20], headers)
        eventually(lambda: api.get(url).json()["offset"], "the first bytes")
        running.kill("web")
    eventually(running.is_healthy, "the web server")
    offset = api.head(url, headers=TUS).headers["Upload-Offset"]
    assert 0 < int(offset) <= 2 << 20
    rest = api.patch(url, content[int(offset) :], headers=TUS | {"Upload-Offset": offset})
    assert rest.status_code == 204
    assert_scored_once(running, api, address, undisturbed[0])
    assert content in [path.read_bytes() for path in running.data.glob("videos/*/original")]


def test_no_job_is_lost_with_the_brokers_messages(running, api, videos, undisturbed):
    with running.holding_a_worker() as held:
        at_work = send(api, videos[0])
        held()
        waiting = send(api, videos[1])
        with running.losing_messages():
            unannounced = send(api, videos[0])
    for address, video in ((at_work, 0), (waiting, 1), (unannounced, 0)):
        assert_scored_once(running, api, address, undisturbed[video])


def test_a_redis_that_hangs_holds_up_no_request_and_no_job(running, api, videos, undisturbed):
    only_on(Group, running)
    pages = signed_in(running)
    with ExitStack() as hang:
        with running.holding_a_worker() as held:
            at_work = send(api, videos[0])
            held()
            hang.enter_context(running.broker.hanging())
            unannounced = send(api, videos[1])
        assert_scored_once(running, api, at_work, undisturbed[0])
        assert pages.get(f"{running.url}/{unannounced}").status_code == 200
        assert (running.is_healthy(), gauges(running)["colonoq_sweep_up"]) == (True, 1)
        running.kill("sweep")
    assert_scored_once(running, api, unannounced, undisturbed[1])


def test_a_result_waits_for_postgresql_to_restart(running, api, videos, undisturbed):
    only_on(Group, running)
    refused = new_procedure(api)
    with running.holding_a_worker() as held:
        at_work = send(api, videos[0])
        held()
        waiting = send(api, videos[1])
        running.postgresql.stop()
    try:
        eventually(lambda: "Waiting for the database" in running.log, "the worker to notice")
        assert upload(api, refused, videos[0]).status_code == 503
        assert not running.is_healthy()
    finally:
        running.postgresql.start()
    assert upload(api, refused, videos[0]).status_code == 201
    for address, video in ((at_work, 0), (waiting, 1), (refused, 0)):
        assert_scored_once(running, api, address, undisturbed[video])
    assert running.analysis_of(at_work)[1:] == (1, 0)


def test_marks_edited_while_the_job_runs_are_in_its_score(running, api, videos, undisturbed):
    def mark(address):
        for start_s in (0, 1):
            withdrawal = {"kind": "withdrawal", "start_s": start_s, "end_s": 2}
            assert api.post(address + "marks/", json=withdrawal).status_code == 201

    calm = send(api, videos[0])
    api.wait_for(calm, "scored")
    mark(calm)
    expected = api.get(calm).json()["score"]["q_offline"]
    assert expected < undisturbed[0]
    with running.holding_a_worker() as held:
        address = send(api, videos[0])
        held()
        mark(address)
        assert api.get(address).json()["score"] is None
    assert_scored_once(running, api, address, expected)


def test_a_full_disk_is_named_and_the_work_waits_for_room(running, api, videos, undisturbed):
    if not running.data.is_mount():
        pytest.skip("Needs the right to mount a small file system.")
    refused = new_procedure(api)
    with ExitStack() as full:
        with running.holding_a_worker() as held:
            at_work = send(api, videos[0])
            worker = held()
            job, *_ = running.analysis_of(at_work)
            full.enter_context(filled(running.data))
            answer, health = upload(api, refused, videos[1]), requests.get(f"{running.url}/healthz")
        eventually(lambda: f"Put off job {job} " in running.log, "the worker to notice")
    # On one machine the database is on that disk too, and may be the first to find it full.
    assert answer.status_code in ((507,) if isinstance(running, Group) else (503, 507))
    assert (health.status_code, "disk is full" in health.text) == (503, True)
    assert worker.is_running()
    assert upload(api, refused, videos[1]).status_code == 201
    assert_scored_once(running, api, at_work, undisturbed[0])
    assert_scored_once(running, api, refused, undisturbed[1])


def test_the_work_waits_for_a_volume_that_goes_away(running, api, videos, undisturbed):
    refused = new_procedure(api)
    with running.holding_a_worker() as held:
        at_work = send(api, videos[0])
        held()
        waiting = send(api, videos[1])
        away = (running.data / "videos").rename(running.data / ".away")
    try:
        api.wait_for(at_work, "queued")
        assert upload(api, refused, videos[0]).status_code == 503
        assert not running.is_healthy()
    finally:
        away.rename(running.data / "videos")
    assert upload(api, refused, videos[0]).status_code == 201
    for address, video in ((at_work, 0), (waiting, 1), (refused, 0)):
        assert_scored_once(running, api, address, undisturbed[video])
    assert running.analysis_of(at_work)[1:] == (2, 0)


def test_a_video_that_kills_every_worker_fails_and_no_other(running, api, videos, undisturbed):
    deadly = send(api, videos[0], b"deadly")
    job, *_ = running.analysis_of(deadly)
    for death in (1, 2, 3):
        eventually(lambda: len(list(running.folder.glob("died-*"))) == death, "a death")  # noqa: B023
        # The first test has sat out a lease.
        running.sql(
            "UPDATE analysis_job SET lease_until = '2020-01-01 00:00:00' "
            f"WHERE id = {job} AND attempt = {death}"
        )
    after = send(api, videos[1])
    failed = api.wait_for(deadly, "scored", "failed")
    assert (failed["score"], "The worker stopped 3 times" in failed["error"]) == (None, True)
    running.add_worker()
    assert_scored_once(running, api, after, undisturbed[1])
    assert running.analysis_of(deadly)[1:] == (3, 3)


def gauges(running):
    answer = requests.get(
        f"{running.url}/metrics", headers={"Authorization": "Bearer for-prometheus"}
    )
    return {name: float(value) for name, value in re.findall(r"^(\w\S+) (\S+)$", answer.text, re.M)}


@pytest.fixture
def two_workers(running):
    if not running.services.keys() & {"second worker", "gpu-worker-0"}:
        running.add_worker()
    eventually(lambda: gauges(running)['colonoq_workers{queue="gpu"}'] == 2, "two workers")


@pytest.mark.usefixtures("two_workers")
def test_a_job_that_is_delivered_twice_counts_once(running, api, videos, undisturbed):
    with running.holding_a_worker() as held:
        address = send(api, videos[0])
        first = held()
        with Celery(broker=running.broker_url, set_as_current=False, fixups=[]) as sender:
            for _ in range(4):
                sender.send_task("colonoq.work", args=["analyse"], queue="gpu")
        eventually(lambda: not running.messages_waiting(), "the messages to be delivered")
        job, *so_far = running.analysis_of(address)
        assert so_far == [1, 0]
        # Now it truly is done twice: by the other worker, and by one that was taken for dead.
        running.freeze(first)
        assert_scored_once(running, api, address, undisturbed[0])
    first.resume()
    eventually(lambda: f"Dropped job {job} " in running.log, "the first worker to give up")
    assert_scored_once(running, api, address, undisturbed[0])
    assert api.get(address + "timeline/").status_code == 200


@pytest.mark.usefixtures("two_workers")
def test_two_workers_share_fifty_jobs_and_do_none_twice(running, api, videos, undisturbed):
    with ThreadPoolExecutor(3) as senders:
        addresses = list(senders.map(lambda number: send(api, videos[number % 2]), range(50)))
    for number, address in enumerate(addresses):
        assert_scored_once(running, api, address, undisturbed[number % 2])
    jobs = [running.analysis_of(address) for address in addresses]
    assert [running.log.count(f"Started job {job} ") for job, *_ in jobs] == [1] * 50
    workers = running.sql(f"SELECT DISTINCT worker FROM analysis_job WHERE id >= {min(jobs)[0]}")
    assert len(workers) == 2


def test_a_backup_of_it_running_goes_on_in_the_other_kind_of_database(
    running, api, videos, undisturbed, tmp_path, request
):
    scored = send(api, videos[1], polyps=0)
    before, pages = api.wait_for(scored, "scored"), signed_in(running)
    with running.holding_a_worker() as held:
        at_work = send(api, videos[0])
        held()
        assert api.delete(deleted := new_procedure(api)).status_code == 204
        made = running.run("backup", tmp_path / "backup", cold=True)
    assert (made.returncode, made.stderr) == (0, "")
    assert_scored_once(running, api, at_work, undisturbed[0])

    restored = Installation(tmp_path, **SETTINGS)
    if isinstance(running, OneMachine):
        restored.env["DATABASE_URL"] = request.getfixturevalue("postgresql").new_database()
    result = restored.run("restore", "backup")
    assert (result.returncode, result.stderr) == (0, "")
    restored.start()
    request.addfinalizer(restored.stop)
    again = Api(restored.url, api.headers["Authorization"].removeprefix("Bearer "))
    assert again.get(scored).json() == before
    assert again.get(scored + "timeline/").json() == api.get(scored + "timeline/").json()
    [video] = again.get(scored + "videos/").json()["results"]
    copy = f"/videos/{video['id']}/review.mp4"
    assert pages.get(restored.url + copy).content[4:8] == b"ftyp"
    assert (
        signed_in(restored).get(restored.url + copy).content
        == pages.get(running.url + copy).content
    )
    assert id_in(new_procedure(again)) > id_in(deleted)
    resumed = again.wait_for(at_work, "scored", "failed")["score"]
    assert resumed["q_offline"] == pytest.approx(undisturbed[0], abs=1e-6)


@pytest.mark.usefixtures("two_workers")
def test_the_checks_pass_and_a_stopped_worker_hands_its_job_back(running, api, videos, undisturbed):
    only_on(Group, running)
    examined = running.run("doctor", cold=True)
    assert (examined.returncode, "Redis answers" in examined.stdout) == (0, True), examined.stdout
    assert all(map(running.passes_health_check, ("web", "worker", "sweep")))
    with running.holding_a_worker() as held:
        address = send(api, videos[0])
        held()
        for service in ("worker", "gpu-worker-0"):
            running.terminate(service)
        api.wait_for(address, "queued")
    assert [running.services[each].wait(60) for each in ("worker", "gpu-worker-0")] == [0, 0]
    assert running.analysis_of(address)[1:] == (1, 0)
    assert not running.passes_health_check("worker")


def test_ctrl_c_stops_every_process_and_a_hung_decoder_fails_alone(
    running, api, videos, undisturbed
):
    only_on(OneMachine, running)
    if second := running.services.get("second worker"):
        second.terminate()
        second.wait(60)
    with running.holding_a_worker() as held:
        hung = send(api, videos[0])
        held()
        after = send(api, videos[1])
        started, logged = running.descendants(), len(running.log)
        assert running.stop() == 0
    eventually(lambda: not any(map(command_of, started)), "every process to end", patience_s=20)
    assert "Traceback" not in running.log[logged:]
    assert "Patient" not in running.log
    assert running.analysis_of(hung)[1:] == (1, 0)

    running.env["COLONOQ_JOB_STALL_S"] = "8"
    with running.holding_a_worker():
        running.start()
        assert "hung" in api.wait_for(hung, "scored", "failed")["error"]
    assert "/setup/" not in running.log
    assert_scored_once(running, api, after, undisturbed[1])

    started = running.descendants()
    running.process.send_signal(signal.SIGKILL)
    eventually(lambda: not any(map(command_of, started)), "every process to follow its supervisor")
