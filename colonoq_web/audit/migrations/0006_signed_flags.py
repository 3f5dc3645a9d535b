from django.conf import settings
from django.db import migrations, models

OUTCOMES = [
    ("improved", "Improved"),
    ("not_improved", "Not improved"),
    ("carried_out", "Done as agreed; effect not yet known"),
    ("wrong_data", "The data were wrong"),
    ("no_action", "No action was needed"),
    ("left", "The physician has left"),
]


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0005_blind_reviews"),
        ("procedures", "0006_former_names"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="SignedFlag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "audit",
                    models.ForeignKey("audit.frozenaudit", models.CASCADE, related_name="flags"),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "physician",
                    models.ForeignKey(
                        "procedures.physician",
                        models.SET_NULL,
                        null=True,
                        related_name="signed_flags",
                    ),
                ),
                ("signed_name", models.TextField()),
                ("indicator", models.TextField()),
                ("label", models.TextField()),
                ("sentence", models.TextField()),
                ("begun", models.BooleanField(default=False)),
                (
                    "owner",
                    models.ForeignKey(
                        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
                    ),
                ),
                ("due_on", models.DateField(null=True)),
                ("outcome", models.CharField(blank=True, choices=OUTCOMES, max_length=20)),
            ],
            options={
                "ordering": ["audit_id", "number"],
                "constraints": [
                    models.UniqueConstraint(fields=("audit", "number"), name="one_signed_flag")
                ],
            },
        ),
        migrations.RenameModel("FollowUp", "FollowUpNote"),
        migrations.RenameField("followupnote", "flag", "number"),
        migrations.AlterField(
            "followupnote", "note", models.TextField(blank=True, max_length=5000)
        ),
        migrations.AddField(
            "followupnote",
            "flag",
            models.ForeignKey("audit.signedflag", models.CASCADE, null=True, related_name="notes"),
        ),
        migrations.AddField(
            "followupnote", "owner_name", models.CharField(blank=True, max_length=100)
        ),
        migrations.AddField("followupnote", "due_on", models.DateField(null=True)),
        migrations.AddField(
            "followupnote", "outcome", models.CharField(blank=True, choices=OUTCOMES, max_length=20)
        ),
    ]
