"""Why two tensors of one picture differ."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from camwarp._arrays import ArrayIn, as_array
from camwarp._checks import Array
from camwarp._native import InputError

Cause = Literal[
    "none",
    "rounding",
    "layout",
    "flip",
    "channel order",
    "shift",
    "range",
    "normalisation",
    "colour matrix",
    "filter",
    "unknown",
]
Finding = tuple[Cause, str]
Pictures = NDArray[np.float64]  # (count, channels, height, width)

MAX_CHANNELS = 48
MAX_STUDIED_VALUES = 4_000_000
LIMITED_RANGE = 219 / 255
LEAST_SHIFT_PX = 0.05
# Filters differ in fine detail and colours in the means of blocks, so colours are judged on those.
BLOCK_PX = 6
LEAST_COARSE_UNLIKENESS = 0.005


@dataclass(frozen=True)
class Comparison:
    equal_share: float  # Of all values, from 0 to 1.
    worst_error: float
    causes: tuple[Cause, ...]  # Each that was found, the grossest first.
    explanation: str

    @property
    def cause(self) -> Cause:
        """The likeliest; "none" if the tensors are equal."""
        return self.causes[0]

    def __str__(self) -> str:
        return f"{self.equal_share:.2%} of values are equal, the worst error is {self.worst_error:.6g}. " + (
            self.explanation
        )


def compare(ours: ArrayIn, theirs: ArrayIn) -> Comparison:
    """Compares camwarp's tensor with the one that your own code makes of the same picture, and says why they differ.

    Both are pictures or batches of them, channels first or last. Use a photograph: plain grey tells nothing.
    """
    one, other = as_array(ours), as_array(theirs)
    precision = max(np.finfo(each.dtype).eps if each.dtype.kind == "f" else 0 for each in (one, other))
    (a, ours_last), (b, theirs_last) = _as_pictures(one, "ours"), _as_pictures(other, "theirs")
    if a.shape != b.shape:
        raise InputError(f"the shapes {one.shape} and {other.shape} are not of one picture; check `size` and `layout`")
    findings: list[Finding] = []
    if ours_last != theirs_last:
        findings.append(("layout", f"theirs has its channels {'last' if theirs_last else 'first'}; set `layout`"))

    errors = np.abs(a - b)
    if not np.isfinite(errors).all():
        findings.append(("unknown", "there are values that are not finite"))
    elif errors.max() > max(float(precision), 4e-7) * 2 * np.abs(a).max():
        count = max(1, MAX_STUDIED_VALUES // a[0].size)
        findings += _study(a[:count], b[:count]) if errors[:count].any() else _study(a, b)
    elif errors.any():
        findings.append(("rounding", "they differ only in the last bits of their floats"))

    explanation = " ".join(f"{cause.capitalize()}: {text}." for cause, text in findings) or "They are the same."
    causes = tuple(cause for cause, _ in findings) or ("none",)
    return Comparison(float(np.mean(errors == 0)), float(errors.max()), causes, explanation)


def _as_pictures(array: Array, name: str) -> tuple[Pictures, bool]:
    """Also whether its channels were last."""
    if array.ndim < 2 or array.size == 0 or array.dtype.kind not in "uif":
        raise InputError(f"{name} must be a picture of numbers; got {array.dtype} of shape {array.shape}")
    values = array.astype(np.float64).reshape((1, 1, *array.shape))
    is_last = array.ndim > 2 and array.shape[-1] <= MAX_CHANNELS and array.shape[-1] < min(array.shape[-3:-1])
    if is_last:
        values = np.moveaxis(values, -1, -3)
    channels = values.shape[-3] if values.shape[-3] <= MAX_CHANNELS else 1
    return values.reshape(-1, channels, *values.shape[-2:]), is_last and channels > 1


def _study(ours: Pictures, theirs: Pictures) -> list[Finding]:
    """Undoes each cause that it finds, and looks on in what is left."""
    findings: list[Finding] = []
    for find in _find_flip_and_order, _find_whole_shift:
        found, ours, theirs = find(ours, theirs)
        findings += found
    if scale := _find_scale(ours, theirs):
        return findings + scale
    if _unlikeness(_blocks(ours), _blocks(theirs)) > 0.8:
        return [("unknown", "they hardly resemble each other; check that they show the same frame and view")]
    found, ours = _find_colours(ours, theirs)
    if shift := _find_fine_shift(ours, theirs):
        return findings + shift + found
    findings += found
    # Undoing a change of colour leaves its rounding and clipping behind, which is no filter.
    is_left = _unlikeness(ours, theirs) > 0.01 if found else not np.allclose(ours, theirs)
    coarse_share = np.square(_blocks(ours - theirs)).mean() / max(np.square(ours - theirs).mean(), 1e-30)
    if coarse_share > 0.4 and _unlikeness(_blocks(ours), _blocks(theirs)) > LEAST_COARSE_UNLIKENESS:
        findings.append(("unknown", "they differ in more than fine detail; check that they show the same view"))
    elif is_left or not findings:
        advice = "set `interpolation` to their library's, and check that both decode the picture alike"
        findings.append(("filter", f"they differ in fine detail alone; {advice}"))
    return findings


def _centred(pictures: Pictures) -> NDArray[np.float64]:
    """A row for each channel, of mean 0 and length 1, or of zeros where it is flat."""
    rows = np.moveaxis(pictures, 1, 0).reshape(pictures.shape[1], -1)
    rows = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))


def _unlikeness(ours: Pictures, theirs: Pictures) -> float:
    """0 if each channel is the other's but for a gain and an offset, and 1 if they are unrelated."""
    return float(np.square(_centred(ours) - _centred(theirs)).sum(axis=1).mean() / 2)


