"""What the bus asks of macOS, shown to a fake `fcntl`. No drive of a Mac is involved."""

import errno
import os
from types import SimpleNamespace

import pytest

from bulma_bus import DiskError
from bulma_bus.core import disk
from support import taken


@pytest.fixture
def mac(ada, bob, monkeypatch):
    ada.send("bob", "First.")  # which makes the folders
    fake, replace = SimpleNamespace(calls=[], errors={}), os.replace

    def fcntl(descriptor, request):
        os.fstat(descriptor)
        fake.calls.append(name := {85: "barrier", 51: "full"}[request])
        if number := fake.errors.get(name):
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(disk, "IS_MACOS", True)
    monkeypatch.setattr("fcntl.fcntl", fcntl)
    monkeypatch.setattr(os, "fsync", lambda _: fake.calls.append("fsync"))
    monkeypatch.setattr(os, "replace", lambda *paths: fake.calls.append("rename") or replace(*paths))
    return fake


@pytest.mark.parametrize(
    ("settings", "errors", "calls"),
    [
        ("", {}, "barrier rename barrier"),
        ("full_sync: true", {}, "barrier rename barrier full"),
        ("", {"barrier": errno.EINVAL}, "barrier full rename barrier full"),
        (
            "full_sync: true",
            {"barrier": errno.ENOTSUP, "full": errno.ENOTTY},
            "barrier full fsync rename barrier full fsync full",
        ),
    ],
)
def test_a_send_is_ordered_by_the_first_request_that_the_file_system_has(mac, ada, bob, settings, errors, calls):
    (ada.home / "config.yaml").write_text(settings)
    mac.errors = errors
    ada.send("bob", "Second.")
    assert mac.calls == calls.split()
    assert taken(bob) == ["First.", "Second."]


def test_a_commit_of_several_files_has_a_barrier_wherever_linux_syncs(mac, ada, monkeypatch):
    ada.task.add("Makes the folders")
    mac.calls.clear()
    ada.task.add("On macOS")
    on_macos, mac.calls = mac.calls, []
    monkeypatch.setattr(disk, "IS_MACOS", False)
    ada.task.add("On Linux")
    assert mac.calls.count("fsync") > 2
    assert on_macos == [call.replace("fsync", "barrier") for call in mac.calls]


@pytest.mark.parametrize(
    ("failing", "outcome", "mail"),
    [("barrier", "Nothing was changed", ["First."]), ("full", "may not survive a power cut", ["First.", "Second."])],
)
def test_a_failing_drive_is_not_taken_for_a_missing_request(mac, ada, bob, failing, outcome, mail):
    (ada.home / "config.yaml").write_text("full_sync: true")
    mac.errors = {failing: errno.EIO}
    with pytest.raises(DiskError, match=outcome):
        ada.send("bob", "Second.")
    mac.errors = {}
    assert taken(bob) == mail
