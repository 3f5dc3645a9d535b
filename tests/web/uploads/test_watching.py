import pytest

from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.procedures.models import Video
from colonoq_web.uploads.watching import FolderWatch
from tests.recordings import write_video
from tests.web import factories
from tests.web.videos import drawn_video


@pytest.fixture
def scan(tmp_path):
    watch = FolderWatch(tmp_path, factories.site(), settle_s=0)
    return lambda: list(watch.scan())


def test_a_file_is_taken_once_it_has_stopped_growing_and_only_once(scan, tmp_path):
    procedure = factories.procedure(reference="A-17")
    path = tmp_path / "room 1" / "A-17.mp4"
    path.parent.mkdir()
    for size in (100, 900, None):
        path.write_bytes(drawn_video()[:size])
        assert scan() == []
    assert scan() == [f"Took {procedure.videos.get()} for {procedure}."]
    assert procedure.videos.get().original.read_bytes() == path.read_bytes() == drawn_video()
    restarted = FolderWatch(tmp_path, factories.site(), settle_s=0)
    assert [*restarted.scan(), *restarted.scan()] == []
    assert list(AccessEntry.objects.values_list("route", "procedure_id")) == [
        ("watch", procedure.pk)
    ]


@pytest.mark.slow
def test_copies_refusals_and_other_files(scan, tmp_path, pages, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "other.mp4"
    elsewhere.write_bytes(drawn_video(seed=1))
    (tmp_path / "link.mp4").symlink_to(elsewhere)
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / name).write_bytes(drawn_video())
    for name in ("Patient Name.mp4", "notes.txt", ".hidden.mp4"):
        (tmp_path / name).write_text("A report")
    waits, same, refused = scan() + scan()
    assert ("waits" in waits, "same as" in same, "refused" in refused) == (True, True, True)
    assert "Patient" not in refused
    assert Video.objects.get().name == "a.mp4"
    assert "Patient Name.mp4" in pages.get("/videos/").text


@pytest.mark.slow
def test_a_recording_that_goes_on_after_a_pause_replaces_its_first_half(scan, tmp_path, manager):
    procedure = factories.procedure(reference="A-17")
    path = write_video(tmp_path / "A-17.ts")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 376 * 188])
    scan(), scan()
    add_mark(user=manager, procedure=procedure, kind="polyp", start_s=1, end_s=2)
    path.write_bytes(whole)
    scan(), scan()
    assert procedure.videos.get().original.read_bytes() == whole
    assert procedure.marks.get().start_video == Video.objects.get()


@pytest.mark.slow
def test_a_new_recording_under_an_old_name_replaces_nothing(scan, tmp_path):
    for seed, seconds in ((0, 2), (1, 4)):
        (tmp_path / "VID_1.mp4").write_bytes(drawn_video(seed, seconds))
        scan(), scan()
    assert Video.objects.count() == 2
