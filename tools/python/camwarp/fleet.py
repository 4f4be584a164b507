"""Makes one shard of tensors for each segment of many routes, or for each video, log or bag, on Ray."""

import argparse
import codecs
import contextlib
import fcntl
import logging
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from camwarp import _shards
from camwarp._checks import PathLike, whole_number
from camwarp._native import InputError
from camwarp._shards import Recipe, Shard
from camwarp.recordings import Recording, Track
from camwarp.rig import Rig

try:
    import ray
    from tqdm import tqdm
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(f"camwarp.fleet needs {missing.name}: install camwarp with its [ray] extra") from None

RETRIES_AFTER_A_CRASH = 3
MAX_QUEUED_TASKS = 4096


@dataclass
class Report:
    """Shards by name. Each is in one of the four."""

    made: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # Finished by an earlier run.
    damaged: dict[str, list[str]] = field(default_factory=dict)  # Written without the frames that could not be read.
    failed: dict[str, str] = field(default_factory=dict)  # Not written.


@contextlib.contextmanager
def local_ray(workers: int | None = None) -> Iterator[str]:
    """A Ray instance that listens on loopback alone and calls nobody. Gives its address."""
    from ray._private import node, ray_constants

    with (
        # Otherwise Ray finds an address by its route to a public DNS server, and listens on every interface.
        mock.patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0"}),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # That server asks the clouds' metadata services where it is, even with the dashboard and usage reports off.
        mock.patch.object(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        ray.init(
            "local",
            num_cpus=workers,
            num_gpus=0,
            resources={"TPU": 0},  # Looking for one asks a metadata service too.
            include_dashboard=False,
            object_store_memory=100 << 20,  # Tensors go straight to disk.
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
        try:
            yield ray.get_runtime_context().gcs_address
        finally:
            ray.shutdown()


def make_shards(
    recordings: Iterable[Recording] | Mapping[str, Recording],
    out: PathLike,
    rig: Rig | PathLike | None = None,
    *,
    outputs: Iterable[str] | None = None,
    scale: bool = False,
    track: Track = None,
    address: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Report:
    """Writes OUT/NAME--SEGMENT/ for routes and OUT/NAME/ for the rest. A dict of recordings gives the names.

    It runs on the cluster at `address`, else on the Ray that this process is connected to, else on a local_ray().
    """
    if workers is not None and (address or ray.is_initialized()):
        raise InputError("workers is for a local instance; a cluster uses the CPUs that it has")
    workers = workers if workers is None else whole_number(workers, "workers", 1, 4096)
    recipe, folder, report = Recipe.checked(rig, outputs, scale, track), Path(out).absolute(), Report()
    shards = _list_shards([recordings] if isinstance(recordings, str | os.PathLike) else recordings, recipe, report)
    with _claimed(folder):
        _shards.check_one_recipe(shards, recipe, folder)
        to_do = []
        for shard in shards:
            if _shards.is_finished(shard, folder):
                report.skipped.append(shard.name)
            else:
                to_do.append(shard)
        if to_do:
            with (
                _connected(address, workers),
                tqdm(total=len(shards), initial=len(report.skipped), unit="shard", disable=not progress) as bar,
            ):
                for name, result in _run(to_do, recipe, folder):
                    if isinstance(result, str):
                        report.failed[name] = result
                    elif result:
                        report.damaged[name] = result
                    else:
                        report.made.append(name)
                    bar.set_postfix(damaged=len(report.damaged), failed=len(report.failed), refresh=False)
                    bar.update()
    report.made.sort()
    return report


def _list_shards(
    recordings: Iterable[Recording] | Mapping[str, Recording], recipe: Recipe, report: Report
) -> list[Shard]:
    named = recordings.items() if isinstance(recordings, Mapping) else ((None, each) for each in recordings)
    shards = []
    for name, recording in named:
        try:
            shards += _shards.shards_of(recording, name, recipe)
        except (InputError, OSError) as error:
            report.failed[name or str(recording)] = str(error)
    _shards.check_names(shards)
    return list({shard.name: shard for shard in shards}.values())


@contextlib.contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Keeps other runs out, so that whatever is unfinished can be cleared away."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = (out / ".lock").open("a")
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing to {out}") from None
        shutil.rmtree(out / _shards.UNFINISHED, ignore_errors=True)
        (out / _shards.UNFINISHED).mkdir(exist_ok=True)
        try:
            yield
        finally:
            shutil.rmtree(out / _shards.UNFINISHED, ignore_errors=True)


def _connected(address: str | None, workers: int | None) -> contextlib.AbstractContextManager[Any]:
    if address is None:
        return contextlib.nullcontext() if ray.is_initialized() else local_ray(workers)
    if ray.is_initialized():
        raise InputError("this process is already connected to Ray; leave the address out")
    context: contextlib.AbstractContextManager[Any] = ray.init(
        address, log_to_driver=False, logging_level=logging.ERROR
    )
    return context


def _run(shards: list[Shard], recipe: Recipe, out: Path) -> Iterator[tuple[str, list[str] | str]]:
    """Each shard's name as it ends, with its problems or else why it failed."""
    task = ray.remote(max_retries=RETRIES_AFTER_A_CRASH)(_shards.make_shard)
    waiting = shards[::-1]
    running: dict[Any, str] = {}
    try:
        while waiting or running:
            while waiting and len(running) < MAX_QUEUED_TASKS:
                shard = waiting.pop()
                running[task.remote(shard, recipe, out)] = shard.name
            (done,), _ = ray.wait(list(running))
            try:
                result = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                result = str(error.cause)
            except ray.exceptions.RayError as error:
                result = str(error)
            yield running.pop(done), result
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)


def _listed(argument: str) -> list[str]:
    """Itself, or for @FILE the paths on that file's lines."""
    if not argument.startswith("@"):
        return [argument]
    try:
        content = Path(argument[1:]).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"cannot read the list {argument[1:]}: {error.strerror}") from None
    if b"\0" in content:
        raise InputError(f"the list {argument[1:]} is not UTF-8 text with one path on each line")
    lines = [os.fsdecode(line.strip()) for line in content.splitlines()]
    if not (paths := [line for line in lines if line and not line.startswith("#")]):
        raise InputError(f"the list {argument[1:]} names no recording")
    return paths


def main() -> int:
    flags = argparse.ArgumentParser("python -m camwarp.fleet", description=__doc__)
    flags.add_argument(
        "recordings", nargs="+", metavar="RECORDING", help="a route, video, log or bag; @FILE lists them"
    )
    flags.add_argument("--out", required=True, metavar="DIR", help="where the shards go")
    flags.add_argument(
        "--config", metavar="RIG", help="a rig file or a ready-made rig; logs and routes bring their own"
    )
    flags.add_argument("--output", action="append", metavar="NAME", help="write only these outputs")
    flags.add_argument("--scale", action="store_true", help="scale video of another size to the camera's")
    flags.add_argument("--track", type=int, metavar="N", help="which of a file's video tracks to read, from 0")
    flags.add_argument("--address", metavar="HOST:PORT", help="a Ray cluster (default: a local instance)")
    flags.add_argument("--workers", type=int, metavar="N", help="of the local instance (default: one for each CPU)")
    args = flags.parse_args()
    options = {"outputs": args.output, "scale": args.scale, "address": args.address, "workers": args.workers}
    try:
        recordings = [path for argument in args.recordings for path in _listed(argument)]
        report = make_shards(recordings, args.out, args.config, track=args.track, **options)
    except (InputError, ConnectionError) as error:
        print(f"camwarp.fleet: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("camwarp.fleet: interrupted; run it again to go on", file=sys.stderr)
        return 1
    for name, problems in sorted(report.damaged.items()):
        print(f"{name} is damaged: {'; '.join(problems)}", file=sys.stderr)
    for name, cause in sorted(report.failed.items()):
        print(f"{name} failed: {cause}", file=sys.stderr)
    print(", ".join(f"{len(names)} {outcome}" for outcome, names in vars(report).items()))
    return 1 if report.damaged or report.failed else 0


if __name__ == "__main__":
    sys.exit(main())
