from typing import Any

from django.db import migrations

from colonoq_web.accounts.names import name_key


def list_flags(apps: Any, _schema_editor: Any) -> None:
    """Earlier notes get no owner and no due date, so none becomes overdue."""
    physicians = apps.get_model("procedures", "Physician").objects
    for audit in apps.get_model("audit", "FrozenAudit").objects.iterator(10):
        figures = audit.content["figures"]["total"]["figures"]
        for number, flag in enumerate(audit.content["flags"]):
            # One who has been merged since lives on as another's alias.
            merged_into = physicians.filter(aliases__key=name_key(flag["physician"]))
            notes = audit.follow_ups.filter(number=number)
            signed = audit.flags.create(
                number=number,
                physician=physicians.filter(pk=flag["physician_id"]).first() or merged_into.first(),
                signed_name=flag["physician"],
                indicator=flag["indicator"],
                label=figures[flag["indicator"]]["label"],
                sentence=flag["sentence"],
                begun=notes.exists(),
            )
            notes.update(flag=signed)


class Migration(migrations.Migration):
    dependencies = [("audit", "0006_signed_flags")]

    operations = [migrations.RunPython(list_flags, migrations.RunPython.noop)]
