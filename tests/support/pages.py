"""The examples of the manual's pages, and what they expect to find around them."""

import hashlib
import json
import re
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

from edbench_datasets import locate
from edbench_datasets.sources.ed5.layout import DOIS
from edbench_datasets.sources.tmc import pinned
from edbench_datasets.sources.tmc.cached import tmc_folder
from edbench_datasets.sources.tmc.importer import import_tmc

from . import complexes, ed5
from .dataverse import Dataverse, DataverseHandler
from .hub import standing_in
from .servers import loopback_only, serving

ROOT = Path(__file__).parents[2]
MINI_MANIFEST = locate.MINI_FOLDER / "manifest.json"


def examples(page):
    """(language, text) of each Python block and each line of the shell blocks, in order."""
    found = []
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        parts = [block] if language == "python" else block.replace("\\\n", "").splitlines()
        found += [(language, part) for part in parts if part]
    return found


class Surroundings(ExitStack):
    """An empty working folder with a small `mini`, no network, and stand-ins for what `page` names."""

    def __init__(self, folder, release, monkeypatch):
        super().__init__()
        self.folder, self.release, self.patch = folder, release, monkeypatch

    def prepare(self, page):
        self.patch.chdir(self.folder)
        self.patch.setattr(locate, "MINI_FOLDER", self.release)
        self.patch.setattr(socket, "getaddrinfo", loopback_only())
        self.patch.setenv("NO_PROXY", "127.0.0.1")
        self.patch.setenv("EDBENCH_LEADERBOARD", str(self.folder / "board"))
        Path("examples").symlink_to(ROOT / "examples")
        text = "\n".join(example for _, example in examples(page))
        if "my-release" in text and "--out my-release" not in text:
            self._built_release()
        needs = {'revision="paper"': self._authors_data, "user/name": self._hub, "tm-gsspin": self._metals}
        for mention, provide in needs.items():
            if mention in text:
                # These keep downloads in the cache, which other tests share.
                self.patch.setenv("EDBENCH_CACHE", str(self.folder / "cache"))
                provide(text)

    def _built_release(self):
        path = shutil.copytree(self.release, Path("my-release")) / "manifest.json"
        manifest = json.loads(path.read_text())
        manifest["provenance"]["recipe"] = json.loads(MINI_MANIFEST.read_text())["provenance"]["recipe"]
        path.write_text(json.dumps(manifest))

    def _authors_data(self, _):
        ed5.processed_source(Path(), "ed5-ec", ed5.records_of(ed5.write_cubes(Path("my-cubes"))))
        Path("labels.csv").write_text("id,gap\n" + "".join(f"{e.id},{e.levels[3]}\n" for e in ed5.entries()))
        files = {path.as_posix(): path.read_bytes() for path in Path(ed5.FOLDERS["ed5-ec"]).rglob("*.*")}
        server = self.enter_context(serving(DataverseHandler, Dataverse()))
        server.deposit(DOIS["ed5-ec"], files)
        self.patch.setenv("EDBENCH_DATAVERSE_URL", server.url)

    def _hub(self, _):
        hub = self.enter_context(standing_in(self.folder, self.patch))
        self.patch.setattr("datasets.config.HF_ENDPOINT", hub.url)

    def _metals(self, text):
        complexes.write_gsspin(Path("benchmark_tmc"))
        Path("complex.xyz").write_text(complexes.xyz_text(complexes.made_up(100)))
        Path("parameters_HF.dat").write_bytes(b"made up")
        self.patch.setattr(pinned, "_PARAMETERS_SHA256", hashlib.sha256(b"made up").hexdigest())
        if "import tmc" not in text:
            import_tmc([Path("benchmark_tmc")], tmc_folder())
