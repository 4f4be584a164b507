"""The daemon's pipeline, on arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from camwarp import _native
from camwarp._checks import Array, PathLike, frame_array, look_up
from camwarp._handle import Handle
from camwarp._native import InputError
from camwarp.rig import Output, Rig, as_rig
from camwarp.tensor import Pose, checked_poses


class Pipeline:
    """Turns frames into tensors. Threads may share one, and then take turns; the GIL is released while it warps.

    A copy, made by pickle or by fork(), starts with an empty history.
    """

    def __init__(self, rig: Rig | PathLike, backend: str = "cpu") -> None:
        self.rig = as_rig(rig)
        self._asked_backend = backend
        self._made_from: dict[tuple[str, ...], list[Output | None]] = {}
        self._open()

    def _open(self) -> None:
        native = _native.Pipeline(self.rig._rig, self._asked_backend)
        self.backend = native.backend()
        self._handle = Handle(native, "pipeline")

    def __reduce__(self) -> Any:
        return type(self), (self.rig, self._asked_backend)

    def process(self, frames: Mapping[str, ArrayLike], poses: Mapping[str, Pose] | None = None) -> dict[str, Array]:
        """Takes frames that belong together, by source, and returns every output that they make, in new arrays.

        A frame is uint8 of shape (height * 3 / 2, width), with any strides. `poses` hold for this call alone.
        """
        if not isinstance(frames, Mapping):
            example = f'{{"{next(iter(self.rig.sources))}": nv12}}'
            raise TypeError(f"expected frames by name, as in {example}; got {type(frames).__name__}")
        names = tuple(frames)
        outputs = self._made_from.get(names) or self._made_from.setdefault(names, self._outputs_from(names))
        arrays = [
            frame_array(frames[name], name, source.shape, source.format) if name in frames else None
            for name, source in self.rig.sources.items()
        ]
        tensors = [np.empty(output.shape, output.dtype) if output else None for output in outputs]
        with self._own_handle() as native:
            native.process(arrays, checked_poses(poses), tensors)
        return {name: tensor for name, tensor in zip(self.rig.outputs, tensors, strict=True) if tensor is not None}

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

    def _outputs_from(self, names: tuple[str, ...]) -> list[Output | None]:
        """For each of the rig's outputs, itself if these sources make it."""
        if not names:
            raise InputError(f"expected a frame of at least one of: {', '.join(self.rig.sources)}")
        for name in names:
            look_up(self.rig.sources, name, "source of frames")
        outputs: list[Output | None] = []
        for name, output in self.rig.outputs.items():
            together = (
                [other for other in self.rig.outputs.values() if other.set == output.set] if output.set else [output]
            )
            needed = {self.rig.cameras[camera].source for other in together for camera in other.cameras}
            missing = needed.difference(names)
            if missing and missing != needed:
                whole = f'set "{output.set}"' if output.set else f'output "{name}"'
                raise InputError(f"{whole} also needs a frame of {', '.join(sorted(missing))} in the same call")
            outputs.append(None if missing else output)
        return outputs
