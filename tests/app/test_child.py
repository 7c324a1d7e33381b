import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

from jointfit.errors import ConflictError, LimitError
from jointfit_app.child.process import Child, ChildDiedError, ChildFailedError, ChildPool
from tests.support.forking import ColdPopen
from tests.support.servers import is_gone, wait_until


def run(child, source, **limits):
    """Have the child evaluate a program that leaves its answer in `result`."""
    return child.call("tests.support.in_child:run", {"source": source}, **limits)


@pytest.fixture(autouse=True)
def new_interpreters(monkeypatch, pytestconfig):
    monkeypatch.setattr(subprocess, "Popen", ColdPopen)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))


@pytest.fixture
def child():
    child = Child(["colorsys"], threads=3)
    yield child
    child.close()


def pid(child):
    return child.call("os:getpid", {})


def test_a_child_is_preloaded_and_kept_between_calls(child):
    first = pid(child)
    source = "import os, sys; result = 'colorsys' in sys.modules, os.environ['OMP_NUM_THREADS']"
    assert run(child, source) == [True, "3"]
    assert pid(child) == first


def test_large_results_and_stray_output_do_not_confuse_it(child):
    assert run(child, "print('noise'); result = 'é' * 3_000_000") == "é" * 3_000_000


def test_a_users_own_app_module_is_not_imported(child, tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    assert pid(child)


def test_errors_are_relayed_and_the_child_lives_on(child):
    first = pid(child)
    with pytest.raises(ConflictError, match="taken") as raised:
        run(child, "from jointfit.errors import *; raise ConflictError('taken', code='mine')")
    assert raised.value.code == "mine"
    with pytest.raises(ChildFailedError, match="ZeroDivisionError") as raised:
        run(child, "1 / 0")
    assert "Traceback" in raised.value.__notes__[0]
    assert pid(child) == first


@pytest.mark.parametrize(
    ("source", "limits", "code"),
    [
        ("import time; x = b'x' * 2**28; time.sleep(60)", {"memory_limit": 2**27}, "memory_limit"),
        ("bytearray(2**60)", {}, "memory_limit"),
        ("while True: pass", {"timeout": 0.1}, "time_limit"),
    ],
)
def test_limits_end_the_call_but_not_the_next(child, source, limits, code):
    with pytest.raises(LimitError) as raised:
        run(child, source, **limits)
    assert raised.value.code == code
    assert run(child, "result = 1") == 1


def test_a_death_is_reported_and_an_idle_death_is_not(child):
    with pytest.raises(ChildDiedError, match="killed"):
        run(child, "import os; os.kill(os.getpid(), 9)")
    idle = psutil.Process(pid(child))
    idle.kill()
    wait_until(lambda: is_gone(idle) and idle.num_threads() == 1, "the child's end")
    assert pid(child) != idle.pid


def test_the_watcher_sees_progress_and_can_stop_the_call(child):
    process = psutil.Process(pid(child))

    def watch(progress):
        if progress == 0.25:
            raise InterruptedError

    source = "from jointfit_app.child.progress import *; report_progress(0.25); time.sleep(60)"
    with pytest.raises(InterruptedError):
        run(child, source, watch=watch)
    assert is_gone(process)


def test_a_child_that_has_grown_is_replaced(child):
    first = pid(child)
    child.refresh()
    assert pid(child) == first
    run(child, "import sys; sys.kept = b'x' * 2**29")
    child.refresh()
    assert pid(child) != first


def test_memory_that_a_child_keeps_on_purpose_is_allowed_until_it_is_replaced(child):
    grow = "import sys; sys.kept = getattr(sys, 'kept', []) + [b'x' * 2**28, b'x' * 2**26]"
    run(child, f"from jointfit_app.child.progress import *; report_kept(2**28); {grow}")
    for is_replaced in (False, True, True):
        before = pid(child)
        child.refresh()
        assert (pid(child) != before) == is_replaced
        run(child, grow)


def test_a_child_outlives_the_thread_that_started_it(child):
    pids = []
    thread = threading.Thread(target=lambda: pids.append(pid(child)))
    thread.start()
    thread.join()
    time.sleep(0.1)
    assert [pid(child)] == pids


def test_a_child_that_holds_the_gil_ends_with_its_parent():
    spin = "from jointfit_app.child.progress import *; report_progress(1); sum(range(10**14))"
    program = (
        "from jointfit_app.child.process import Child\n"
        f"Child().call('tests.support.in_child:run', dict(source={spin!r}),"
        " watch=lambda busy: busy and print(flush=True))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        (orphan,) = psutil.Process(parent.pid).children()
        parent.kill()
    try:
        wait_until(lambda: is_gone(orphan), "the child's end", timeout=10)
    finally:
        if not is_gone(orphan):
            orphan.kill()


def test_a_pool_lends_each_child_to_one_borrower_and_ends_them_all():
    pool = ChildPool(2)
    with pool.borrow() as first:
        with pool.borrow() as second:
            processes = [psutil.Process(pid(first)), psutil.Process(pid(second))]
        pool.close()
        assert [is_gone(process) for process in processes] == [False, True]
    assert is_gone(processes[0])


def test_a_pool_keeps_the_child_of_urgent_work_for_it():
    with closing(ChildPool(4)) as pool:
        with pool.borrow() as warm:
            pass
        with pool.borrow(urgent=True) as reserved:
            assert reserved is warm
        for _ in range(2):
            with pool.borrow() as one, pool.borrow() as other:
                assert reserved not in (one, other)
            with pool.borrow(urgent=True) as child:
                assert child is reserved
