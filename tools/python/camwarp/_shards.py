"""Shards on disk: which there should be, which are finished, and the making of one."""

import glob
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from camwarp import _native
from camwarp._checks import PathLike, look_up, path_bytes
from camwarp._native import InputError
from camwarp.recordings import Files, Recording, Track, is_ready_made, kind_of, listed, read, str_path
from camwarp.rig import Rig, as_rig

MANIFEST = "shard.json"
UNFINISHED = ".unfinished"
WILDCARD = re.compile(r"[*?[]")
FRAME_NUMBER = re.compile(r"%\d*d")


@dataclass(frozen=True)
class Recipe:
    """What all the shards of a folder are made with."""

    rig: Rig | str | None  # A ready-made rig stays a name, which each route fits to its videos.
    outputs: list[str] | None
    scale: bool
    track: Track

    @classmethod
    def checked(cls, rig: Rig | PathLike | None, outputs: Iterable[str] | None, scale: bool, track: Track) -> "Recipe":
        names = sorted({outputs} if isinstance(outputs, str) else set(outputs or ())) or None
        if rig is None:
            return cls(None, names, scale, track)
        loaded = as_rig(rig)
        for name in names or ():
            look_up(loaded.outputs, name, "output")
        return cls(str(rig) if is_ready_made(rig) else loaded, names, scale, track)

    def describe(self, shard: "Shard") -> dict[str, Any]:
        rig = _rig_digest(self.rig._rig) if isinstance(self.rig, Rig) else self.rig or shard.own_rig
        track = dict(self.track) if isinstance(self.track, Mapping) else self.track
        return {"rig": rig, "outputs": self.outputs, "scale": self.scale, "track": track}


@dataclass(frozen=True)
class Shard:
    name: str
    recording: str | list[str] | dict[str, str | list[str]]  # Absolute, since workers have other working directories.
    stamp: str  # Changes with any file that it is made from.
    segment: int | None = None
    own_rig: str | None = None  # Of a log or a bag that is read without one. Routes all bring openpilot's.


def _digest(value: object) -> str:
    return "sha256:" + hashlib.sha256(repr(value).encode()).hexdigest()


def _rig_digest(rig: _native.Rig) -> str:
    _, yaml, files, edition = rig.text()
    return _digest((yaml, sorted(files.items()), edition))


def _stamp(names: Iterable[PathLike]) -> str:
    """Of the sizes and times of files, of those in folders, and of those that globs and patterns match."""
    files: list[Path] = []
    for path in map(Path, names):
        if path.exists():
            files += sorted(path.rglob("*")) if path.is_dir() else [path]
        else:
            files += sorted(map(Path, glob.glob(FRAME_NUMBER.sub("*", str(path)))))
    return _digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()])


def _absolute(files: Files) -> str | list[str]:
    return os.path.abspath(path) if (path := str_path(files)) else [os.path.abspath(file) for file in listed(files)]


def _name_of(files: str | list[str]) -> str:
    """Images go by their folder."""
    paths = [Path(file) for file in listed(files)] or [Path("none")]
    is_pattern = not paths[0].exists() and (WILDCARD.search(paths[0].name) or FRAME_NUMBER.search(paths[0].name))
    if is_pattern or len(paths) > 1:
        return paths[0].parent.name
    return paths[0].name if paths[0].is_dir() else paths[0].stem


def shards_of(recording: Recording, name: str | None, recipe: Recipe) -> list[Shard]:
    """One for each segment of a route; anything else is one."""
    if isinstance(recording, Mapping):
        cameras = {camera: _absolute(files) for camera, files in recording.items()}
        stamp = _stamp(file for files in cameras.values() for file in listed(files))
        return [Shard(name or _name_of(next(iter(cameras.values()), [])), cameras, stamp)]
    path = _absolute(recording)
    kind = kind_of(path)
    if kind != "route":
        own_rig = None if recipe.rig or kind == "video" else _rig_digest(_own_rig(str_path(path), kind))
        return [Shard(name or _name_of(path), path, _stamp(listed(path)), own_rig=own_rig)]
    route, segments = _native.route_segments(path_bytes(str_path(path)))
    shards, stamp = [], ""
    for number, files in segments:
        # History and calibration come from the segments before.
        stamp = _digest((stamp, _stamp(map(os.fsdecode, files))))
        shards.append(Shard(f"{name or route}--{number}", path, stamp, number))
    return shards


