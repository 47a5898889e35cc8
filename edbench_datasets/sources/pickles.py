"""Reading a pickled dict one item at a time, without running anything that it names.

`pickle.Unpickler` holds the whole result and, in its memo, every intermediate string and buffer. NumPy's own
constructors also let a crafted file forge object pointers. So the opcodes of built-in containers and plain
arrays are interpreted here, and all others are refused.
"""

import pickletools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from ..errors import InputError

_LITERALS = frozenset(
    {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT", "UNICODE"}
    | {
        "SHORT_BINUNICODE",
        "BINUNICODE",
        "BINUNICODE8",
        "SHORT_BINBYTES",
        "BINBYTES",
        "BINBYTES8",
        "BYTEARRAY8",
    }
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_FROM_MARK: dict[str, Callable[[list[Any]], Any]] = {
    "TUPLE": tuple,
    "LIST": list,
    "FROZENSET": lambda items: frozenset(_keys(items)),
    "DICT": lambda flat: dict(_pairs(flat)),
}
_FETCHES = ("GET", "BINGET", "LONG_BINGET")
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, MemoryError, BufferError)


class _HandedOut(dict[Any, Any]):
    """Takes the place of a value that the caller already has."""


@dataclass
class _DataType:
    code: str
    byte_order: str = "="

    def numpy(self) -> np.dtype[Any]:
        if not re.fullmatch(r"[biufSU]\d{1,4}", self.code):
            raise InputError(f"holds an array of type {self.code[:20]!r}; only numbers and text are admitted")
        return np.dtype(self.code).newbyteorder(self.byte_order)  # type: ignore[arg-type]


def _array(content: bytes, kind: _DataType, shape: tuple[int, ...], order: Any) -> Any:
    if not isinstance(content, bytes | bytearray):
        raise TypeError("an array's content is not bytes")
    return np.frombuffer(content, kind.numpy()).reshape(shape, order=order)


_STAND_INS: dict[str, Callable[..., Any] | None] = {
    "numpy.ndarray": None,
    "numpy.dtype": lambda code, *_: _DataType(code),
    "numpy._core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy._core.multiarray.scalar": lambda kind, content: _array(content, kind, (), "C").item(),
    "numpy._core.numeric._frombuffer": _array,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
    "builtins.bytes": lambda: b"",
}


def dict_items(stream: IO[bytes], is_value: Callable[[dict[Any, Any]], bool]) -> Iterator[tuple[Any, Any]]:
    """The items of a pickled dict, from a seekable stream that is read twice.

    A value that `is_value` recognises is handed out as soon as it is whole, and forgotten. Others come last.
    """
    try:
        fetched = {argument for name, argument in _operations(stream) if name in _FETCHES}
        machine = _Machine(fetched)
        for name, argument in _operations(stream):
            machine.step(name, argument)
            stack = machine.stack
            if name in ("SETITEM", "SETITEMS") and len(stack) > 2 and is_value(stack[-1]):
                value, stack[-1] = stack[-1], _HandedOut()
                yield stack[-2], value
        (whole,) = machine.stack
    except InputError:
        raise
    except _MALFORMED as error:
        raise InputError(f"is damaged, cut short or not a pickle ({str(error)[:100]})") from None
    if not isinstance(whole, dict):
        raise InputError(f"holds a {type(whole).__name__}, not a dict")
    yield from ((key, value) for key, value in whole.items() if not isinstance(value, _HandedOut))


def _operations(stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    stream.seek(0)
    # Without `tell`, genops does not ask for the position before every opcode.
    reader: Any = SimpleNamespace(read=stream.read, readline=stream.readline)
    return ((opcode.name, argument) for opcode, argument, _ in pickletools.genops(reader))


def _pairs(flat: list[Any]) -> Iterator[tuple[Any, Any]]:
    return zip(_keys(flat[::2]), flat[1::2], strict=True)


def _keys(keys: list[Any]) -> list[Any]:
    # Python hashes nested tuples without any limit on their depth or on the sharing of their parts.
    if any(isinstance(part, tuple) for key in keys if isinstance(key, tuple) for part in key):
        raise InputError("has nested tuples as keys, which are not admitted")
    return keys


class _Machine:
    """The pickle machine, with a memo of only those objects that the file goes on to fetch."""

    def __init__(self, fetched: set[int]):
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._fetched, self._n_memoised = fetched, 0
        self._memo: dict[int, Any] = {}

    def step(self, name: str, argument: Any) -> None:
        stack = self.stack
        if name in _LITERALS:
            stack.append(argument)
        elif name in ("MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT"):
            place = self._n_memoised if argument is None else argument
            self._n_memoised += 1
            if place in self._fetched:
                self._memo[place] = stack[-1]
        elif name in _FETCHES:
            stack.append(self._memo[argument])
        elif name == "MARK":
            self._marks.append(len(stack))
        elif name in _EMPTY:
            stack.append(_EMPTY[name]())
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in ("TUPLE1", "TUPLE2", "TUPLE3"):
            stack.append(tuple(self._take(-int(name[-1]))))
        elif name in _FROM_MARK:
            stack.append(_FROM_MARK[name](self._take()))
        elif name in ("APPEND", "APPENDS"):
            items = self._take(-1 if name == "APPEND" else None)
            list.extend(stack[-1], items)
        elif name in ("SETITEM", "SETITEMS"):
            items = self._take(-2 if name == "SETITEM" else None)
            dict.update(stack[-1], _pairs(items))
        elif name == "ADDITEMS":
            items = self._take()
            set.update(stack[-1], _keys(items))
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            stack.append(_stand_in(".".join(argument.split(" ") if argument else self._take(-2))))
        elif name == "REDUCE":
            function, arguments = self._take(-2)
            stack.append(function(*arguments))
        elif name == "BUILD":
            state = stack.pop()
            _set_state(stack[-1], state)
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise InputError(
                f"uses the opcode {name}; only built-in containers and NumPy arrays are admitted"
            )

    def _take(self, start: int | None = None) -> list[Any]:
        """Remove the stack's end, by default from the last mark."""
        start = self._marks.pop() if start is None else start
        items = self.stack[start:]
        del self.stack[start:]
        return items


def _stand_in(name: str) -> Callable[..., Any] | None:
    current = name.replace("numpy.core.", "numpy._core.").replace("__builtin__.", "builtins.")
    if current not in _STAND_INS:
        raise InputError(f"asks for {name[:80]!r}; only built-in containers and NumPy arrays are admitted")
    return _STAND_INS[current]


def _set_state(target: Any, state: tuple[Any, ...]) -> None:
    if isinstance(target, _DataType):
        target.byte_order = state[1]
    else:
        version, shape, kind, fortran_order, content = state
        np.ndarray.__setstate__(target, (version, shape, kind.numpy(), fortran_order, content))
