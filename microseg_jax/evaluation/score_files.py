"""The score files that `train`, `evaluate` and `score` all write."""

from collections.abc import Sequence

from microseg_jax.metrics import scores
from microseg_jax.metrics.scores import ImageScore
from microseg_jax.support import console, files
from microseg_jax.support.errors import UserError
from microseg_jax.support.own_files import OwnFiles

NAMES = ("metrics.json", "per_image.csv", "per_class.csv", "per_attribute.csv")
REPORT = "report.html"
# What each file held in 0.2.0, which did not list its files.
_SIGNS = dict.fromkeys(NAMES, b"s_measure") | {REPORT: b"<summary>Show all keys</summary>"}


def own_files(out: files.PathLike, flag: str = "--out") -> OwnFiles:
    return OwnFiles(out, flag, _SIGNS)


def refuse_taken(out: files.PathLike, *more: str) -> None:
    """Before any work is done: `out` must hold nothing that the scores, or files named in `more`, would replace."""
    folder = files.absolute(out)
    run = folder.parent if folder.name == "validation" else folder
    if (run / "metrics.jsonl").exists():
        raise UserError(f"{run} is a run's workdir, and its own scores would be overwritten. Choose another --out.")
    own_files(out).check([*NAMES, *more])


def write(
    out: files.PathLike, found: Sequence[ImageScore], class_names: Sequence[str] = (), flag: str = "--out"
) -> dict[str, float]:
    folder, found = files.absolute(out), sorted(found, key=lambda score: score.name)
    tables = [score.row() for score in found], scores.by_class(found, class_names), scores.by_attribute(found)
    metrics = scores.summarise(found) | scores.stacked_distances(found)
    clear(out, flag)
    with own_files(out, flag).replacing(NAMES):
        for name, rows in zip(NAMES[1:], tables, strict=True):
            if rows:
                files.write_csv(folder / name, list(rows[0]), rows)
        files.write_json(folder / NAMES[0], metrics)
    return metrics


def write_report(out: files.PathLike, page: str, flag: str = "--out") -> None:
    with own_files(out, flag).replacing([REPORT]):
        files.write(files.absolute(out) / REPORT, page)


def clear(out: files.PathLike, flag: str) -> None:
    """Removes our scores and their report, which new ones would contradict."""
    own_files(out, flag).remove([REPORT, *NAMES])


def headline(metrics: dict[str, float]) -> str:
    images = console.counted(int(metrics["images"]), "image")
    counts = f", count {metrics['count_bias']:+.1%}" if "count_bias" in metrics else ""
    return (
        f"Dice {metrics['dice']:.4f} pooled and {metrics['dice_per_image']:.4f} per image, "
        f"object F1 {metrics['object_f1']:.3f}{counts}, over {images}"
    )
