from colonoq_web.analysis.fitting.material import marked_procedures
from colonoq_web.analysis.models import Score
from colonoq_web.analysis.videos import parts
from inference.features import save_features
from tests.made_features import organs_of
from tests.web import factories


def recorded(script, **fields):
    procedure = factories.procedure(**fields)
    video = factories.analysed_video(procedure.site, "G" * len(script))
    save_features(organs_of(script), video.extraction.features)
    parts.attach(video, procedure)
    return procedure


def test_a_gastroscopy_afterwards_does_not_move_the_reported_withdrawal():
    score = Score.objects.get(procedure=recorded("C" * 90 + "OOOO" + "U" * 40, withdrawal_min=1))
    assert (score.withdrawal_start_s, score.withdrawal_end_s, score.comparable) == (30, 90, True)


def test_a_reviewer_can_overrule_a_false_alarm_and_take_that_back(pages):
    procedure = recorded("U" * 40, withdrawal_start_s=0, polyps=0)

    def state():
        page = pages.get(procedure.get_absolute_url()).text
        shown = ("does not look like a colonoscopy", "Count it all as colon", "Take that back")
        return Score.objects.get(procedure=procedure).comparable, *(each in page for each in shown)

    assert state() == (False, True, True, False)
    pages.post(f"/procedures/{procedure.pk}/organ/", {"all_colon": "yes"})
    assert state() == (True, False, False, True)
    assert marked_procedures()[0].load()[0].all_colon
    pages.post(f"/procedures/{procedure.pk}/organ/", {"all_colon": "no"})
    assert state() == (False, True, True, False)
