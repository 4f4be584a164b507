# Printed by `camwarp check --print --config openpilot-tici-0.10.3`.
# Calibration replaces each pose while running.
cameras:
  road:
    size: [1928, 1208]
    lens: {model: pinhole, focal: 2648, center: [964, 604]}
    pose: {openpilot_rpy: [0, 0, 0], position_m: [0, 0, 1.22]}
  wide:
    size: [1928, 1208]
    lens: {model: pinhole, focal: 567, center: [964, 604]}
    pose: {openpilot_rpy: [0, 0, 0], position_m: [0, 0, 1.22]}
  driver:
    size: [1928, 1208]
    lens: {model: pinhole, focal: 567, center: [964, 604]}
outputs:
  img:
    camera: road
    size: [512, 256]
    view: {type: pinhole, focal: 910, center: [256, 47.6]}
    layout: yuv6
    history: [-4, 0]
  big_img:
    camera: wide
    size: [512, 256]
    view: {type: pinhole, focal: 455, center: [256, 151.8]}
    layout: yuv6
    history: [-4, 0]
  driver_img:
    camera: driver
    size: [1440, 960]
    view: {type: pinhole, focal: 567, center: [720, 356], frame: camera}
    layout: y
sets:
  driving: {outputs: [img, big_img], tolerance_ms: 10}
