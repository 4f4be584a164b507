# An Ultralytics YOLO detector's input, as its predictor makes it: OpenCV's letterbox, RGB from 0 to 1.
# Put in your camera's size. For an exported model, write `preprocess: {file: metadata.yaml}`.
cameras:
  front:
    size: [1280, 720]
    format: rgb
outputs:
  images:
    camera: front
    preprocess:
      ultralytics: {imgsz: 640}
