"""Runs a network's graph on the CPU, in OpenVINO. It imports no JAX."""

import collections
import contextlib
import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

from microseg_jax.inference import cache, eight_bits
from microseg_jax.inference.graph import INNER
from microseg_jax.inference.openvino_package import core, openvino
from microseg_jax.inference.saved_model import SavedModel, by_path
from microseg_jax.support import files
from microseg_jax.tasks.base import Maps

_MANY_WEIGHTS = 1_000_000  # A smaller network gains too little from rounding, or from keeping its compiled form.
# Rounding moves about one in fifteen of the pixels within _NEAR of the threshold across it. While those are under
# _MOST_NEAR of the mask, it agrees with float32's at a Dice of about 0.996 or more.
_NEAR, _MOST_NEAR, _FEW_PIXELS = 0.1, 0.1, 8


def fastest_precision() -> str:
    if "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return "bf16"
    return "int8" if eight_bits.is_supported() else "f32"


class CpuBackend:
    """Computes in the CPU's fastest precision, and again in float32 each tile whose mask that could change."""

    def __init__(self, graph: bytes, saved: SavedModel, threshold: float) -> None:
        self._graph, self._threshold = graph, threshold
        is_large = sum(array.size for _, array in by_path(saved.variables)) > _MANY_WEIGHTS
        may_round = is_large and saved.spec.settings.activations != "float32" and not saved.spec.own_code
        self.precision = fastest_precision() if may_round else "f32"
        # Tiles side by side use the cores best, and many cores to a tile serve a lone image best.
        self._streams = math.ceil(math.sqrt(os.cpu_count() or 1))
        self._compiling = threading.Lock()
        self._mapped: list[np.ndarray] = []  # Compiled networks read their weights from these.
        self._compiled: dict[str, Future[Any]] = {}
        self._variables: Mapping[str, Any] = saved.variables
        self._digest = saved.digest() if saved.folder and is_large else None

    def use(self, variables: Mapping[str, Any]) -> None:
        wait(self._compiled.values())
        self._variables, self._digest, self._compiled = variables, None, {}

    def __call__(self, tiles: Iterable[np.ndarray], exact: bool = False) -> Iterator[Maps]:
        precision = "f32" if exact else self._working_precision()
        running: collections.deque[tuple[np.ndarray, Any]] = collections.deque()
        for tile in tiles:
            running.append((tile, self._start(tile, precision)))
            if len(running) > 2 * self._streams:
                yield self._finish(*running.popleft(), precision)
        while running:
            yield self._finish(*running.popleft(), precision)

    def _working_precision(self) -> str:
        try:
            self._network(self.precision)
        except RuntimeError:  # ONEDNN_MAX_CPU_ISA forbids bfloat16, though the CPU has it.
            self.precision = "f32"
        return self.precision

    def _network(self, precision: str) -> Any:
        with self._compiling:
            if not self._compiled:  # Most images need both, so they compile side by side.
                pool = ThreadPoolExecutor()
                self._compiled = {each: pool.submit(self._compile, each) for each in {"f32", self.precision}}
                pool.shutdown(wait=False)
        return self._compiled[precision].result()

    def _start(self, tile: np.ndarray, precision: str) -> Any:
        request = self._network(precision).create_infer_request()
        request.start_async(np.ascontiguousarray(tile[None]))
        return request

    def _finish(self, tile: np.ndarray, request: Any, precision: str) -> Maps:
        maps = _maps(request)
        if precision != "f32" and _is_fragile(maps["logits"], self._threshold):
            return _maps(self._start(tile, "f32"))
        return maps

    def _compile(self, precision: str) -> Any:
        floats = "f32" if precision == "int8" else precision
        options = {"INFERENCE_PRECISION_HINT": floats, "NUM_STREAMS": self._streams, "ENABLE_CPU_PINNING": False}
        if not self._digest:
            return core().compile_model(self._model(precision), "CPU", options)
        machine = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        code = openvino().__version__, files.file_digest(Path(eight_bits.__file__)), files.bytes_digest(self._graph)
        key = files.digest([code, self._digest, machine, precision, options])
        if (kept := cache.read(key)) is not None:
            self._mapped.append(kept)
            with contextlib.suppress(RuntimeError):  # A virtual machine of the same name may have other instructions.
                return core().import_model(openvino().Tensor(kept, shared_memory=True), "CPU", options)
        compiled = core().compile_model(self._model(precision), "CPU", options)
        cache.write(key, compiled.export_model().getvalue())
        return compiled

    def _model(self, precision: str) -> Any:
        """The graph with its weights. It takes one tile, so a tile's maps never depend on the tiles beside it."""
        model, weights = core().read_model(self._graph), dict(by_path(self._variables))
        for parameter in model.get_parameters()[1:]:
            constant = openvino().op.Constant(np.asarray(weights[parameter.friendly_name], order="C"))
            parameter.output(0).replace(constant.output(0))
            model.remove_parameter(parameter)
        model.validate_nodes_and_infer_types()
        return eight_bits.rewritten(model) if precision == "int8" else model


def _maps(request: Any) -> Maps:
    request.wait()
    names = (name for output in request.model_outputs for name in output.names if not name.startswith(INNER))
    return {name: request.get_tensor(name).data[0] for name in sorted(names)}


def _is_fragile(probability: np.ndarray, threshold: float) -> bool:
    near = np.count_nonzero(np.abs(probability - threshold) < _NEAR)
    return bool(near > _MOST_NEAR * np.count_nonzero(probability > threshold) + _FEW_PIXELS)
