"""The bundled model: microbes of any kind and size. --data is what scripts/arrange_data.py makes.

It is run twice. Pass a finished run of `best_emds` as --start-from, and then the first run.
`microbes_marked` follows.
"""

from microseg_jax.configs import base
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(name="pyramid", encoder="convnext_tiny", pretrained=True)
    config.task = "objects"
    config.loss = "structure_pooled_dice"
    config.data.update(name="mixture", image_size=128, tiles=True, octaves=4.0, stretch=True)
    config.data.update(object_share=0.85, hard_share=0.06)
    config.data.options = {
        "pond": {"weight": 23, "name": "emds5", "path": "EMDS-5"},
        "pond_collages": {"weight": 14, "name": "emds5", "path": "EMDS-5", "collages": 900},
        "worms": {"weight": 9, "path": "worms"},
        "nuclei": {"weight": 18, "path": "DSB2018"},
        "drawn": {"weight": 17, "name": "synthetic", "options": {"form": "microbes", "count": 2400}},
        "chips": {"weight": 4, "name": "synthetic", "options": {"form": "chips", "count": 780}},
        "shells": {"weight": 3, "name": "synthetic", "options": {"form": "shells", "count": 380}},
        "debris": {"weight": 3, "name": "synthetic", "options": {"form": "debris", "count": 380}},
        "rods_chamber": {"weight": 1.6, "path": "ecoli-chamber"},
        "rods_channel": {"weight": 0.4, "path": "ecoli-channel"},
        "rods_fluorescent": {"weight": 1.8, "path": "ecoli-fluorescent"},
        "cocci": {"weight": 0.6, "path": "staphylococcus"},
        "yeast_colonies": {"weight": 1.6, "path": "yeast-colonies"},
        "yeast_lifecycle": {"weight": 1.8, "path": "yeast-lifecycle"},
        "yeast_traps": {"weight": 1.2, "path": "yeast-traps"},
    }
    config.augment.update(rotate=180.0, scale=0.1, squeeze=0.15, shift=0.0, margin=0.25)
    config.augment.update(colour=0.25, optics=0.1, paste=0.4)
    config.train.update(epochs=16, steps_per_epoch=400, batch_size=8, learning_rate=1.5e-3, encoder_rate=0.1)
    config.train.update(schedule="cosine", warmup_epochs=0.3, weight_decay=0.05)
    config.train.update(validate_steps=10000, checkpoint_seconds=400.0)
    config.train.frozen = ["encoder/blocks_3_*/fc?/kernel"]  # Half of all weights, which are costly to update.
    config.score.test = False
    return config
