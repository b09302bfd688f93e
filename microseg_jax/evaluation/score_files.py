"""The score files that `train`, `evaluate` and `score` all write."""

from collections.abc import Sequence

from microseg_jax.metrics import scores
from microseg_jax.metrics.scores import ImageScore
from microseg_jax.support import files
from microseg_jax.support.errors import UserError

NAMES = ("metrics.json", "per_image.csv", "per_class.csv", "per_attribute.csv")


def refuse_taken(out: files.PathLike) -> None:
    if (files.absolute(out) / "metrics.jsonl").exists():
        raise UserError(f"{out} is a run's workdir, and its own scores would be overwritten. Choose another --out.")


def write(out: files.PathLike, found: Sequence[ImageScore]) -> dict[str, float]:
    folder, found = files.absolute(out), sorted(found, key=lambda score: score.name)
    tables = [score.row() for score in found], scores.by_class(found), scores.by_attribute(found)
    for name, rows in zip(NAMES[1:], tables, strict=True):
        if rows:
            files.write_csv(folder / name, list(rows[0]), rows)
        else:
            (folder / name).unlink(missing_ok=True)
    metrics = scores.summarise(found) | scores.stacked_distances(found)
    files.write_json(folder / NAMES[0], metrics)
    return metrics


def write_report(out: files.PathLike, page: str) -> None:
    files.write(files.absolute(out) / "report.html", page)


def headline(metrics: dict[str, float]) -> str:
    return (
        f"Dice {metrics['dice']:.4f} pooled and {metrics['dice_per_image']:.4f} per image, "
        f"object F1 {metrics['object_f1']:.3f}, over {metrics['images']} images"
    )
