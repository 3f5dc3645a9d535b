from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("audit", "0007_flags_of_earlier_audits")]

    operations = [
        migrations.AlterField(
            "followupnote",
            "flag",
            models.ForeignKey("audit.signedflag", models.CASCADE, related_name="notes"),
        ),
        migrations.RemoveField("followupnote", "audit"),
        migrations.RemoveField("followupnote", "number"),
        migrations.RemoveField("frozenaudit", "flag_count"),
    ]
