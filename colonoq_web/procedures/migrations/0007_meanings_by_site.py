from typing import Any

from django.db import migrations, models


def give_mappings_to_their_sites(apps: Any, _: Any) -> None:
    """With several sites, nobody knows whose a value's meaning was, so the next import asks."""
    every = apps.get_model("accounts", "Site").objects.all()
    for mapping in apps.get_model("procedures", "ImportMapping").objects.all():
        user = mapping.user
        sites = every if user is None or user.role == "admin" else user.sites.all()
        own = {"columns": mapping.columns}
        if len(sites) == 1:
            own |= {name: each for name, each in mapping.values.items() if name != "site"}
        mapping.by_site = {str(site.pk): own for site in sites}
        mapping.save()


class Migration(migrations.Migration):
    dependencies = [("procedures", "0006_former_names")]

    operations = [
        migrations.AddField(
            model_name="importmapping",
            name="by_site",
            field=models.JSONField(default=dict),
        ),
        migrations.RunPython(give_mappings_to_their_sites, migrations.RunPython.noop),
    ]
