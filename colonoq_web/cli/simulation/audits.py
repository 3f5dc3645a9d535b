"""The demo's signed-off audits, and the follow-ups of their flags."""

from datetime import date, timedelta

from colonoq_web.accounts.models import User
from colonoq_web.audit.models import Outcome
from colonoq_web.audit.periods import months_ending, presets
from colonoq_web.audit.selection import Selection
from colonoq_web.audit.signoffs.follow_ups import record_follow_up
from colonoq_web.audit.signoffs.signing import sign_off

_DAY = timedelta(days=1)


def sign_off_and_follow_up(manager: User, today: date) -> None:
    """A year, and the six months after it. The last quarter is left to the visitor."""
    later = months_ending(presets(today)["Last quarter"].first_day - _DAY, 6)
    year = months_ending(later.first_day - _DAY, 12)
    first = sign_off(Selection(manager, *year), title=f"Simulated audit, {year}")
    for flag in first.flags.all()[:3]:
        note = "Simulated: review three recordings together, and double six lists with a colleague."
        due_on = year.last_day + 90 * _DAY
        record_follow_up(user=manager, flag=flag, note=note, owner=manager, due_on=due_on)
        note = "Simulated: the recordings were reviewed, and the lists are done."
        record_follow_up(user=manager, flag=flag, note=note, outcome=Outcome.CARRIED_OUT)
    second = sign_off(Selection(manager, *later), title=f"Simulated audit, {later}")
    for flag, days in zip(second.flags.all(), (-12, 30), strict=False):
        note = "Simulated: time each withdrawal for a month, and meet again."
        record_follow_up(
            user=manager, flag=flag, note=note, owner=manager, due_on=today + days * _DAY
        )
