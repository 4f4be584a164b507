"""The daemon as a service: systemd's protocol, reload, real-time settings and backends."""

import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.conftest import BIN
from tests.selfdrive.daemon.harness import CAMERA, copy_of, rig_of, stop, threads_of


def test_systemd_hears_ready_watchdog_reload_and_stopping_without_any_frame(world):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        path = str(world.bus.parent / "notify")
        manager.bind(path)
        manager.settimeout(30)

        def hear(word):
            while not (notice := manager.recv(4096).decode()).startswith(word):
                assert notice.startswith(("WATCHDOG=1", "STATUS="))
            return notice

        daemon = world.daemon(rig_of("a"), env={**os.environ, "NOTIFY_SOCKET": path, "WATCHDOG_USEC": "150000"})
        assert manager.recv(4096) == b"READY=1"
        assert 'nobody publishes "a"' in hear("STATUS=")
        for _ in range(3):
            hear("WATCHDOG=1")
        for rig in (rig_of("a", "b"), "cameras: ["):
            world.rig.write_text(rig)
            sent_us = time.monotonic_ns() // 1000
            daemon.send_signal(signal.SIGHUP)
            assert sent_us <= int(hear("RELOADING=1\nMONOTONIC_USEC=").rpartition("=")[2]) <= time.monotonic() * 1e6
            hear("READY=1")
        daemon.terminate()
        hear("STOPPING=1")
        assert daemon.wait(30) == 0


def test_a_reload_keeps_streams_going_and_a_bad_rig_keeps_the_old_one(world):
    daemon = world.daemon(rig_of("a", "b"))
    world.camera("a")
    world.camera("c")
    kept, added = world.consumer("a_copy"), world.consumer("c_copy")
    before = kept.next()[0]

    for bad, cause in ((rig_of("a").replace("layout", "layuot"), "layuot"), ("", "empty")):
        world.rig.write_text(bad)
        daemon.send_signal(signal.SIGHUP)
        world.status(lambda status, cause=cause: "not reloaded" in status["notes"] and cause in status["notes"])
        assert kept.next()[0]["run"] == before["run"]

    world.reload(daemon, rig_of("a", "c"))
    assert kept.next(lambda tensor: tensor["run"] != before["run"])[0]["stream"] == before["stream"]
    added.next()
    assert world.status(lambda status: "c" in status and "b" not in status)["notes"] == ""

    world.reload(daemon, rig_of("a", rest="settings: {ring_slots: 4, threads: 2}"))
    kept.next(lambda tensor: tensor["stream"] != before["stream"], count=3)
    stop(daemon)


