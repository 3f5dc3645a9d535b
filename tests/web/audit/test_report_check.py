"""Reported withdrawal times against the video: what is listed, and who is named."""

import csv
import io
from datetime import date

import numpy as np
import pytest

from colonoq_web.accounts.access_log import ids_in
from colonoq_web.accounts.models import AccessEntry
from colonoq_web.analysis.jobs.lease import Lease
from colonoq_web.analysis.models import Score, Timing
from colonoq_web.analysis.scoring.marks import add_mark
from colonoq_web.audit.checks.reports import Disagreement, MeanDifferences
from colonoq_web.audit.models import BlindReview
from colonoq_web.audit.statistics.intervals import Sums
from colonoq_web.uploads.models import Upload
from tests.web import factories
from tests.web.analysis.fitting.test_timing import confirm, learn, recording
from tests.web.drawn import draw, take, watchable

URL = "/checks/reports/"
# Twelve minutes inside the body. A typed start of 4:30 makes the withdrawal eight.
FOOTAGE = "O" * 30 + "G" * 720


def filmed(reference, minutes, **fields):
    fields = {"withdrawal_start_s": 270, "polyps": 0, **fields}
    return factories.procedure(FOOTAGE, reference=reference, withdrawal_min=minutes, **fields)


def exported(pages, table, query=""):
    text = pages.get(f"{URL}?table={table}&format=csv{query}").content.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def findings(pages, query=""):
    return {row["Reference"]: row["Finding"] for row in exported(pages, "disagreements", query)}


def stored(count, by, reported_min, **fields):
    """With a marked withdrawal of eight minutes, and no files."""
    made = factories.procedures(count, by=by, withdrawal_min=reported_min, polyps=0, **fields)
    times = {
        "withdrawal_start_s": 0,
        "withdrawal_end_s": 480,
        "withdrawal_s": 480,
        "polyp_time_s": 0,
    }
    times |= {"video_withdrawal_s": 480, "inside_s": 1200, "withdrawal_source": "mark"}
    rest = {"marks": [], "warnings": [], "q_offline": 1, "mean_q": 1, "comparable": True}
    Score.objects.bulk_create(Score(procedure=each, **times, **rest) for each in made)
    return made


def test_a_report_is_listed_only_if_neither_rounding_nor_polyps_explain_it(admin, pages):
    for minutes in (0, 5, 6, 10, 11):
        filmed(f"{minutes} minutes", minutes)
    filmed("polyps unknown", 1, polyps=None)
    filmed("polyp not marked", 2, polyps=1)
    for minutes in (1, 4):
        marked = filmed(f"{minutes} without its polyp", minutes, polyps=1)
        add_mark(user=admin, procedure=marked, kind="polyp", start_s=300, end_s=540)
    assert findings(pages) == {
        "11 minutes": "Report is longer",
        "5 minutes": "Report is shorter",
        "1 without its polyp": "Report is shorter",
    }
    assert list(findings(pages, "&kind=longer")) == ["11 minutes"]
    [row] = exported(pages, "physicians")
    assert (row["n"], row["Without polyps, n"], row["Without polyps, mean"]) == ("8", "4", "0.0")


def test_the_reported_minutes_are_never_their_own_witness_but_must_fit(manager, pages):
    for minutes in (2, 13, 14):
        filmed(f"{minutes} minutes", minutes, withdrawal_start_s=None)
    unfinished = filmed("a part is on its way", 20, withdrawal_start_s=None)
    Upload.objects.create(user=manager, site=unfinished.site, procedure=unfinished, length=9)
    paused = filmed("paused", 20, withdrawal_start_s=None)
    Score.objects.filter(pk=paused.pk).update(withdrawal_length="in_doubt")
    assert findings(pages) == {"14 minutes": "Report does not fit"}
    [row] = exported(pages, "physicians")
    assert (row["n"], row["Finding"]) == ("0", "Too few to judge")
    assert "2 are left out" in pages.get(URL).text


