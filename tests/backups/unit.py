"""A tiny simulated installation, in the process's own data folder and database.

    python -m tests.backups.unit fill    # makes it
    python -m tests.backups.unit show    # prints what its users would see

Each release adds a backup of it to this folder, as VERSION.zip, with what `show` printed as
VERSION.json. Those files never change.
"""

import json
import sys
from dataclasses import replace
from datetime import date

from colonoq_web.cli.startup import start_django

_PASSWORD = "correct horse battery"


def fill():
    from django.conf import settings

    from colonoq_web.analysis import attempts, edits
    from colonoq_web.analysis.fitting.catalog import store
    from colonoq_web.analysis.jobs import queue
    from colonoq_web.analysis.scoring.marks import add_mark
    from colonoq_web.audit.selection import Selection
    from colonoq_web.audit.signoffs.signing import sign_off
    from inference.quality.model import load_model
    from tests.web import factories

    (settings.DATA_DIR / "simulated").touch()
    admin = factories.user("admin", "Nørd", name="admin")
    admin.set_password(_PASSWORD)
    admin.save()
    marked = factories.procedure("GGPP", "GG", at="Nørd", by="Dr 王", reference='"1"\\', polyps=1)
    add_mark(user=admin, procedure=marked, kind="withdrawal", start_s=0.5, end_s=5.25)
    factories.procedure(at="Nørd", reference="2", bbps=7.5, cecum_reached=False)
    unfinished = factories.procedure("GG", at="Nørd", reference="3").videos.get()
    unfinished.extraction.delete()
    queue.enqueue(unfinished, "analyse")
    attempts.claim_next("analyse", "lost:1")
    edits.delete_procedure(user=admin, procedure=factories.procedure("PP", at="Nørd"))
    for part in marked.videos.all():
        part.extraction.review_copy.touch()
        part.extraction.layout_picture.touch()
    store(replace(load_model(), name="imported"))
    sign_off(Selection(admin, date(2026, 1, 1), date(2026, 12, 1)), title="Simulated")


def show():
    from django.db import transaction

    from colonoq_web.accounts.models import User
    from colonoq_web.analysis.fitting.catalog import entry_named
    from colonoq_web.audit.models import FrozenAudit, Profile
    from tests.web import factories

    admin = User.objects.get()
    client = factories.signed_in(admin)
    client.defaults["SERVER_NAME"] = "localhost"
    procedures = client.get("/api/v1/procedures/").json()["results"]
    shown = {
        "password": admin.check_password(_PASSWORD),
        "procedures": {
            each["reference"]: [
                each["physician"],
                each["bbps"],
                each["score"] and round(each["score"]["q_offline"], 6),
            ]
            for each in procedures
        },
        "samples": len(client.get("/api/v1/procedures/1/timeline/").json()["t_s"]),
        "marks": [
            [mark["start_s"], mark["end_s"]]
            for mark in client.get("/api/v1/procedures/1/marks/").json()["results"]
        ],
        "audit": client.get(FrozenAudit.objects.get().get_absolute_url()).status_code,
        "audit_sites": FrozenAudit.objects.get().site_names,
        "signed_at": FrozenAudit.objects.get().signed_at.isoformat(),
        "guideline": Profile.objects.filter(name="ESGE 2017").count(),
        "model": entry_named("imported").model.name,
    }
    with transaction.atomic():
        shown["next_id"] = factories.procedure(reference="new").pk
        transaction.set_rollback(True)
    print(json.dumps(shown, indent=1))


if __name__ == "__main__":
    start_django()
    {"fill": fill, "show": show}[sys.argv[1]]()
