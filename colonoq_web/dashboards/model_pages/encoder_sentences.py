"""What adopting an own encoder comes to, in words. `colonoq fit` prints the same ones."""

from django.template.defaultfilters import pluralize

from colonoq_web.analysis.adoption.coverage import Coverage


def gone(coverage: Coverage) -> str:
    if not (count := len(coverage.gone)):
        return "No procedure is left out because its video is gone."
    they = pluralize(count, "It keeps its score,They keep their scores")
    return (
        f"The video of {count:,} procedure{pluralize(count)} is gone, so this encoder can never "
        f"score {pluralize(count, 'it,them')}. {they} by the earlier model, but "
        f"{pluralize(count, 'is,are')} left out of the figures from video (Q and the recorded "
        "withdrawal time) while a model on this encoder is active. Activating a model on the "
        "default encoder restores that."
    )


def embedded(coverage: Coverage) -> str:
    text = f"It has embedded {coverage.embedded:,} of {coverage.videos:,} videos."
    return text + (f" Failed: {len(coverage.failed):,}." if coverage.failed else "")


def before_activation(coverage: Coverage) -> str:
    told = [gone(coverage)] if coverage.gone else []
    if coverage.failed:
        told.append(f"Left out until they can be embedded: {len(coverage.failed):,} videos.")
    if coverage.waiting:
        told.append(f"To be embedded first: {len(coverage.waiting):,} videos.")
    return " ".join(told)