def _own_rig(path: str, kind: str) -> _native.Rig:
    if kind == "log":
        return _native.recorded_rig(path_bytes(path))
    with read(path) as reader:
        return reader.rig._rig


def check_names(shards: list[Shard]) -> None:
    by_name: dict[str, Shard] = {}
    for shard in shards:
        if shard.name.startswith(".") or "/" in shard.name:
            raise InputError(f"{shard.name!r} cannot be the name of a shard: it starts with . or holds a /")
        if (other := by_name.setdefault(shard.name, shard)) != shard:
            raise InputError(
                f"{other.recording} and {shard.recording} would both be the shard {shard.name}. "
                "Give them separate output folders, or name them with a dict."
            )


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        return {**manifest, "recipe": {**manifest["recipe"]}, "recording": manifest["recording"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is in the way of a shard. Move it, or choose another folder.") from None


def check_one_recipe(shards: list[Shard], recipe: Recipe, out: Path) -> None:
    """Of these shards and of all that the folder has: whoever trains on it takes them for one data set."""
    if not shards:
        return
    first, wanted = shards[0], recipe.describe(shards[0])
    for shard in shards:
        if shard.own_rig != first.own_rig:
            raise InputError(
                f"{first.recording} and {shard.recording} do not bring the same rig. "
                "Give one rig for all, or give them separate output folders."
            )
    for folder in sorted(file.parent for file in out.glob(f"*/{MANIFEST}")):
        made = _manifest(folder)["recipe"]
        for key, value in wanted.items():
            if made.get(key) != value:
                raise InputError(
                    f"{folder} was made with {key} {made.get(key)}, and this run has {value}. "
                    "Choose another output folder, or remove the old shards."
                )


def is_finished(shard: Shard, out: Path) -> bool:
    """False if its recording has changed, or was damaged and may have been mended. Refuses another's shard."""
    if not (out / shard.name).exists():
        return False
    manifest = _manifest(out / shard.name)
    if manifest["recording"] != shard.recording:
        raise InputError(
            f"{out / shard.name} was made with recording {manifest['recording']}, and this run has {shard.recording}. "
            "Choose another output folder, or remove the old shard."
        )
    return manifest.get("stamp") == shard.stamp and not manifest.get("problems")


def make_shard(shard: Shard, recipe: Recipe, out: Path) -> list[str]:
    """Returns the damage that was passed over. It is safe to kill, and to run again."""
    if not (out / UNFINISHED).is_dir():
        raise InputError(f"this worker does not see {out}; a cluster needs shared storage at one path")
    with tempfile.TemporaryDirectory(prefix=f"{shard.name}.", dir=out / UNFINISHED) as scratch:
        (folder := Path(scratch, "new")).mkdir()
        options: dict[str, Any] = {"outputs": recipe.outputs, "segment": shard.segment, "scale": recipe.scale}
        with read(shard.recording, recipe.rig, track=recipe.track, **options) as reader:
            counts = reader.save(folder)
        if reader._rig_changes:
            raise InputError("its rig changes on the way; give one rig for all of it")
        if not any(counts.values()):
            drops = [f"dropped frames: {reader.dropped}"] if reader.dropped else []
            raise InputError("; ".join(["there is no tensor to write", *reader.problems, *drops]))
        manifest = {
            "version": _native.VERSION,
            "recording": shard.recording,
            "stamp": shard.stamp,
            "segment": shard.segment,
            "recipe": recipe.describe(shard),
            "tensors": counts,
            "dropped": reader.dropped,
            "problems": reader.problems,
        }
        with (folder / MANIFEST).open("w") as file:
            print(json.dumps(manifest, indent=2), file=file, flush=True)
            os.fsync(file.fileno())
        if (out / shard.name / MANIFEST).exists():
            (out / shard.name).rename(Path(scratch, "old"))
        folder.rename(out / shard.name)
    return reader.problems
