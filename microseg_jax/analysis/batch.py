"""Brings a results folder up to date with its inputs, whatever finds their objects."""

import collections
import errno
import os
import threading
from collections.abc import Collection, Sequence
from pathlib import Path

from microseg_jax import __version__
from microseg_jax.analysis import first_format, naming, tables
from microseg_jax.analysis.inputs import Inputs
from microseg_jax.analysis.ledger import content_of
from microseg_jax.analysis.method import Method
from microseg_jax.analysis.output_folder import OutputFolder
from microseg_jax.analysis.products import Products
from microseg_jax.analysis.records import Record
from microseg_jax.formats import listing, z_stacks
from microseg_jax.support import console, threads
from microseg_jax.support.errors import UserError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_NAMED_IN_A_NOTE = 20
_GONE = "their inputs are gone"
_TWICE = "they are of the same file as another result"
_OTHER_SETTINGS = "they came from another model or settings (name them again to redo them)"
_Z_STACKS = {
    z_stacks.SHARPEST: "Only the sharpest slice of each z-stack was measured (for a projection or all, see --z-stack)",
    z_stacks.EACH: "Every slice of each z-stack was measured, so one organism may count several times",
}


def update(out: Path, inputs: Inputs, method: Method, save: Collection[str] = ()) -> None:
    """Finishes every input that it can, and then raises if any failed."""
    folder = OutputFolder(out)
    try:
        with folder.writing([item.path for item in inputs.images]):
            outcomes, notes = _update_results(folder, inputs, method, save)
            failures = [str(outcome) for _, outcome in outcomes if isinstance(outcome, UserError)]
            failures += [listing.foreign_message(inputs.foreign)] if inputs.foreign else []
            finished = [record for record, outcome in outcomes if not isinstance(outcome, UserError)]
            folder.set_present(method.fingerprint, __version__)
            report = tables.write(folder, finished, method, notes, failures)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise UserError(
            f"The disk of {out} is full, so the tables are not up to date. "
            "Make room and run the command again: it keeps what is done."
        ) from error
    for note in notes:
        console.say(note)
    segmented = sum(outcome is True for _, outcome in outcomes)
    verb = "Segmented" if method.has_model else "Measured"
    earlier = f", beside {len(finished) - segmented} done before" if len(finished) > segmented else ""
    console.say(f"{verb} {console.counted(segmented, 'file')}{earlier}. Open {out / report}")
    if failures:
        raise UserError("\n- ".join(["These files are not in the tables; all the others are done:", *failures]))


def _update_results(
    folder: OutputFolder, inputs: Inputs, method: Method, save: Collection[str]
) -> tuple[list[tuple[Record, bool | UserError]], list[str]]:
    paths = list({*(str(item.path) for item in inputs.images), *(record.source for record in folder.records)})
    digests = console.progress(threads.ordered_map(content_of, paths), "Reading", total=len(paths))
    contents = dict(zip(paths, digests, strict=True))
    named, renamed = naming.assign(folder, inputs.images, contents)
    earlier, left_out = _earlier_results(folder, named, inputs.masks, method)
    products, disk_is_full = Products(folder, method), threading.Event()

    def run(job: tuple[Record, Collection[str]]) -> bool | UserError:
        record, wanted = job
        try:
            if disk_is_full.is_set():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if not (content := contents[record.source]):
                return UserError(f"{record.source} cannot be read. Check the file and its permissions.")
            return products.update(record, content, wanted)
        except UserError as error:
            return error
        except OSError as error:
            if error.errno in _NO_ROOM:
                disk_is_full.set()
                raise
            return UserError(f"The results of {record.source} cannot be written ({error}). Check that path.")

    jobs = [*((record, save) for record in named), *((record, ()) for record in earlier)]
    results = console.progress(
        threads.ordered_map(run, jobs), "Segmenting" if method.has_model else "Measuring", total=len(jobs)
    )
    outcomes = list(zip([*named, *earlier], results, strict=True))
    finished = [record for record, outcome in outcomes if not isinstance(outcome, UserError)]
    listed: dict[str, Sequence[object]] = {
        **{f"Dropped from the tables, because {reason}": names for reason, names in left_out.items()},
        **_z_stacks(finished),
        "Counted twice, if they are a microscope's file and its export": _with_exports(finished),
        "Renamed": renamed,
        "Left out as masks": inputs.masks,
        "Measured as you corrected them": [r.image for r in finished if any(plane.corrected for plane in r.planes)],
        "Not updated, because they are yours or were changed by you": sorted(products.in_the_way),
    }
    notes = list(method.notes)
    notes += [f"{title}: {console.some(names, _NAMED_IN_A_NOTE)}." for title, names in listed.items() if names]
    if folder.damaged:
        notes.append(
            f"{len(folder.damaged)} records of earlier results were damaged. "
            "If an image is missing from the tables, name it again."
        )
    return outcomes, notes


def _z_stacks(records: Sequence[Record]) -> dict[str, list[str]]:
    """What was done with z-stacks, and with which."""
    told = collections.defaultdict(list)
    for record in records:
        if record.has_z_stack:
            projected = f"The {record.z_stack} projection of each z-stack was measured"
            told[_Z_STACKS.get(record.z_stack, projected)].append(record.image)
    return told


def _with_exports(records: Sequence[Record]) -> list[str]:
    by_stem = collections.defaultdict(list)
    for record in records:
        by_stem[os.path.splitext(record.source)[0].removesuffix(".ome")].append(record)
    twins = (group for group in by_stem.values() if len(group) > 1 and any(listing.is_raw(r.source) for r in group))
    return [" and ".join(record.image for record in group) for group in twins]


def _earlier_results(
    folder: OutputFolder, named: Sequence[Record], masks: Sequence[Path], method: Method
) -> tuple[list[Record], dict[str, list[str]]]:
    """The results of other commands that belong in the tables, and the names of the rest by the reason why not."""
    keys, seen = {record.key for record in named}, {os.path.realpath(record.source) for record in named}
    mask_paths, last_used = set(map(str, masks)), folder.present()
    kept, left_out = [], collections.defaultdict(list)
    for record in sorted((r for r in folder.records if r.key not in keys), key=lambda record: record.name):
        real = os.path.realpath(record.source)
        if not os.path.isfile(real):
            folder.forget_if_unwanted(record)
            left_out[_GONE].append(record.image)
        elif real in seen:
            left_out[_TWICE].append(record.image)
        elif record.settings == method.fingerprint or (
            record.source not in mask_paths and _may_carry_over(record, last_used, method)
        ):
            kept.append(record)
            seen.add(real)
        else:
            left_out[_OTHER_SETTINGS].append(record.image)
    return kept, left_out


def _may_carry_over(record: Record, last_used: tuple[str, ...], method: Method) -> bool:
    """0.2.0's settings cannot be compared with ours. What its tables last held is redone, unless the scale differs."""
    if record.version != first_format.VERSION or (record.settings, record.version) != last_used or not record.planes:
        return False
    recorded = record.planes[0].summary.pixel_size_um
    if method.pixel_size or not recorded:
        return method.pixel_size == recorded
    try:
        return next(method.planes(record.source)).pixel_size == recorded
    except UserError:
        return False
