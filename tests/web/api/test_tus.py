import base64
import fcntl
import os
import time
from datetime import UTC, datetime

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils.http import parse_http_date

from colonoq_web.accounts.models import AccessEntry, Action, Site
from colonoq_web.analysis.models import Score
from colonoq_web.analysis.videos.intake import TooLargeError
from colonoq_web.procedures.models import Video
from colonoq_web.uploads import resumable
from colonoq_web.uploads.models import Upload
from tests.web import factories
from tests.web.videos import drawn_video, stored_files

TUS = {"Tus-Resumable": "1.0.0"}


def create(api, length, **metadata):
    pairs = (f"{key} {base64.b64encode(str(v).encode()).decode()}" for key, v in metadata.items())
    headers = {**TUS, "Upload-Length": str(length), "Upload-Metadata": ",".join(pairs)}
    return api.post("/api/v1/uploads/", headers=headers)


def start(api, content):
    return create(api, len(content), procedure=factories.procedure().pk)["Location"]


def patch(api, url, offset, chunk):
    headers = {**TUS, "Upload-Offset": str(offset)}
    return api.patch(url, chunk, "application/offset+octet-stream", headers=headers)


def offset_of(api, url):
    return int(api.head(url, headers=TUS)["Upload-Offset"])


def test_chunks_add_up_to_the_file_and_a_repeat_changes_nothing(api, settings):
    content = drawn_video()
    url = start(api, content)
    assert patch(api, url, 0, content[:500])["Upload-Offset"] == "500"
    assert patch(api, url, 0, content[:500]).status_code == 409
    assert patch(api, url, 500, content[500:] + b"x").status_code == 413
    assert (offset_of(api, url), Video.objects.count()) == (500, 0)
    assert patch(api, url, 500, content[500:]).status_code == 204
    assert patch(api, url, 500, content[500:]).status_code == 409
    assert offset_of(api, url) == len(content)
    assert Video.objects.get().original.read_bytes() == content
    assert list(settings.FILE_UPLOAD_TEMP_DIR.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("arrived", [0, 300])
@pytest.mark.parametrize("newer", ["goes on", "finishes", "cancels"])
def test_a_request_that_wakes_after_a_newer_one_adds_nothing(api, settings, arrived, newer):
    content = drawn_video()
    url = start(api, content)
    kept = {"goes on": content[:500], "finishes": content, "cancels": b""}[newer]

    def with_a_silence():
        yield content[:arrived]
        if newer == "cancels":
            assert api.delete(url, headers=TUS).status_code == 204
        else:
            assert patch(api, url, offset_of(api, url), kept[arrived:]).status_code == 204
        yield b"late"

    with pytest.raises(resumable.WrongOffsetError):
        resumable.append(Upload.objects.get(), offset=0, size=0, blocks=with_a_silence())
    files = [*settings.FILE_UPLOAD_TEMP_DIR.iterdir(), *(v.original for v in Video.objects.all())]
    assert [path.read_bytes() for path in files] == ([kept] if kept else [])


def test_the_start_of_a_longer_file_never_becomes_a_video(api):
    start(api, drawn_video())
    blocks = iter([drawn_video(), b"more"])
    with pytest.raises(TooLargeError):
        resumable.append(Upload.objects.get(), offset=0, size=0, blocks=blocks)
    assert Upload.objects.get().offset == 0


def test_a_request_is_told_to_wait_while_another_makes_the_video(api, monkeypatch):
    url = start(api, drawn_video())
    monkeypatch.setattr(resumable, "_LOCK_PATIENCE_S", 0)
    with Upload.objects.get().path.open("wb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(drawn_video())
        assert api.head(url, headers=TUS).status_code == 423
    assert offset_of(api, url) == Video.objects.get().size


def test_the_headers_are_those_that_the_protocol_asks_for(api):
    content, metadata = drawn_video(), "site Tm9ydGg=,filename w4QubXA0, filetype"
    wanted = TUS | {"Upload-Length": str(len(content)), "Upload-Metadata": metadata}
    made = api.post("/api/v1/uploads/", headers=wanted)
    url = made["Location"]
    assert url == f"/api/v1/uploads/{Upload.objects.get().pk}/"
    unfinished = [
        made,
        patch(api, url, 0, content[:9]),
        patch(api, url, 0, content[:9]),
        api.patch(url, b"x", "video/mp4", headers=TUS | {"Upload-Offset": "9"}),
        api.head(url, headers=TUS),
    ]
    assert [each.status_code for each in unfinished] == [201, 204, 409, 415, 200]
    for each in unfinished:
        assert parse_http_date(each["Upload-Expires"]) > time.time() + 6 * 24 * 3600
    assert "Upload-Expires" not in patch(api, url, 9, content[9:])
    for head in (unfinished[-1], api.head(url, headers=TUS)):
        assert head["Upload-Metadata"] == metadata
        assert "no-store" in head["Cache-Control"]
    refused = [api.head("/api/v1/uploads/none/"), api.head(url, headers={"Tus-Resumable": "0.2"})]
    assert [each.status_code for each in refused] == [404, 412]
    for each in unfinished + refused:
        assert (each["Tus-Resumable"], each["Tus-Version"]) == ("1.0.0", "1.0.0")
    twice = wanted | {"Upload-Metadata": "site U291dGg=,site Tm9ydGg="}
    assert api.post("/api/v1/uploads/", headers=twice).status_code == 400
    assert create(api, 10**20, site="North").status_code == 413


def test_the_method_that_is_meant_counts_and_only_for_uploads(api, manager):
    def meaning(method, client, url, actual="POST", body=b""):
        headers = TUS | {"X-HTTP-Method-Override": method, "Upload-Offset": "0"}
        return client.generic(actual, url, body, "application/offset+octet-stream", headers=headers)

    url = start(api, drawn_video())
    assert meaning("PATCH", api, url, body=b"some").status_code == 204
    assert meaning("HEAD", api, url, "DELETE")["Upload-Offset"] == "4"
    assert meaning("BREW", api, url).status_code == 405
    without_csrf_token = Client(enforce_csrf_checks=True)
    without_csrf_token.force_login(manager)
    assert meaning("DELETE", without_csrf_token, url, "GET").status_code == 403
    procedure = f"/api/v1/procedures/{Upload.objects.get().procedure_id}/"
    assert meaning("DELETE", api, procedure, "GET").status_code == 200
    assert meaning("DELETE", api, url).status_code == 204
    assert not Upload.objects.exists()
    assert AccessEntry.objects.get(action=Action.DELETED).method == "DELETE"


def test_a_sites_former_name_still_finds_it(api):
    site = Site.objects.get(name="North")
    site.name = "Northern General"
    site.save()
    assert create(api, 9, site="north").status_code == 201
    assert Upload.objects.get().site == site


@pytest.mark.slow
@pytest.mark.parametrize("client_returns", [True, False])
def test_an_upload_that_was_whole_when_the_server_died_becomes_a_video(api, client_returns):
    url = start(api, drawn_video())
    path = Upload.objects.get().path
    path.write_bytes(drawn_video())
    os.utime(path, (0, 0))
    offset_of(api, url) if client_returns else resumable.tidy_uploads()
    assert Video.objects.get().original.read_bytes() == drawn_video()


@pytest.mark.slow
def test_a_refused_or_cancelled_upload_leaves_nothing(api, settings):
    refused, cancelled = start(api, b"a report"), start(api, drawn_video())
    assert patch(api, refused, 0, b"a report").status_code == 400
    patch(api, cancelled, 0, b"some")
    assert api.delete(cancelled, headers=TUS).status_code == 204
    assert (Upload.objects.count(), stored_files(settings)) == (0, [])


def test_a_colleague_can_discard_an_abandoned_upload_but_not_go_on_with_it(api, pages, settings):
    procedure = factories.procedure("GGG", withdrawal_start_s=0)
    sender = factories.with_token(factories.user("uploader", "North"))
    url = create(sender, 900, procedure=procedure.pk, filename="2.mp4")["Location"]
    patch(sender, url, 0, b"some")
    for address in ("/videos/", procedure.get_absolute_url()):
        assert f'data-upload="{Upload.objects.get().get_absolute_url()}"' in pages.get(address).text
    physician = factories.user("physician", "North")
    assert not Upload.objects.visible_to(physician).exists()
    assert patch(api, url, 4, b"x").status_code == 404
    assert api.delete(url, headers=TUS).status_code == 204
    assert (Score.objects.get().comparable, Upload.objects.count()) == (True, 0)
    assert list(settings.FILE_UPLOAD_TEMP_DIR.iterdir()) == []


def test_an_abandoned_upload_goes_when_a_colleague_sends_the_same_file(api):
    file = {"procedure": factories.procedure().pk, "filename": "1.mp4", "resume_key": "7"}
    create(factories.with_token(factories.user("uploader", "North")), len(drawn_video()), **file)
    patch(api, create(api, len(drawn_video()), **file)["Location"], 0, drawn_video())
    assert Upload.objects.get().video == Video.objects.get()


def test_misspelt_metadata_are_refused_and_those_that_clients_add_are_not(api):
    assert "procdure" in create(api, 9, site="North", procdure=1).json()["detail"]
    assert create(api, 9, site="North", filetype="video/mp4").status_code == 201


def test_what_cannot_be_taken_is_refused_before_the_first_byte(api):
    elsewhere = factories.procedure(at="South")
    codes = [
        create(api, 10**12, site="North").status_code,
        create(api, 0, site="North").status_code,
        create(api, -1, site="North").status_code,
        create(api, 9).status_code,
        create(api, 9, site="South").status_code,
        create(api, 9, procedure=elsewhere.pk).status_code,
        api.post("/api/v1/uploads/").status_code,
    ]
    assert (codes, Upload.objects.count()) == ([413, 400, 400, 400, 404, 404, 412], 0)


def test_a_score_is_not_compared_while_a_part_is_on_its_way(api, pages):
    procedure = factories.procedure("GGG", withdrawal_start_s=0)
    patch(api, create(api, 900, procedure=procedure.pk, filename="2.mp4")["Location"], 0, b"some")
    resumable.tidy_uploads()
    assert not Score.objects.get().comparable
    os.utime(Upload.objects.get().path, (0, 0))
    resumable.tidy_uploads()
    assert (Score.objects.get().comparable, Upload.objects.count()) == (True, 0)
    assert "given up after a week" in pages.get("/videos/").text


def test_a_whole_upload_outlives_an_interruption_of_its_check(api, monkeypatch, tmp_path):
    killed = tmp_path / "python"
    killed.write_text("#!/bin/sh\nkill -KILL $$\n")
    killed.chmod(0o700)
    url = start(api, drawn_video())
    with monkeypatch.context() as interrupted:
        interrupted.setattr("sys.executable", str(killed))
        assert patch(api, url, 0, drawn_video()).status_code == 503
    assert offset_of(api, url) == Video.objects.get().size


@pytest.mark.parametrize(
    "when", [{"started_at": "2026-03-17T09:05:00Z"}, {"last_modified": 1773738302000}]
)
def test_a_room_and_a_time_in_the_metadata_find_the_procedure(api, when):
    began = datetime(2026, 3, 17, 9, 4, tzinfo=UTC)
    made = [
        factories.procedure(room=room, started_at=began, performed_on=began.date())
        for room in ("Room 1", "Room 2")
    ]
    url = create(api, len(drawn_video()), site="North", room="2", **when)["Location"]
    patch(api, url, 0, drawn_video())
    assert Video.objects.get().recorded_at == datetime(2026, 3, 17, 9, 5, tzinfo=UTC)
    assert api.get(url).json()["procedure"] == made[1].pk
    [part] = api.get(f"/api/v1/procedures/{made[1].pk}/videos/").json()["results"]
    assert part["time_match"] == "clear"


@pytest.mark.parametrize(
    "wrong",
    [
        {"started_at": "9:05"},
        {"started_at": "9999-12-31T23:59"},
        {"room": "x" * 51},
        {"last_modified": "x"},
    ],
)
def test_a_room_or_a_time_that_cannot_be_read_is_refused_before_the_upload(api, wrong):
    assert create(api, 9, site=factories.site().name, **wrong).status_code == 400


def test_a_plain_upload_may_give_them_too(api):
    file = SimpleUploadedFile("x.mp4", drawn_video())
    fields = {"file": file, "room": "OR 3", "started_at": "2026-03-17T09:05:00Z"}
    api.post(f"/api/v1/procedures/{factories.procedure().pk}/videos/", fields)
    began = datetime(2026, 3, 17, 9, 5, tzinfo=UTC)
    assert Video.objects.values_list("room", "recorded_at").get() == ("OR 3", began)
