"""An exported Space, run as Hugging Face runs it, with a stand-in for the Hub on loopback."""

import base64
import hashlib
import json
import os
import time
from types import SimpleNamespace

import httpx2
import itsdangerous
import pytest
import yaml
from support.boards import running, submission
from support.servers import Handler, serving

from edbench_datasets.errors import InputError
from edbench_datasets.scoring.client import send
from edbench_leaderboard.access import User
from edbench_leaderboard.space import run, write_space
from edbench_leaderboard.store import Store


class Hub(Handler):
    def do_GET(self):
        name = {"Bearer hf_one": "one", "Bearer hf_server": "boss"}.get(self.headers["Authorization"])
        self.reply(200 if name else 401, {"type": "user", "name": name})


@pytest.fixture
def hub():
    with serving(Hub, SimpleNamespace()) as started:
        yield started.url


def session(name, seconds=3600):
    """The cookie that Gradio sets when OAuth has succeeded."""
    info = {"oauth_info": {"userinfo": {"preferred_username": name}, "expires_at": time.time() + seconds}}
    signer = itsdangerous.TimestampSigner(hashlib.sha256(b"secret-v4").hexdigest())
    return {"Cookie": f"session={signer.sign(base64.b64encode(json.dumps(info).encode())).decode()}"}


def test_a_space_signs_people_in_and_keeps_its_data(release, leaderboard, predict, hub, tmp_path):
    space, volume = tmp_path / "space", leaderboard.store.folder
    (earlier,) = leaderboard.submit(submission("ed5-oe", "earlier"), [predict("ed5-oe")], User("two"))
    write_space(space, release, operators=[], daily_limit=5)
    card = yaml.safe_load((space / "README.md").read_text().split("---")[1])
    assert (card["sdk"], card["hf_oauth"]) == ("gradio", True)
    assert "pyarrow==" in (space / "requirements.txt").read_text()
    settings = {
        "SYSTEM": "spaces",
        "SPACE_ID": "boss/board",
        "SPACE_AUTHOR_NAME": "boss",
        "HF_TOKEN": "hf_server",
        "OAUTH_CLIENT_ID": "id",
        "OAUTH_CLIENT_SECRET": "secret",
        "OAUTH_SCOPES": "openid profile",
        "OPENID_PROVIDER_URL": hub,
        "HF_ENDPOINT": hub,
        "EDBENCH_LEADERBOARD": str(volume),
        "GRADIO_SERVER_NAME": "127.0.0.1",
        "GRADIO_SERVER_PORT": "0",
    }
    # The packages that the Space does not install must not be needed.
    start = "import runpy, sys; sys.modules.update(torch=None, datasets=None); runpy.run_path('app.py')"
    with running("-c", start, cwd=space, env=os.environ | settings) as server:
        for token, cause in ((None, "sign in with Hugging Face"), ("hf_wrong", "refused this token")):
            with pytest.raises(InputError, match=cause):
                send(submission("ed5-oe"), [predict("ed5-oe")], server.url, token)
        kept, gone = (
            send(submission("ed5-oe", name), [predict("ed5-oe")], server.url, "hf_one")[0] for name in "ab"
        )
        tries = [
            (gone, session("two")),
            (gone, session("one", seconds=-1)),
            (gone, session("one")),
            (earlier, session("boss")),
        ]
        address = f"{server.url}/api/entries"
        replies = [httpx2.delete(f"{address}/{own.entry}", headers=user, timeout=60) for own, user in tries]
        assert [reply.status_code for reply in replies] == [403, 401, 200, 200]
        assert "Sign in with Hugging Face" in httpx2.get(server.url, timeout=60).text
    (tmp_path / "new disk").mkdir()
    after_restart = Store(volume, scratch=tmp_path / "new disk").entries(leaderboard.board("ed5-oe"))
    assert [(entry.id, entry.owner) for entry in after_restart if entry.owner] == [(kept.entry, "one")]


def test_a_space_does_not_start_without_sign_in_or_storage(monkeypatch, tmp_path):
    with pytest.raises(SystemExit, match="only pretends"):
        run(tmp_path, "release", [], 5)
    for name, value in {
        "SYSTEM": "spaces",
        "SPACE_ID": "a/b",
        "EDBENCH_LEADERBOARD": tmp_path / "no",
    }.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(SystemExit, match="a restart would lose every entry"):
        run(tmp_path, "release", [], 5)
