"""Each of the emulator's rules, tripped by a kernel in faulty_kernels.cpp."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from ms_custom_ops.backends import library

from .compiling import EMULATOR, compile_kernels

SOURCE = Path(__file__).with_name("faulty_kernels.cpp")


def read_kernels():
    """For each kernel: its last core, and the rule and line to blame, if any."""
    kernels = {}
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1):
        if start := re.match(r"KERNEL\((\w+), (\d+)\)", line):
            name, core = start[1], int(start[2]) - 1
            kernels[name] = (core, None, None)
        elif mark := re.search(r"  // breaks ([\w-]+)$", line):
            kernels[name] = (core, mark[1], number)
    return kernels


KERNELS = read_kernels()


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    dll = compile_kernels(SOURCE, tmp_path_factory.mktemp("faulty"))
    dll.run_kernel.restype = ctypes.c_char_p
    return dll


@pytest.mark.parametrize("name", KERNELS)
def test_the_fault_names_kernel_core_line_and_rule(compiled, name):
    core, rule, line = KERNELS[name]
    message = compiled.run_kernel(name.encode()).decode()
    if rule is None:
        assert message == ""
    elif rule == "unwritten":  # no one line or core is to blame
        assert re.fullmatch(rf"kernel {name}, all cores, .*\[unwritten\] .* bytes 480\.\.512 of y", message)
    else:
        assert message.startswith(f"kernel {name}, core {core}, {SOURCE.name}:{line}: [{rule}] ")


def test_every_rule_has_a_faulty_kernel():
    table = (EMULATOR / "fault.cpp").read_text().split("names[] =")[1].split(";")[0]
    assert set(re.findall(r'"(.+?)"', table)) == {rule for _, rule, _ in KERNELS.values() if rule}


def test_a_waived_rule_warns_once_and_the_others_still_hold(compiled, monkeypatch, capfd):
    monkeypatch.setenv("MS_CUSTOM_OPS_WAIVE", "leak, barrier")
    assert b"[unwritten]" in compiled.run_kernel(b"UseOfAFreshCopy")
    (warning,) = capfd.readouterr().err.splitlines()
    assert re.match(
        rf"waived: .*:{KERNELS['UseOfAFreshCopy'][2]}: \[barrier\] Abs depends on DataCopy", warning
    )
    assert b"[overlap]" in compiled.run_kernel(b"GatherInPlace")


def test_a_kernel_runs_on_with_an_event_id_that_a_queue_holds(compiled, monkeypatch, capfd):
    monkeypatch.setenv("MS_CUSTOM_OPS_WAIVE", "event-id")
    assert b"[flag] this flag is never waited for" in compiled.run_kernel(b"PickedIdIsTheQueues")
    assert "[event-id] a queue and the kernel both use" in capfd.readouterr().err


def test_a_rule_that_guards_memory_cannot_be_waived(monkeypatch):
    monkeypatch.setenv("MS_CUSTOM_OPS_WAIVE", "bounds")
    with pytest.raises(RuntimeError, match="MS_CUSTOM_OPS_WAIVE has 'bounds', but takes only array-dtype"):
        library.load("emulator").run("swiglu", [np.ones(1, np.float32)] * 2)


def test_an_unknown_chip_is_refused(monkeypatch):
    monkeypatch.setenv("MS_CUSTOM_OPS_SOC", "Ascend310P3")
    with pytest.raises(RuntimeError, match=r"MS_CUSTOM_OPS_SOC is 'Ascend310P3'.*Ascend910B4"):
        library.load("emulator").run("swiglu", [np.ones(1, np.float32)] * 2)


def test_threads_do_not_share_a_chip():
    gates = np.random.default_rng(0).normal(size=(16, 200_000)).astype(np.float32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda gate: library.load("emulator").run("swiglu", [gate, gate])[0], gates))
    gates = gates.astype(np.float64)
    np.testing.assert_allclose(results, gates**2 / (1 + np.exp(-gates)), rtol=2e-6)
