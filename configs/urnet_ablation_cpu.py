"""UR-Net's ablation in under two hours of one core: an ImageNet ResNet-18, small images, ten epochs."""

from microseg_jax.configs import urnet_ablation
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = urnet_ablation.get_config()
    config.model.update(encoder="resnet18", pretrained=True)
    config.data.image_size = 96
    config.train.update(epochs=10, batch_size=8, learning_rate=1e-3, encoder_rate=0.2)
    config.train.update(schedule="cosine", warmup_epochs=0.5)
    return config
