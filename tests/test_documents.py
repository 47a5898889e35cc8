import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def run_python(folder, *arguments):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=offline, text=True)


def test_the_first_example_runs_offline(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    printed = run_python(tmp_path, "-c", example)
    assert "torch.Size([32, 2048, 3]) torch.Size([32, 2048]) torch.Size([32, 6])" in printed
    assert re.search(r"roc_auc +0\.5", printed)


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
