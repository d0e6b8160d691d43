"""Stops the wall clock at the time that `now` gives. Monotonic time goes on."""

import os
import sys
import time


def _posix_zone(offset: str) -> str:
    """From an offset such as +0530. POSIX counts westwards, so the sign turns round."""
    if offset == "+0000":
        return "UTC0"
    sign = "-" if offset[0] == "+" else "+"
    return f"<{offset}>{sign}{offset[1:3]}:{offset[3:5]}"


def pin_clock(now: str) -> None:
    from datetime import datetime

    # time-machine would import pytest, which is slow and makes some libraries think that they are under test.
    sys.modules["pytest"] = None  # type: ignore[assignment]
    try:
        import time_machine
    except ImportError:
        return  # A command's own interpreter may lack it.
    finally:
        del sys.modules["pytest"]
    moment = datetime.fromisoformat(now.replace("Z", "+00:00"))
    if hasattr(time, "tzset"):
        os.environ["TZ"] = _posix_zone(moment.strftime("%z"))
        time.tzset()
    time_machine.travel(moment.timestamp(), tick=False).start()
