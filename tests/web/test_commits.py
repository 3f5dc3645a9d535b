"""The tests' stand-in for a commit runs callbacks when a real one would."""

from contextlib import suppress

from django.db import transaction


def test_a_callback_waits_for_the_outermost_block_and_goes_with_a_rollback():
    ran = []
    with transaction.atomic():
        with transaction.atomic():
            transaction.on_commit(lambda: ran.append("kept"))
        with suppress(ZeroDivisionError), transaction.atomic():
            transaction.on_commit(lambda: ran.append("rolled back"))
            raise ZeroDivisionError
        assert ran == []
    assert ran == ["kept"]
    transaction.on_commit(lambda: ran.append("outside any"))
    assert ran == ["kept", "outside any"]
