"""The daemon's pipeline, on arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from camwarp import _native
from camwarp._arrays import ArrayIn, FrameIn, FrameShape, fillable
from camwarp._checks import Array, PathLike, look_up
from camwarp._handle import Handle
from camwarp._native import InputError
from camwarp.rig import Output, Rig, Views, as_rig
from camwarp.tensor import Poses, checked_poses


class Pipeline:
    """Turns frames into tensors. Threads may share one, and then take turns; the GIL is released while it warps.

    A copy, made by pickle or by fork(), starts with an empty history.
    """

    def __init__(self, rig: Rig | PathLike, backend: str = "cpu") -> None:
        self.rig = as_rig(rig)
        self._asked_backend = backend
        self._frame_shapes = {name: FrameShape.of(each.size, each.format) for name, each in self.rig.sources.items()}
        self._stacks = {name: output for name, output in self.rig.outputs.items() if output.kind == "stack"}
        self._stacked = {part for stack in self._stacks.values() for part in stack.parts}
        self._made_from: dict[tuple[str, ...], dict[str, Output]] = {}
        self._open()

    def _open(self) -> None:
        native = _native.Pipeline(self.rig._rig, self._asked_backend)
        self.backend = native.backend()
        self._handle = Handle(native, "pipeline")

    def __reduce__(self) -> Any:
        return type(self), (self.rig, self._asked_backend)

    def process(
        self,
        frames: Mapping[str, FrameIn],
        poses: Poses | None = None,
        *,
        views: Views | None = None,
        out: Mapping[str, ArrayIn] | None = None,
    ) -> dict[str, Array]:
        """Takes frames that belong together, by source, and returns every tensor that they make.

        A frame is uint8 of its source's `shape`, or a tuple of planes; any strides will do. `poses` and `views` hold
        for this call alone: views={"img": {"flip": True}} replaces keys of that output's view, or of each in a stack.
        Tensors are new arrays, or those that `out` gives by name. A stack's members are views of the stack.
        """
        if not isinstance(frames, Mapping):
            example = f'{{"{next(iter(self.rig.sources))}": frame}}'
            raise TypeError(f"expected frames by name, as in {example}; got {type(frames).__name__}")
        names = tuple(frames)
        outputs = self._made_from.get(names) or self._made_from.setdefault(names, self._outputs_from(names))
        arrays = [
            shape.readable(frames[name], name) if name in frames else None for name, shape in self._frame_shapes.items()
        ]
        targets = {} if out is None else self._given_targets(out, outputs)
        for name, output in outputs.items():
            if name not in targets and name not in self._stacked:
                targets[name] = np.empty(output.shape, output.dtype)
        members = self._members(targets) if self._stacks else {}
        with self._own_handle() as native:
            native.process(
                arrays, checked_poses(poses), self.rig._view_keys(views), list(map(targets.get, self.rig.outputs))
            )
        return {name: members[name] if name in members else targets[name] for name in outputs}

    def reset(self) -> None:
        """Clears the history, as between two clips."""
        with self._own_handle() as native:
            native.reset()

    def _own_handle(self) -> Handle[_native.Pipeline]:
        if self._handle.is_inherited:
            if self.backend.startswith("opencl"):
                raise RuntimeError("OpenCL does not survive fork(); use the cpu backend, or start workers by spawn")
            self._open()
        return self._handle

    def _given_targets(self, out: Mapping[str, ArrayIn], outputs: dict[str, Output]) -> dict[str, Array]:
        if not isinstance(out, Mapping):
            raise TypeError(f'expected arrays by name, as in out={{"{next(iter(outputs))}": array}}')
        targets = {}
        for name, target in out.items():
            output = look_up(self.rig.outputs, name, "output")
            if name not in outputs:
                raise InputError(f'`out` has "{name}", which these frames do not make')
            targets[name] = fillable(target, name, output.shape, output.dtype)
        return targets

    def _members(self, targets: dict[str, Array]) -> dict[str, Array]:
        """Those that need no memory of their own. One given just where it lies in its stack leaves `targets`."""
        members = {}
        for name in self._stacks.keys() & targets.keys():
            stack = self._stacks[name]
            for part, view in zip(stack.parts, targets[name].reshape(stack.shape), strict=True):
                if part not in targets or targets[part].ctypes.data == view.ctypes.data:
                    members[part] = targets.pop(part, view)
        return members

    def _outputs_from(self, names: tuple[str, ...]) -> dict[str, Output]:
        """The tensors that these sources make."""
        if not names:
            raise InputError(f"expected a frame of at least one of: {', '.join(self.rig.sources)}")
        for name in names:
            look_up(self.rig.sources, name, "source of frames")
        outputs = {}
        for name, output in self.rig.outputs.items():
            together = (
                [other for other in self.rig.outputs.values() if other.set == output.set] if output.set else [output]
            )
            needed = {self.rig.cameras[camera].source for other in together for camera in other.cameras}
            missing = needed.difference(names)
            if missing == needed:
                continue
            if missing and not output.blanks:
                whole = f'set "{output.set}"' if output.set else f'output "{name}"'
                raise InputError(f"{whole} also needs a frame of {', '.join(sorted(missing))} in the same call")
            outputs[name] = output
        return outputs
