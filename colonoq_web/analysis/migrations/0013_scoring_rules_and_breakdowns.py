from typing import Any

from django.db import migrations, models

_SECONDS = (
    "clear_s",
    "poor_s",
    "parked_s",
    "polyp_time_s",
    "outside_s",
    "inside_s",
    "video_withdrawal_s",
)


def note_the_first_rule(apps: Any, _: Any) -> None:
    """The newest activation says by which rule all was scored, and the starter needed none."""
    activations = apps.get_model("analysis", "Activation").objects
    if apps.get_model("analysis", "Score").objects.exists() and not activations.exists():
        activations.create(rule=1)


class Migration(migrations.Migration):
    dependencies = [("analysis", "0012_checked_pictures")]

    operations = [
        *(
            migrations.AddField(name, "rule", models.PositiveSmallIntegerField(default=1))
            for name in ("score", "activation")
        ),
        *(
            migrations.AlterField(name, "rule", models.PositiveSmallIntegerField(default=2))
            for name in ("score", "activation")
        ),
        *(migrations.AddField("score", name, models.FloatField(null=True)) for name in _SECONDS),
        migrations.AddField("score", "episodes", models.JSONField(null=True)),
        migrations.AddField("score", "spotted_onsets", models.JSONField(null=True)),
        migrations.RunPython(note_the_first_rule, migrations.RunPython.noop),
    ]
