# One fisheye, pitched down, as a plain undistorted picture and as a level cylinder.
cameras:
  front:
    size: [1280, 800]
    lens: {model: fisheye, focal: 380, coefficients: [0.02, -0.008, 0.001, 0], max_angle_deg: 97}
    pose: {rpy_deg: [0, 20, 0], position_m: [3.7, 0, 0.8]}
outputs:
  undistorted:
    camera: front
    size: [640, 400]
    view: {type: pinhole, focal: 260, frame: camera}
    interpolation: area
    layout: rgb_hwc
  level:
    camera: front
    size: [720, 280]
    view: {type: cylinder, focal: 260, center: [359.5, 80]}
    interpolation: area
    layout: rgb_hwc
