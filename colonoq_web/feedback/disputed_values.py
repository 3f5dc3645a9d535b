"""The values of a procedure that a physician can dispute, and how each is read, shown and asked."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.db import models
from django.utils.text import capfirst

from colonoq_web.procedures.models import LocalMeasure, Procedure

# What a dispute can be about, beside a value's name.
NOT_MINE, SOMETHING_ELSE = "physician", "other"

_FIELDS = (
    *("indication", "polyps", "adenomas", "serrated_lesions", "cecum_reached"),
    *("bbps", "withdrawal_min", "age", "sex"),
)
_OF_A_MEASURE = "measures."


@dataclass(frozen=True)
class Value:
    name: str
    label: str
    field: "models.Field[Any, Any] | None" = None  # none for a local measure

    def of(self, procedure: Procedure) -> Any:
        if self.field:
            return getattr(procedure, self.name)
        return procedure.measures.get(self.name.removeprefix(_OF_A_MEASURE))

    def as_change(self, value: Any) -> dict[str, Any]:
        if self.field:
            return {self.name: value}
        return {"measures": {self.name.removeprefix(_OF_A_MEASURE): value}}

    def text(self, value: Any) -> str:
        if value in (None, ""):
            return "Unknown"
        if isinstance(value, bool):
            return "Yes" if value else "No"
        if self.field and self.field.choices:
            return str(dict(self.field.flatchoices).get(value, value))
        return f"{value:g}"

    def form_field(self, **options: Any) -> forms.Field:
        if self.field is None or isinstance(self.field, models.BooleanField):
            return forms.TypedChoiceField(
                choices=[("", "Choose"), (True, "Yes"), (False, "No")],
                coerce="True".__eq__,
                empty_value=None,
                **options,
            )
        if self.field.choices:
            choices = [("", "Choose"), *self.field.flatchoices]
            return forms.TypedChoiceField(choices=choices, empty_value=None, **options)
        number = (
            forms.FloatField if isinstance(self.field, models.FloatField) else forms.IntegerField
        )
        return number(validators=self.field.validators, **options)


def disputable_values() -> dict[str, Value]:
    """By name."""
    fields: list[Any] = [Procedure._meta.get_field(name) for name in _FIELDS]
    values = [Value(each.name, capfirst(each.verbose_name), each) for each in fields]
    values += [Value(_OF_A_MEASURE + each.key, each.name) for each in LocalMeasure.objects.all()]
    return {each.name: each for each in values}
