import itertools

import pytest


@pytest.fixture
def stop_at(monkeypatch):
    """Make the n-th call of a method raise, as Ctrl-C or a fault would at that moment."""

    def stop_at(owner, name, call, error=KeyboardInterrupt):
        original, calls = getattr(owner, name), itertools.count(1)

        def stopping(*args, **kwargs):
            if next(calls) == call:
                raise error
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, stopping)

    return stop_at
