"""Ctrl-C from a terminal, which signals the driver and every worker."""

import os
import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, sys, time
import click
from coffea_pu import cli, executors

def task(number):
    if number:
        print("busy", flush=True)
        for _ in range(1200):  # one long sleep would miss a signal that comes just before it
            time.sleep(0.1)

@cli.command.command()
@click.argument("executor")
def job(executor):
    with executors.start(executor, 2) as pool:
        try:
            list(pool.map(task, [(0,), (1,)]))
        finally:
            print("saved")

@cli.command.command()
def disguised():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

@cli.command.command()
def early_end():
    raise EOFError("Ran out of input")

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # as in a terminal
    cli.main()
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return [sys.executable, tmp_path / "program.py"]


@pytest.mark.parametrize("executor", ["in-process", "processes", "dask"])
def test_an_interrupt_of_the_whole_group_ends_the_command_with_one_line(command, executor):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "job", executor], text=True, process_group=0, **pipes) as driver:
        assert driver.stdout.readline() == "busy\n"
        os.killpg(driver.pid, signal.SIGINT)
        printed, errors = driver.communicate()  # which returns once no worker holds the pipes
    assert (driver.returncode, printed, errors.strip()) == (1, "saved\n", "Aborted!")


def test_an_interrupt_that_a_library_turns_into_an_error_is_still_an_interrupt(command):
    assert subprocess.run([*command, "disguised"], capture_output=True, text=True).stderr.strip() == "Aborted!"


def test_a_file_that_ends_early_is_not_called_an_interrupt(command):
    errors = subprocess.run([*command, "early-end"], capture_output=True, text=True).stderr
    assert "Ran out of input" in errors
    assert "Aborted!" not in errors
