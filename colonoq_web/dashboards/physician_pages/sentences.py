"""What a physician's page and card say in the same words, beside the suggestion."""

from colonoq_web.audit.advice.suggestion import Suggestion, Topic
from colonoq_web.audit.attention import State, counted
from colonoq_web.audit.cards import Card
from colonoq_web.audit.periods import Change
from colonoq_web.audit.rolling import History
from colonoq_web.audit.statistics.disclosure import FEWEST_PEERS, FEWEST_PROCEDURES

_HEADINGS = {Topic.NOTHING: "Nothing to change", Topic.TOO_LITTLE: "Too little to go on"}


def suggestion_heading(suggestion: Suggestion) -> str:
    return _HEADINGS.get(suggestion.topic, "One thing to change")


def advised_over_sentence(card: Card) -> str:
    if not card.advised_over:
        return ""
    return f"This rests on {card.advised_over}, since the selected period has too little to go on."


def moments_heading(suggestion: Suggestion) -> str:
    if suggestion.asks_for_a_change:
        return "See it in your own procedures"
    return "Your poorest and best views"


def progress_sentence(suggestion: Suggestion, history: History) -> str:
    """So that an old fault is not held against somebody who has mended it."""
    change = history.change(suggestion.indicator) if suggestion.indicator else None
    if not (change and change.text and history.latest):
        return ""
    unit = " minutes" * (change.now.unit == "minutes")
    return (
        f"{change.now.label} was {change.now.text}{unit} in {history.latest}, and "
        f"{change.before.text} in {history.latest.before}: {change_in_brief(change)}."
    )


def change_in_brief(change: Change) -> str:
    if change.difference is None:
        return change.obstacle.lower()
    if not change.is_beyond_chance:
        return "no clear change"
    if change.now.target is None:
        return "clearly higher" if change.difference > 0 else "clearly lower"
    better = (change.difference > 0) == change.now.higher_is_better
    return "clearly better" if better else "clearly worse"


def state_sentence(card: Card) -> str:
    name, procedures = card.row.name, counted(card.row.procedures, "procedure")
    [found] = card.assessments
    if found.state == State.NEEDS_ATTENTION:
        return f"{name}'s results need attention, over {procedures}."
    if found.state == State.NOT_JUDGED:
        return f"{name} is not judged, over {procedures}."
    if found.unjudged:
        return f"What could be judged of {name}'s results gives no concern, over {procedures}."
    return f"Nothing in {name}'s results needs attention, over {procedures}."


def standing_sentences(card: Card) -> list[str]:
    return [
        f"Adjusted for case mix, {funnel.label} is {point.ratio:.2f} times what is expected "
        f"(99.8% limits {point.limits_998[0]:.2f} to {point.limits_998[1]:.2f}, n = {point.n:,}). "
        f"{point.position}."
        for funnel in card.funnels
        for point in funnel.points
    ]


def peers_sentence(card: Card) -> str:
    """What the peers' figures cover, in all that a physician reads."""
    limits = f"{FEWEST_PEERS} colleagues have {FEWEST_PROCEDURES} procedures each that count"
    if (group := card.peer_group) is None:
        return f"Peers are shown once {limits}, in months of one year that ended two weeks ago."
    return (
        f"Peers are the colleagues at {' and '.join(group.sites)} from {group.first_day} to "
        f"{group.last_day}, counted as in {group.profile}. What is expected comes from them too. "
        "So that no colleague's results can be worked out, their figures do not follow the exact "
        f"filters, are blended and rounded, and appear only where {limits}. A quality manager "
        "compares exactly, and so may see a flag against colleagues that is not shown here."
    )
