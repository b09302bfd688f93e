"""Writes the Python reference from the docstrings: python scripts/write_api.py"""

import inspect
import pkgutil
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/api.md"
NAMES = (
    *("Segmenter", "Segmenter.load", "Segmenter.__call__", "analysis.result.Result", "read_image", "read_planes"),
    *("load_config", "train", "sweep", "evaluate", "export", "metrics.score", "metrics.score_all", "models.encoder"),
    "UserError",
)
_INTRODUCTION = """# Python reference

These names follow `import microseg_jax as ms`. [Loss experiments](losses.md) lists `ms.losses` and `ms.models`.
`ms.SAMPLE` is the path of a micrograph to try them on (Müller et al., 2018; CC0).
`scripts/write_api.py` makes this page from the docstrings, and the tests run each example.
"""


def entry(name: str) -> str:
    thing = pkgutil.resolve_name(f"microseg_jax.{name}")
    heading = name.rpartition(".")[2] if inspect.isclass(thing) else f"{name}({_parameters(thing)})"
    text, *sections = re.split(r"\n\n([A-Z]\w+):\n", inspect.getdoc(thing))
    parts = [f"## `{heading}`", text]
    for title, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if title == "Example":
            parts.append(f"```pycon\n{body}\n```")
        elif title in ("Args", "Attributes"):
            parts.append(re.sub(r"^(\w[\w, ]*):", r"- `\1`:", body.replace("\n    ", " "), flags=re.MULTILINE))
        else:
            parts.append(f"**{title}:** {body}")
    return "\n\n".join(parts) + "\n"


def _parameters(function: object) -> str:
    shown = (each for each in inspect.signature(function).parameters.values() if each.name != "self")
    return ", ".join(str(each.replace(annotation=each.empty)) for each in shown)


def page() -> str:
    return "\n".join([_INTRODUCTION, *map(entry, NAMES)])


if __name__ == "__main__":
    PAGE.write_text(page())
