"""Shards on disk: which there should be, which are finished, and the making of one."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from camwarp import _native
from camwarp._checks import PathLike, look_up, path_bytes
from camwarp._native import InputError
from camwarp.recordings import Recording, is_ready_made, is_video, read
from camwarp.rig import Rig, as_rig

MANIFEST = "shard.json"
UNFINISHED = ".unfinished"


@dataclass(frozen=True)
class Recipe:
    """What all the shards of a folder are made with."""

    rig: Rig | str | None  # A ready-made rig stays a name, which each route fits to its videos.
    outputs: list[str] | None
    scale: bool

    @classmethod
    def checked(cls, rig: Rig | PathLike | None, outputs: Iterable[str] | None, scale: bool) -> "Recipe":
        names = sorted({outputs} if isinstance(outputs, str) else set(outputs or ())) or None
        if rig is None:
            return cls(None, names, scale)
        loaded = as_rig(rig)
        for name in names or ():
            look_up(loaded.outputs, name, "output")
        return cls(str(rig) if is_ready_made(rig) else loaded, names, scale)

    def describe(self) -> dict[str, Any]:
        rig = self.rig
        if isinstance(rig, Rig):
            _, yaml, files = rig._rig.text()
            rig = "sha256:" + hashlib.sha256(repr((yaml, sorted(files.items()))).encode()).hexdigest()
        return {"rig": rig, "outputs": self.outputs, "scale": self.scale}


@dataclass(frozen=True)
class Shard:
    name: str
    recording: str | dict[str, str]  # Absolute, since workers have other working directories.
    segment: int | None = None


def shards_of(recording: Recording, name: str | None) -> list[Shard]:
    """One for each segment of a route; a video or a log is one."""
    if isinstance(recording, Mapping):
        files = {camera: os.path.abspath(file) for camera, file in recording.items()}
        return [Shard(name or Path(next(iter(files.values()), "none")).stem, files)]
    path = os.path.abspath(recording)
    if is_video(path) or _native.is_log(path_bytes(path)):
        return [Shard(name or Path(path).stem, path)]
    route, numbers = _native.route_segments(path_bytes(path))
    return [Shard(f"{name or route}--{number}", path, number) for number in numbers]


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


def is_finished(shard: Shard, recipe: dict[str, Any], out: Path) -> bool:
    """False for one made from damaged input, which may since have been mended. Refuses one of other making."""
    if not (out / shard.name).exists():
        return False
    try:
        manifest = json.loads((out / shard.name / MANIFEST).read_text())
        made = manifest["recipe"] | {"recording": manifest["recording"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{out / shard.name} is in the way of a shard. Move it, or choose another folder.") from None
    for key, wanted in (recipe | {"recording": shard.recording}).items():
        if made.get(key) != wanted:
            raise InputError(
                f"{out / shard.name} was made with {key} {made.get(key)}, and this run has {wanted}. "
                "Choose another output folder, or remove the old shards."
            )
    return not manifest.get("problems")


def make_shard(shard: Shard, recipe: Recipe, out: Path) -> list[str]:
    """Returns the damage that was passed over. It is safe to kill, and to run again."""
    if not (out / UNFINISHED).is_dir():
        raise InputError(f"this worker does not see {out}; a cluster needs shared storage at one path")
    with tempfile.TemporaryDirectory(prefix=f"{shard.name}.", dir=out / UNFINISHED) as scratch:
        (folder := Path(scratch, "new")).mkdir()
        options: dict[str, Any] = {"outputs": recipe.outputs, "segment": shard.segment, "scale": recipe.scale}
        with read(shard.recording, recipe.rig, **options) as reader:
            counts = reader.save(folder)
        if not any(counts.values()):
            drops = [f"dropped frames: {reader.dropped}"] if reader.dropped else []
            raise InputError("; ".join(["there is no tensor to write", *reader.problems, *drops]))
        manifest = {
            "version": _native.VERSION,
            "recording": shard.recording,
            "segment": shard.segment,
            "recipe": recipe.describe(),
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
