import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    """Third-party test files, which are not part of this repository."""
    folder = Path(os.environ.get("EDBENCH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no third-party test data at {folder}; set EDBENCH_TEST_DATA")
    return folder
