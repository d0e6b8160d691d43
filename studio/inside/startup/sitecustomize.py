"""Python runs this as it starts. It starts the studio's hook, and then the `sitecustomize` that this one hides."""

import importlib
import os
import sys

if "STUDIO_OBSERVER" in os.environ:
    importlib.import_module("eval_studio.inside.hook").start()

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_this_module = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ModuleNotFoundError as error:
    if error.name != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this_module)
