"""A stand-in for the Hugging Face Hub: the dataset requests that `huggingface_hub` makes without Xet."""

import base64
import hashlib
import json
import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

import huggingface_hub
import yaml

from .servers import Handler, serving

TOKEN = "stand-in"


@dataclass
class Repository:
    """`commits` holds {path: content} after each one."""

    private: bool
    commits: list = field(default_factory=lambda: [{".gitattributes": b""}])

    @property
    def files(self):
        return self.commits[-1]

    def at(self, revision):
        number = len(self.commits) - 1 if revision in (None, "main") else int(revision, 16)
        return f"{number:040x}", self.commits[number]


class Hub:
    """Commits are refused once a repository has `most_commits`."""

    def __init__(self):
        self.repositories, self.blobs, self.uploads = {}, {}, 0
        self.most_commits = None


def _entry(path, content):
    return {"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}


def _entries(files):
    folders = {path.rpartition("/")[0] for path in files} - {""}
    listed = [{"type": "directory", "path": folder, "oid": "0" * 40} for folder in sorted(folders)]
    return listed + [_entry(path, content) for path, content in files.items()]


class HubHandler(Handler):
    def answer(self):
        hub, address = self.server.state, urlsplit(self.path)
        path, self.query = unquote(address.path), parse_qs(address.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path.startswith("/storage/"):
            hub.blobs[hashlib.sha256(self.body).hexdigest()] = self.body
            hub.uploads += 1
            return self.reply(200)
        if path == "/api/validate-yaml":
            yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])
            return self.reply(200, {"errors": [], "warnings": []})
        if path == "/api/repos/create":
            return self.create() if signed_in else self.reply(401, {"error": "Invalid credentials"})
        route = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/.]+)(?:\.git)?/?([^/]*)/?([^/]*)/?(.*)", path)
        self.repository = route and hub.repositories.get(route[1])
        if not self.repository or (self.repository.private and not signed_in):
            return self.reply(401 if route else 404, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"})
        self.name, action, revision, rest = route.groups()
        return getattr(self, (action or "revision").replace("-", "_"))(revision or None, rest)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def create(self):
        hub, asked = self.server.state, json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        status = 409 if name in hub.repositories else 200
        private = asked.get("private") or asked.get("visibility") == "private"
        hub.repositories.setdefault(name, Repository(private))
        self.reply(status, {"url": f"{hub.url}/datasets/{name}"})

    def revision(self, revision, _):
        commit, files = self.repository.at(revision)
        siblings = [{"rfilename": path} for path in files]
        self.reply(
            200, {"id": self.name, "sha": commit, "private": self.repository.private, "siblings": siblings}
        )

    def settings(self, *_):
        asked = json.loads(self.body)
        self.repository.private = bool(asked.get("private")) or asked.get("visibility") == "private"
        self.reply(200, {})

    def tree(self, revision, folder):
        deep = self.query.get("recursive", [""])[0].lower() == "true"
        listed = [
            entry
            for entry in _entries(self.repository.at(revision)[1])
            if entry["path"].rpartition("/")[0] == folder or (deep and not folder)
        ]
        self.reply(200, listed) if listed else self.missing(revision)

    def paths_info(self, revision, _):
        wanted = parse_qs(self.body.decode())["paths"]
        self.reply(
            200, [each for each in _entries(self.repository.at(revision)[1]) if each["path"] in wanted]
        )

    def resolve(self, revision, path):
        commit, files = self.repository.at(revision)
        if path not in files:
            return self.missing(revision)
        tag = hashlib.sha256(files[path]).hexdigest()
        return self.reply_range(files[path], {"X-Repo-Commit": commit, "ETag": f'"{tag}"'})

    def missing(self, revision):
        headers = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": self.repository.at(revision)[0]}
        self.reply(404, {"error": "Entry not found"}, headers)

    def preupload(self, *_):
        files = [
            {
                "path": file["path"],
                "uploadMode": "regular" if file["path"].endswith((".md", ".json")) else "lfs",
                "shouldIgnore": False,
            }
            for file in json.loads(self.body)["files"]
        ]
        self.reply(200, {"files": files})

    def info(self, *_):
        """Git LFS's batch request."""
        hub, objects = self.server.state, json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in hub.blobs:
                each["actions"] = {"upload": {"href": f"{hub.url}/storage/{each['oid']}"}}
        self.reply(200, {"transfer": "basic", "objects": objects})

    def commit(self, *_):
        hub, files = self.server.state, dict(self.repository.files)
        if len(self.repository.commits) == hub.most_commits:
            return self.reply(400, {"error": "The stand-in refuses this commit"})
        for line in map(json.loads, self.body.splitlines()[1:]):
            change = line["value"]
            if line["key"] == "deletedFile":
                del files[change["path"]]
            elif line["key"] == "lfsFile":
                files[change["path"]] = hub.blobs[change["oid"]]
            else:
                files[change["path"]] = base64.b64decode(change["content"])
        self.repository.commits.append(files)
        commit = self.repository.at("main")[0]
        address = f"{hub.url}/datasets/{self.name}/commit/{commit}"
        return self.reply(200, {"success": True, "commitOid": commit, "commitUrl": address})


@contextmanager
def standing_in(tmp_path, monkeypatch):
    """Serve a `Hub`, and point this process at it, signed in. Its `variables` do the same for another."""
    with serving(HubHandler, Hub()) as state:
        state.variables = {
            "HF_ENDPOINT": state.url,
            "HF_TOKEN": TOKEN,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_OFFLINE": "0",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }
        for name, value in state.variables.items():
            monkeypatch.setenv(name, value)
        settings = {"ENDPOINT": state.url, "HF_HUB_CACHE": str(tmp_path / "hf" / "hub")}
        settings |= {"HF_HUB_DISABLE_XET": True, "HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_OFFLINE": False}
        template = state.url + "/{repo_id}/resolve/{revision}/{filename}"
        for name, value in (settings | {"HUGGINGFACE_CO_URL_TEMPLATE": template}).items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        yield state
