"""A minute's training on a few corrected images, as the viewer's Train runs it: pass the last model as --start-from."""

from microseg_jax.configs import default
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default.get_config()
    config.data.hold_out = False  # Each image was corrected so that the model would learn it.
    config.score.test = False
    config.data.tiles = True  # Then a step costs the same for any images.
    config.augment.paste = 0.15  # If no two checked objects touch, it would forget how to tell such objects apart.
    config.train.update(epochs=1, steps_per_epoch=100, warmup_epochs=0.1, learning_rate=8e-4)
    config.train.frozen = []  # In so few steps, a frozen encoder is slower to learn to reject another species.
    return config
