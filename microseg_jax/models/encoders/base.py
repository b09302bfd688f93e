"""What a network asks of its encoder."""

import flax.linen as nn
from jax import Array


class Encoder(nn.Module):
    """A feature pyramid in five steps, so that a network can act between them.

    A subclass sets `channels` and defines `stem` and `stage`.
    """

    channels: tuple[int, ...] = ()  # Of the four stages, whose strides are 4, 8, 16 and 32.
    imagenet: str = ""  # The Hugging Face repository that `model.pretrained=True` loads.

    def stem(self, image: Array) -> Array:
        """[B,H,W,3] -> features at stride 2 or 4."""
        raise NotImplementedError

    def stage(self, level: int, x: Array) -> Array:
        """The previous step's features -> those of stage `level`, from 0 to 3."""
        raise NotImplementedError

    def __call__(self, image: Array) -> list[Array]:
        features = [self.stem(image)]
        for level in range(4):
            features.append(self.stage(level, features[-1]))
        return features[1:]
