import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analysis", "0008_merged_concepts"),
        ("procedures", "0006_former_names"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="extraction",
            name="copies_pauses",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="score",
            name="length_doubts",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="score",
            name="withdrawal_length",
            field=models.CharField(
                choices=[("in_doubt", "In Doubt"), ("right", "Right"), ("wrong", "Wrong")],
                default="",
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="Copy",
            fields=[
                (
                    "video",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="copy",
                        serialize=False,
                        to="procedures.video",
                    ),
                ),
                ("originals", models.JSONField()),
                ("replaced_span", models.JSONField(default=list)),
                (
                    "procedure",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="copies",
                        to="procedures.procedure",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LengthDecision",
            fields=[
                (
                    "procedure",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="procedures.procedure",
                    ),
                ),
                ("doubts", models.JSONField()),
                ("is_right", models.BooleanField()),
                ("made_at", models.DateTimeField(auto_now=True)),
                (
                    "made_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
    ]
