# A 360-degree camera: two fisheyes back to back, side by side in one frame.
cameras:
  ahead: &fisheye
    source: dual
    region: [0, 0, 960, 960]
    lens: {model: fisheye, focal: 275, coefficients: [0, 0, 0, 0]}
    crop_circle: {radius: 478}
    pose: {rpy_deg: [0, 0, 0], position_m: [0, 0, 2]}
  behind:
    <<: *fisheye
    region: [960, 0, 960, 960]
    pose: {rpy_deg: [0, 0, 180], position_m: [0, 0, 2]}
outputs:
  panorama:
    cameras: [ahead, behind]
    size: [1024, 512]
    view: {type: equirect}
    blend: feather
    layout: nv12
