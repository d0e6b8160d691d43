"""Stops the wall clock at the time that `now` gives. Monotonic time goes on."""

from __future__ import annotations

import ctypes
import gc
import os
import time
from collections.abc import Callable
from datetime import date, datetime, timezone
from typing import Any

from .patching import Unbound


def _posix_zone(offset: str) -> str:
    """From an offset such as +0530. POSIX counts westwards, so the sign turns round."""
    if offset == "+0000":
        return "UTC0"
    sign = "-" if offset[0] == "+" else "+"
    return f"<{offset}>{sign}{offset[1:3]}:{offset[3:5]}"


def _pin_time(seconds: float) -> None:
    real = dict(vars(time))
    nanoseconds = round(seconds * 10**6) * 1000
    pinned: dict[str, Callable[..., Any]] = {
        "time": lambda: seconds,
        "time_ns": lambda: nanoseconds,
        "gmtime": lambda at=None: real["gmtime"](seconds if at is None else at),
        "localtime": lambda at=None: real["localtime"](seconds if at is None else at),
        "ctime": lambda at=None: real["ctime"](seconds if at is None else at),
        "asctime": lambda at=None: real["asctime"](at or time.localtime()),
        "strftime": lambda pattern, at=None: real["strftime"](pattern, at or time.localtime()),
        "clock_gettime": lambda clock: real["clock_gettime"](clock) if clock else seconds,
        "clock_gettime_ns": lambda clock: real["clock_gettime_ns"](clock) if clock else nanoseconds,
    }
    for name in pinned.keys() & real.keys():
        setattr(time, name, Unbound(pinned[name]))


def _set_class_method(built_in: type, name: str, function: Callable[..., Any]) -> None:
    """In the class itself, since a subclass in its place would fail the type checks of libraries written in C."""
    (attributes,) = gc.get_referents(vars(built_in))
    attributes[name] = classmethod(function)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(built_in))


def pin_clock(now: str) -> None:
    moment = datetime.fromisoformat(now.replace("Z", "+00:00"))
    if hasattr(time, "tzset"):
        os.environ["TZ"] = _posix_zone(moment.strftime("%z"))
        time.tzset()
    seconds = moment.timestamp()
    _pin_time(seconds)
    _set_class_method(date, "today", lambda cls: cls.fromtimestamp(seconds))
    _set_class_method(datetime, "now", lambda cls, tz=None: cls.fromtimestamp(seconds, tz))
    _set_class_method(datetime, "utcnow", lambda cls: cls.fromtimestamp(seconds, timezone.utc).replace(tzinfo=None))
