import base64
import os
from types import SimpleNamespace

import pytest
from django.http import UnreadablePostError

from colonoq_web.analysis import probing
from colonoq_web.analysis.models import Score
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


def test_bytes_that_arrived_before_the_connection_broke_are_kept(api):
    url = start(api, drawn_video())
    blocks = [drawn_video()[:300]]

    def read(_):
        if not blocks:
            raise UnreadablePostError
        return blocks.pop()

    with pytest.raises(UnreadablePostError):
        resumable.append(Upload.objects.get(), offset=0, size=900, read=read)
    assert offset_of(api, url) == 300


def test_two_requests_cannot_write_at_once(api):
    url = start(api, drawn_video())
    codes = []

    def read(_):
        codes.append(patch(api, url, 0, b"other").status_code)
        return b"first"

    resumable.append(Upload.objects.get(), offset=0, size=5, read=read)
    assert (codes, Upload.objects.get().path.read_bytes()) == ([423], b"first")


@pytest.mark.parametrize("client_returns", [True, False])
def test_an_upload_that_was_whole_when_the_server_died_becomes_a_video(api, client_returns):
    url = start(api, drawn_video())
    path = Upload.objects.get().path
    path.write_bytes(drawn_video())
    os.utime(path, (0, 0))
    offset_of(api, url) if client_returns else resumable.tidy_uploads()
    assert Video.objects.get().original.read_bytes() == drawn_video()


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
        interrupted.setattr(probing, "sys", SimpleNamespace(executable=str(killed)))
        assert patch(api, url, 0, drawn_video()).status_code == 503
    assert offset_of(api, url) == Video.objects.get().size
