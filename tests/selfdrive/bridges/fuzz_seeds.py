"""What fuzz_ros starts from."""

import numpy as np

from tests.selfdrive.bridges import ros_messages as messages


def ros():
    rgb, size = np.arange(24, dtype=np.uint8).reshape(2, 4, 3), (4, 2)
    by_type = [
        [messages.image(rgb, "rgb8", size), messages.image(rgb.reshape(3, 8), "nv12", size)],
        [messages.compressed(messages.encoded(rgb, kind), kind) for kind in ("jpeg", "png")],
        [messages.camera_info(size, 8), messages.camera_info((8, 4), 8, (0.1, 0, 0, 0), "equidistant", binning=2)],
        [messages.transforms(*messages.mount(10, (1, 0, 2)), ("front_optical", "f", (0, 0, 0), (0, 0, 0, 1)))],
    ]
    for index, examples in enumerate(by_type):
        for message in examples:
            yield from (bytes([index]) + messages.cdr(message, order) for order in (True, False))
            yield bytes([index + 4]) + messages.HUMBLE.cdr_to_ros1(messages.cdr(message), message.__msgtype__)
