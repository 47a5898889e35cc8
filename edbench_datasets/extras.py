"""How to add an optional part to this install."""

import json
import shlex
from importlib.metadata import distributions

_PROJECT = "edbench-datasets"


def install_advice(extra: str) -> str:
    """Names the wheel or repository that pip recorded (PEP 610), because the project is not on PyPI."""
    records = (each.read_text("direct_url.json") for each in distributions(name=_PROJECT))
    source = json.loads(next(filter(None, records), "{}"))
    if vcs := source.get("vcs_info"):
        address = f"{vcs['vcs']}+{source['url']}@{vcs['commit_id']}"
    elif "archive_info" in source:
        address = source["url"]
    else:
        return f"in the project's folder, run: pip install '.[{extra}]'"
    return f"run: pip install {shlex.quote(f'{_PROJECT}[{extra}] @ {address}')}"
