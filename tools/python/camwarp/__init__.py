"""Camera frames to model tensors, with the same bytes as camwarpd."""

from camwarp._native import VERSION, InputError
from camwarp.batch import untile, warp_frames, warp_images, warp_labels
from camwarp.bus import CalibrationPublisher, FramePublisher, SetSubscriber, Subscriber, running_rig
from camwarp.comparison import Comparison, compare
from camwarp.images import load_image
from camwarp.pipeline import Pipeline
from camwarp.recordings import Reader, read, segments
from camwarp.rig import Camera, Map, Output, Rig, Source
from camwarp.tensor import Calibration, Pose, SourceFrame, Tensor

__version__ = VERSION
__all__ = [
    "Calibration",
    "CalibrationPublisher",
    "Camera",
    "Comparison",
    "FramePublisher",
    "InputError",
    "Map",
    "Output",
    "Pipeline",
    "Pose",
    "Reader",
    "Rig",
    "SetSubscriber",
    "Source",
    "SourceFrame",
    "Subscriber",
    "Tensor",
    "compare",
    "load_image",
    "read",
    "running_rig",
    "segments",
    "untile",
    "warp_frames",
    "warp_images",
    "warp_labels",
]
