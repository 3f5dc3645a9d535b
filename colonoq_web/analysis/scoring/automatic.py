"""What ColonoQ says of a recording with no person's help, so that a reviewer can check it."""

from dataclasses import dataclass

from colonoq_web.analysis.scoring.estimates import estimated_withdrawal
from colonoq_web.analysis.scoring.review import Review
from inference.evaluation.agreement import pair_onsets


@dataclass(frozen=True)
class AutomaticWithdrawal:
    start_s: float
    end_s: float
    is_learned: bool


def automatic_withdrawal(review: Review) -> AutomaticWithdrawal | None:
    """By learned timing, trusted or not, or else from the first cecum suggestion to the exit."""
    if learned := estimated_withdrawal(review.features, trusted_only=False):
        return AutomaticWithdrawal(*learned, is_learned=True)
    suggestions, exit_s = review.suggestions(), review.timeline.exit_s
    if suggestions and suggestions[0].t_s < exit_s:
        return AutomaticWithdrawal(suggestions[0].t_s, exit_s, is_learned=False)
    return None


def paired_onsets(automatic: list[float], marked: list[float]) -> list[tuple[float, float]]:
    """The automatic and the marked first sight of each polyp that both have."""
    if not (automatic and marked):
        return []
    pairs = pair_onsets([(t_s, t_s) for t_s in marked], automatic)
    return [(automatic[found], marked[mark]) for mark, found in pairs]
