"""The last weeks, as files that a report writer and a laboratory leave in watched folders.

They go through the real import, and so does what is planted in them for a person to decide.
"""

import csv
import os
from collections import defaultdict
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from django.utils import timezone

from colonoq_web.accounts.models import Site, User
from colonoq_web.cli.simulation import unit
from colonoq_web.cli.simulation.schedule import Visit
from colonoq_web.importing.columns import UNKNOWN
from colonoq_web.importing.deliveries import SourceWatch
from colonoq_web.importing.models import Source
from colonoq_web.importing.sources import save_source
from colonoq_web.procedures.laboratory import declare_complete

EXPORTED_DAYS = 42

_WEEK = timedelta(days=7)
_TO_RECEIPT, _TO_REPORT = timedelta(days=1), timedelta(days=6)
_NOT_RETRIEVED_SHARE = 0.5  # of the procedures whose polyps are all harmless

_INDICATIONS = {
    "screening": "Average-risk screening",
    "surveillance": "Surveillance: personal history of adenomas",
    "diagnostic": "Rectal bleeding",
    "positive_test": "Positive FIT",
    "ibd": "Ulcerative colitis",
    "genetic": "Lynch syndrome",
    "therapeutic": "Planned EMR of a known polyp",
    "emergency": "Emergency: acute lower GI bleeding",
}
_UNKNOWN_INDICATION = "Harbour outreach scheme"
_EXTENTS = {True: "Cecum", False: "Hepatic flexure", None: ""}
_PLACES = ("Cecum", "Ascending colon", "Transverse colon", "Descending colon", "Sigmoid", "Rectum")
_ADENOMAS = (
    "Tubular adenoma",
    "Tubular adenoma with low-grade dysplasia",
    "Tubulovillous adenoma, negative for high-grade dysplasia",
    "TA, LGD",
)
_SERRATED = ("Sessile serrated lesion without dysplasia", "Sessile serrated adenoma")
_NEITHER = ("Hyperplastic polyp", "Inflammatory polyp", "Colonic mucosa, no adenoma seen")
_NOT_UNDERSTOOD = (
    *["Benign polyp, favour early adenomatous change"] * 3,
    *["Serrated polyp; hyperplastic polyp and sessile serrated lesion cannot be told apart"] * 2,
    "Adenoma tubulare",
)

Row = dict[str, Any]
Files = dict[date, list[Row]]  # by the day on which each was written


def import_exports(
    visits: list[Visit], folder: Path, admin: User, today: date, random: np.random.Generator
) -> None:
    """`folder` is made, and holds the two sources' folders."""
    visits = _with_a_patient_seen_twice(visits)
    reports: Files = defaultdict(list)
    for visit in visits:
        reports[_end_of_week(visit.case.performed_on, today)].append(_report_row(visit))
    writer = _add_source("Simulated report writer", folder / "reports", admin)
    laboratory = _add_source("Simulated laboratory", folder / "laboratory", admin, joins=True)
    _deliver(writer, reports)
    _deliver(laboratory, _laboratory_files(visits, today, random))
    _deliver(writer, {today: [_late_entry(visits)]})
    declare_complete(
        user=admin,
        site=Site.objects.get(name=unit.NORTH),
        last=today - timedelta(days=unit.PATHOLOGY_TAKES_DAYS) - _WEEK,
    )


def _add_source(name: str, folder: Path, admin: User, *, joins: bool = False) -> Source:
    folder.mkdir(parents=True)
    fields = {
        "name": name,
        "folder": str(folder),
        "joins_by_patient": joins,
        "quiet_after_days": _WEEK.days,
        "choices": {} if joins else {"empty_means": {"polyps": UNKNOWN}},
    }
    return save_source(user=admin, source=Source(), fields=fields, sites=Site.objects.all())


def _end_of_week(day: date, today: date) -> date:
    """Files are written weekly, and the latest would have been written yesterday."""
    yesterday = today - timedelta(days=1)
    return yesterday - (yesterday - day) // _WEEK * _WEEK


