"""Signing off a period, what that stores, and following up its flags."""
