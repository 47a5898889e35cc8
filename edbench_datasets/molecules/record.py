"""A molecule's entry in a file, before any chemistry is done."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal

from ..errors import InputError
from .molecule import Molecule

MAX_ATOMS = 150


@dataclass(frozen=True, slots=True)
class Entry:
    """What a file says about one molecule, still as text.

    Attributes:
        name: its own id or title, or "".
        charge, multiplicity: as given, or "".
        fault: why it cannot be used, where that shows without parsing it.
    """

    where: str
    format: Literal["smiles", "molfile", "xyz"]
    text: str
    name: str = ""
    charge: str = ""
    multiplicity: str = ""
    fault: str = ""

    def digest(self) -> str:
        content = "\0".join((self.format, self.text, self.name, self.charge, self.multiplicity))
        return blake2b(content.encode(errors="replace"), digest_size=16).hexdigest()


@dataclass(frozen=True, slots=True)
class Record:
    """An entry with its id. Cheap to make and to pickle; `molecule` does the work.

    Attributes:
        id: distinct among the records read together. Any text: never use it as a path.
        digest: of the name and content, not of the file or the place in it.
        copy: 1, then 2, 3... for later records with the same digest.
    """

    id: str
    file: str
    digest: str
    copy: int
    entry: Entry
    max_atoms: int = MAX_ATOMS

    @property
    def where(self) -> str:
        return self.entry.where

    def molecule(self) -> Molecule:
        """Parse, check and, if need be, embed the molecule, or raise a located `InputError`."""
        from .graphs import graph_molecule
        from .xyz import xyz_molecule

        try:
            if self.entry.fault:
                raise InputError(self.entry.fault)
            if "\N{REPLACEMENT CHARACTER}" in self.id:
                raise InputError(f"the name {self.id!r} is not UTF-8; save the file as UTF-8")
            parse = xyz_molecule if self.entry.format == "xyz" else graph_molecule
            return parse(self.id, self.entry, self.max_atoms)
        except InputError as error:
            raise InputError(error.cause, self.file, self.where) from None
