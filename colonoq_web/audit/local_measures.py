"""Defining and deleting a unit's own yes-or-no measures. indicators.py makes rates of them."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.db.models import Func, JSONField, Q, Value

from colonoq_web.accounts import access_log
from colonoq_web.accounts.models import User
from colonoq_web.accounts.names import without_invisibles
from colonoq_web.accounts.roles import Right
from colonoq_web.audit.definitions import built_in_indicators
from colonoq_web.audit.models import Profile
from colonoq_web.audit.selection import Selection
from colonoq_web.importing.columns import heading_key
from colonoq_web.importing.jars.planning import JARS
from colonoq_web.importing.reports.procedure_columns import is_understood
from colonoq_web.procedures.models import LocalMeasure, Procedure
from colonoq_web.procedures.transactions import erase_on_commit, stamp

# Each is a column of the scorecard, a funnel and a line on every card.
MOST_MEASURES = 10


def checked_name(name: str, measure: LocalMeasure) -> str:
    """As it is stored. An import finds a measure by its name, so that must mean nothing else."""
    name = " ".join(without_invisibles(name).split())
    if not (key := heading_key(name)):
        raise ValidationError("Give it a name with a letter or a digit.")
    for other in LocalMeasure.objects.exclude(pk=measure.pk):
        if key in (heading_key(other.name), heading_key(other.key)):
            raise ValidationError(f"An import could not tell this name from “{other}”.")
    for each in built_in_indicators(Profile(), model="").values():
        if key in (heading_key(each.label), heading_key(each.key)):
            raise ValidationError(f"ColonoQ has this indicator already, as “{each.label}”.")
    if is_understood(name) or key in JARS.fields.headings:
        raise ValidationError("An import reads a column of this name as something else already.")
    return name


@transaction.atomic
def save_measure(*, user: User, measure: LocalMeasure) -> None:
    user.require(Right.ADMINISTER)
    if not measure.pk and LocalMeasure.objects.count() >= MOST_MEASURES:
        raise ValidationError(f"There can be {MOST_MEASURES} local measures. Delete one first.")
    measure.save()
    better = "least" if measure.higher_is_better else "most"
    access_log.note(f"saved as {measure}, with a target of at {better} {measure.target:g}%")


def answers_to(measure: LocalMeasure, selection: Selection) -> int:
    return int(selection.listed.matching(Q(measures__has_key=measure.key)).sum())


@transaction.atomic
def delete_measure(*, user: User, measure: LocalMeasure) -> int:
    """With its answers, whose number is returned. Signed-off audits keep its figures."""
    user.require(Right.ADMINISTER)
    answered = Procedure.objects.filter(measures__has_key=measure.key)
    erased = answered.update(measures=_without(measure.key), updated_at=stamp())
    access_log.note(f"{measure}, with {erased} answers")
    measure.delete()
    erase_on_commit()
    return erased


def _without(key: str) -> Func:
    if connection.vendor == "sqlite":
        return Func(
            "measures", Value(f'$."{key}"'), function="json_remove", output_field=JSONField()
        )
    how: dict[str, Any] = {"template": "%(expressions)s::text", "arg_joiner": " - "}
    return Func("measures", Value(key), output_field=JSONField(), **how)
