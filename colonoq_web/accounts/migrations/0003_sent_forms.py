import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_sign_in_and_access_log"),
    ]

    operations = [
        migrations.CreateModel(
            name="SentForm",
            fields=[
                ("fingerprint", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("sent_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("sealed_answer", models.TextField(blank=True)),
            ],
        ),
    ]
