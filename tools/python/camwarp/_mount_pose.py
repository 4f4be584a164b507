"""A camera's pose from many steps of ordinary driving."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from camwarp._mount_steps import Array, Step, across, unit
from camwarp._native import InputError

STRAIGHT_DEG_PER_S = 1.5  # In a bend, a camera ahead of the rear axle also moves sideways.
STRETCH_S = 1.0  # Neighbouring steps share their errors, so it is stretches of this length that count.
FEWEST_STRETCHES = 4
MOST_STRETCHES = 600
MOST_ERROR_DEG = 0.5
STRAY_DEG = 5.0


class UnsettledError(InputError):
    """The footage does not show the mount."""


@dataclass(frozen=True)
class Mount:
    rpy_deg: tuple[float, float, float]
    position_m: tuple[float, float, float]  # The rig's.
    kept: str  # The angle that the footage does not show, and that is the rig's; or empty.
    error_deg: float  # Twice the standard error. It does not cover a wrong lens.
    straight_s: float  # How much straight driving it rests on.


def vehicle_from_body(rpy_deg: Array) -> Array:
    (cr, cp, cy), (sr, sp, sy) = np.cos(np.radians(rpy_deg)), np.sin(np.radians(rpy_deg))
    roll, pitch = [[1, 0, 0], [0, cr, -sr], [0, sr, cr]], [[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]]
    return np.asarray(np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]]) @ pitch @ roll)


def middle(directions: Array) -> Array:
    return unit(np.median(directions, axis=0))


def agreed(directions: Array) -> tuple[Array, float]:
    """The direction that most agree on, and twice its standard error in degrees; infinite if too few do."""
    near = directions[directions @ middle(directions) > math.cos(math.radians(STRAY_DEG))]
    if len(near) < max(FEWEST_STRETCHES, 0.6 * len(directions)):
        return middle(directions), math.inf
    direction = middle(near)
    tangents = across(direction)
    offsets = near @ tangents.T
    # For normal errors: the deviation from the median deviation, and the error of a median from that of a mean.
    deviation = 1.48 * np.median(np.abs(offsets - np.median(offsets, axis=0)), axis=0)
    return direction, math.degrees(2 * 1.25 * np.linalg.norm(deviation) / math.sqrt(len(near) - 2))


def ground_normal(steps: list[Step], travel: Array, rough_up: Array) -> Array | None:
    """Up, from the plane along the direction of travel that the most points lie in, if that could be the ground."""
    rays = np.concatenate([step.rays for step in steps])
    nearness = np.concatenate([step.nearness / step.duration_s for step in steps])
    tangents = across(travel)
    # On a plane, nearness is linear in the ray.
    terms = rays @ tangents.T / nearness[:, None]
    pairs = terms[np.random.default_rng(0).integers(len(terms), size=(100, 2))]
    planes = (np.linalg.pinv(pairs) @ np.ones(2)).T
    planes = planes[:, unit(-planes.T @ tangents) @ rough_up > math.cos(math.radians(70))]
    if not planes.size:
        return None
    plane = planes[:, np.argmax((np.abs(terms @ planes - 1) < 0.03).sum(axis=0))]
    for _ in range(3):
        on_plane = np.abs(terms @ plane - 1) < 0.03
        if on_plane.mean() < 0.25:
            return None
        plane = np.linalg.lstsq(terms[on_plane], np.ones(on_plane.sum()), rcond=None)[0]
    return unit(-plane @ tangents)


class MountFinder:
    """Gathers one camera's steps. `rpy_deg` and `position_m` are the rig's."""

    def __init__(self, camera: str, rpy_deg: list[float], position_m: list[float]) -> None:
        self._camera, self._rpy_deg, self._position_m = camera, np.array(rpy_deg), position_m
        self.rough_up = vehicle_from_body(self._rpy_deg)[2]
        self._steps: list[Step] = []
        self._travels: deque[Array] = deque(maxlen=MOST_STRETCHES)
        self._ups: deque[Array] = deque(maxlen=MOST_STRETCHES)
        self._moving_s = 0.0

    @property
    def straight_s(self) -> float:
        return len(self._travels) * STRETCH_S

    def add(self, step: Step) -> None:
        self._moving_s += step.duration_s
        if abs(math.degrees(step.turn_rad @ self.rough_up)) > STRAIGHT_DEG_PER_S * step.duration_s:
            return
        self._steps.append(step)
        if sum(each.duration_s for each in self._steps) < STRETCH_S - 1e-6:
            return
        steps, self._steps = self._steps, []
        travel = middle(np.array([each.travel for each in steps]))
        self._travels.append(travel)
        if faces_sideways(travel) and (up := ground_normal(steps, travel, self.rough_up)) is not None:
            self._ups.append(up)

    def mount(self) -> Mount:
        """Raises UnsettledError, with the cause."""
        if len(self._travels) < FEWEST_STRETCHES:
            cause = "the vehicle stands, or the picture has too little detail"
            raise UnsettledError(
                f'camera "{self._camera}" was seen to move for {self._moving_s:.0f} s, {self.straight_s:.0f} s of them '
                f"straight ahead: {cause if self._moving_s < 2 * FEWEST_STRETCHES else 'the road bends'}. "
                "Give it about a minute of ordinary driving by day."
            )
        travel, error_deg = agreed(np.array(self._travels))
        if error_deg > MOST_ERROR_DEG:
            how = f"only to {error_deg:.1f} degrees" if math.isfinite(error_deg) else "on no one direction"
            raise UnsettledError(
                f'the {self.straight_s:.0f} s of straight driving that camera "{self._camera}" saw agree {how}. '
                "Give it a longer drive, and check its `lens` and that it is fixed to the vehicle."
            )
        kept = "pitch" if faces_sideways(travel) else "roll"
        rpy_deg = self._with_pitch_kept(travel) if kept == "pitch" else self._with_roll_kept(travel)
        if kept == "pitch" and 2 * len(self._ups) >= len(self._travels):
            up, up_error_deg = agreed(np.array(self._ups))
            if up_error_deg <= MOST_ERROR_DEG:
                rpy_deg, kept, error_deg = angles_of(travel, up), "", max(error_deg, up_error_deg)
        roll, pitch, yaw = (round((float(angle) + 180) % 360 - 180, 2) + 0.0 for angle in rpy_deg)
        x, y, z = self._position_m
        return Mount((roll, pitch, yaw), (x, y, z), kept, math.ceil(100 * error_deg) / 100, self.straight_s)

    def _with_roll_kept(self, travel: Array) -> Array:
        roll_deg, pitch_deg, yaw_deg = self._rpy_deg
        x, y, z = vehicle_from_body(np.array([roll_deg, 0, 0])) @ travel
        # A camera that looks nearly straight down cannot tell front from back by its own axis, so the rig does.
        facing = np.sign(x) if abs(x) > 0.2 else np.sign(math.cos(math.radians(yaw_deg)))
        pitch_deg, yaw_deg = np.degrees(np.arctan2([facing * z, -y], [facing * x, facing * math.hypot(x, z)]))
        return np.array([roll_deg, pitch_deg, yaw_deg])

    def _with_pitch_kept(self, travel: Array) -> Array:
        pitch_rad = math.radians(self._rpy_deg[1])
        yaw_rad = -math.copysign(math.acos(np.clip(travel[0] / math.cos(pitch_rad), -1, 1)), travel[1])
        unrolled_rad = math.atan2(math.sin(pitch_rad) * math.cos(yaw_rad), -math.sin(yaw_rad))
        return np.asarray(np.degrees([unrolled_rad - math.atan2(travel[2], travel[1]), pitch_rad, yaw_rad]))


def faces_sideways(travel: Array) -> bool:
    return bool(abs(travel[1]) > math.sqrt(0.5))


def angles_of(travel: Array, up: Array) -> Array:
    left = unit(np.cross(up, travel))
    up = np.cross(travel, left)
    return np.asarray(np.degrees([math.atan2(up[1], up[2]), -math.asin(up[0]), math.atan2(left[0], travel[0])]))
