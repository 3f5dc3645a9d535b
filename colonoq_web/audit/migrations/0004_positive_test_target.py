from typing import Any

from django.db import migrations, models
from django.db.models import Q

_UK = "UK (BSG/JAG) 2016"
# Each shipped profile's name, how its source began, and its minimum and target for the new cohort.
_TARGETS = [
    ("ACG/ASGE 2024", "Rex et al., Quality indicators for colonoscopy. American Journal", None, 50),
    (
        _UK,
        "British Society of Gastroenterology and Joint Advisory Group on GI Endoscopy, key",
        35,
        40,
    ),
]


def add_targets(apps: Any, _schema_editor: Any) -> None:
    """An admin may have edited anything, so this only adds, and changes what is as it was shipped."""
    profiles = apps.get_model("audit", "Profile").objects
    for name, source, minimum, target in _TARGETS:
        # A later one of this name or source is an admin's own.
        profile = (
            profiles.filter(Q(name=name) | Q(source__startswith=source)).order_by("pk").first()
        )
        if profile is None:
            continue
        levels = {"minimum": minimum, "target": target}
        profile.targets.get_or_create(kind="adr_positive_test", defaults=levels)
        if name == _UK and not profile.excluded_indications:
            profile.excluded_indications = ["positive_test"]
            profile.save(update_fields=["excluded_indications"])


class Migration(migrations.Migration):
    dependencies = [("audit", "0003_audit_summary")]

    operations = [
        migrations.AlterField(
            model_name="target",
            name="kind",
            field=models.CharField(
                choices=[
                    ("adr", "Adenoma detection rate (%)"),
                    ("adr_positive_test", "ADR after a positive stool test (%)"),
                    ("serrated_rate", "Serrated lesion rate (%)"),
                    ("apc", "Adenomas per colonoscopy"),
                    ("cecal_intubation", "Cecal intubation (%)"),
                    ("adequate_preparation", "Adequate preparation (%)"),
                    ("withdrawal", "Mean withdrawal (minutes)"),
                ],
                max_length=30,
                verbose_name="indicator",
            ),
        ),
        migrations.RunPython(add_targets, migrations.RunPython.noop),
    ]
