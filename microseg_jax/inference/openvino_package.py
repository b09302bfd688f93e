"""The one way in which we import OpenVINO."""

import functools
import sys
from typing import Any

_CONVERTER = "openvino.tools.ovc"


@functools.cache
def openvino() -> Any:
    """The package without its model converter, which sends telemetry and stores an identifier as it is imported."""
    hidden = sys.modules.setdefault(_CONVERTER, None) is None  # type: ignore[arg-type]
    try:
        import openvino as package
        import openvino.passes
    finally:
        if hidden:
            del sys.modules[_CONVERTER]
    return package


@functools.cache
def core() -> Any:
    return openvino().Core()
