"""Builds the task that a config names."""

from microseg_jax.tasks.base import Task
from microseg_jax.tasks.classes import Classes
from microseg_jax.tasks.masks import Masks
from microseg_jax.tasks.objects import Objects

TASKS = {"masks": Masks, "objects": Objects}


def build(name: str, classes: int = 0) -> Task:
    task = TASKS[name]()
    return Classes(task, classes) if classes else task
