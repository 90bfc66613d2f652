import hashlib

import pytest

from napari_moozy import MoozyError
from napari_moozy.samples import download


@pytest.fixture(autouse=True)
def loopback_only(server, monkeypatch):
    monkeypatch.setattr(download, "SKIN_URL", f"{server.url}/slide.svs")


def test_it_downloads_once(server, monkeypatch):
    server.files["/slide.svs"] = b"slide"
    monkeypatch.setattr(download, "SKIN_SHA256", hashlib.sha256(b"slide").hexdigest())
    assert download.skin_slide().read_bytes() == download.skin_slide().read_bytes() == b"slide"
    assert server.requests == ["/slide.svs"]


def test_the_checksum_is_that_of_the_real_slide(server, public_data):
    server.files["/slide.svs"] = (public_data / "slides" / download.SKIN_FILE).read_bytes()
    assert download.skin_slide().read_bytes() == server.files["/slide.svs"]


@pytest.mark.parametrize(
    ("body", "message"), [(None, "could not be"), (b"login", "not the expected")]
)
def test_a_failed_download_leaves_nothing(server, cache, body, message):
    server.files.update({"/slide.svs": body} if body else {})
    with pytest.raises(MoozyError, match=message):
        download.skin_slide()
    assert not [path for path in cache.rglob("*") if path.is_file()]
