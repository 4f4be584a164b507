# TwinLiteNet on a 960x540 camera, for draw_lanes.py.
cameras:
  road: {size: [960, 540], chroma_siting: left}
outputs:
  images:
    camera: road
    size: [640, 360]
    view: {type: resize}
    layout: rgb_chw
    dtype: float32
    normalize: {divisor: 255}
  picture: {camera: road, size: [960, 540], view: {type: resize}, layout: bgr_hwc}
sets:
  # So that the picture to draw on is always of the frame that the network saw.
  lanes: {outputs: [images, picture]}
