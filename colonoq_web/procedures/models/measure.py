"""A unit's own yes-or-no items. Each procedure keeps its answers in `Procedure.measures`."""

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from colonoq_web.procedures.models.procedure import validate_finite


class LocalMeasure(models.Model):
    name = models.CharField(max_length=60, unique=True)
    # Its name in the API and in stored answers. It outlives a change of name.
    key = models.SlugField(max_length=70, unique=True, editable=False)
    higher_is_better = models.BooleanField(default=True)
    target = models.FloatField(
        "target (%)", validators=[validate_finite, MinValueValidator(0), MaxValueValidator(100)]
    )

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name
