"""The Sign-off menu: signed-off audits, the committee's PDF and follow-ups."""
