import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("procedures", "0004_list_indexes"),
    ]

    operations = [
        migrations.AddField(
            model_name="procedure",
            name="bbps_left",
            field=models.PositiveSmallIntegerField(
                blank=True,
                null=True,
                validators=[django.core.validators.MaxValueValidator(3)],
                verbose_name="BBPS, left colon",
            ),
        ),
        migrations.AddField(
            model_name="procedure",
            name="bbps_right",
            field=models.PositiveSmallIntegerField(
                blank=True,
                null=True,
                validators=[django.core.validators.MaxValueValidator(3)],
                verbose_name="BBPS, right colon",
            ),
        ),
        migrations.AddField(
            model_name="procedure",
            name="bbps_transverse",
            field=models.PositiveSmallIntegerField(
                blank=True,
                null=True,
                validators=[django.core.validators.MaxValueValidator(3)],
                verbose_name="BBPS, transverse colon",
            ),
        ),
    ]
