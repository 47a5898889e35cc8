import os
from contextlib import closing

from edbench_builders.engines.base import ENGINE_ENVIRONMENT
from edbench_builders.running.sandbox import Sandbox


def test_an_engine_gets_its_environment_whatever_the_worker_has(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")  # as Dask's nanny sets it
    with closing(Sandbox(ENGINE_ENVIRONMENT)) as sandbox:
        assert {name: sandbox.call(60, os.getenv, name) for name in ENGINE_ENVIRONMENT} == ENGINE_ENVIRONMENT
