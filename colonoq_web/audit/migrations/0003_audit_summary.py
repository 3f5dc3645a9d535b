from typing import Any

from django.db import migrations, models


def summarise(apps: Any, _editor: Any) -> None:
    for audit in apps.get_model("audit", "FrozenAudit").objects.iterator(10):
        audit.site_names = audit.content["site_names"]
        audit.flag_count = len(audit.content["flags"])
        audit.save(update_fields=["site_names", "flag_count"])


class Migration(migrations.Migration):
    dependencies = [("audit", "0002_guideline_profiles")]

    operations = [
        migrations.AddField("frozenaudit", "site_names", models.JSONField(default=list)),
        migrations.AddField("frozenaudit", "flag_count", models.PositiveIntegerField(default=0)),
        migrations.RunPython(summarise, migrations.RunPython.noop),
    ]
