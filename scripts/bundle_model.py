"""Makes a finished run of `best_emds` the package's bundled model: python scripts/bundle_model.py WORKDIR"""

import dataclasses
import sys

from microseg_jax import config
from microseg_jax.inference.saved_model import BUNDLED_FOLDER, SavedModel

if __name__ == "__main__":
    saved = SavedModel.load(sys.argv[1])
    portable = config.load(saved.spec.settings, {"data.path": "", "data.cache": "", "data.fingerprint": ""})
    dataclasses.replace(saved, spec=dataclasses.replace(saved.spec, settings=portable)).save(
        BUNDLED_FOLDER, compact=True
    )