@pytest.mark.slow
def test_learned_timing_is_what_both_checks_use_though_the_report_outranks_it(pages, monkeypatch):
    monkeypatch.setattr(Lease, "_beat", lambda self: None)
    overstated = watchable(recording(220), withdrawal_min=7)
    confirm(20)
    learn()
    assert Score.objects.get(pk=overstated.pk).withdrawal_source == "reported"
    [row] = exported(pages, "disagreements")
    assert float(row["Difference"]) == pytest.approx(4, abs=0.1)
    assert (row["Finding"], row["Video's time is"]) == ("Report is longer", "Estimated")
    draw(pages)
    review = BlindReview.objects.get()
    assert (review.method, review.automatic_s) == ("timing", pytest.approx(180, abs=6))
    assert take(pages) is None  # The list above has shown its times.


def test_lists_are_paged_filtered_logged_and_a_physician_sees_only_their_own(pages):
    overstated = stored(55, "=Dr <b>A</b>", 11)
    [worst] = stored(1, "Dr B", 15, performed_on=date(2025, 5, 5))
    stored(9, "Dr B", 8)
    stored(9, "Dr C", 12, at="South")
    page = pages.get(URL)
    assert page.context["answer"] == (
        "Report and video disagree in 56 of the 65 procedures that can be compared. "
        "Reports run over a minute longer than the video on average for =Dr <b>A</b>."
    )
    assert "<b>" not in page.text
    rows = page.context["tables"]["disagreements"].rows
    assert (len(rows), rows[0][0].url) == (50, worst.get_absolute_url())
    assert len(pages.get(f"{URL}?page=2").context["tables"]["disagreements"].rows) == 6
    assert exported(pages, "disagreements")[1]["Physician"] == "'=Dr <b>A</b>"
    logged = ids_in(AccessEntry.objects.latest("pk").procedure_set)
    assert logged == [each.pk for each in (*overstated, worst)]
    for query in ("&to=2025-12-31", f"&physician={worst.physician_id}"):
        assert list(findings(pages, query)) == [worst.reference]

    worst.physician.user = factories.user("physician", "North", "South")
    worst.physician.save()
    own = factories.signed_in(worst.physician.user)
    assert [row["Physician"] for row in exported(own, "physicians")] == ["Dr B"]
    assert "in 1 of the 10 procedures" in own.get(URL).text
    assert own.get(f"{URL}?physician={overstated[0].physician_id}").status_code == 404


def test_nobody_is_named_for_what_learned_timing_may_be_off_by(pages):
    errors = {"median_error_s": 20, "p90_error_s": 55, "limit_s": 60}
    Timing.objects.create(procedures=20, procedures_with_insertion=20, **errors)
    stored(30, "Dr Marked", 9.8)
    estimated = [*stored(30, "Dr Estimated", 9.8), *stored(30, "Dr Far Out", 11)]
    Score.objects.filter(procedure__in=estimated).update(withdrawal_source="reported")
    assert {row["Physician"]: row["Finding"] for row in exported(pages, "physicians")} == {
        "Dr Marked": "Reports run longer",
        "Dr Estimated": "No clear difference",
        "Dr Far Out": "Reports run longer",
    }


@pytest.mark.parametrize("n", [5, 30, 1000])
def test_honest_reports_are_not_named_and_three_minutes_too_many_are(n):
    """These round up, place the cecum differently, and leave out their polyps."""
    random, honest, overstating = np.random.default_rng(n), [], []
    for _ in range(200):
        video, polyps = random.normal(9, 2, n), random.poisson(0.8, n)
        differences = np.ceil(video + random.normal(0, 0.7, n)) - video
        for verdicts, values in ((honest, differences - polyps), (overstating, differences + 3)):
            sums = [Sums(len(x), x.sum(), (x**2).sum()) for x in (values, values[polyps == 0])]
            verdicts.append(MeanDifferences(*sums).verdict)
    assert set(honest) == {Disagreement.NONE}
    assert overstating.count(Disagreement.LONGER) >= (200 if n > 5 else 80)
