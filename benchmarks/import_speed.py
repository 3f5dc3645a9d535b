"""The time of importing a report export and its jars, against a plain insert of the same rows.

python -m benchmarks.import_speed [--rows N] [--xlsx] [--by-patient] [--jars-first]
"""

import argparse
import os
import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from typing import Any

_JARS_PER_PROCEDURE = 1.5
_INDICATIONS = {
    "Screening for colorectal cancer": "screening",
    "Personal history of colonic polyps": "surveillance",
    "Rectal bleeding, change in bowel habit": "diagnostic",
    "Positive FIT": "positive_test",
}
# With its sizes filled in, nearly every diagnosis is a text of its own, as a laboratory's are.
_DIAGNOSES = {
    "Tubular adenoma, {} x {} mm, in {} fragments. Negative for high-grade dysplasia.": "adenoma",
    "Sessile serrated lesion without dysplasia, {} x {} mm, in {} fragments.": "serrated",
    "Hyperplastic polyp, {} x {} mm, in {} fragments. No adenoma identified.": "other",
}
_PLACES = {"Cecum, polyp": "cecum", "Sigmoid colon, polyp": "sigmoid", "Rectum, polyp": "rectum"}

_Rows = list[dict[str, Any]]


class _Unit:
    """Simulated: each row as it is exported, and as it is stored."""

    def __init__(self, count: int, *, by_patient: bool) -> None:
        self.report: _Rows = []
        self.procedures: _Rows = []
        self.laboratory: _Rows = []
        self.jars: _Rows = []
        self._chance, self._by_patient = random.Random(0), by_patient
        for number in range(count):
            jars = int((number + 1) * _JARS_PER_PROCEDURE) - int(number * _JARS_PER_PROCEDURE)
            self._add_procedure(number, jars)
            for label in "AB"[:jars]:
                self._add_jar(number, label)

    def _add_procedure(self, number: int, polyps: int) -> None:
        chance = self._chance
        day = datetime(2022, 1, 1, 8, tzinfo=UTC) + timedelta(days=chance.randrange(1000))
        start = day + timedelta(seconds=chance.randrange(8 * 3600))
        cecum = start + timedelta(seconds=chance.randrange(240, 700))
        end = cecum + timedelta(seconds=chance.randrange(330, 900))
        born = start - timedelta(days=chance.randrange(40 * 365, 90 * 365))
        why, segments = chance.choice(list(_INDICATIONS)), chance.choices([1, 2, 3], k=3)
        places = dict(zip(("right", "transverse", "left"), segments, strict=True))
        both = {"reference": f"C-{number:07}", "room": f"Room {number % 4}", "polyps": polyps}
        both |= {f"bbps_{place}": score for place, score in places.items()}
        both["sex"] = chance.choice(["female", "male"])
        self.report.append(
            {
                **both,
                "Facility": f"Site {number % 3}",
                "Attending": f"Dr {chance.randrange(40)}",
                "MRN": f"{700_000 + number:08}",
                "Procedure Date": f"{start:%m/%d/%Y %I:%M:%S %p}",
                "DOB": f"{born:%m/%d/%Y}",
                "Procedure": "Colonoscopy",
                "Indications": why,
                "Extent of Exam": "Terminal ileum",
                "Scope In": f"{start:%I:%M:%S %p}",
                "Cecum Time": f"{cecum:%I:%M:%S %p}",
                "Scope Out": f"{end:%I:%M:%S %p}",
            }
        )
        self.procedures.append(
            {
                **both,
                "performed_on": start.date(),
                "started_at": start,
                "ended_at": end,
                "age": (start - born).days // 365,
                "indication": _INDICATIONS[why],
                "cecum_reached": True,
                "bbps": sum(segments),
                "withdrawal_min": (end - cecum).seconds / 60,
            }
        )

    def _add_jar(self, number: int, label: str) -> None:
        chance, row = self._chance, self.report[-1]
        place, text = chance.choice(list(_PLACES)), chance.choice(list(_DIAGNOSES))
        sizes = (chance.randrange(10, 300) / 10, chance.randrange(10, 300) / 10)
        by_patient = {"MRN": row["MRN"], "Collected": row["Procedure Date"][:10]}
        self.laboratory.append(
            {
                **(by_patient if self._by_patient else {"Exam ID": row["reference"]}),
                "Facility": row["Facility"],
                "Jar": label,
                "Specimen": place,
                "Diagnosis": text.format(*sizes, chance.randrange(2, 6)),
            }
        )
        stored = {"label": label, "place": _PLACES[place], "histology": _DIAGNOSES[text]}
        self.jars.append({"number": number, **stored})


