"""Adam and its learning rate, from a config's `train` section."""

from typing import Any

import jax
import optax

from microseg_jax.settings import Train


def schedule(settings: Train, steps_per_epoch: int) -> optax.Schedule:
    rate, total = settings.learning_rate, settings.epochs * steps_per_epoch
    warmup = round(settings.warmup_epochs * steps_per_epoch)
    if settings.schedule == "cosine":
        decay = optax.cosine_decay_schedule(rate, max(total - warmup, 1))
    else:
        decay = optax.exponential_decay(rate, settings.decay_epochs * steps_per_epoch, settings.decay, staircase=True)
    return optax.join_schedules([optax.linear_schedule(rate / max(warmup, 1), rate, max(warmup, 1)), decay], [warmup])


def build(settings: Train, steps_per_epoch: int) -> optax.GradientTransformation:
    def kernels(params: Any) -> Any:
        return jax.tree.map(lambda x: x.ndim > 1, params)

    def encoder(params: Any) -> dict[str, bool]:
        return {name: name == "encoder" for name in params}

    return optax.chain(
        optax.clip(settings.clip) if settings.clip else optax.identity(),
        optax.adamw(schedule(settings, steps_per_epoch), weight_decay=settings.weight_decay, mask=kernels),
        optax.masked(optax.scale(settings.encoder_rate), encoder),
    )
