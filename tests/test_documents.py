import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.exits import succeed

from edbench_datasets import locate

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# Serving, hiding and DFT take longer, and have tests of their own.
NOT_RUN = re.compile(
    r"^edbench (leaderboard --|hide|install-psi4|build (?!.*--dry-run)|verify my-)|--server|jobqueue"
)


def run_python(folder, *arguments):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=offline, text=True)


def test_the_first_example_runs_offline(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    printed = run_python(tmp_path, "-c", example)
    assert "torch.Size([32, 2048, 3]) torch.Size([32, 2048]) torch.Size([32, 6])" in printed
    assert re.search(r"roc_auc +0\.5", printed)


@pytest.mark.parametrize(
    "page",
    ["loading", "batches", "densities", "releases", "scoring", "leaderboard", "inputs", "building", "ednet"],
)
def test_a_pages_examples_run_in_order(page, small_release, tmp_path, monkeypatch):
    monkeypatch.setattr(locate, "MINI_FOLDER", small_release)
    monkeypatch.setenv("EDBENCH_LEADERBOARD", str(tmp_path / "board"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    examples, text = [], (ROOT / "docs" / f"{page}.md").read_text()
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        commands = re.findall(r"^(?:edbench|echo) .*", block.replace("\\\n", ""), re.MULTILINE)
        examples += [each for each in (commands if language == "sh" else [block]) if not NOT_RUN.search(each)]
    assert examples
    for example in examples:
        if example.startswith("edbench "):
            succeed(*shlex.split(example, comments=True)[1:])
        elif example.startswith("echo "):
            subprocess.run(example, shell=True, check=True)
        else:
            exec(example, {})


def test_the_demo_script_scores_every_task(tmp_path, small_release):
    printed = run_python(tmp_path, ROOT / "examples" / "every_task.py", small_release)
    assert printed.count("a batch of points [4, 2048, 3]") == printed.count("  mean ") == 7


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], target
