from typing import Any

from django.db import migrations, models


def give_meanings_to_the_only_site(apps: Any, _: Any) -> None:
    """Where there are several, nobody knows whose codes they were, and the next import asks."""
    every = apps.get_model("accounts", "Site").objects.all()
    for mapping in apps.get_model("procedures", "ImportMapping").objects.all():
        user = mapping.user
        sites = every if user is None or user.role == "admin" else user.sites.all()
        if len(sites) == 1:
            codes = {k: v for k, v in mapping.values.items() if k not in ("site", "physician")}
            mapping.values_by_site = {str(sites[0].pk): codes}
            mapping.save()


class Migration(migrations.Migration):
    dependencies = [("procedures", "0006_former_names")]

    operations = [
        migrations.AddField(
            model_name="importmapping",
            name="values_by_site",
            field=models.JSONField(default=dict),
        ),
        migrations.RunPython(give_meanings_to_the_only_site, migrations.RunPython.noop),
    ]
