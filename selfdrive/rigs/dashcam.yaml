# openpilot's two model inputs from one ordinary forward camera. Put in your camera's size, focal length and pose.
cameras:
  road:
    size: [960, 540]
    lens: {model: pinhole, focal: 860}
    pose: {rpy_deg: [0, 0, 0], position_m: [0, 0, 1.22]}
outputs:
  img:
    camera: road
    size: [512, 256]
    view: {type: pinhole, focal: 910, center: [256, 47.6]}
    layout: yuv6
    history: [-4, 0]
  big_img:
    camera: road
    size: [512, 256]
    view: {type: pinhole, focal: 455, center: [256, 151.8]}
    layout: yuv6
    history: [-4, 0]
sets:
  driving: {outputs: [img, big_img]}
