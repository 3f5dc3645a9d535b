from datetime import UTC, date, datetime

import pytest
from django.utils import timezone

from colonoq_web.analysis import edits
from colonoq_web.analysis.videos import intake, parts
from colonoq_web.procedures.matching.by_reference import candidates_for, matches
from colonoq_web.procedures.models import Video
from tests.web import factories
from tests.web.videos import drawn_video

ARRIVED = datetime(2025, 12, 30, 12, tzinfo=UTC)
RECENT, OLD = date(2025, 12, 29), date(2023, 12, 14)
NEVER, IF_RECENT, IF_OLD, ALWAYS = [], [RECENT], [OLD], [RECENT, OLD]


def names(procedure):
    return list(procedure.videos.values_list("name", flat=True))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("A-100.mp4", "A-100"),
        ("Raum 2 a_100 (1).MP4", "A-100"),
        ("A-1000.mp4", "A-1000"),
        ("A-10.mp4", None),
        ("XA-100.mp4", None),
        ("B-7-2.mp4", "B-7-2"),
        ("B-7_2.mp4", None),
        ("A-100 or A-1000.mp4", None),
        ("0042_VID_9.mp4", "0042"),
        ("42.mp4", None),
        ("VID_9.mp4", None),
        ("9.mp4", "9"),
        ("2026-03-02 morning.mp4", None),
        ("case 2026.mp4", "2026"),
        ("VID_0042.mp4", None),
        ("20260302_2026.mp4", None),
        ("2026-12-01 room 2.mp4", None),
        ("2026-12 room 2.mp4", "2026-12"),
        ("x 2026-03-02-07.mp4", "2026-03-02-07"),
        ("SOUTH-1.mp4", None),
    ],
)
def test_a_reference_in_a_name_is_found_only_beyond_doubt(name, expected):
    for reference in (
        "A-100",
        "A-1000",
        "B-7",
        "B-7-2",
        "0042",
        "9",
        "2026",
        "2026-12",
        "2026-03-02-07",
    ):
        factories.procedure(reference=reference)
    factories.procedure(reference="SOUTH-1", at="South")
    [found] = candidates_for([factories.analysed_video(factories.site(), "G", name)])
    assert (found and found.procedure.reference) == expected


def test_a_waiting_video_joins_its_procedure_once_that_is_entered(api, pages):
    video = factories.analysed_video(factories.site(), "GGG", "K-5.mp4")
    body = {"site": "North", "physician": "Dr A", "performed_on": "2026-03-02"}
    made = api.post("/api/v1/procedures/", {**body, "reference": "K-5"}).json()
    assert made["status"] == "scored"
    pages.post(f"/videos/{video.pk}/unassign/")
    api.post("/api/v1/procedures/", {**body, "reference": "K-6"})
    assert api.get(f"/api/v1/procedures/{made['id']}/").json()["status"] == "no_video"


@pytest.mark.parametrize("second", ["A-100-2.mp4", "A-100 (2).mp4", "A-100_2.MP4"])
def test_a_name_without_a_number_is_the_first_part(second):
    procedure = factories.procedure(reference="A-100")
    for name in (second, "A-100.mp4"):
        factories.analysed_video(procedure.site, "GG", name)
        parts.match_waiting_videos(procedure.site)
    assert names(procedure) == ["A-100.mp4", second]


@pytest.mark.parametrize("other", ["A-100.dcm", "A-100_2.dcm", "a-100.mp4", "A-100 export.mp4"])
def test_what_may_be_the_same_recording_again_waits_for_a_person(other):
    procedure = factories.procedure(reference="A-100")
    parts.attach(factories.analysed_video(procedure.site, "GG", "A-100.mp4"), procedure)
    factories.analysed_video(procedure.site, "GG", other)
    parts.match_waiting_videos(procedure.site)
    assert names(procedure) == ["A-100.mp4"]


