"""The stored form of occupied orbitals.

Version 1, little-endian:

    uint8 version, uint8 restricted, uint32 n_functions, uint32 n_alpha, uint32 n_beta (0 if restricted)
    float32 step of each orbital, alpha then beta
    zstd frames of four byte planes, lowest first, of the zigzag-coded int32 array [n_orbitals, n_functions]
    uint32 CRC-32 of all the bytes before it

A coefficient is its integer times its orbital's step, a product that float64 holds exactly. How the orbitals
are mixed and how fine the steps are is the encoder's choice, and no part of the format.
"""

import struct
import zlib

import numpy as np
import pyarrow as pa

from ..arrays import Floats
from ..errors import InputError

VERSION = 1
_HEADER = struct.Struct("<BBIII")
_STEP = 2.0**-16
_LARGEST_COEFFICIENT = 2**28 * _STEP


def encode_orbitals(alpha: Floats, beta: Floats | None, overlap: Floats, position: Floats) -> bytes:
    """Compress orbitals [n_functions, n_occupied]. Each spin's density is kept, the single orbitals are not.

    `overlap` and `position` [3, n_functions, n_functions] are the basis functions' integrals.
    """
    orbitals = np.hstack([_localised(spin) for spin in (alpha, beta) if spin is not None])
    if np.abs(orbitals).max(initial=0) >= _LARGEST_COEFFICIENT:
        raise InputError("orbital coefficients are too large to store; the basis set is linearly dependent")
    integers = _round_keeping_dipole(orbitals / _STEP, overlap, position)
    # Each step restores its orbital's norm, which keeps the electron count.
    wanted, rounded = (np.einsum("ki,ki->i", each, overlap @ each) for each in (orbitals, integers))
    steps = np.sqrt(wanted / np.maximum(rounded, 1))
    signed = integers.T.astype(np.int32).ravel()
    planes = ((signed << 1) ^ (signed >> 31)).astype("<i4").view(np.uint8).reshape(-1, 4).T
    n_beta = 0 if beta is None else beta.shape[1]
    body: bytes = _HEADER.pack(VERSION, beta is None, *alpha.shape, n_beta) + steps.astype("<f4").tobytes()
    # One frame a plane, so that each gets its own entropy table.
    body += b"".join(pa.Codec("zstd", 19).compress(plane.tobytes(), asbytes=True) for plane in planes)
    return body + zlib.crc32(body).to_bytes(4, "little")


def decode_orbitals(stored: bytes, n_functions: int) -> tuple[Floats, Floats | None]:
    """The alpha and beta orbitals (None if restricted) of a molecule with `n_functions` basis functions."""
    body = _checked_body(stored)
    version, restricted, n_stored, n_alpha, n_beta = _HEADER.unpack_from(body)
    if version != VERSION:
        raise InputError(
            f"the orbitals are stored in format {version}; upgrade edbench-datasets to read them"
        )
    if n_stored != n_functions or max(n_alpha, n_beta) > n_functions:
        raise InputError(
            f"the stored orbitals ({n_alpha} alpha and {n_beta} beta, over {n_stored} basis functions) "
            f"do not fit these atoms, which have {n_functions} basis functions"
        )
    n_orbitals = n_alpha + n_beta
    try:
        steps = np.frombuffer(body, "<f4", n_orbitals, _HEADER.size)
        planes = pa.Codec("zstd").decompress(
            body[_HEADER.size + steps.nbytes :], 4 * n_orbitals * n_functions
        )
    except (OSError, ValueError) as error:
        raise InputError(f"the stored orbitals are corrupt ({error})") from error
    if not np.isfinite(steps).all():
        raise InputError("the stored orbitals are corrupt (they hold NaN or infinity)")
    zigzag = np.frombuffer(planes, np.uint8).reshape(4, -1).T.copy().view("<u4").astype(np.int64)
    orbitals = ((zigzag >> 1) ^ -(zigzag & 1)).reshape(n_orbitals, n_functions).T * steps.astype(np.float64)
    return orbitals[:, :n_alpha], None if restricted else orbitals[:, n_alpha:]


def _checked_body(stored: bytes) -> bytes:
    # A dataset in NumPy or torch format drops the zero bytes at the end of a value, here of the checksum.
    for n_kept in range(4, 0, -1):
        body, checksum = stored[:-n_kept], stored[-n_kept:]
        if len(body) >= _HEADER.size and zlib.crc32(body) == int.from_bytes(checksum, "little"):
            return body
    raise InputError("the stored orbitals are corrupt (their checksum does not match)")


def _localised(orbitals: Floats) -> Floats:
    """The same occupied space as compact orbitals, whose many small coefficients take few bits."""
    from scipy.linalg import qr  # Readers never need SciPy's import time.

    if orbitals.shape[1] == 0:
        return orbitals
    rotation: Floats = qr(orbitals.T, mode="economic", pivoting=True)[0]
    return orbitals @ rotation


def _round_keeping_dipole(exact: Floats, overlap: Floats, position: Floats) -> Floats:
    """The nearest integers, except that a few near-ties go the other way to cancel the dipole's error."""
    overlapped, moments = overlap @ exact, position @ exact
    centroids = (moments * exact).sum(axis=1) / np.maximum((overlapped * exact).sum(axis=0), 1)
    gradients = (moments - centroids[:, None] * overlapped).reshape(3, -1).T
    integers = np.rint(exact).ravel()
    errors = integers - exact.ravel()
    drift = errors @ gradients
    ties = np.flatnonzero(np.abs(errors) > 0.4)
    changes = -np.sign(errors[ties, None]) * gradients[ties]
    for _ in range(len(ties)):
        best = np.linalg.norm(drift + changes, axis=1).argmin()
        if np.linalg.norm(drift + changes[best]) >= np.linalg.norm(drift):
            break
        integers[ties[best]] -= np.sign(errors[ties[best]])
        drift += changes[best]
        changes[best] = 0
    return integers.reshape(exact.shape)
