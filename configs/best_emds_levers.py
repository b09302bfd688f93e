"""What each lever of `best_emds` is worth on validation data: every variant gives one up."""

from microseg_jax.configs import best_emds
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = best_emds.get_config()
    config.score.test = False
    config.sweep.variants = [
        {"name": "all levers"},
        {"name": "the paper's augmentation", "augment.rotate": 10.0, "augment.colour": 0.0},
        {"name": "the paper's schedule", "train.schedule": "staircase", "train.warmup_epochs": 0.0},
        {"name": "ResNet-34", "model.encoder": "resnet34"},
        {"name": "one rate for all", "train.encoder_rate": 1.0},
        {"name": "the structure loss", "loss": "structure"},
    ]
    return config
