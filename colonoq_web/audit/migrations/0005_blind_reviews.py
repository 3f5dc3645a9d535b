import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_procedure_sets"),
        ("audit", "0004_positive_test_target"),
        ("procedures", "0009_videos_rooms_and_times"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Sample",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("first_day", models.DateField(null=True)),
                ("last_day", models.DateField(null=True)),
                ("asked", models.PositiveSmallIntegerField()),
                ("size", models.PositiveSmallIntegerField()),
                ("pool", models.PositiveIntegerField()),
                ("drawn_by", models.CharField(max_length=100)),
                ("drawn_at", models.DateTimeField(auto_now_add=True)),
                ("sites", models.ManyToManyField(related_name="samples", to="accounts.site")),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="BlindReview",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("parts", models.JSONField()),
                ("was_marked", models.BooleanField()),
                (
                    "method",
                    models.CharField(
                        choices=[
                            ("timing", "Learned timing"),
                            ("cecum", "First cecum suggestion"),
                            ("none", "No answer"),
                        ],
                        max_length=10,
                    ),
                ),
                ("automatic_start_s", models.FloatField(null=True)),
                ("automatic_end_s", models.FloatField(null=True)),
                ("automatic_onsets", models.JSONField(null=True)),
                ("reported_s", models.FloatField(null=True)),
                ("taken_at", models.DateTimeField(null=True)),
                ("answered_by", models.CharField(blank=True, max_length=100)),
                ("answered_at", models.DateTimeField(null=True)),
                ("was_blind", models.BooleanField(default=False)),
                ("start_s", models.FloatField(null=True)),
                ("end_s", models.FloatField(null=True)),
                ("onsets", models.JSONField(null=True)),
                (
                    "procedure",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="blind_review",
                        to="procedures.procedure",
                    ),
                ),
                (
                    "taken_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "sample",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reviews",
                        to="audit.sample",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
    ]
