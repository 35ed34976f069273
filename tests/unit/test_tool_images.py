"""Which of a tool's images are kept for the trajectory."""

from contextlib import closing

from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.types import transcript


def image(data, kind="image/png"):
    return {"type": "image", "data": data, "mimeType": kind}


def test_usable_images_are_kept_once_while_there_is_room(monkeypatch):
    monkeypatch.setattr(transcript, "MAX_IMAGE_BYTES", 3)
    store = transcript.ToolImages()
    unusable = [image("a"), image("aGk=", "image/../x"), {"type": "text", "text": "aGk="}]
    first, again = store.add([*unusable, image("aGk="), image("aG8="), image("aGk=")])
    assert first == again
    assert store.files == {first.path: b"hi"}


def test_a_secret_in_an_image_is_not_stored(tmp_path):
    with closing(RunFolder(tmp_path, Redactor({"TOKEN": "open-sesame-123"}))) as folder:
        folder.write_bytes("a.png", b"\x89PNG open-sesame-123 \xff")
    assert (tmp_path / "a.png").read_bytes() == b"\x89PNG [secret TOKEN] \xff"
