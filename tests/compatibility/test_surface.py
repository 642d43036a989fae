from tests.compatibility import surface


def test_every_public_name_signature_flag_and_key_is_still_there():
    assert sorted(surface.pinned() - surface.present()) == []


def test_whatever_is_new_has_been_pinned():
    new = sorted(surface.present() - surface.pinned())
    assert new == [], "If these are meant to be public: python -m tests.compatibility.surface"
