"""The time of an import, against a plain bulk insert of the same rows in the same run.

python -m benchmarks.import_speed [--rows N] [--xlsx]
"""

import argparse
import os
import random
import tempfile
import time
from datetime import date, timedelta
from typing import Any


def _procedures(count: int) -> list[dict[str, Any]]:
    chance = random.Random(0)
    return [
        {
            "reference": f"C-{number:07}",
            "site": f"Site {number % 3}",
            "physician": f"Dr {chance.randrange(40)}",
            "performed_on": date(2022, 1, 1) + timedelta(days=chance.randrange(1000)),
            "polyps": chance.randrange(1, 6),
            "adenomas": None,
            "serrated_lesions": chance.randrange(2),
            "age": chance.randrange(40, 90),
            "sex": chance.choice(["female", "male"]),
            "indication": chance.choice(["screening", "surveillance", "diagnostic"]),
            "cecum_reached": chance.random() < 0.95,
            "bbps": chance.randrange(4, 10),
            "withdrawal_min": round(chance.uniform(5, 20), 1),
        }
        for number in range(count)
    ]


def _plain_insert_s(procedures: list[dict[str, Any]]) -> float:
    """Django's bulk_create, with nothing read, checked or compared."""
    from django.db import transaction

    from colonoq_web.accounts.models import Site
    from colonoq_web.procedures.models import Physician, Procedure

    with transaction.atomic():
        site, physician = Site.objects.create(name="Plain"), Physician.objects.create(name="Plain")
        named = {"site": site, "physician": physician}
        started = time.perf_counter()
        Procedure.objects.bulk_create(Procedure(**each | named) for each in procedures)
        elapsed_s = time.perf_counter() - started
        transaction.set_rollback(True)
    return elapsed_s


def _report_import(label: str, rows: list[dict[str, Any]], ending: str, plain_s: float) -> None:
    from colonoq_web.accounts.models import User
    from colonoq_web.accounts.roles import Role
    from colonoq_web.dashboards.common.tables import spreadsheet
    from colonoq_web.importing.columns import EVERY, SAME, Choices
    from colonoq_web.importing.reports.planning import PROCEDURES

    content = spreadsheet(label, ending, list(rows[0]), (list(r.values()) for r in rows)).content
    user, choices = User(role=Role.ADMIN), Choices(namesakes={EVERY: SAME})
    started = time.perf_counter()
    plan = PROCEDURES.plan(user=user, sheet=PROCEDURES.read(content, choices), choices=choices)
    planned = time.perf_counter()
    PROCEDURES.write(user=user, plan=plan)
    total_s, write_s = time.perf_counter() - started, time.perf_counter() - planned
    print(
        f"{label} ({plan.counts}): {total_s:.1f} s, {total_s / plain_s:.2f} x plain; "
        f"of that writing {write_s:.1f} s, {write_s / plain_s:.2f} x plain"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--xlsx", action="store_true", help="Import a workbook instead of CSV.")
    options = parser.parse_args()
    procedures, ending = _procedures(options.rows), "xlsx" if options.xlsx else "csv"
    pathology = [
        {"reference": p["reference"], "site": p["site"], "adenomas": 1} for p in procedures
    ]
    with tempfile.TemporaryDirectory() as folder:
        # Never the database of a real installation.
        os.environ.pop("DATABASE_URL", None)
        os.environ["COLONOQ_DATA_DIR"] = folder
        from colonoq_web.cli.startup import start_django

        start_django()
        plain_s = _plain_insert_s(procedures)
        print(f"Plain bulk insert of {options.rows:,} rows: {plain_s:.1f} s")
        _report_import("First import", procedures, ending, plain_s)
        _report_import("Pathology", pathology, ending, plain_s)


if __name__ == "__main__":
    main()