def _plain_insert_s(unit: _Unit) -> float:
    """Django's bulk_create, with nothing read, checked or compared."""
    from django.db import transaction

    from colonoq_web.accounts.models import Site
    from colonoq_web.procedures.models import Finding, Physician, Procedure

    with transaction.atomic():
        site, physician = Site.objects.create(name="Plain"), Physician.objects.create(name="Plain")
        named = {"site": site, "physician": physician}
        started = time.perf_counter()
        made = Procedure.objects.bulk_create(Procedure(**each | named) for each in unit.procedures)
        Finding.objects.bulk_create(
            Finding(procedure_id=made[each.pop("number")].pk, kind="jar", **each)
            for each in unit.jars
        )
        elapsed_s = time.perf_counter() - started
        transaction.set_rollback(True)
    return elapsed_s


def _import_s(label: str, content: bytes) -> float:
    from colonoq_web.cli.importing import operator
    from colonoq_web.importing.columns import EVERY, SAME, Choices
    from colonoq_web.importing.tables import plan_table, read_table, write_table

    choices, started = Choices(namesakes={EVERY: SAME}), time.perf_counter()
    plan = plan_table(user=operator(), sheet=read_table(content, choices), choices=choices)
    planned = time.perf_counter()
    write_table(user=operator(), plan=plan)
    total_s, write_s = time.perf_counter() - started, time.perf_counter() - planned
    print(f"{label} ({plan.counts}): {total_s:.1f} s, of that writing {write_s:.1f} s")
    return total_s


def _add_sites(*, by_patient: bool) -> None:
    from colonoq_web.accounts.models import Site
    from colonoq_web.importing.models import Source

    source = Source.objects.create(name="Laboratory", joins_by_patient=by_patient)
    source.sites.set(Site.objects.create(name=f"Site {number}") for number in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--xlsx", action="store_true", help="Import workbooks instead of CSV.")
    parser.add_argument("--by-patient", action="store_true", help="Join the jars by patient.")
    parser.add_argument("--jars-first", action="store_true", help="Before their procedures.")
    options = parser.parse_args()
    unit = _Unit(options.rows, by_patient=options.by_patient)
    with tempfile.TemporaryDirectory() as folder:
        # Never the database of a real installation.
        os.environ.pop("DATABASE_URL", None)
        os.environ["COLONOQ_DATA_DIR"] = folder
        from colonoq_web.cli.startup import start_django

        start_django()
        from colonoq_web.dashboards.common.tables import spreadsheet

        _add_sites(by_patient=options.by_patient)
        ending = "xlsx" if options.xlsx else "csv"
        files = {
            label: spreadsheet(label, ending, list(rows[0]), (list(r.values()) for r in rows))
            for label, rows in {"Report": unit.report, "Jars": unit.laboratory}.items()
        }
        plain_s = _plain_insert_s(unit)
        print(f"Plain insert with {len(unit.jars):,} jars: {plain_s:.1f} s")
        del unit
        order = sorted(files, reverse=not options.jars_first)
        for which in ("Both", "Both again"):
            total_s = sum(_import_s(label, files[label].content) for label in order)
            print(f"{which}: {total_s:.1f} s, {total_s / plain_s:.2f} x plain")


if __name__ == "__main__":
    main()
