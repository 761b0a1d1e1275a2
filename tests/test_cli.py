import json
import subprocess
import sys

import pytest
import uproot
from samples import cli


def test_help_imports_nothing_heavy():
    code = "import sys, coffea_pu.cli; print({'numpy', 'torch', 'coffea', 'awkward'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    listed = cli("--help").stdout
    assert all(
        name in listed for name in ("demo", "run", "train", "simulate", "weights", "plot", "export", "tune-puppi")
    )


def test_the_demo_prints_the_scores_and_the_networks_wins(tmp_path):
    done = cli("demo", "-q", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split()[:3] == ["Gain", "in", "resolution"]
    assert len(done.stdout.splitlines()) < 15
    assert (tmp_path / done.stdout.rpartition("Report: ")[2].strip()).is_file()
    of_z, of_h, detected = (
        dataset["methods"] for dataset in json.loads((tmp_path / "demo/summary.json").read_text())["datasets"].values()
    )
    assert of_z["gnn"]["met_resolution"] < 0.8 * of_z["puppi"]["met_resolution"]
    assert of_h["gnn"]["jet_pt_resolution"] < 0.8 * of_h["puppi"]["jet_pt_resolution"]
    for scores in (of_z, detected):
        assert scores["tuned puppi"]["met_resolution"] < scores["puppi"]["met_resolution"]
    assert detected["gnn"]["met_resolution"] > 1.5 * of_z["gnn"]["met_resolution"]
    assert "gnn over tuned puppi" in done.stdout


def test_simulate_train_weights_and_tune_follow_one_another(tmp_path):
    for arguments, printed in [
        ("simulate -o z.root -n 60 --pileup 5 --process dijet", "Wrote z.root"),
        ("train z.root -o m.safetensors --epochs 1 --selection event>4", "AUC on masked tracks"),
        ("weights z.root -o w --model m.safetensors --model paper --method gnn", "Processed 60 events"),
        ("calibrate z.root -o jec.json --method puppi --radius 0.4", "Calibrated puppi at R = 0.4 on 60 events"),
        ("tune-puppi z.root --radius 0.4", "Jet pT resolution"),
    ]:
        done = cli(*arguments.split(), "-q", cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        assert printed in done.stdout
    with uproot.open(tmp_path / "w/z.weights.root") as file:
        assert {"gnnM_weight", "gnnPaper_weight"} <= set(file["Events"].keys())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run notes.root -o out", "notes.root: not a ROOT file"),
        ("run none*.root -o out", "none*.root: no file matches"),
        ("export notes.root -o m.pt", "notes.root: not a coffea-pu model"),
        ("plot .", ".: no results here"),
        ("simulate -o s.root --process higgs", "Cannot simulate 'higgs'"),
    ],
)
def test_a_users_error_gets_one_message_and_no_traceback(tmp_path, arguments, message):
    (tmp_path / "notes.root").write_text("text")
    done = cli(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")
    assert done.stderr.count("\n") == 1
    assert message in done.stderr


def test_an_interrupt_that_lands_in_a_finaliser_still_stops_the_command():
    program = """
import signal, time
from coffea_pu import cli

class File:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

@cli.command.command()
def job():
    File()
    time.sleep(30)

cli.main()
"""
    done = subprocess.run([sys.executable, "-c", program, "job"], capture_output=True, text=True)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
