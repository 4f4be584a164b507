"""How a camera moved between two pictures: corners are tracked, and a turn and a direction are fitted to their rays.

All vectors are in the camera's body axes: x forward, y left, z up.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

LONGEST_SIDE_PX = 640  # Larger pictures are shrunk.
SHORTEST_STEP_S, LONGEST_STEP_S = 0.03, 0.55
CELL_PX = 20  # Each gives at most one corner, so that no single object outvotes the rest.
NOISE_PX = 0.15  # Of a good track.
MOVING_PX = 0.7
FEWEST_MOVING = 20
# Of all points, or of those on the ground's side, since the sky stands still. Less is traffic before a parked camera.
LEAST_MOVING_SHARE = 0.4


@dataclass(frozen=True)
class Step:
    duration_s: float
    travel: Array  # A unit vector.
    turn_rad: Array  # The axis of the turn, as long as its angle.
    rays: Array  # Of the points that moved as the world did.
    nearness: Array  # For each, the length of the step over the point's distance.


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


def across(direction: Array) -> Array:
    """Two unit vectors at right angles to it and to each other."""
    return np.asarray(np.linalg.svd(direction[None])[2][1:])


def cross(a: Array, b: Array) -> Array:
    """np.cross, without its overhead."""
    return np.asarray(a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]])


class Tracker:
    """Takes one camera's grey pictures in order."""

    def __init__(self, size: tuple[int, int], rays_of: Callable[[Array], Array], rough_up: Array) -> None:
        self._rough_up = rough_up
        shrink = max(1, max(size) / LONGEST_SIDE_PX)
        self._size = max(1, round(size[0] / shrink)), max(1, round(size[1] / shrink))
        scale = np.divide(size, self._size)
        self._rays_of: Callable[[Array], Array] = lambda pixels: rays_of((pixels + 0.5) * scale - 0.5)
        self._last: tuple[float, Array] | None = None
        self._random = np.random.default_rng(0)

    def step(self, time_s: float, grey: Array) -> Step | None:
        """The step that ends with this picture, if the camera was seen to move."""
        if self._last and 0 <= time_s - self._last[0] < SHORTEST_STEP_S:
            return None
        picture = cv2.resize(grey, self._size, interpolation=cv2.INTER_AREA)
        last, self._last = self._last, (time_s, picture)
        if not last or not 0 < time_s - last[0] <= LONGEST_STEP_S:
            return None
        start, end = track(last[1], picture)
        before, after, beside = self._rays_of(start), self._rays_of(end), self._rays_of(start + math.sqrt(0.5))
        seen = np.isfinite(before + after + beside).all(axis=1)
        if np.count_nonzero(np.linalg.norm(end - start, axis=1)[seen] > MOVING_PX) < FEWEST_MOVING:
            return None
        pixel_rad = np.linalg.norm(beside - before, axis=1)
        return fit_step(before[seen], after[seen], pixel_rad[seen], time_s - last[0], self._rough_up, self._random)


