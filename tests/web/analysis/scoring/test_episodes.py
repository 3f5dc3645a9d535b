from colonoq_web.analysis import edits
from colonoq_web.analysis.models import Score
from colonoq_web.analysis.mucosa.polyp_suggestions import dismiss, restore_dismissed
from colonoq_web.analysis.scoring.marks import add_mark
from tests.web import factories

GAP = "." * 20


def two_sightings(**fields):
    scripts = GAP + "A" * 8 + GAP, GAP + "B" * 8 + GAP
    return factories.spotted_procedure(*scripts, withdrawal_start_s=0, **fields)


def onsets(procedure):
    score = Score.objects.get(pk=procedure.pk)
    return score.episodes and [each["start_s"] for each in score.episodes], score.spotted_onsets


def test_episodes_follow_the_count_and_are_polyp_time_but_no_marks(admin):
    procedure = two_sightings()
    assert onsets(procedure) == (None, None)
    edits.update_procedure(user=admin, procedure=procedure, fields={"polyps": 2})
    assert onsets(procedure) == ([20, 68], [20, 68])
    score = Score.objects.get()
    assert (score.polyp_time_s, score.inspection_q_offline, score.marks) == (20, None, [])


def test_a_reviewer_changes_the_episodes_but_not_what_the_machine_finds_alone(admin):
    procedure = two_sightings(polyps=2)
    add_mark(user=admin, procedure=procedure, kind="polyp", start_s=18, end_s=24)
    assert onsets(procedure) == ([68], [20, 68])
    edits.update_procedure(user=admin, procedure=procedure, fields={"marks_confirmed": True})
    assert onsets(procedure) == ([], [20, 68])


def test_a_dismissal_in_a_later_part_reconciles_the_count_until_it_is_taken_back(admin):
    procedure = two_sightings(polyps=1)
    dismiss(user=admin, procedure=procedure, t_s=70)
    assert onsets(procedure) == ([20], None)
    restore_dismissed(user=admin, procedure=procedure)
    assert onsets(procedure) == (None, None)
