"""What a plain install has to get by with."""

import subprocess
import sys
from importlib.metadata import PackageNotFoundError

import pytest
from support.exits import refusal

from edbench_leaderboard import space


def test_help_imports_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); from edbench_datasets.cli import main; main(['--help']); "
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\nedbench_datasets\n")


@pytest.mark.parametrize(
    "command, module, extra",
    [("build x.smi --out x", "sklearn", "build"), ("leaderboard", "gradio", "leaderboard")],
)
def test_a_missing_extra_is_one_line(tmp_path, command, module, extra):
    script = f"import sys; sys.modules[{module!r}] = None; from edbench_datasets.cli import main; main()"
    ended = subprocess.run(
        [sys.executable, "-c", script, *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.returncode == 1
    (line,) = ended.stderr.splitlines()
    assert line.endswith(f"pip install '.[{extra}]'")


def test_a_space_is_not_half_written_without_gradio(tmp_path, monkeypatch):
    def version(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(space, "version", version)
    assert "needs gradio" in refusal("leaderboard", "space", tmp_path / "space", "--release", "mini")
    assert not (tmp_path / "space").exists()
