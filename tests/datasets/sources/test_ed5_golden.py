"""Real Psi4 output in the authors' layout. The tables' labels come from another run of stock Psi4."""

import math

import numpy as np
import pytest
from support import ed5
from support.golden import golden_molecules

from edbench_builders.engines import engine_named
from edbench_builders.engines.base import Limits
from edbench_builders.labels import corpus_row
from edbench_builders.recipe import Recipe
from edbench_builders.tolerances import beyond_tolerance, density_deviation, label_deviations
from edbench_datasets.release import derive
from edbench_datasets.release.manifest import GridRule
from edbench_datasets.release.schema import corpus_table
from edbench_datasets.sources.ed5.importer import import_ed5
from edbench_datasets.sources.psi4_log import parse_log
from edbench_datasets.tasks.catalogue import DIPOLE_LABELS, ED5_TASKS, ENERGY_LABELS, LEVEL_LABELS

IDS = ["850", "12", "708", "1199", "1327", "1945"]
REGRESSIONS = {"ed5-ec": ENERGY_LABELS, "ed5-oe": LEVEL_LABELS, "ed5-mm": DIPOLE_LABELS}


@pytest.fixture(scope="module")
def golden(data_dir):
    molecules = golden_molecules(data_dir)
    for each in molecules.values():
        each.reference["final_energy"] = each.reference["total_energy"]
        each.reference["dipole_magnitude"] = math.hypot(*(each.reference[name] for name in DIPOLE_LABELS[:3]))
    return {each: molecules[f"pcqm{each}"] for each in IDS}


@pytest.fixture(scope="module")
def folders(data_dir):
    return data_dir / "golden" / "ed5-layout" / "psi4_grid0.4_cubes"


@pytest.fixture(scope="module")
def releases(tmp_path_factory, folders, golden):
    root, records = tmp_path_factory.mktemp("golden"), ed5.records_of(folders)
    listed = [
        ed5.Entry(
            each,
            golden[each].molecule.multiplicity,
            *([golden[each].reference[name] for name in names] for names in REGRESSIONS.values()),
        )
        for each in IDS
    ]
    for config in ed5.FOLDERS:
        ed5.raw_source(root / "raw", config, folders, ed5.table_rows(config, listed))
        ed5.processed_source(root / "processed", config, records, ed5.table_rows(config, listed))
    return [import_ed5([root / form], root / f"from-{form}") for form in ("raw", "processed")]


@pytest.mark.parametrize("config", ed5.FOLDERS)
def test_raw_files_and_their_pickle_give_equal_rows(releases, config):
    raw, processed = (ed5.rows_of(release, config) for release in releases)
    assert raw.keys() == set(IDS)
    # Only the logs state these two.
    unknown = {name: None for name in ("charge", "multiplicity") if name in raw["12"]}
    assert {each: row | unknown for each, row in raw.items()} == processed


def test_the_findings_are_those_of_psi4(releases):
    found = releases[0].manifest.provenance["imports"]
    assert found["ed5-ec"]["length_unit"] == {"atoms": "Bohr", "points": "Bohr", "molecules": 6}
    assert [found[config]["label_unit"]["unit"] for config in REGRESSIONS] == ["Hartree", "Hartree", "e Bohr"]
    assert found["ed5-oe"]["open_shell_levels"] == {"molecules": 1, "merged": 1, "alpha": 0}
    assert found["ed5-ocs"]["polarity"] == {"published_open_shell_class": 1, "inverted": False, "logs": 6}


@pytest.mark.parametrize("each", IDS)
def test_logs_and_cubes_match_the_reference(releases, folders, golden, each):
    log, reference = parse_log((folders / each / f"{each}_Psi4.out").read_text()), golden[each].reference
    names = ENERGY_LABELS + LEVEL_LABELS + DIPOLE_LABELS
    logged = dict(zip(names, [*log.energies, *log.levels, *log.dipole], strict=True))
    assert not beyond_tolerance(label_deviations(logged, reference), "psi4")
    row = releases[0].row(each, "ed5-edp")
    assert row["grid_shape"] == reference["grid_shape"]
    np.testing.assert_allclose(row["grid_origin"], reference["grid_origin"], atol=1e-5)


@pytest.mark.parametrize("each", [IDS[0], *(pytest.param(each, marks=pytest.mark.slow) for each in IDS[1:])])
def test_the_import_matches_our_own_build(releases, golden, each):
    molecule = golden[each].molecule
    built = corpus_row(molecule, engine_named("fast").run(molecule, Recipe(), Limits()), "fast", 0.0)
    labels = {
        name: value
        for config, names in REGRESSIONS.items()
        for name, value in zip(names, releases[0].row(each, config)["label"], strict=True)
    }
    (table,) = derive.rows_from_corpus([corpus_table([built])], ED5_TASKS["ed5-edp"], GridRule(), None, 0.05)
    ours, imported = table.to_pylist()[0], releases[0].row(each, "ed5-edp")
    for name in ("atomic_numbers", "charge", "multiplicity", "grid_shape"):
        assert ours[name] == imported[name]
    for name in ("positions", "grid_origin"):
        np.testing.assert_allclose(ours[name], imported[name], atol=1e-5)

    def on_grid(row):
        voxels = np.rint((np.array(row["points"]) - row["grid_origin"]) / 0.4).astype(int)
        values = np.full(row["grid_shape"], 0.05)
        values[tuple(voxels.T)] = row["density"]
        return values

    # A voxel that only one of them has counts by how far it lies above the threshold.
    mine, theirs = on_grid(ours), on_grid(imported)
    either = (mine > 0.05) | (theirs > 0.05)
    deviations = label_deviations(built, labels) | {
        "density": density_deviation(mine[either], theirs[either])
    }
    assert not beyond_tolerance(deviations, "fast")
