"""A procedure's reported values by name, with each local measure as one of them."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from colonoq_web.accounts.names import Named
from colonoq_web.procedures.models import Procedure
from colonoq_web.procedures.models.procedure import SEGMENTS, TIMES

REPORTED = (
    *("reference", "site", "physician", "performed_on", "room", *TIMES, "trainee"),
    *("polyps", "adenomas", "serrated_lesions", "age", "sex", "indication", "cecum_reached"),
    *("bbps", *SEGMENTS, "withdrawal_min", "withdrawal_start_s"),
)
_DECIMALS = 6  # A workbook drops a float's last digit.

Values = dict[str, Any]  # None is unknown, and a site or physician is a name


def is_measure(name: str) -> bool:
    return name.startswith("local_")


def flat(fields: Mapping[str, Any]) -> Values:
    """The reported ones among a procedure's fields."""
    values = {name: _simple(fields[name]) for name in REPORTED if name in fields}
    return values | dict(fields.get("measures") or {})


def values_of(procedure: Procedure) -> Values:
    return flat({name: getattr(procedure, name) for name in (*REPORTED, "measures")})


def as_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """With the local measures' answers together under "measures"."""
    answers = {name: value for name, value in values.items() if is_measure(name)}
    fields = {name: value for name, value in values.items() if name not in answers}
    return fields | ({"measures": answers} if answers else {})


def with_answers(stored: Mapping[str, bool], given: Mapping[str, bool | None]) -> dict[str, bool]:
    """A measure that is not given keeps its answer, and None erases one."""
    return {key: answer for key, answer in {**stored, **given}.items() if answer is not None}


def _simple(value: Any) -> Any:
    return value.name if isinstance(value, Named) else None if value == "" else value


def plain(value: Any) -> Any:
    """As JSON holds it. Two values that mean the same are then equal."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds")
    if isinstance(value, date):
        return value.isoformat()
    return round(value, _DECIMALS) if isinstance(value, float) else _simple(value)


def typed(name: str, value: Any) -> Any:
    """The reverse of `plain`."""
    if value and name in TIMES:
        return datetime.fromisoformat(value)
    return date.fromisoformat(value) if value and name == "performed_on" else value
