"""The chemistry of reading: atoms, geometry, charge and spin."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from rdkit import Chem
from rdkit.Chem import rdDepictor

from edbench_datasets.errors import InputError
from edbench_datasets.molecules.bonds import bonded, perceive_smiles
from edbench_datasets.molecules.checks import pair_distances
from edbench_datasets.molecules.conformers import embed
from edbench_datasets.molecules.readers import read_molecules, read_records
from edbench_datasets.units import ANGSTROM_PER_BOHR

WATER = "3\n{}\nO 0 0 0.117\nH 0 0.757 -0.469\nH 0 -0.757 -0.469\n"
BOHR_WATER = "3\n{}\nO 0 0 0.2211\nH 0 1.4305 -0.8863\nH 0 -1.4305 -0.8863\n"


@pytest.fixture
def read(tmp_path):
    def read_one(text, suffix=".smi", **options):
        path = tmp_path / f"molecule{suffix}"
        path.write_text(text, encoding="utf-8")
        (molecule,) = read_molecules(path, **options)
        return molecule

    return read_one


def embedded(smiles):
    graph = Chem.AddHs(Chem.MolFromSmiles(smiles))
    embed(graph)
    return graph


def angstroms(molecule):
    return molecule.positions * ANGSTROM_PER_BOHR


def summary(molecule):
    return len(molecule.positions), molecule.charge, molecule.multiplicity, molecule.geometry


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [
        ("[CH3]", (4, 0, 2)),
        ("[CH2]", (3, 0, 3)),
        ("[O][O]", (2, 0, 3)),
        ("[H]", (1, 0, 2)),
        ("[He]", (1, 0, 1)),
        ("[H][H]", (2, 0, 1)),
        ("CC(=O)[O-]", (7, -1, 1)),
        ("Cl[Cu]Cl", (3, 0, 2)),
        ("[2H]O[2H]", (3, 0, 1)),
    ],
)
def test_charge_and_spin_come_from_the_bonds(read, smiles, expected):
    assert summary(read(smiles)) == (*expected, "embedded")


@pytest.mark.parametrize("v3000", [False, True])
def test_a_methyl_radical_in_a_molfile(read, v3000):
    block = Chem.MolToMolBlock(Chem.MolFromSmiles("[CH3]"), forceV3000=v3000)
    assert summary(read(block, ".mol")) == (4, 0, 2, "embedded")


def test_a_carbene_marked_as_a_singlet(read):
    block = Chem.MolToMolBlock(Chem.MolFromSmiles("[CH2]")).replace("M  RAD  1   1   3", "M  RAD  1   1   1")
    assert summary(read(block, ".mol")) == (3, 0, 1, "embedded")


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("", (0, 1)),
        ("charge=1", (1, 2)),
        ("Charge: -1, Multiplicity: 4", (-1, 4)),
        ("charge=1,mult=2", (1, 2)),
        ("0 3", (0, 3)),
        ('Lattice="20 0 0 0 20 0 0 0 20" spin=0', (0, 1)),
        ('Lattice="3 0 0 0 3 0 0 0 3" pbc="F F F"', (0, 1)),
    ],
)
def test_xyz_comments(read, comment, expected):
    molecule = read(WATER.format(comment), ".xyz")
    assert (molecule.charge, molecule.multiplicity) == expected
    assert angstroms(molecule)[1] == pytest.approx([0, 0.757, -0.469], abs=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        BOHR_WATER.format("units=bohr"),
        "3\ngdb 3\n8 0 0 1.17*^-1 -0.5\nh 0 0.757 -0.469 0.2\nH\t0\t-0.757\t-4.69D-1\t0.2\n"
        "1601 3767 3877\nO O\n",
        "3\nProperties=pos:R:3:Z:I:1\n0 0 0.117 8\n0 0.757 -0.469 1\n0 -0.757 -0.469 1\n",
    ],
)
def test_xyz_dialects(read, text):
    molecule = read(text, ".xyz")
    assert molecule.smiles == "O"
    assert molecule.positions == pytest.approx(read(WATER.format(""), ".xyz").positions, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ("2\n\nH 0 0 0\nH 0 0 0.1\n", ".xyz", r"atoms 1 \(H\) and 2 \(H\) are only 0.10 Angstrom apart"),
        (WATER.format("multiplicity=2"), ".xyz", "multiplicity 2 is impossible with 10 electrons"),
        (WATER.format("multiplicity=13"), ".xyz", "impossible"),
        (WATER.format("charge=0.5"), ".xyz", "not a whole number"),
        (WATER.format("spin=1"), ".xyz", "may mean S, 2S or 2S . 1"),
        (WATER.format("").replace("0.117", "nan"), ".xyz", r"atom 1 \(O\) has the coordinates"),
        (WATER.format("").replace("O", "Xx"), ".xyz", "atom 1 needs an element"),
        (WATER.format('Lattice="3 0 0 0 3 0 0 0 3"'), ".xyz", "periodic"),
        (BOHR_WATER.format(""), ".xyz", "units=bohr"),
        ("[H+]", ".smi", "no electrons"),
        ("*C", ".smi", "placeholder"),
        ("C(C)(C)(C)(C)C", ".smi", "valence"),
        ("Cc1c2cc(Br)ccc2nc-[n+]1=O", ".smi", "kekulize"),
        ("CCO\N{EN DASH}", ".smi", "is not a SMILES"),
        ("smiles\nC CO\n", ".csv", "is not a SMILES"),
        ("id,smiles\na,\n", ".csv", "is empty"),
        ("CCO |(0,0,0;1.5,0,0.2)|", ".smi", "3 atoms but coordinates for 2"),
        ("C" * 60, ".smi", "182 atoms; the limit is 150"),
        ("C" * 50_000, ".smi", "--max-atoms"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(read, text, suffix, message):
    with pytest.raises(InputError, match=message):
        read(text, suffix)


def test_the_atom_limit_can_be_changed(read):
    assert len(read("CC", max_atoms=8).positions) == 8
    with pytest.raises(InputError, match="the limit is 7"):
        read("CC", max_atoms=7)


def test_open_valences_of_a_3d_record_are_radicals(read):
    graph = Chem.RWMol(embedded("CCO"))
    graph.RemoveAtom(8)
    molecule = read(Chem.MolToMolBlock(graph), ".mol")
    assert (summary(molecule), molecule.smiles) == ((8, 0, 2, "input"), "CC[O]")
    assert angstroms(molecule) == pytest.approx(graph.GetConformer().GetPositions(), abs=1e-4)


def test_a_charge_that_could_be_a_missing_hydrogen_is_refused(read):
    def record(graph):
        return f"{Chem.MolToMolBlock(graph)}> <charge>\n-1\n\n$$$$\n"

    hydroxide = embedded("[OH-]")
    assert summary(read(record(hydroxide), ".sdf")) == (2, -1, 1, "input")
    unmarked = record(hydroxide).replace("M  CHG  1   1  -1\n", "")
    with pytest.raises(InputError, match="given as -1 but stands on no atom"):
        read(unmarked, ".sdf")


def test_missing_hydrogens_are_added_around_fixed_atoms(read):
    heavy = Chem.RemoveHs(embedded("CC(N)CO"))
    molecule = read(Chem.MolToMolBlock(heavy), ".mol")
    assert summary(molecule) == (14, 0, 1, "hydrogens-added")
    assert angstroms(molecule)[:5] == pytest.approx(heavy.GetConformer().GetPositions(), abs=1e-4)
    assert pair_distances(angstroms(molecule))[5:].min(axis=1) == pytest.approx(1.04, abs=0.08)


@pytest.mark.parametrize("tag", ["2D", "3D", "  "])
@pytest.mark.parametrize("smiles", ["C1CCCCC1", "C=CC=O"])
@pytest.mark.parametrize("hydrogens", [Chem.Mol, Chem.AddHs])
def test_a_drawing_is_never_computed_flat(read, tag, smiles, hydrogens):
    drawing = hydrogens(Chem.MolFromSmiles(smiles))
    rdDepictor.Compute2DCoords(drawing)
    assert read(Chem.MolToMolBlock(drawing).replace("2D", tag), ".mol").geometry == "embedded"


def test_a_planar_geometry_is_kept(read):
    assert read("[H]C([H])=O |(0.94,-0.58,;0,0,;-0.94,-0.58,;0,1.21,)|").geometry == "input"
    assert read("O=C=O |(-1.16,0,;0,0,;1.16,0,)|").geometry == "input"


@pytest.mark.parametrize("smiles", ["C[C@H](N)/C=C/F", "C[C@@H](N)/C=C\\F"])
@pytest.mark.parametrize("drawn", [False, True])
def test_conformers_repeat_and_keep_their_stereo(read, smiles, drawn):
    given = (Chem.MolToMolBlock(Chem.MolFromSmiles(smiles)), ".mol") if drawn else (smiles, ".smi")
    molecule = read(*given)
    assert np.array_equal(molecule.positions, read(*given).positions)
    assert molecule.smiles == perceive_smiles(molecule.atomic_numbers, angstroms(molecule), 0)
    assert molecule.smiles == Chem.CanonSmiles(smiles)


def test_a_minimisation_that_stalls_is_restarted(read):
    molecule = read("OC(=O)CNC(=O)OCC1=CC=CC=C1")
    assert pair_distances(angstroms(molecule))[molecule.atomic_numbers == 1].min(axis=1).max() < 1.12


def test_the_fragments_of_a_salt_do_not_overlap(read):
    molecule = read("C[N+](C)(C)C.[Cl-].O")
    assert molecule.charge == 0
    assert bonded(molecule.atomic_numbers, angstroms(molecule)).sum() == 2 * 18


@pytest.mark.parametrize(
    "smiles",
    [
        *("COc1ccc(Cl)nc1[N+](=O)[O-]", "[O-][n+]1ccccc1", "[CH2]c1ccccc1", "[CH2]C[N+](=O)[O-]", "CSC(C)=O"),
        *("CS(C)(=O)=O", "[NH4+]", "[OH-]", "[C-]#[O+]", "[CH2]", "[H]", "[He]", "CB(O)O", "C[Se]C"),
    ],
)
def test_bonds_are_perceived_from_xyz(read, smiles):
    graph = embedded(smiles)
    graph.SetProp("_Name", f"charge={Chem.GetFormalCharge(graph)}")
    assert read(Chem.MolToXYZBlock(graph), ".xyz").smiles == Chem.CanonSmiles(smiles)


def test_a_metal_complex_is_read_without_a_smiles(read):
    assert read("3\n\nZn 0 0 0\nCl 0 0 2.1\nCl 0 0 -2.1\n", ".xyz").smiles is None


def test_pcqm_rows_hold_exactly_their_listed_atoms(data_dir):
    records = list(read_records(data_dir / "pcqm" / "pcqm4mv2-2k.csv"))
    molecules = [record.molecule() for record in records]
    assert Counter(molecule.multiplicity for molecule in molecules) == {1: 1792, 3: 190, 5: 17}
    assert [len(each.positions) for each in molecules] == [each.entry.text.count(";") + 1 for each in records]
    assert {molecule.geometry for molecule in molecules} == {"input"}
    copies = list(read_molecules(data_dir / "pcqm" / "train-idx9-x10.sdf"))
    assert len({copy.id for copy in copies}) == 10
    assert {(copy.smiles, copy.multiplicity) for copy in copies} == {(molecules[9].smiles, 3)}


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("sdf/CH2_triplet.mol", 1, (3, 0, 3, "embedded")),
        ("sdf/CH_v3000_radical.mol", 1, (2, 0, 2, "embedded")),
        ("sdf/tbutyl_radical_2d.mol", 1, (13, 0, 2, "embedded")),
        ("sdf/radical_and_charge.mol", 1, (13, 1, 2, "embedded")),
        ("sdf/drugs_v3000.sdf", 3, (49, 0, 1, "embedded")),
        ("sdf/salts.sdf", 240, (2, 0, 1, "embedded")),
        ("smiles/micro_qm9.csv", 1006, (5, 0, 1, "embedded")),
        ("pcqm/data-first10.csv.gz", 10, (30, 0, 3, "embedded")),
        ("xyz/water_extended_trajectory.xyz", 3, (3, 0, 1, "input")),
    ],
)
def test_third_party_files(data_dir, name, count, first):
    records = list(read_records(data_dir / name))
    assert len({record.id for record in records}) == count
    assert summary(records[0].molecule()) == first


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("sdf/salts.sdf", (4, 1)),
        ("sdf/pubchem_200_2d.sdf", (40, 1)),
        ("sdf/drugs_v3000.sdf", (2, 1)),
        ("smiles/micro_qm9.csv", (50, 1)),
        ("smiles/hiv.csv", (4000, 100)),
    ],
)
def test_records_keep_their_atoms_and_charges_or_are_refused_with_a_cause(data_dir, name, steps, whole):
    path = data_dir / name
    if path.suffix == ".sdf":
        expected = Chem.SDMolSupplier(path)
    else:
        expected = pd.read_csv(path)["smiles"].dropna().tolist()
    records = list(read_records(path))
    assert len(records) == len(expected)
    refused = 0
    for place in (places := range(0, len(records), steps[whole])):
        graph = expected[place] if path.suffix == ".sdf" else Chem.MolFromSmiles(expected[place])
        try:
            molecule = records[place].molecule()
        except InputError as error:
            assert str(error).startswith(f"{path}: {records[place].where}: ")
            refused += 1
            continue
        assert molecule.charge == Chem.GetFormalCharge(graph)
        assert Counter(molecule.atomic_numbers) == Counter(
            a.GetAtomicNum() for a in Chem.AddHs(graph).GetAtoms()
        )
    assert refused <= 0.1 * len(places)


def test_pubchem_drawings_become_solid(data_dir):
    for record in read_records(data_dir / "sdf" / "pubchem_200_2d.sdf", limit=3):
        molecule = record.molecule()
        assert 1 in molecule.atomic_numbers
        assert np.linalg.svd(molecule.positions - molecule.positions.mean(axis=0))[1].min() > 1


def test_crystals_are_refused(data_dir):
    for record in read_records(data_dir / "xyz" / "extended_multiframe.xyz", max_atoms=200):
        with pytest.raises(InputError, match=r"periodic structure|0.00 Angstrom apart"):
            record.molecule()
