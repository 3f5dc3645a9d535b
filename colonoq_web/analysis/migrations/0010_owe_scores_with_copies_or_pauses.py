from typing import Any

from django.db import migrations
from django.db.models import Count, Q, TextField
from django.db.models.functions import Cast


def owe_scores(apps: Any, _: Any) -> None:
    """The sweep redoes them from their features: a copy may have been counted, or a pause not."""
    scores = apps.get_model("analysis", "Score").objects.annotate(
        parts=Count("procedure__videos"), said=Cast("warnings", TextField())
    )
    doubted = scores.filter(Q(parts__gt=1) | Q(said__contains="timestamps jump forward"))
    owed = apps.get_model("analysis", "OwedScore")
    rows = [owed(procedure_id=pk) for pk in doubted.values_list("pk", flat=True)]
    owed.objects.bulk_create(rows, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [("analysis", "0009_copies_and_pauses")]

    operations = [migrations.RunPython(owe_scores, migrations.RunPython.noop)]
