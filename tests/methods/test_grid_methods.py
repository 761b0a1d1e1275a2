import ctypes
import shutil
import subprocess
from pathlib import Path

import awkward as ak
import fastjet
import numpy as np
import pytest
from samples import flat, make_events

import coffea_pu as pu


def test_softkiller_gives_the_threshold_of_fastjet_contribs_example(real):
    px, py, pz, energy, *_ = np.loadtxt(real / "Pythia-Zp2jets-lhc-pileup-1ev.dat").T
    pt, zeros = np.hypot(px, py), np.zeros(len(px))
    mass = np.sqrt(np.maximum(energy**2 - pt**2 - pz**2, 0))
    fields = {
        "pt": pt,
        "eta": np.arcsinh(pz / pt),
        "phi": np.arctan2(py, px),
        "mass": mass,
        "charge": zeros,
        "label": zeros,
    }
    events, method = pu.from_arrays(ak.zip(fields)[np.newaxis]), pu.SoftKiller(0.4, chs=False)
    assert method.threshold(events)[0] == pytest.approx(0.7557, abs=5e-5)
    assert np.array_equal(flat(method(events)), events.flat.pt > method.threshold(events)[0])


def test_both_agree_with_fastjet_contrib(tmp_path):
    """The fastjet wheel ships contrib's C++ library and headers, but no Python binding for these two."""
    home = Path(fastjet.__file__).parent
    libraries = list(home.glob("lib*/libfastjetcontribfragile.so"))
    if not (shutil.which("g++") and libraries):
        pytest.skip("needs g++, and a fastjet wheel with contrib's library")
    folder, source = libraries[0].parent, Path(__file__).with_name("contrib.cc")
    links = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lfastjetcontribfragile", "-lfastjettools", "-lfastjet"]
    subprocess.run(
        ["g++", "-shared", "-fPIC", f"-I{home}/include", source, *links, "-o", tmp_path / "c.so"], check=True
    )
    reference = ctypes.CDLL(str(tmp_path / "c.so")).reference
    reference.restype = ctypes.c_double

    events, differences = make_events("hbb", 50, 80), []
    for event in (events[number] for number in range(len(events))):
        neutrals = event.flat.where(event.unlabelled)
        rows, left = (
            np.stack([neutrals.pt, neutrals.rapidity, neutrals.phi], 1).astype(float),
            np.zeros(len(neutrals.pt)),
        )
        threshold = reference(len(rows), rows.ctypes, ctypes.c_double(4), left.ctypes)
        assert pu.SoftKiller().threshold(event)[0] == pytest.approx(threshold, rel=1e-6)
        differences.append(np.abs(flat(pu.ConstituentSubtraction()(event))[event.unlabelled] - left / neutrals.pt))
    differences = np.concatenate(differences)
    print(f"{len(differences)} weights: {(differences < 1e-4).mean():.4%} within 1e-4; largest {differences.max():.2g}")
    assert (differences < 1e-4).mean() > 0.999


def test_each_removes_more_than_half_of_the_jet_pt_bias_that_chs_leaves():
    methods = {"chs": pu.CHS().__call__, "softkiller": pu.SoftKiller(), "subtraction": pu.ConstituentSubtraction()}
    # As a plain function, CHS gets no area subtraction.
    scores = pu.Results(pu.PileupProcessor(methods).fill(make_events("hbb", 200, 80))).scores()
    for name in ("softkiller", "subtraction"):
        assert abs(scores[name]["jet_pt_bias"]) < scores["chs"]["jet_pt_bias"] / 2


def test_subtraction_follows_the_higher_density_beyond_the_tracker():
    particles = make_events("hbb", 20, 80).particles
    particles["charge"] = ak.where(abs(particles.eta) < 2.5, particles.charge, 0)
    events = pu.from_arrays(particles, max_eta=4)
    kept, forward = flat(pu.ConstituentSubtraction()(events)) * events.flat.pt, np.abs(events.flat.eta) > 2.5
    assert kept[forward].sum() < 0.25 * events.flat.pt[forward].sum()
