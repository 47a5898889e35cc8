"""The four kinds of task: what their predictions look like and how they are measured."""

from ..spec import TaskSpec
from .base import Arrays, TaskKind
from .classification import Classification
from .field import Field
from .regression import Regression
from .retrieval import Retrieval

__all__ = ["Arrays", "TaskKind", "kind_of"]

_KINDS: dict[str, TaskKind] = {
    "regression": Regression(),
    "classification": Classification(),
    "retrieval": Retrieval(),
    "field": Field(),
}


def kind_of(spec: TaskSpec) -> TaskKind:
    return _KINDS[spec.kind]
