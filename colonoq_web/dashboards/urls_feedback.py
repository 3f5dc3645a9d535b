"""More routes of urls.py."""

from django.urls import URLPattern, path

from colonoq_web.dashboards.admin_pages import mail, users
from colonoq_web.dashboards.waiting_pages import disputes

urlpatterns: list[URLPattern] = [
    path("procedures/<int:procedure_id>/dispute/", disputes.new_dispute, name="new-dispute"),
    path("disputes/", disputes.listing, name="disputes"),
    path("disputes/<int:dispute_id>/", disputes.dispute, name="dispute"),
    path("disputes/<int:dispute_id>/withdraw/", disputes.withdraw, name="withdraw-dispute"),
    path("my-email/", mail.preferences, name="mail-preferences"),
    path("admin/mail/", mail.mail, name="mail"),
    path("admin/mail/send-again/", mail.send_again, name="resend-messages"),
    path("admin/mail/<int:message_id>/send-again/", mail.send_again, name="resend-message"),
    path("admin/mail/<int:message_id>/dismiss/", mail.dismiss, name="dismiss-message"),
    path("admin/users/<int:user_id>/mail-link/", users.mail_link, name="mail-link"),
]
