"""mace-torch and e3nn, imported so that torch's safe loading stays on."""

import os
from contextlib import redirect_stdout

import torch

from edbench_datasets.errors import EDBenchError
from edbench_datasets.extras import install_advice

__all__ = ["disable_e3nn_codegen", "modules", "o3"]

# Importing mace sets this, after which `torch.load` would run any pickle's code.
_UNSAFE = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"

_before = os.environ.get(_UNSAFE)
try:
    # e3nn loads a table that holds slices.
    with torch.serialization.safe_globals([slice]):
        from e3nn import o3
    # mace prints a notice, which would land in the table that `edbench predict` prints.
    with redirect_stdout(None):
        from mace import modules
        from mace.tools.compile import disable_e3nn_codegen
except ModuleNotFoundError as error:
    raise EDBenchError(f"MACE needs {error.name}; {install_advice('mace')}") from None
finally:
    os.environ.pop(_UNSAFE, None)
    if _before is not None:
        os.environ[_UNSAFE] = _before
