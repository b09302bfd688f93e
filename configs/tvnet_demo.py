"""A slim TVNet on crops of large synthetic frames: minutes on two cores, offline."""

from microseg_jax.configs import base
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(name="tvnet", encoder="resnet_tiny", width=16)
    config.data.update(name="synthetic", options={"form": "frames", "count": 80}, image_size=96, tiles=True)
    config.loss = "tvnet"
    config.data.object_share = 0.6
    # Charges for false alarms in crops with no organism, which the structure loss barely notices.
    config.objective.pixel = {"term": "bce", "weight": 30.0}
    config.augment.update(rotate=180.0)
    config.train.update(epochs=5, steps_per_epoch=250, batch_size=8, learning_rate=3e-3)
    config.train.update(schedule="cosine", warmup_epochs=0.5)
    return config
