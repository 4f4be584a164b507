"""Asks transformers and timm, in the interpreter that has them: model_libraries.py FUNCTION FOLDER."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

RESNET = "microsoft/resnet-50"
PUBLISHED = [RESNET, "google/vit-base-patch16-224", "facebook/dinov2-small", "facebook/detr-resnet-50"]
PROCESSORS = (
    "ViT Beit DeiT Pvt Blip Segformer Siglip CLIP ChineseCLIP Bit MobileNetV1 MobileNetV2 ConvNext Detr "
    "ConditionalDetr DeformableDetr GroundingDino RTDetr Sam DPT"
)
SETTINGS = [
    ("ConvNext", {"size": {"shortest_edge": 100}, "crop_pct": 0.9}),
    ("CLIP", {"size": {"shortest_edge": 51}, "crop_size": {"height": 64, "width": 71}}),
    ("Detr", {"size": {"shortest_edge": 100, "longest_edge": 150}, "pad_size": {"height": 160, "width": 160}}),
    ("Detr", {"size": {"max_height": 90, "max_width": 111}}),
    ("DPT", {"size": {"height": 98, "width": 98}, "keep_aspect_ratio": True, "ensure_multiple_of": 14}),
    ("ViT", {"do_resize": False, "do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 50, 40]}),
]
TIMM = [
    {"input_size": size, "crop_mode": mode, "crop_pct": 0.93, "interpolation": resample}
    for size, resample in (([3, 64, 64], "bilinear"), ([3, 48, 81], "bicubic"))
    for mode in ("center", "squash", "border")
]


def pillow_processor(config_folder):
    from transformers import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(config_folder, backend="pil")


def preprocess(folder):
    """Writes NAME.json for each config, and NAME.PICTURE.npy for what its library makes of each PNG."""
    import timm.data
    import transformers
    from huggingface_hub import hf_hub_download

    def save(name, config, transform):
        (folder / f"{name}.json").write_text(config)
        for file in folder.glob("*.png"):
            np.save(folder / f"{name}.{file.stem}.npy", transform(Image.open(file)))

    def values_of(processor):
        return lambda image: processor(image, return_tensors="np")["pixel_values"][0]

    for index, (kind, keys) in enumerate([*((kind, {}) for kind in PROCESSORS.split()), *SETTINGS]):
        processor = getattr(transformers, f"{kind}ImageProcessorPil")(**keys)
        save(f"{kind}-{index}-saved", processor.to_json_string(), values_of(processor))
        bare = json.dumps({"image_processor_type": f"{kind}ImageProcessor", **keys})
        save(f"{kind}-{index}-bare", bare, values_of(processor))
    for model in PUBLISHED:
        config = Path(hf_hub_download(model, "preprocessor_config.json")).read_text()
        save(model.split("/")[1], config, values_of(pillow_processor(model)))
    published = json.loads(Path(hf_hub_download("timm/resnet18.a1_in1k", "config.json")).read_text())
    for index, config in enumerate([published, *({"pretrained_cfg": keys} for keys in TIMM)]):
        transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config["pretrained_cfg"]))
        save(f"timm-{index}", json.dumps(config), transform)


def fetch_config(folder):
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download(RESNET, "preprocessor_config.json"), folder)


def classify(folder):
    """Writes the model's outputs for camwarp's tensors, and for its own preprocessing of the JPEGs."""
    import torch
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(RESNET).eval()
    images = [Image.open(file) for file in sorted(folder.glob("jpegs/*.jpg"))]
    theirs = pillow_processor(RESNET)(images, return_tensors="pt")["pixel_values"]
    with torch.no_grad():
        for name, batch in ("theirs", theirs), ("ours", torch.from_numpy(np.load(folder / "out/pixel_values.npy"))):
            np.save(folder / f"{name}.npy", model(pixel_values=batch.contiguous()).logits.numpy())


if __name__ == "__main__":
    {function.__name__: function for function in (preprocess, fetch_config, classify)}[sys.argv[1]](Path(sys.argv[2]))
