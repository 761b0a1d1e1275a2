"""Users' own scripts, whose functions travel to the workers by value."""

import subprocess
import sys

OWN_CODE = """
from typing import TYPE_CHECKING

import cloudpickle
import torch

import coffea_pu as pu
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.model_file import Model

if TYPE_CHECKING:
    from coffea_pu import Events
    from coffea_pu.extend import Batch

def halved(events: Events):
    return events.weights_from(0.5)

def method(events: Events):
    return halved(events)

class Method:
    def __call__(self, events: Events):
        return events.weights_from(0.5)

@pu.extend.feature("pt")
def unresolved(batch: Batch) -> torch.Tensor:
    return batch.pt

@pu.extend.feature("pt")
def in_script(batch: pu.extend.Batch) -> torch.Tensor:
    return batch.pt

def network(feature):
    pu.extend.register_architecture(feature, "paper", features=[feature])
    return pu.GNN(Model.of(build(ARCHITECTURES[feature]), ARCHITECTURES[feature], {}))

def attempt(method, **options):
    try:
        print(pu.run(SAMPLE, "out", {"mine": method}, report=False, progress=False, **options).summary["events"])
    except pu.UserError as error:
        print(error)

cloudpickle.dumps(pu.PileupProcessor({"mine": Method()}))  # as coffea's executors do
attempt(method, executor="processes", workers=1)
attempt(network("unresolved"))
attempt(network("in_script"), executor="processes", workers=1)
"""


def run_script(folder, code):
    (folder / "script.py").write_text(code)
    return subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)


def test_a_scripts_method_travels_whatever_its_annotations_and_its_feature_is_told_what_it_lacks(sample, tmp_path):
    done = run_script(tmp_path, OWN_CODE.replace("SAMPLE", repr(str(sample))))
    assert done.stderr == ""
    events, unresolved, in_script = (line for line in done.stdout.splitlines() if not line.startswith("#"))
    assert events == "40"
    assert "Batch is not defined. Import it outside `if TYPE_CHECKING:`" in unresolved
    assert "move it to a module of its own" in in_script


def test_a_local_cluster_outside_a_main_guard_names_the_line(tmp_path):
    done = run_script(tmp_path, "import coffea_pu as pu\nwith pu.cluster('dask', workers=1):\n    pass\n")
    assert done.stderr.count("Traceback") == 1
    assert "script.py, line 2: dask's local workers run this script again" in done.stderr.splitlines()[-1]