def _blocks(pictures: Pictures) -> Pictures:
    count, channels, height, width = pictures.shape
    side = max(1, min(BLOCK_PX, height // 8, width // 8))
    whole = pictures[..., : height // side * side, : width // side * side]
    return np.asarray(whole.reshape(count, channels, height // side, side, width // side, side).mean(axis=(3, 5)))


def _find_flip_and_order(ours: Pictures, theirs: Pictures) -> tuple[list[Finding], Pictures, Pictures]:
    flips = {"": (), "left to right": (3,), "top to bottom": (2,), "both ways": (2, 3)}
    same_order = list(range(ours.shape[1]))
    target = _centred(theirs)
    likeness = {name: target @ _centred(np.flip(ours, axes)).T for name, axes in flips.items()}
    unlikeness = {name: 1 - table.max(axis=1).mean() for name, table in likeness.items()}
    flip = min(unlikeness, key=lambda name: unlikeness[name] * (2 if name else 1) + 1e-9 * bool(name))
    findings: list[Finding] = [("flip", f"theirs is mirrored {flip}; see the view's `flip`")] if flip else []
    ours = np.flip(ours, flips[flip])

    # Shifts and filters blur the likeness of all channels alike; what tells them apart is how they differ from grey.
    tints, their_tints = (_tints(_blocks(each)) for each in (ours, theirs))
    table = their_tints @ tints.T
    orders = itertools.permutations(same_order) if len(same_order) <= 6 else [same_order, table.argmax(axis=1)]
    order = [int(index) for index in max(orders, key=lambda each: table[same_order, list(each)].sum())]
    if sorted(order) == same_order and table[same_order, order].mean() > max(0.7, table.diagonal().mean() + 0.05):
        swap = "red and blue swapped" if order == [2, 1, 0] else f"our channels in the order {order}"
        findings.append(("channel order", f"theirs has {swap}; see `layout`, and the camera's `format`"))
        ours = ours[:, order]
    return findings, ours, theirs


def _tints(pictures: Pictures) -> NDArray[np.float64]:
    rows = _centred(pictures)
    rows = rows - rows.mean(axis=0)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6))


def _find_whole_shift(ours: Pictures, theirs: Pictures) -> tuple[list[Finding], Pictures, Pictures]:
    """By phase correlation. Returns the parts that overlap."""
    height, width = ours.shape[2:]
    window = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1])
    one, other = (np.fft.rfft2((each - each.mean(axis=(2, 3), keepdims=True)) * window) for each in (ours, theirs))
    spectrum = (other * one.conj()).sum(axis=(0, 1))
    peaks = np.fft.irfft2(spectrum / np.maximum(np.abs(spectrum), 1e-12), (height, width))
    row, column = divmod(int(peaks.argmax()), width)
    down, right = row - height * (row > height // 2), column - width * (column > width // 2)

    def overlap(pictures: Pictures, x: int, y: int) -> Pictures:
        return pictures[..., max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]

    moved, kept = overlap(ours, -right, -down), overlap(theirs, right, down)
    if (right, down) == (0, 0) or _unlikeness(moved, kept) > _unlikeness(ours, theirs) / 3:
        return [], ours, theirs
    text = f"theirs lies {right} px to the right and {down} px lower; see the view's `offset` and `anchor`"
    return [("shift", text)], moved, kept


def _find_scale(ours: Pictures, theirs: Pictures) -> list[Finding]:
    """A zoom about the middle, along each axis: what another size before a centre crop looks like."""
    if min(ours.shape[2:]) < 32 or _unlikeness(_blocks(ours), _blocks(theirs)) < LEAST_COARSE_UNLIKENESS:
        return []
    one, other = (each[0].mean(axis=0) for each in (ours, theirs))

    def middle(length: int, share: float) -> NDArray[np.float64]:
        """Weights that shrink that share of an axis to 32 values."""
        step = min(share, 1) * length / 32
        distances = (np.arange(length) - (length - 1) / 2) / step - (np.arange(32)[:, None] - 15.5)
        weights = np.exp(-2 * np.square(distances * min(step, 1)))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def unlikeness(zoom: tuple[float, float]) -> float:
        (x, y), (height, width) = zoom, one.shape
        a, b = middle(height, 1 / y) @ one @ middle(width, 1 / x).T, middle(height, y) @ other @ middle(width, x).T
        return _unlikeness(a[None, None], b[None, None])

    zooms = np.geomspace(0.5, 2, 41)
    best = min([each for zoom in zooms for each in ((zoom, zoom), (zoom, 1), (1, zoom))], key=unlikeness)
    for reach in 0.16, 0.08, 0.04, 0.02, 0.01, 0.005:
        steps = itertools.product((1 - reach, 1, 1 + reach), repeat=2)
        best = min([(best[0] * x, best[1] * y) for x, y in steps], key=unlikeness)
    if np.abs(np.log(best)).max() < 0.015 or unlikeness(best) > unlikeness((1, 1)) / 5:
        return []
    text = f"theirs is about {best[0]:.2f} times as wide and {best[1]:.2f} times as tall, cut to the same size"
    return [("shift", f"{text}; see `scaled_size` and `fit`")]


def _find_fine_shift(ours: Pictures, theirs: Pictures) -> list[Finding]:
    """A shift of up to a pixel or two, which may grow across the picture, shows as an error in step with the slope."""
    if min(ours.shape[2:]) < 8:
        return []
    ours, theirs = _smoothed(ours), _smoothed(theirs)
    slope_y, slope_x = np.gradient((ours + theirs) / 2, axis=(2, 3))
    y, x = (np.linspace(-1, 1, side) for side in ours.shape[2:])
    terms = np.stack([slope_x, slope_x * x, slope_y, slope_y * y[:, None]]).reshape(4, -1).T
    errors = (ours - theirs).ravel()
    fit = np.linalg.lstsq(terms, errors, rcond=None)[0]
    right, wider, down, taller = fit
    is_explained = np.square(errors - terms @ fit).sum() < 0.5 * np.square(errors).sum()
    if not is_explained or max(abs(right) + abs(wider), abs(down) + abs(taller)) < LEAST_SHIFT_PX:
        return []
    text = f"theirs lies about {right:.2f} px to the right and {down:.2f} px lower"
    if max(abs(wider), abs(taller)) >= LEAST_SHIFT_PX:
        text += f", and is {2 * wider:.2f} px wider and {2 * taller:.2f} px taller"
    return [("shift", f"{text}; see `scaled_size` and `offset`, and whether their resize has half-pixel centres")]


def _smoothed(pictures: Pictures) -> Pictures:
    for _ in range(2):
        pictures = (pictures[..., 1:, :] + pictures[..., :-1, :]) / 2
        pictures = (pictures[..., 1:] + pictures[..., :-1]) / 2
    return pictures


def _find_colours(ours: Pictures, theirs: Pictures) -> tuple[list[Finding], Pictures]:
    """Fits theirs as a gain and an offset for each of our channels, and as a mix of them."""
    is_clipped = np.zeros(ours[:, :1].shape, bool)
    for each in ours, theirs:
        low, high = each.min(axis=(0, 2, 3), keepdims=True), each.max(axis=(0, 2, 3), keepdims=True)
        is_clipped |= ((each == low) | (each == high)).any(axis=1, keepdims=True)
    clipped_share = _blocks(is_clipped.astype(np.float64)).ravel()
    # Blocks with no clipped value and no padding, as far as there are enough of them.
    kept = clipped_share <= np.quantile(clipped_share, 0.1)
    a, b = (np.moveaxis(_blocks(each), 1, -1).reshape(-1, each.shape[1])[kept] for each in (ours, theirs))

    gains = np.where(a.std(axis=0) > 0, b.std(axis=0) / np.maximum(a.std(axis=0), 1e-12), 1)
    offsets = b.mean(axis=0) - gains * a.mean(axis=0)
    mix = np.linalg.lstsq(np.c_[a, np.ones(len(a))], b, rcond=None)[0]
    before, scaled, mixed = (np.square(b - each).mean() for each in (a, a * gains + offsets, a @ mix[:-1] + mix[-1]))
    detail = np.square(theirs - (ours * gains[:, None, None] + offsets[:, None, None])).mean()
    # A block's mean keeps some of the error in its detail; a change of colour has to stand out from that.
    if before < 3 * mixed or before < detail / BLOCK_PX:
        return [], ours

    is_mixed = ours.shape[1] == 3 and scaled > 3 * mixed and scaled > 1e-5 * b.var(axis=0).mean()
    undone = np.einsum("nchw,cd->ndhw", ours, mix[:-1]) + mix[-1][:, None, None]
    if not is_mixed:
        undone = ours * gains[:, None, None] + offsets[:, None, None]
    grey_gains = mix[:-1].sum(axis=0) if is_mixed else gains
    findings: list[Finding] = []
    if range_name := _range_of(grey_gains, a, b):
        findings.append(("range", f"theirs reads the camera's values as {range_name} range; set its `color.range`"))
    elif not is_mixed or np.abs(grey_gains - 1).max() > 0.05:
        gain_text, offset_text = (
            ", ".join(f"{value:.4g}" for value in each.round(6) + 0.0) for each in (gains, offsets)
        )
        text = f"theirs spans another range of values: it is ours times ({gain_text}) plus ({offset_text})"
        findings.append(("normalisation", f"{text}; see `normalize`"))
    if is_mixed and np.abs(mix[:-1] / grey_gains - np.eye(3)).max() > 0.03:
        findings.append(("colour matrix", "greys agree and colours do not, as with BT.601 for BT.709; set `color`"))
    return (findings, undone) if findings else ([], ours)


def _range_of(gains: Array, ours: Array, theirs: Array) -> str:
    """Limited and full range differ by a known gain about mid-grey, alike in all channels. Clipping lessens it."""
    is_about_grey = np.abs(theirs.mean() - ours.mean()) < 4 * ours.std() and np.ptp(gains) < 0.018 * gains.mean()
    for name, gain in ("full", LIMITED_RANGE), ("limited", 1 / LIMITED_RANGE):
        if is_about_grey and np.abs(gains / gain - 1).max() < 0.045:
            return name
    return ""
