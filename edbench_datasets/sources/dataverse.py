"""Listing and downloading a Dataverse dataset, through the Native API and the Data Access API."""

import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import requests

from .. import __version__
from ..errors import EDBenchError

HARVARD = "https://dataverse.harvard.edu"
SERVER_VARIABLE = "EDBENCH_DATAVERSE_URL"
_TIMEOUT_SECONDS = (15, 120)
# Before each new attempt at a download that makes no headway.
_PAUSES_SECONDS = (1.0, 4.0, 15.0)
_HEADERS = {"User-Agent": f"edbench-datasets/{__version__}", "Accept-Encoding": "identity"}
# The licences that Dataverse offers, such as "CC BY-NC 4.0", are Hub identifiers once hyphenated.
_HUB_LICENSE = re.compile(r"cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|mit|apache-2\.0")


class DownloadError(EDBenchError):
    """The server cannot be reached, or does not answer as its API says."""


class _Interrupted(DownloadError):
    """A fault that another attempt may not meet."""


@dataclass(frozen=True)
class RemoteFile:
    """A file as it was deposited. Dataverse converts a table, but keeps the original and its checksum."""

    id: int
    path: PurePosixPath
    size: int
    algorithm: str
    checksum: str
    converted: bool


@dataclass(frozen=True)
class Version:
    number: str
    license: str
    files: list[RemoteFile]


def server() -> str:
    return (os.environ.get(SERVER_VARIABLE) or HARVARD).rstrip("/")


def version_on(doi: str, date: str) -> Version:
    """The version that was current on an ISO date, or the first if none had been published by then."""
    versions = "/api/v1/datasets/:persistentId/versions"
    try:
        published = sorted(
            (
                each
                for each in _data(versions, doi, excludeFiles="true")
                if each["versionState"] == "RELEASED"
            ),
            key=lambda each: (each["versionNumber"], each["versionMinorNumber"]),
        )
        if not published:
            raise DownloadError(f"{doi} has no published version", server())
        chosen = [published[0], *(each for each in published if each["releaseTime"][:10] <= date)][-1]
        number = f"{chosen['versionNumber']:d}.{chosen['versionMinorNumber']:d}"
        files = [_remote_file(entry) for entry in _data(f"{versions}/{number}/files", doi)]
        terms = chosen.get("license")
        license = terms["name"].lower().replace(" ", "-") if isinstance(terms, dict) else "unknown"
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DownloadError(f"the listing of {doi} is not a Dataverse's ({error!r:.80})", server()) from None
    return Version(number, license if _HUB_LICENSE.fullmatch(license) else "unknown", files)


def download(file: RemoteFile, folder: Path, report: Callable[[int], None]) -> None:
    """Fetch the file to its path under `folder`, or resume doing so. `report` gets the bytes held."""
    path = folder / file.path
    if path.is_file():
        return report(file.size)
    partial = path.with_name(f".{path.name}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    pauses, most_held = iter(_PAUSES_SECONDS), partial.stat().st_size
    while partial.stat().st_size < file.size:
        try:
            _fetch_rest(file, partial, report)
        except _Interrupted as error:
            if (held := partial.stat().st_size) > most_held:
                pauses, most_held = iter(_PAUSES_SECONDS), held
            elif (pause := next(pauses, None)) is None:
                raise DownloadError(
                    f"{error.cause}; run this again to resume", server(), file.path.name
                ) from None
            else:
                time.sleep(pause)
    with partial.open("rb") as stream:
        checksum = hashlib.file_digest(stream, lambda: hashlib.new(file.algorithm, usedforsecurity=False))
    if checksum.hexdigest() != file.checksum:
        partial.unlink()
        cause = f"the download does not have its listed {file.algorithm} checksum and was deleted; try again"
        raise DownloadError(cause, server(), file.path.name)
    partial.replace(path)
    return report(file.size)


def _fetch_rest(file: RemoteFile, partial: Path, report: Callable[[int], None]) -> None:
    start = partial.stat().st_size
    query = {"format": "original"} if file.converted else {}
    with (
        _get(f"/api/v1/access/datafile/{file.id}", query, start) as response,
        # A server may ignore the range and send everything.
        partial.open("ab" if response.status_code == 206 else "wb") as stream,
    ):
        for chunk in response.iter_content(1 << 16):
            stream.write(chunk)
            report(min(stream.tell(), file.size))
            if stream.tell() > file.size:
                break
    if partial.stat().st_size < file.size:
        raise _Interrupted("the server sent less than the listed size")


def _data(path: str, doi: str, **query: str) -> Any:
    with _get(path, {"persistentId": doi, **query}) as response:
        return json.loads(response.content)["data"]


@contextmanager
def _get(path: str, query: dict[str, str], start: int = 0) -> Iterator[requests.Response]:
    headers = _HEADERS | ({"Range": f"bytes={start}-"} if start else {})
    try:
        with requests.get(
            server() + path, query, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
        ) as response:
            status = response.status_code
            fault = _Interrupted if status == 429 or status >= 500 else DownloadError
            if "html" in response.headers.get("Content-Type", ""):
                cause = (
                    f"sent a web page in place of data (HTTP {status}): a sign-in, a robot check or an outage"
                )
                raise fault(cause, server())
            if status not in (200, 206):
                said = next(response.iter_content(200), b"").decode("utf-8", "replace")
                raise fault(f"answered HTTP {status} {said!r}", server())
            yield response
    except requests.RequestException as error:
        cause = f"the connection failed ({type(error).__name__}); check that this machine is online"
        raise _Interrupted(cause, server()) from None


def _remote_file(entry: dict[str, Any]) -> RemoteFile:
    stored = entry["dataFile"]
    converted = bool(stored.get("originalFileFormat"))
    name = stored.get("originalFileName") or entry["label"]
    # The server's names become paths here: none may climb out of the download folder, or hide in it.
    parts = re.split(r"[/\\]", f"{entry.get('directoryLabel') or ''}/{name}")
    safe = [re.sub(r"^\.|[^\w.-]", "_", part) for part in parts if part]
    checksum = stored.get("checksum") or {"type": "MD5", "value": stored["md5"]}
    algorithm = {"MD5": "md5", "SHA-1": "sha1", "SHA-256": "sha256", "SHA-512": "sha512"}[checksum["type"]]
    size = int(stored["originalFileSize" if converted else "filesize"])
    return RemoteFile(
        int(stored["id"]), PurePosixPath(*safe), size, algorithm, checksum["value"].lower(), converted
    )
