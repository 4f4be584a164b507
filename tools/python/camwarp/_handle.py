"""Native objects under threads and fork()."""

import os
import sys
import threading
import weakref
from typing import Any, Generic, TypeVar

from camwarp import _native

T = TypeVar("T")
C = TypeVar("C", bound="Closing")


class Handle(Generic[T]):
    """Lends a native object to one thread at a time, in the process that made it: `with handle as native`."""

    def __init__(self, native: T, what: str) -> None:
        self._native: T | None = native
        self._what = what
        self._lock = threading.RLock()
        self.is_inherited = False
        _handles.add(self)

    def __enter__(self) -> T:
        self._lock.acquire()
        if self._native is not None:
            return self._native
        self._lock.release()
        if self.is_inherited:
            raise RuntimeError(f"this {self._what} was opened before fork(); open a new one in the child")
        raise ValueError(f"this {self._what} is closed")

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def __reduce__(self) -> Any:
        raise TypeError(f"a {self._what} cannot be pickled; open one in the process that uses it")

    @property
    def is_open(self) -> bool:
        return self._native is not None

    def close(self) -> None:
        # At exit, a daemon thread that holds the lock never runs again.
        if self._lock.acquire(blocking=not sys.is_finalizing()):
            self._native = None
            self._lock.release()

    def disown(self) -> None:
        if self._native is not None:
            _native.never_destroy(self._native)
        self._native = None
        self._lock = threading.RLock()  # A thread of the parent's may have held the old one.
        self.is_inherited = True


class Closing:
    """Gives `close()` and `with` to a class that has a handle."""

    _handle: Handle[Any]

    def close(self) -> None:
        self._handle.close()

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_handles: weakref.WeakSet[Handle[Any]] = weakref.WeakSet()


def _disown_all() -> None:
    for handle in _handles:
        handle.disown()


os.register_at_fork(after_in_child=_disown_all)
