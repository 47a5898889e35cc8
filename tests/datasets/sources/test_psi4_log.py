from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from support.damage import damaged, damages

from edbench_datasets.errors import InputError
from edbench_datasets.sources.psi4_log import parse_log

# (charge, multiplicity), the first five energies, levels, dipole: as the files print them.
PRINTED = {
    "dvb_rks_1.7.out": (
        (0, 1),
        [-382.31091156274687, 445.936979867057, -1400.6437838753166, 619.1799410618745, -46.78404861636181],
        [-0.212353, -0.195183, -0.153011, 0.037507, 0.090114, 0.110725],
        [0, 0, 0, 0],
    ),
    "dvb_uks_1.3.1.out": (
        (1, 2),
        [-382.08410943870763, 445.936979867057, -1386.634395214901, 605.0060356246406, -46.39272971550436],
        [-0.391168, -0.388746, -0.369713, -0.300481, -0.177450, -0.147017],
        [0, 0, 0, 0],
    ),
    "dvb_uks_1.7.out": (
        (1, 2),
        [-382.08409782425895, 445.936979867057, -1386.634365842974, 605.0060056889909, -46.39271753733291],
        [-0.391168, -0.388747, -0.369714, -0.300481, -0.177450, -0.147018],
        [0, 0, 0, 0],
    ),
    "linK2_rks_1.8a1.out": (
        (0, 1),
        [-232.33338779779697, 203.7109313602789, -714.7993539993822, 306.9305826533821, -28.175547812075738],
        [-0.347793, -0.258027, -0.257912, -0.012724, -0.012704, 0.039672],
        [0.0049182, 0.0031596, 0, 0.0058456],
    ),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", PRINTED)
def test_a_log_gives_what_it_prints(data_dir, name, newline):
    state, energies, levels, dipole = PRINTED[name]
    log = parse_log((data_dir / "psi4" / name).read_text().replace("\n", newline))
    assert (log.charge, log.multiplicity) == state
    np.testing.assert_allclose(log.energies, [*energies, energies[0]], rtol=0, atol=1e-12)
    assert log.levels[:6].tolist() == levels
    assert log.levels[6] >= log.levels[5]
    assert log.dipole.tolist() == dipole


def test_the_last_calculation_counts_and_an_unfinished_one_is_refused(data_dir):
    first, second = ((data_dir / "psi4" / name).read_text() for name in list(PRINTED)[::2])
    assert parse_log(first + second).multiplicity == 2
    with pytest.raises(InputError, match="not the output of a finished"):
        parse_log(first.partition("Final Energy")[0])


def test_a_state_that_no_molecule_has_is_refused():
    with pytest.raises(InputError):
        parse_log(f"Charge       = 0\n Multiplicity = {'9' * 12}\n Final Energy: -1.0")


def test_the_old_dipole_line_is_the_total_in_atomic_units(data_dir):
    text = (data_dir / "psi4" / "dvb_uks_1.3.1.out").read_text().partition("Dipole X")[0]
    before, _, after = text.partition("Total:     0.0000")
    assert parse_log(f"{before}Total:     1.2345{after}").dipole.tolist() == [0, 0, 0, 1.2345]


@given(damages)
def test_a_damaged_log_is_read_or_refused(data_dir, changes):
    content = damaged((data_dir / "psi4" / "linK2_rks_1.8a1.out").read_bytes(), changes)
    with suppress(InputError):
        log = parse_log(content.decode("latin-1"))
        assert (log.energies.shape, log.levels.shape, log.dipole.shape) == ((6,), (7,), (4,))
