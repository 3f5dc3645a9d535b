from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analysis", "0007_own_encoders"),
    ]

    operations = [
        migrations.AddField(
            model_name="storedconceptset",
            name="merged_concepts",
            field=models.JSONField(default=list),
        ),
    ]
