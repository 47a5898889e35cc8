import struct
import zlib
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from support.damage import damaged, damages

from edbench_datasets import EDBenchError, Wavefunction
from edbench_datasets.density.codec import decode_orbitals


def row_of(wavefunction):
    atoms = {"atomic_numbers": wavefunction.atomic_numbers, "positions": wavefunction.positions}
    return {"id": "m1", **atoms, **wavefunction.to_row()}


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.fixture(scope="module")
def row(water):
    return row_of(water)


def test_storing_keeps_density_spin_count_and_dipole(case):
    stored = Wavefunction.from_row(row_of(case.ours))
    points = case.ours.cloud(1e-3).points
    total = case.density(points)
    assert np.abs(stored.density(points) - total).sum() < 1e-4 * total.sum()
    assert np.abs(stored.spin_density(points) - case.density(points, -1)).sum() < 1e-4 * total.sum()
    assert stored.electron_count() == pytest.approx(case.mole.nelectron, abs=1e-5)
    np.testing.assert_allclose(stored.dipole(), case.ours.dipole(), atol=1e-4)
    assert (stored.beta is None) == (case.mole.spin == 0)


@pytest.mark.parametrize("form", ["numpy", "torch"])
def test_a_formatted_row_whose_checksum_ends_in_zero_is_read(row, form):
    import datasets

    # The lowest bytes of the first orbital's step, which change it by under 1%.
    bodies = (row["orbitals"][:14] + struct.pack("<H", low) + row["orbitals"][16:-4] for low in range(2**16))
    ending_in_zero = row | {"orbitals": next(each for each in map(sealed, bodies) if each[-1] == 0)}
    formatted = datasets.Dataset.from_list([ending_in_zero]).with_format(form)[0]
    assert np.array_equal(Wavefunction.from_row(formatted).alpha, Wavefunction.from_row(ending_in_zero).alpha)


def test_version_1_is_read_as_it_is_specified():
    # Two orbitals over three functions: (1, -2, 300) and (0, -1, 70,000), zigzag-coded.
    coded = np.array([2, 3, 600, 0, 1, 140_000])
    planes = [bytes((coded >> shift & 255).tolist()) for shift in (0, 8, 16, 24)]
    frames = b"".join(pa.compress(plane, "zstd", asbytes=True) for plane in planes)
    alpha, beta = decode_orbitals(sealed(struct.pack("<BBIIIff", 1, 0, 3, 1, 1, 0.5, 0.25) + frames), 3)
    assert (alpha.tolist(), beta.tolist()) == ([[0.5], [-1], [150]], [[0], [-0.25], [17_500]])


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("orbitals", lambda stored: None, "wavefunctions are in the config 'corpus'"),
        ("orbitals", lambda stored: stored[:-9], "checksum"),
        ("orbitals", lambda stored: b"", "checksum"),
        ("orbitals", lambda stored: sealed(b"\2" + stored[1:-4]), "format 2; upgrade"),
        ("orbitals", lambda stored: sealed(stored[:40]), "corrupt"),
        ("atomic_numbers", lambda numbers: [8, 8, 1], "do not fit these atoms"),
        ("atomic_numbers", lambda numbers: [7, 1, 1], "no shells for atomic number 7"),
        ("positions", lambda positions: positions[:2], "do not fit 3 atoms"),
        ("basis", lambda text: text[:-3], "basis set is corrupt"),
        ("basis", lambda text: '{"1":[[0,[-1],[1]]],"8":[[0,[1],[1]]]}', "impossible shell"),
    ],
)
def test_a_corrupt_row_is_named(row, column, change, message):
    with pytest.raises(EDBenchError, match=f"molecule m1: .*{message}"):
        Wavefunction.from_row(row | {column: change(row[column])})


@given(damages)
def test_any_damage_to_the_orbitals_is_noticed(row, changes):
    if (stored := damaged(row["orbitals"], changes)) not in (row["orbitals"], row["orbitals"].rstrip(b"\0")):
        with pytest.raises(EDBenchError):
            Wavefunction.from_row(row | {"orbitals": stored})


@settings(max_examples=100)
@given(damages, damages)
def test_damage_behind_a_right_checksum_is_read_or_refused(row, to_orbitals, to_basis):
    for change in (
        {"orbitals": sealed(damaged(row["orbitals"][:-4], to_orbitals))},
        {"basis": damaged(row["basis"].encode(), to_basis).decode("latin-1")},
    ):
        with suppress(EDBenchError):
            assert np.isfinite(Wavefunction.from_row(row | change).density([[1, 2, 0]])).all()
