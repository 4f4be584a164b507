# A letterboxed detector input: RGB from 0 to 1, centred between grey bars.
cameras:
  front:
    size: [1280, 720]
    color: {matrix: bt709, range: limited}
outputs:
  images:
    camera: front
    size: [640, 640]
    view: {type: resize, fit: letterbox}
    border_value: 114
    layout: rgb_chw
    dtype: float32
    normalize: {divisor: 255}
