"""The time of a full batch in a large installation, against single requests in the same run.

python -m benchmarks.batch_speed [--stored N]
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

_URL = "/api/v1/procedures/"
_SITES, _PHYSICIANS, _ROWS, _SINGLES = 3, 40, 1000, 50
_DIAGNOSES = ["Tubular adenoma", "Hyperplastic polyp", "Sessile serrated lesion, no dysplasia"]


def _fill(count: int) -> None:
    from colonoq_web.accounts.models import Site
    from colonoq_web.procedures.models import Finding, Physician, Procedure

    sites = [Site.objects.create(name=f"Site {n}") for n in range(_SITES)]
    physicians = [Physician.objects.create(name=f"Dr {n}") for n in range(_PHYSICIANS)]
    for physician in physicians:
        physician.sites.set(sites)
    stored = Procedure.objects.bulk_create(
        Procedure(
            reference=f"C-{n}",
            reference_key=f"c {n}",
            site=sites[n % _SITES],
            physician=physicians[n % _PHYSICIANS],
            performed_on=date(2022, 1, 1) + timedelta(days=n % 1000),
        )
        for n in range(count)
    )
    Finding.objects.bulk_create(Finding(procedure=each, kind="polyp") for each in stored)


def _rows(prefix: str, count: int, seed: int) -> list[dict[str, Any]]:
    """Simulated, with 1.5 jars a procedure. Nearly every diagnosis has its own wording."""
    chance = random.Random(seed)

    def jar(label: str) -> dict[str, Any]:
        said = f"{chance.choice(_DIAGNOSES)}, {chance.randrange(20, 999) / 10} mm"
        return {"kind": "jar", "label": label, "place": "Sigmoid colon", "diagnosis": said}

    return [
        {
            "reference": f"{prefix}-{n}",
            "site": f"Site {n % _SITES}",
            "physician": f"Dr {chance.randrange(_PHYSICIANS)}",
            "performed_on": "2025-03-03",
            "room": f"Room {n % 4}",
            "started_at": f"2025-03-03T{chance.randrange(8, 18):02}:{chance.randrange(60):02}",
            "polyps": chance.randrange(3, 6),
            "age": chance.randrange(40, 90),
            "indication": "screening",
            "bbps": chance.randrange(4, 10),
            "findings": [jar(label) for label in "ABC"[: n % 4]],
        }
        for n in range(count)
    ]


def _sender() -> Callable[[str, Any], tuple[float, float]]:
    """It gives the seconds of a request, and of its longest transaction."""
    from django.db import connection
    from django.test import Client

    from colonoq_web.accounts.models import Site, User
    from colonoq_web.accounts.sign_in import create_token

    user = User.objects.create(username="sender", role="manager")
    user.sites.set(Site.objects.all())
    client = Client(headers={"Authorization": f"Bearer {create_token(user)}", "Host": "localhost"})

    def send(url: str, body: Any) -> tuple[float, float]:
        held = [0.0]

        def time_transactions(execute: Any, sql: str, *arguments: Any) -> Any:
            if sql.startswith("BEGIN"):
                began = time.perf_counter()
                connection.run_on_commit.append(
                    (set(), lambda: held.append(time.perf_counter() - began), False)
                )
            return execute(sql, *arguments)

        text, started = json.dumps(body), time.perf_counter()
        with connection.execute_wrapper(time_transactions):
            answer = client.post(url, text, "application/json")
        if answer.status_code >= 300:
            raise SystemExit(answer.content.decode())
        return time.perf_counter() - started, max(held)

    return send


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # Never the database of a real installation.
        os.environ.pop("DATABASE_URL", None)
        os.environ["COLONOQ_DATA_DIR"] = folder
        from colonoq_web.cli.startup import start_django

        start_django()
        _fill(options.stored)
        send = _sender()
        warm_up, *singles = (send(_URL, row)[0] for row in _rows("S", _SINGLES + 1, seed=0))
        single_s = sum(singles) / _SINGLES
        print(f"One POST: {single_s * 1000:.0f} ms, after a first one of {warm_up:.1f} s")
        for label, seed in (("New", 1), ("Repeated", 1), ("All changed", 2)):
            total_s, held_s = send(f"{_URL}batch/", _rows("B", _ROWS, seed))
            print(
                f"{label}: {total_s:.2f} s, {total_s / single_s / _ROWS:.3f} x single requests; "
                f"the write lock was held for {held_s:.2f} s"
            )


if __name__ == "__main__":
    main()
