"""The studio's package under a name of its own, in an interpreter that lacks it or has another `studio`."""

import os

__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
