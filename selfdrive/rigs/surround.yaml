# Four fisheyes, seen from above. The vehicle's origin is the middle of the picture, and forward is up.
cameras:
  front: &fisheye
    size: [960, 640]
    lens: {model: fisheye, focal: 300, coefficients: [-0.02, 0.004, 0, 0], max_angle_deg: 92}
    pose: {rpy_deg: [0, 25, 0], position_m: [2.3, 0, 0.75]}
  back:
    <<: *fisheye
    pose: {rpy_deg: [0, 35, 180], position_m: [-2.2, 0, 0.95]}
  left:
    <<: *fisheye
    pose: {rpy_deg: [0, 50, 90], position_m: [0.8, 1.0, 1.05]}
  right:
    <<: *fisheye
    pose: {rpy_deg: [0, 50, -90], position_m: [0.8, -1.0, 1.05]}
outputs:
  ground:
    cameras: [front, back, left, right]
    size: [520, 520]
    view: {type: ground, metres_per_pixel: 0.025}
    interpolation: area
    blend: feather
    layout: rgb_hwc