@pytest.mark.parametrize(
    ("name", "reference", "days"),
    [
        ("Suite3_0931.mp4", "0931", NEVER),
        ("MOVIE_0012.mp4", "0012", NEVER),
        ("Patient_1958.mp4", "1958", NEVER),
        ("Suite3_093105.mp4", "093105", NEVER),
        ("Suite 09-31.mp4", "09-31", NEVER),
        ("2 Smith.mp4", "2", NEVER),
        ("0012.mp4", "0012", IF_RECENT),
        ("00012.MTS", "00012", IF_RECENT),
        ("0042_VID_9.mp4", "0042", IF_RECENT),
        ("9 (2).mp4", "9", IF_RECENT),
        ("093105.mp4", "093105", IF_RECENT),
        ("251229.mp4", "251229", IF_RECENT),
        ("Room 2 5531.mp4", "5531", IF_RECENT),
        ("5531.mp4", "5531", ALWAYS),
        ("02501.MTS", "02501", IF_RECENT),
        ("Smith_19580312.mp4", "19580312", NEVER),
        ("Patient_1234567.mp4", "1234567", IF_RECENT),
        ("A-100_10-15-30.mp4", "A-100", ALWAYS),
        ("Ref 0012.mp4", "0012", ALWAYS),
        ("Colon 48213377.mp4", "48213377", ALWAYS),
        ("Colon 202303020007.mp4", "202303020007", ALWAYS),
        ("Room 2 a_100.mp4", "A-100", ALWAYS),
        ("x 2024-03-02-07.mp4", "2024-03-02-07", ALWAYS),
        ("A-100 born 1958-04-03.mp4", "A-100", ALWAYS),
        ("A-100 12 Martin 24.mp4", "A-100", ALWAYS),
        ("A-10-11-24.mp4", "A-10-11-24", ALWAYS),
        ("Patient_1958_2025-12-29.mp4", "1958", IF_RECENT),
        ("Patient_1958_2023-12-14.mp4", "1958", IF_OLD),
        ("0012_2025-12-28.mp4", "0012", NEVER),
        ("12_2023-12-14.mp4", "12", IF_OLD),
        ("20231214.mp4", "20231214", IF_OLD),
        ("Suite3_0931_231214.mp4", "0931", IF_OLD),
        ("Suite3_0931 1958-04-03 14.12.2023.mp4", "0931", IF_OLD),
        *(
            (f"A-100_{day}.mp4", "A-100", IF_OLD)
            for day in (
                "20231214093105",
                "2023-12-14T09.31.05",
                "2023 12 14",
                "12-14-2023",
                "14122023",
                "14.12.23",
                "14Dec2023",
                "14-DEC-23",
                "December 14, 2023",
            )
        ),
    ],
)
def test_a_bare_number_needs_support_and_another_date_speaks_against_any(name, reference, days):
    videos = [
        Video(name=name, site=factories.site(str(day)), received_at=ARRIVED) for day in ALWAYS
    ]
    for day in ALWAYS:
        factories.procedure(at=str(day), reference=reference, performed_on=day)
    assert [procedure.performed_on for _, procedure in matches(videos)] == days


@pytest.mark.slow
@pytest.mark.parametrize("video_first", [True, False])
def test_a_recorders_number_joins_no_old_procedure_in_either_order(video_first, manager, settings):
    site, today = factories.site(), timezone.localdate()
    path = settings.FILE_UPLOAD_TEMP_DIR / "arriving"
    path.write_bytes(drawn_video())
    fields = {"site": site, "physician": factories.physician(), "reference": "1958"}
    if video_first:
        intake.receive_video(path, name=f"Patient_1958_{today}.mp4", site=site)
    procedure = edits.create_procedure(user=manager, fields={**fields, "performed_on": OLD})
    intake.receive_video(path, name=f"Patient_1958_{today}.mp4", site=site)
    assert Video.objects.get().procedure is None
    edits.update_procedure(user=manager, procedure=procedure, fields={"performed_on": today})
    assert Video.objects.get().procedure == procedure
