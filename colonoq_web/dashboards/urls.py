"""The address of every page, grouped as the menu is."""

from django.urls import path

from colonoq_web.dashboards import concept_pages, health, sign_in, trainee_pages
from colonoq_web.dashboards.admin_pages import (
    access_log,
    directory,
    jobs,
    local_measures,
    mail,
    users,
)
from colonoq_web.dashboards.audit_pages import (
    funnels,
    overview,
    report_card,
    scorecard,
    site,
    trends,
)
from colonoq_web.dashboards.check_pages import blind_review, data_quality, reports, results, samples
from colonoq_web.dashboards.import_pages import merge, preview, sources, upload
from colonoq_web.dashboards.model_pages import detail as model_detail
from colonoq_web.dashboards.model_pages import listing as model_listing
from colonoq_web.dashboards.physician_pages import all_cards, card
from colonoq_web.dashboards.physician_pages import results as physician
from colonoq_web.dashboards.procedure_pages import (
    editing,
    findings,
    history,
    listing,
    media,
    review,
    room_day,
    videos,
    withdrawals,
)
from colonoq_web.dashboards.signoff_pages import committee_report, follow_ups, signed_audit
from colonoq_web.dashboards.signoff_pages import listing as audit_listing
from colonoq_web.dashboards.waiting_pages import diagnoses, disputes, jars
from colonoq_web.dashboards.waiting_pages import overview as waiting

_AUDIT = "audits/<int:audit_id>/"
_PROCEDURE = "procedures/<int:procedure_id>/"
_FINDING = _PROCEDURE + "findings/<int:finding_id>/"
_VIDEO = "videos/<int:video_id>/"
_FRAME = _VIDEO + "frames/<int:frame_id>/"
_SOURCE = "sources/<int:source_id>/"
_MODEL = "models/named/<name>/"
_SET = "concepts/named/<set_name>/"
_CONCEPT = _SET + "<int:concept_id>/"
_MEASURE = "admin/measures/<int:measure_id>/"