def _deliver(source: Source, files: Files) -> None:
    """Each file is then dated as if the source had taken it when it was written."""
    watch = SourceWatch(settle_s=0)
    for day, rows in sorted(files.items()):
        path = Path(source.folder, f"simulated-{day}.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)
        written_at = min(timezone.make_aware(datetime.combine(day, time(21))), timezone.now())
        os.utime(path, (written_at.timestamp(),) * 2)
        watch.turn()
        source.deliveries.filter(pk=source.deliveries.latest("pk").pk).update(
            received_at=written_at
        )
        Source.objects.filter(pk=source.pk).update(heard_at=written_at)


# The report writer's files.


def _report_row(visit: Visit) -> Row:
    case, reported = visit.case, visit.case.reported
    age, bbps = reported.get("age"), reported.get("bbps")
    # Shared out evenly, so that an adequate total has no poor segment.
    segments = [(int(bbps) + extra) // 3 if bbps else "" for extra in range(3)]
    return {
        "Exam ID": visit.reference,
        "Facility": case.site,
        "MRN": visit.patient,
        "Date of birth": age and case.performed_on - timedelta(days=365.25 * (age + 0.5)),
        "Sex": reported["sex"][0].upper(),
        "Procedure type": "Colonoscopy",
        "Exam date": case.performed_on,
        "Room": visit.room,
        "Scope in": f"{visit.started_at:%H:%M}",
        "Scope out": f"{visit.ended_at:%H:%M}",
        "Endoscopist": case.physician.name,
        "NPI": case.physician.identifier,
        "Fellow": visit.trainee,
        "Indication": _INDICATIONS.get(reported.get("indication", "")),
        "Extent": _EXTENTS[reported.get("cecum_reached")],
        **dict(zip(("BBPS right", "BBPS transverse", "BBPS left"), segments, strict=True)),
        "Withdrawal time (min)": reported.get("withdrawal_min"),
        "Number of polyps": reported.get("polyps"),
    }


def _late_entry(visits: list[Visit]) -> Row:
    """A further procedure, whose indication no rule knows."""
    like = max((e for e in visits if e.case.site == unit.WEST), key=lambda each: each.ended_at)
    later = like.ended_at - like.started_at + timedelta(minutes=20)
    visit = replace(like, started_at=like.started_at + later, ended_at=like.ended_at + later)
    visit = replace(visit, reference="SIM-90001", patient="SIMP7090001")
    return _report_row(visit) | {"Indication": _UNKNOWN_INDICATION}


# The laboratory's files.


def _with_a_patient_seen_twice(visits: list[Visit]) -> list[Visit]:
    """The jars of the second colonoscopy then have two candidates."""
    south = [each for each in visits if each.case.site == unit.SOUTH]
    first, second = next(
        (first, second)
        for second in south
        if second.case.reported.get("adenomas")
        for first in south
        if first.case.reported.get("polyps") == 0
        and 0 < (second.case.performed_on - first.case.performed_on).days < 5
        and first.case.reported["sex"] == second.case.reported["sex"]
    )
    return [replace(each, patient=second.patient) if each is first else each for each in visits]


def _laboratory_files(visits: list[Visit], today: date, random: np.random.Generator) -> Files:
    """The latest procedures have no results yet, because the laboratory has gone quiet."""
    files: Files = defaultdict(list)
    reports = [rows for each in visits if (rows := _jar_rows(each, random))]
    elsewhere = [rows for rows in reports if rows[0]["Hospital"] == unit.WEST]
    for rows, wording in zip(elsewhere, _NOT_UNDERSTOOD, strict=False):
        rows[0]["Diagnosis"] = wording
    # Their patients are in no export of the report writer.
    for number, rows in enumerate(elsewhere[-2:]):
        stranger = {"MRN": f"SIMP{7_080_001 + number}", "Lab number": f"SIML-8000{number}"}
        reports.append([rows[0] | stranger])
    for rows in reports:
        files[_end_of_week(rows[0]["Date reported"], today)] += rows
    return {day: rows for day, rows in files.items() if day < today - _WEEK}


def _jar_rows(visit: Visit, random: np.random.Generator) -> list[Row]:
    reported, day = visit.case.reported, visit.case.performed_on
    if "adenomas" not in reported:
        return []
    kinds: list[tuple[str, ...]] = [_ADENOMAS] * reported["adenomas"]
    kinds += [_SERRATED] * reported["serrated_lesions"]
    if not kinds and random.random() < _NOT_RETRIEVED_SHARE:
        return []
    kinds += [_NEITHER] * (reported["polyps"] - len(kinds))
    return [
        {
            "Lab number": visit.reference.replace("SIM", "SIML"),
            "Hospital": visit.case.site,
            "MRN": visit.patient,
            "Date received": day + _TO_RECEIPT,
            "Date reported": day + _TO_REPORT,
            "Jar": chr(ord("A") + index),
            "Specimen site": random.choice(_PLACES),
            "Diagnosis": random.choice(wordings),
        }
        for index, wordings in enumerate(kinds)
    ]
