"""Without a GPU: the choice of device against a mock of torch.cuda, and the GPU's code on a pretend device."""

import multiprocessing
import os
import subprocess
import sys

import pytest
import torch
from distributed import Client

import coffea_pu as pu
from coffea_pu.nn.devices import find_device

V100, A100, L40, H100, NEXT = (7, 0), (8, 0), (8, 9), (9, 0), (13, 0)
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def node(monkeypatch):
    def with_gpus(*gpus):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_device_capability", gpus.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu: "V100" if gpus[gpu] == V100 else "other")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)

    return with_gpus


def test_auto_uses_the_cpu_where_torch_has_no_kernels_and_cuda_is_refused(node, caplog):
    node(V100)
    assert find_device("auto") == torch.device("cpu")
    assert "no kernels for the V100" in caplog.text
    with pytest.raises(pu.UserError, match="no kernels for the V100"):
        find_device("cuda")


@pytest.mark.parametrize("gpu", [A100, L40, H100, NEXT])
def test_auto_uses_a_gpu_that_torch_has_kernels_for(node, gpu):
    node(V100, gpu)
    assert find_device("auto") == torch.device("cuda", 1)


def test_local_processes_take_turns_over_the_gpus_unless_one_is_named(node, monkeypatch):
    node(A100, V100, A100)
    found = []
    for number in range(1, 5):
        monkeypatch.setattr(multiprocessing.current_process(), "name", f"LokyProcess-{number}")
        found.append([find_device(name).index for name in ("auto", "cuda", "cuda:2")])
    assert found == [[2, 2, 2], [0, 0, 2]] * 2


def test_dask_workers_take_turns_over_the_gpus(node):
    node(A100, A100)
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(
        processes=False, n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp", **quiet
    ) as client:
        found = [client.submit(find_device, "auto", workers=[name], pure=False).result().index for name in (0, 1)]
    assert found == [0, 1]


def test_inference_and_training_keep_to_their_device(pytestconfig):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/on_pretend_device.py"]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    result = subprocess.run(command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