def test_real_time_settings_hold_or_give_a_warning(world):
    cpu = max(os.sched_getaffinity(0))
    settings = f"settings: {{realtime_priority: 7, cpu_affinity: [{cpu}], lock_memory: true}}"
    daemon = world.daemon(rig_of("a", rest=settings))
    notes = world.status()["notes"]
    threads = {int(task.name): (task / "comm").read_text() for task in threads_of(daemon)}
    for thread, name in threads.items():
        assert os.sched_getaffinity(thread) == {cpu}
        raised = name != "plan builder\n" and "realtime_priority was refused" not in notes
        assert os.sched_getparam(thread).sched_priority == (7 if raised else 0)
    locked = re.search(r"VmLck:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())
    assert (locked is not None and int(locked[1]) > 0) != ("lock_memory was refused" in notes)

    world.reload(daemon, rig_of("a", rest="settings: {cpu_affinity: [1023]}"))
    world.status(lambda status: "cpu_affinity was refused" in status["notes"])
    world.reload(daemon, rig_of("a"))
    assert os.sched_getaffinity(daemon.pid) == os.sched_getaffinity(0)
    assert os.sched_getscheduler(daemon.pid) == os.SCHED_OTHER


def test_without_an_opencl_platform_auto_takes_the_cpu(world, tmp_path):
    env = {**os.environ, "OCL_ICD_VENDORS": str(tmp_path)}
    refused = world.daemon(rig_of("a"), backend="opencl", wait=False, env=env)
    assert refused.wait(30) == 2 and "no OpenCL device" in refused.output()
    assert "chose cpu" in world.daemon(backend="auto", env=env).output()
    world.camera("a")
    world.consumer("a_copy").next(count=3)


@pytest.mark.parametrize("fault", ["fail", "hang"])
def test_the_cpu_takes_over_from_opencl_without_losing_a_frame(world, tmp_path, fault):
    env = {
        **os.environ,
        "LD_PRELOAD": str(BIN.parent / "lib/test_opencl_driver.so"),
        "CAMWARP_TEST_DRIVER": fault,
        "CAMWARP_TEST_DRIVER_TRIGGER": str(tmp_path / "trigger"),
    }
    daemon = world.daemon(rig_of("a"), backend="opencl", env=env)
    consumer = world.consumer("a_copy", "--every")
    world.camera("a", "--lossless")
    consumer.next(count=5)
    assert world.status()["backend"].startswith("opencl")
    (tmp_path / "trigger").touch()
    status = world.status(lambda status: status["backend"].startswith("cpu"))
    assert "The CPU has taken over" in status["notes"]
    consumer.next(count=5)
    stop(daemon)
    tensors = consumer.tensors()
    assert [tensor["newest"]["id"] for tensor in tensors] == list(range(len(tensors)))
    assert all(len(tensor["sources"]) == 2 for tensor in tensors[1:])


def test_frames_allocate_nothing(world):
    road, wide = "a_camera_with_a_long_name", "another_camera_with_a_long_name"
    camera = f"{CAMERA}, lens: {{model: pinhole, focal: 32}}"
    world.rig.write_text(
        f"cameras: {{{road}: {{{camera}}}, {wide}: {{{camera}}}, a_camera_that_never_comes: {{{camera}}}}}\n"
        f"outputs:\n  a_copy: {copy_of(road)}\n  b_copy: {copy_of(wide)}\n"
        f"  stitched: {{cameras: [{road}, a_camera_that_never_comes], size: [64, 8], view: {{type: equirect}}}}\n"
        "sets: {pair: {outputs: [a_copy, b_copy], stack: both}}\n"
    )
    daemon = world.spawn("counting_daemon", world.rig, world.bus)
    for name in (road, wide):
        world.camera(name, "--rate", 500)
    consumer = world.consumer("a_copy")
    consumer.next(count=50)
    before, began = daemon.output().count("allocated"), time.monotonic()
    assert before > 0  # The count works: starting allocates.
    consumer.next(count=300)
    # The status, once a second, does allocate.
    assert daemon.output().count("allocated") - before <= time.monotonic() - began + 1


def test_the_driving_rig_stays_under_25_mb():
    report = subprocess.check_output([BIN / "camwarp_latency", "--seconds", "1", "--history"], text=True)
    assert 1 < float(re.search(r"private memory +([\d.]+) MB", report)[1]) < 25


@pytest.mark.full
@pytest.mark.parametrize(("case", "figure"), [("neighbour", "beside over alone"), ("six", "private memory")])
def test_the_latency_benchmarks_other_cases_run(case, figure):
    report = subprocess.check_output([BIN / "camwarp_latency", "--seconds", "1", "--case", case], text=True)
    assert float(re.search(rf"{figure} +([\d.]+)", report)[1]) > 0


@pytest.mark.parametrize("is_journal", [True, False])
def test_log_lines_have_a_priority_only_where_standard_error_is_the_journal(tmp_path, bus, is_journal):
    with (tmp_path / "log").open("w") as log:
        journal = os.stat(log.name if is_journal else tmp_path)
        env = {**os.environ, "JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}"}
        subprocess.run(
            [BIN / "camwarp", "listen", "--bus", bus, "--output", "img", "--timeout", "0.1"], stderr=log, env=env
        )
    text = (tmp_path / "log").read_text()
    assert "waiting for img" in text and text.startswith("<6>") == is_journal