urlpatterns = [
    # Signing in
    path("setup/<token>/", sign_in.setup, name="setup"),
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/oidc/", sign_in.start_single_sign_on, name="single-sign-on"),
    path("sign-in/oidc/return/", sign_in.finish_single_sign_on, name="single-sign-on-return"),
    path("sign-out/", sign_in.SignOut.as_view(), name="sign-out"),
    path("session/", sign_in.session, name="session"),
    path("password/", sign_in.ChangePassword.as_view(), name="change-password"),
    path("password/<uidb64>/<token>/", sign_in.ChoosePassword.as_view(), name="choose-password"),
    path("my-email/", mail.preferences, name="mail-preferences"),
    # Results
    path("", overview.home, name="home"),
    path("indicators/", scorecard.scorecard, name="indicators"),
    path("funnels/", funnels.funnels, name="funnels"),
    path("trends/", trends.trends, name="trends"),
    path("trainees/", trainee_pages.trainees, name="trainees"),
    path("trainees/<slug:trainee_key>/", trainee_pages.trainee, name="trainee"),
    path("physicians/<int:physician_id>/", physician.physician, name="physician"),
    path("physicians/<int:physician_id>/report.pdf", card.download, name="physician-card"),
    path("report-cards.zip", all_cards.download, name="all-cards"),
    path("sites/<int:site_id>/", site.site, name="site"),
    path("sites/<int:site_id>/report.pdf", report_card.site, name="site-card"),
    # Sign-off
    path("audits/", audit_listing.audits, name="audits"),
    path(_AUDIT, signed_audit.audit, name="audit"),
    path(_AUDIT + "report.pdf", committee_report.committee_report, name="audit-pdf"),
    path(_AUDIT + "flags/<int:flag>/", follow_ups.follow_up, name="follow-up"),
    path("follow-ups/", follow_ups.follow_ups, name="follow-ups"),
    # Procedures
    path("procedures/", listing.procedures, name="procedures"),
    path("procedures/new/", editing.new_procedure, name="new-procedure"),
    path(_PROCEDURE, blind_review.warning_first(review.procedure), name="procedure"),
    path(_PROCEDURE + "edit/", editing.edit_procedure, name="edit-procedure"),
    path(_PROCEDURE + "delete/", editing.delete_procedure, name="delete-procedure"),
    path(_PROCEDURE + "findings/new/", findings.new_finding, name="new-finding"),
    path(_FINDING, findings.edit_finding, name="edit-finding"),
    path(_FINDING + "delete/", findings.delete_finding, name="delete-finding"),
    path(_PROCEDURE + "retry/", review.retry, name="retry"),
    path(_PROCEDURE + "confirm-marks/", review.confirm_marks, name="confirm-marks"),
    path(_PROCEDURE + "full-rate/", review.ask_full_rate, name="ask-full-rate"),
    path(_PROCEDURE + "segment/", review.segment, name="segment-procedure"),
    path(_VIDEO + "crop/", editing.crop, name="crop"),
    # The videos and pictures on a procedure's page
    path(_VIDEO + "review.mp4", media.review_copy, name="review-copy"),
    path(_VIDEO + "full-rate.mp4", media.full_rate_copy, name="full-rate-copy"),
    path(_VIDEO + "layout.jpg", media.layout_picture, name="layout-picture"),
    path(_VIDEO + "pictures/<int:second>.jpg", media.picture, name="picture"),
    path(_FRAME + "picture.jpg", media.frame_picture, name="frame-picture"),
    path(_FRAME + "overlay.jpg", media.frame_overlay, name="frame-overlay"),
    path(_FRAME + "segments/<int:segment>.jpg", media.frame_segment, name="frame-segment"),
    # Waiting
    path("waiting/", waiting.waiting, name="waiting"),
    path("waiting/jars/", jars.jars, name="waiting-jars"),
    path("waiting/jars/dismiss/", jars.dismiss, name="dismiss-jars"),
    path("waiting/jars/<int:report_id>/assign/", jars.assign, name="assign-jars"),
    path("waiting/jars/complete/<int:site_id>/", jars.declare_complete, name="declare-complete"),
    path("waiting/diagnoses/", diagnoses.diagnoses, name="waiting-diagnoses"),
    path("waiting/diagnoses/classify/", diagnoses.classify, name="classify-diagnosis"),
    path("waiting/corrections/", history.waiting, name="waiting-corrections"),
    path(_PROCEDURE + "corrections/", history.decide, name="decide-correction"),
    path(_PROCEDURE + "dispute/", disputes.new_dispute, name="new-dispute"),
    path("disputes/", disputes.listing, name="disputes"),
    path("disputes/<int:dispute_id>/", disputes.dispute, name="dispute"),
    path("disputes/<int:dispute_id>/withdraw/", disputes.withdraw, name="withdraw-dispute"),
    # Videos
    path("videos/", videos.waiting_videos, name="videos"),
    path("videos/refusals/dismiss/", videos.dismiss_refusals, name="dismiss-refusals"),
    path("videos/rooms/", room_day.room_day, name="room-day"),
    path(_VIDEO + "room/", videos.set_room, name="set-video-room"),
    path(_VIDEO + "confirm/", videos.confirm, name="confirm-video"),
    path(_VIDEO + "assign/", videos.assign, name="assign-video"),
    path(_VIDEO + "unassign/", videos.unassign, name="unassign-video"),
    path(_VIDEO + "site/", videos.move_to_site, name="move-video-to-site"),
    path(_VIDEO + "move-up/", videos.move_up, name="move-video-up"),
    path(_VIDEO + "delete/", videos.delete, name="delete-video"),
    # Withdrawals
    path("withdrawals/", withdrawals.queue, name="withdrawals"),
    path("withdrawals/learn/", withdrawals.learn, name="learn-timing"),
    path(_PROCEDURE + "next-unconfirmed/", withdrawals.next_unconfirmed, name="next-unconfirmed"),
    path(_PROCEDURE + "length/", withdrawals.decide_length, name="decide-length"),
    path(_PROCEDURE + "organ/", withdrawals.decide_organ, name="decide-organ"),
    path("marks/import/", upload.import_marks, name="import-marks"),
    # Checks
    path("data-quality/", data_quality.data_quality, name="data-quality"),
    path("checks/", results.results, name="checks"),
    path("checks/reports/", reports.reports, name="report-check"),
    path("checks/samples/", samples.samples, name="samples"),
    path("checks/review/", blind_review.blind_review, name="blind-review"),
    path("checks/review/next/", blind_review.take_next, name="next-blind-review"),
    path(_PROCEDURE + "check/", blind_review.procedure_check, name="procedure-check"),
    # Import
    path("import/", upload.upload, name="import"),
    path("import/<uuid:token>/", preview.preview, name="import-preview"),
    path("import/rules/", sources.rules, name="rules"),
    path("sources/", sources.listing, name="sources"),
    path("sources/new/", sources.edit, name="new-source"),
    path(_SOURCE, sources.source, name="source"),
    path(_SOURCE + "edit/", sources.edit, name="edit-source"),
    path(_SOURCE + "delete/", sources.delete, name="delete-source"),
    path(_SOURCE + "forget/", sources.forget, name="forget-choice"),
    path("deliveries/<int:delivery_id>/", sources.delivery, name="delivery"),
    path("physicians/<int:physician_id>/merge/", merge.merge, name="merge-physician"),
    # Models
    path("models/", model_listing.models, name="models"),
    path("models/fit/", model_listing.fit, name="fit-model"),
    path("models/import/", model_listing.import_model, name="import-model"),
    path("models/encoders/<int:encoder_id>/", model_listing.encoder, name="encoder"),
    path("models/encoders/<int:encoder_id>/adopt/", model_listing.adopt, name="adopt-encoder"),
    path("models/encoders/<int:encoder_id>/stop/", model_listing.stop, name="stop-encoder"),
    path(_MODEL, model_detail.model, name="model"),
    path(_MODEL + "compare/", model_detail.compare, name="compare-models"),
    path(_MODEL + "activate/", model_listing.activate, name="activate-model"),
    path(_MODEL + "export/", model_listing.export, name="export-model"),
    path(_MODEL + "clusters/<int:cluster>/", model_detail.name_cluster, name="name-cluster"),
    # Concepts
    path("concepts/", concept_pages.concept_sets, name="concepts"),
    path("concepts/discover/", concept_pages.discover, name="discover-concepts"),
    path(_SET, concept_pages.concept_set, name="concept-set"),
    path(_SET + "activate/", concept_pages.activate, name="activate-concepts"),
    path(_CONCEPT, concept_pages.edit, name="edit-concept"),
    path(_CONCEPT + "procedures/", concept_pages.procedures_behind, name="concept-procedures"),
    # Admin
    path("admin/users/", users.users, name="users"),
    path("admin/users/new/", users.edit_user, name="new-user"),
    path("admin/users/<int:user_id>/", users.edit_user, name="edit-user"),
    path("admin/users/<int:user_id>/password-link/", users.password_link, name="password-link"),
    path("admin/users/<int:user_id>/mail-link/", users.mail_link, name="mail-link"),
    path("admin/users/<int:user_id>/unlock/", users.unlock, name="unlock-user"),
    path("admin/waiting/<int:identity_id>/dismiss/", users.dismiss, name="dismiss-identity"),
    path("admin/tokens/", users.tokens, name="tokens"),
    path("admin/tokens/<digest>/revoke/", users.revoke, name="revoke-token"),
    path("admin/sites/", directory.sites, name="sites"),
    path("admin/sites/new/", directory.edit_site, name="new-site"),
    path("admin/sites/<int:site_id>/", directory.edit_site, name="edit-site"),
    path("admin/sites/<int:site_id>/delete/", directory.delete_site, name="delete-site"),
    path("admin/physicians/", directory.physicians, name="physicians"),
    path("admin/physicians/new/", directory.edit_physician, name="new-physician"),
    path("admin/physicians/<int:physician_id>/", directory.edit_physician, name="edit-physician"),
    path(
        "admin/physicians/<int:physician_id>/delete/",
        directory.delete_physician,
        name="delete-physician",
    ),
    path("admin/profiles/", directory.profiles, name="profiles"),
    path("admin/profiles/new/", directory.edit_profile, name="new-profile"),
    path("admin/profiles/<int:profile_id>/", directory.edit_profile, name="edit-profile"),
    path(
        "admin/profiles/<int:profile_id>/default/", directory.make_default, name="default-profile"
    ),
    path("admin/measures/", local_measures.measures, name="measures"),
    path("admin/measures/new/", local_measures.edit_measure, name="new-measure"),
    path(_MEASURE, local_measures.edit_measure, name="edit-measure"),
    path(_MEASURE + "delete/", local_measures.remove_measure, name="delete-measure"),
    path("admin/mail/", mail.mail, name="mail"),
    path("admin/mail/send-again/", mail.send_again, name="resend-messages"),
    path("admin/mail/<int:message_id>/send-again/", mail.send_again, name="resend-message"),
    path("admin/mail/<int:message_id>/dismiss/", mail.dismiss, name="dismiss-message"),
    path("admin/jobs/", jobs.jobs, name="jobs"),
    path("admin/jobs/retry/", jobs.retry_all, name="retry-jobs"),
    path("admin/jobs/<int:job_id>/retry/", jobs.retry, name="retry-job"),
    path("admin/jobs/<int:job_id>/cancel/", jobs.cancel, name="cancel-job"),
    path("admin/access-log/", access_log.access_log, name="access-log"),
    # For monitoring
    path("healthz", health.health, name="health"),
    path("metrics", health.metrics, name="metrics"),
]
