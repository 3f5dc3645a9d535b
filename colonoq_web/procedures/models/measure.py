"""A unit's own yes-or-no items. Each procedure keeps its answers in `Procedure.measures`."""

from typing import Any
from uuid import uuid4

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.utils.text import slugify

from colonoq_web.procedures.models.procedure import validate_finite


class LocalMeasure(models.Model):
    name = models.CharField(max_length=60, unique=True)
    # Its name in the API and in stored answers. It outlives a change of name.
    key = models.SlugField(max_length=70, unique=True, editable=False)
    former_names = models.JSONField(default=list, editable=False)  # which exports may still use
    higher_is_better = models.BooleanField(default=True)
    target = models.FloatField(
        "target (%)", validators=[validate_finite, MinValueValidator(0), MaxValueValidator(100)]
    )

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.key:
            stored = LocalMeasure.objects.filter(pk=self.pk).values_list("name", flat=True)
            self.former_names = sorted({*self.former_names, *stored} - {self.name})
            super().save(*args, **kwargs)
            return
        self.key = uuid4().hex  # until it has an id
        super().save(*args, **kwargs)
        # With the id in it, no later measure takes over what was stored or sent under this key.
        words = slugify(self.name.replace("_", " ")).replace("-", "_")
        self.key = f"local_{self.pk}_{words[:40]}".rstrip("_")
        super().save(update_fields=["key"])
