# A timm classifier's input, as its evaluation transform makes it: Pillow's resize, a centre crop, ImageNet's statistics.
# Put in your camera's size. These are resnet50.a1_in1k's numbers; for another, write `preprocess: {file: config.json}`.
cameras:
  front:
    size: [1280, 720]
    format: rgb
outputs:
  x:
    camera: front
    preprocess:
      timm: {input_size: [3, 224, 224], crop_pct: 0.95, interpolation: bicubic}
