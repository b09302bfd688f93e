"""Makes a finished run of `microbes_marked` the bundled model: python scripts/bundle_model.py WORKDIR

Without WORKDIR, it only derives the bundled model's graph anew.
"""

import dataclasses
import sys

from microseg_jax import config
from microseg_jax.datasets import mixture, prepare
from microseg_jax.inference.graph import derive
from microseg_jax.inference.graphs import BUNDLED_GRAPH
from microseg_jax.inference.saved_model import BUNDLED_FOLDER, SavedModel
from microseg_jax.settings import Data

# From score_bundled.py's validation sets, one by one. The run's own choice pools them, so the crowded ones decide it.
SETTLED = {"threshold": 0.6, "joining": 0.6, "min_confidence": 0.45}


def made_up(data: Data) -> set[str]:
    """The marks of the drawn images and the collages, which no user has."""
    made = [title for title, each in mixture.sources(data).items() if each.name == "synthetic" or each.collages]
    return {mark for name, mark in prepare.prepare(data).marks["train"].items() if name.partition("/")[0] in made}


if __name__ == "__main__":
    for workdir in sys.argv[1:2]:
        saved = SavedModel.load(workdir)
        portable = config.load(
            saved.spec.settings, {"data.path": "", "data.cache": "", "data.fingerprint": "", "model.pretrained": True}
        )
        real = sorted(set(saved.spec.trained_on) - made_up(saved.spec.settings.data))
        spec = dataclasses.replace(saved.spec, settings=portable, trained_on=real, **SETTLED)
        SavedModel(spec, saved.variables).save(BUNDLED_FOLDER, compact=True)
    BUNDLED_GRAPH.write_bytes(derive.weightless(SavedModel.load(BUNDLED_FOLDER)).SerializeToString())
