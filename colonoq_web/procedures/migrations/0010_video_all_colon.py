from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("procedures", "0009_videos_rooms_and_times"),
    ]

    operations = [
        migrations.AddField(
            model_name="video",
            name="all_colon",
            field=models.BooleanField(default=False),
        ),
    ]