def corners(picture: Array) -> Array:
    """The strongest of each cell, unless that is mere noise."""
    least_strength = 1e-4
    strength = cv2.cornerMinEigenVal(picture, 5)
    rows, columns = (side // CELL_PX for side in picture.shape)
    blocks = strength[: rows * CELL_PX, : columns * CELL_PX].reshape(rows, CELL_PX, columns, CELL_PX)
    cells = blocks.swapaxes(1, 2).reshape(rows, columns, CELL_PX**2)
    row, column = np.nonzero(cells.max(axis=2) > least_strength)
    y, x = np.divmod(cells.argmax(axis=2)[row, column], CELL_PX)
    return np.column_stack([column * CELL_PX + x, row * CELL_PX + y]).astype(np.float32)


def track(first: Array, second: Array) -> tuple[Array, Array]:
    """Where corners begin and end, for those that are found again on the way back."""
    window_px, most_miss_px = 15, 0.4

    def follow(source: Array, target: Array, points: Array) -> tuple[Array, Array]:
        ends, found, _ = cv2.calcOpticalFlowPyrLK(source, target, points, points.copy(), winSize=(window_px,) * 2)
        return ends, found.ravel() == 1

    start = corners(first)
    if not len(start):
        return start, start
    end, found = follow(first, second, start)
    back, found_back = follow(second, first, end)
    good = found & found_back & (np.linalg.norm(back - start, axis=1) < most_miss_px)
    for points in start, end:
        good &= ((points > window_px / 2) & (points < np.subtract(first.shape[::-1], window_px / 2 + 1))).all(axis=1)
    return start[good].astype(float), (end + (start - back) / 2)[good].astype(float)


def fit_step(
    before: Array, after: Array, pixel_rad: Array, duration_s: float, rough_up: Array, random: np.random.Generator
) -> Step | None:
    """Once the turn is taken out, a point at rest moves in the plane of its ray and the direction of travel.

    That is the essential matrix's constraint. Vehicles turn little in a step, which makes it linear in the turn.
    """
    rays, flow = unit(before + after), after - before
    travel, turn = guess_step(rays, flow, pixel_rad, random)
    for tolerance_px in np.geomspace(4 * NOISE_PX, NOISE_PX, 8):
        normals = cross(travel, rays)
        scale = 1 / (np.maximum(np.linalg.norm(normals, axis=1), 0.02) * pixel_rad)
        straight = flow + cross(turn, rays)
        miss_px = (straight * normals).sum(axis=1) * scale
        # The miss is measured across the plane, and the plane turns with the direction.
        along = straight - normals * (miss_px * pixel_rad**2 * scale)[:, None]
        tangents = across(travel)
        slopes = np.hstack([cross(rays, along) @ tangents.T, cross(rays, normals)]) * scale[:, None]
        weighted = slopes / (1 + (miss_px / tolerance_px) ** 2)[:, None] ** 2
        change = np.linalg.lstsq(weighted.T @ slopes, -weighted.T @ miss_px, rcond=None)[0]
        travel, turn = unit(travel + change[:2] @ tangents), turn + change[2:]

    # Points at rest move away from where the camera is going.
    away = rays * (rays @ travel)[:, None] - travel
    spread = np.maximum(np.linalg.norm(away, axis=1), 0.02)
    away_px = ((flow + cross(turn, rays)) * away).sum(axis=1) / (spread * pixel_rad)
    fits = np.abs(miss_px) < 3 * NOISE_PX
    sign = 1 if np.sum(np.sign(away_px[fits & (np.abs(away_px) > MOVING_PX)])) >= 0 else -1
    moving = fits & (sign * away_px > MOVING_PX) & (np.linalg.norm(flow, axis=1) > MOVING_PX * pixel_rad)
    is_low = rays @ (rough_up - travel * (travel @ rough_up)) < 0
    share = max(moving.mean(), (moving & is_low).sum() / max(is_low.sum(), FEWEST_MOVING))
    if np.count_nonzero(moving) < FEWEST_MOVING or share < LEAST_MOVING_SHARE:
        return None
    return Step(duration_s, sign * travel, turn, rays[moving], (sign * away_px * pixel_rad / spread)[moving])


def guess_step(rays: Array, flow: Array, pixel_rad: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """The best of the directions that pairs of points give for no turn, each with the turn that then suits it."""
    tries = 24
    planes = cross(rays, flow)[np.linalg.norm(flow, axis=1) > MOVING_PX * pixel_rad / 2]
    travels = unit(cross(*planes[random.integers(len(planes), size=(2, tries))]))
    normals = unit(cross(travels[:, None], rays)) / pixel_rad[:, None]
    slopes, unturned_px = cross(rays, normals), (flow * normals).sum(axis=2)
    miss_px = unturned_px
    for tolerance_px in 2, 1, 0.5:
        weighted = (slopes / (1 + (miss_px / tolerance_px) ** 2)[..., None]).swapaxes(1, 2)
        turns = np.linalg.solve(weighted @ slopes + np.eye(3), -weighted @ unturned_px[..., None])
        miss_px = unturned_px + (slopes @ turns)[..., 0]
    costs = np.minimum(miss_px**2, (4 * NOISE_PX) ** 2).sum(axis=1)
    best = np.argmin(np.where(np.linalg.norm(travels, axis=1) > 0.5, costs, np.inf))
    return travels[best], turns[best, :, 0]
