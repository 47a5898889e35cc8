"""One numbering of Cartesian powers (t, u, v), for monomials and Hermite Gaussians alike.

Powers run by total degree, then lexicographically, so the components of a shell are consecutive.
"""

import numpy as np

from edbench_datasets.density.basis import power_table

MAX_ORBITAL_MOMENTUM = 4
MAX_FITTING_MOMENTUM = 6
MAX_DEGREE = 2 * MAX_ORBITAL_MOMENTUM + MAX_FITTING_MOMENTUM

POWERS, FIRST, NUMBER = power_table(MAX_DEGREE)

LOWERED = np.stack([NUMBER[tuple(np.maximum(POWERS - step, 0).T)] for step in np.eye(3, dtype=int)], axis=1)
"""[power, axis]: the power with one less along the axis, or itself where it has none."""

AXIS = (POWERS > 0).argmax(axis=1)
"""The axis along which recurrences build each power."""

_bra, _ket = POWERS[: FIRST[2 * MAX_ORBITAL_MOMENTUM + 1]], POWERS[: FIRST[MAX_FITTING_MOMENTUM + 1]]
PRODUCT = np.ascontiguousarray(NUMBER[tuple((_bra[:, None] + _ket).T)])
"""[fitting power, orbital-pair power]: their sum."""
