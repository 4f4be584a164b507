# BEVDet's six pictures and their matrices, as its test loader makes them from nuScenes: Pillow's bicubic by 0.48, then
# the bottom middle. Forks that scale by 0.44 have `scaled_size: [704, 396]`.
# The lenses and poses are round numbers. Put in yours, or `lens: {file: calibrated_sensor.json, camera: TOKEN}` alone.
cameras:
  front_left: &camera
    size: [1600, 900]
    format: rgb
    lens: {model: pinhole, focal: 1260}
    pose: {rpy_deg: [0, 0, 55], position_m: [1.5, 0.5, 1.5]}
  front:
    <<: *camera
    pose: {rpy_deg: [0, 0, 0], position_m: [1.7, 0, 1.5]}
  front_right:
    <<: *camera
    pose: {rpy_deg: [0, 0, -55], position_m: [1.5, -0.5, 1.5]}
  back_left:
    <<: *camera
    pose: {rpy_deg: [0, 0, 110], position_m: [1, 0.5, 1.5]}
  back:
    <<: *camera
    lens: {model: pinhole, focal: 800}
    pose: {rpy_deg: [0, 0, 180], position_m: [0, 0, 1.5]}
  back_right:
    <<: *camera
    pose: {rpy_deg: [0, 0, -110], position_m: [1, -0.5, 1.5]}
outputs:
  front_left: &picture
    camera: front_left
    size: [704, 256]
    view: {type: resize, scaled_size: [768, 432], anchor: bottom}
    interpolation: pillow_bicubic
    layout: rgb_chw
    dtype: float32
    normalize: {divisor: 255, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225], in_float32: true}
  front: {<<: *picture, camera: front}
  front_right: {<<: *picture, camera: front_right}
  back_left: {<<: *picture, camera: back_left}
  back: {<<: *picture, camera: back}
  back_right: {<<: *picture, camera: back_right}
sets:
  six:
    outputs: [front_left, front, front_right, back_left, back, back_right]
    tolerance_ms: 50  # The cameras fire in turn, as the lidar sweeps past.
    stack: imgs
    side: {intrinsics: intrins, vehicle_from_camera: sensor2ego}
