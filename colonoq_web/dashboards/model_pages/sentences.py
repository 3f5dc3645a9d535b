"""What a model, its fit's report and an own encoder come to, in words.

The pages show these sentences, and `colonoq fit` prints the same ones.
"""

from typing import Any

from django.template.defaultfilters import pluralize

from colonoq_web.analysis.fitting.catalog import CLOSE_S, SIMULATED_NOTE, Entry
from colonoq_web.analysis.fitting.material import IRRECONCILABLE
from colonoq_web.analysis.fitting.own_encoders import Coverage

Report = dict[str, Any]

BEYOND_TIME_QUESTION = (
    "Does Q predict detection beyond withdrawal time, once treatment time is out?"
)


def interval(figure: dict[str, float] | None, form: str = ".2f") -> str:
    if figure is None:
        return "too few to measure"
    return f"{figure['value']:{form}} ({figure['low']:{form}} to {figure['high']:{form}})"


def origin(entry: Entry) -> str:
    return f"{_fitting(entry)} {SIMULATED_NOTE}" if entry.simulated else _fitting(entry)


def _fitting(entry: Entry) -> str:
    if entry.model is None:
        return "Its files cannot be read. Restore them from a backup."
    if entry.model.kind == "starter":
        return "Rates how clear the view is. Not fitted to polyp detection."
    polyps, procedures = entry.fitted_on("polyps"), entry.fitted_on("procedures")
    counts = f" to {polyps:,} polyps in {procedures:,} procedures" if polyps and procedures else ""
    where = (
        f"Fitted here{counts}." if entry.report else f"Fitted elsewhere{counts}; not checked here."
    )
    if entry.own_encoder:
        where += f" It reads the own encoder {entry.own_encoder}."
    return where + (" Provisional: that is few polyps." if entry.provisional else "")


def beats_chance(auc: dict[str, float] | None) -> bool:
    return auc is not None and auc["low"] > 0.5


def caveat(entry: Entry) -> str:
    """For wherever the model's scores are shown."""
    if entry.simulated:
        return SIMULATED_NOTE
    if entry.report is None:
        return "It was fitted elsewhere and has not been checked here."
    if not beats_chance(entry.report["skill"]["auc"]):
        return "It did no better than chance on held-out procedures: judge nobody by it."
    return "It is provisional, having been fitted to few polyps." if entry.provisional else ""


def skill(report: Report) -> str:
    measured = report["skill"]
    figure = f"held-out AUC {interval(measured['auc'])}, where 0.5 is chance and 1 is perfect"
    if not beats_chance(measured["auc"]):
        return (
            f"Q does no better than chance at telling when a polyp is about to be found: {figure}. "
            "Do not judge anyone by this model."
        )
    text = f"Q tells the moments before a polyp from other moments better than chance: {figure}."
    if measured["auc_in_withdrawal"] is None:
        text += (
            " Too few withdrawals are marked to rule out that it only recognises the withdrawal."
        )
    elif not beats_chance(measured["auc_in_withdrawal"]):
        text += " That is not shown within the withdrawal, so it may only recognise the phase."
    if not beats_chance(measured["auc_in_same_procedures"]):
        text += (
            " That is not shown within the same procedures, so it may only recognise the "
            "patient or the equipment."
        )
    return text


def onsets(entry: Entry) -> str:
    """Reports of version 1 say nothing of automatic onsets, as they had none."""
    report = entry.report or {}
    polyps, automatic = entry.fitted_on("polyps") or 0, report.get("automatic_onsets", 0)
    text = (
        f"{automatic:,} of the {polyps:,} onsets {pluralize(automatic, 'was,were')} found "
        f"automatically, from the polyp count. Reviewers marked {polyps - automatic:,}."
        if automatic
        else f"Reviewers marked all {polyps:,} onsets; none is automatic."
    )
    left_out = report.get("irreconcilable")
    return f"{text} {IRRECONCILABLE}: {left_out:,}." if left_out else text


def agreement(report: Report) -> str:
    if (found := report.get("agreement")) is None:
        return ""
    text = (
        "No polyp has both a reviewer's mark and an automatic onset, so their agreement is not "
        "known. Mark some polyps to measure it."
    )
    if found["marked"]:
        text = (
            f"Where both exist, the automatic onset is within {CLOSE_S:g} s of the reviewer's for "
            f"{interval(found['close'], '.0%')} of {found['marked']:,} marked "
            f"polyp{pluralize(found['marked'])}, and is of the same polyp for "
            f"{interval(found['same_polyp'], '.0%')}."
        )
    if found["lag_s"]:
        text += f" Its median delay is {interval(found['lag_s'], '+.1f')} s."
    if found["unanswered"]:
        text += f" Marked procedures with no automatic answer: {found['unanswered']:,}."
    return text


def beyond_time(report: Report) -> str:
    test = report["beyond_time"]
    answer = {"yes": "Yes.", "no": "No.", "too_few": "Too few procedures to tell."}[test["answer"]]
    if test["ratio"]:
        return (
            f"{answer} Among {test['procedures']:,} procedures, at equal inspection time, a mean Q "
            f"higher by {test['q_step']:.2g} (one standard deviation) goes with "
            f"{interval(test['ratio'])} times as many polyps."
        )
    if test["answer"] == "no":
        return f"{answer} These procedures do not differ in mean Q, or do not differ in polyps."
    return (
        f"{answer} It takes at least 50 with a known withdrawal and every polyp placed, 15 of them "
        f"with polyps, and usually hundreds. There are {test['procedures']:,}."
    )


def detection(report: Report) -> str:
    lowest, highest = report["detection"][0], report["detection"][-1]
    shown = highest["chance"]["low"] > lowest["chance"]["high"]
    return (
        f"The estimated chance of finding a polyp that is there is {lowest['chance']['value']:.0%} "
        f"at Q {lowest['q']:.2f} and {highest['chance']['value']:.0%} at Q {highest['q']:.2f}."
        + ("" if shown else " The intervals at the two ends do not show that it rises with Q.")
    )


def bic(report: Report) -> str:
    values = report["study"]["bic"]
    best = values.index(min(values)) + 1
    found = (
        f"BIC is still falling at {best} clusters, the most that were tried"
        if best == len(values)
        else f"BIC is lowest, which is best, at {best} cluster{'s' if best > 1 else ''}"
    )
    return f"{found}. The model has {len(report['shares'])}."


def entropy(report: Report) -> str:
    best = max(report["study"]["groupings"], key=lambda grouping: grouping["entropy"])
    return (
        f"The highest entropy is that of {best['method']} ({best['entropy']:.2f}). "
        "It rises with the number of groups, and with how evenly they share the frames."
    )


def switched(result: dict[str, Any]) -> str:
    text = f"{result['model']} was activated. Procedures rescored: {result['rescored']:,}."
    if result["left_out"]:
        text += (
            " Left out of the figures for Q, as they have no features that it can read: "
            f"{result['left_out']:,}. They keep their earlier scores."
        )
    return text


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
