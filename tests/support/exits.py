"""Running `edbench` in this process, and checking how it exits."""

import pytest

from edbench_datasets.cli import main


def _exit_code(arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code


def succeed(*arguments):
    code = _exit_code(arguments)
    assert code == 0, code


def refusal(*arguments):
    """The one line that the command fails with."""
    message = _exit_code(arguments)
    assert isinstance(message, str)
    assert "\n" not in message
    return message
