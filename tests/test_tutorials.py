"""Each tutorial runs from start to end, as it is written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

TUTORIALS = Path(__file__).parents[1] / "docs/tutorials"
REAL_FILES = {
    "cms_analysis": {
        "data.root": "miniaod_2015_singlemuon",
        "mc_1.root": "miniaod_ul_mc_1",
        "mc_2.root": "miniaod_ul_mc_2",
    },
    "delphes": {"delphes.root": "delphes_cms_eflow_pu60"},
}
MADE = {
    "first_look": ["results/report.html", "results/figures/met_response.png"],
    "cms_analysis": ["templates.root", "templates.png"],
    "delphes": ["results/report.html", "event.png"],
    "own_data": ["validation/report.pdf", "validation/figures/embedded_jet_resolution_vs_pt.png"],
}


@pytest.mark.parametrize("name", sorted(path.stem for path in TUTORIALS.glob("*.md")))
def test_a_tutorial_runs_and_makes_what_it_promises(name, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for link, file in REAL_FILES.get(name, {}).items():
        Path(link).symlink_to(request.getfixturevalue("real") / f"{file}.root")
    names = {"__name__": "__main__"}
    for language, code in re.findall(
        r"```(sh|python)\n(.*?)```", (TUTORIALS / f"{name}.md").read_text("utf-8"), re.DOTALL
    ):
        if language == "sh":
            subprocess.run(["bash", "-e", "-c", code], check=True)
        else:
            exec(code, names)
    plt.close("all")
    assert [path for path in MADE[name] if not Path(path).stat().st_size] == []
