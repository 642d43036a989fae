"""Placing a resumed script in a tracked run's history, by its weights."""

import attrs

from pacrobust.errors import InputError
from pacrobust.results.run import Note, Run
from pacrobust.tracker.archive import Archive
from pacrobust.tracker.describing import differences
from pacrobust.tracker.journal import EpochLog


def claim(archive: Archive, new: Run, weights: str, resume: bool) -> tuple[Run, list[EpochLog]]:
    """Take a folder for this run. Return its history up to the epoch that ended at `weights`."""
    stored, entries = (new, []) if archive.is_new else archive.read()
    if not entries and not stored.epochs.rows:
        archive.claim()
        return new, []
    if not resume:
        raise InputError(
            f"{archive.path} already holds {len(entries)} epochs of the run '{stored.name}'. Use "
            "another folder, or pass resume=True after loading your checkpoint."
        )
    if lines := differences(stored, new):
        raise InputError(
            f"{archive.path} holds another run:\n" + "\n".join(lines) + "\nUse another folder."
        )
    matches = [i for i, entry in enumerate(entries) if entry.weights == weights]
    if not matches:
        raise InputError(
            f"The model's weights are not those at the end of any of the {len(entries)} epochs in "
            f"{archive.path}. Load your checkpoint before creating the Tracker, and save it after "
            "end_epoch. To start anew, use another folder."
        )
    done = matches[-1] + 1
    archive.claim()
    run = attrs.evolve(stored, config=new.config, status="running", evaluation={})
    if done < run.epochs.rows or stored.evaluation:
        kept = archive.set_aside()
        for table in (run.epochs, run.probes, *run.measurements.values()):
            if table.rows:
                table.select(table["epoch"] < done)
        run.measurements = {label: rows for label, rows in run.measurements.items() if rows.rows}
        run.notes = [note for note in run.notes if note.epoch < done]
        text = f"The script resumed after epoch {done - 1}. The results before that are in {kept}."
        run.notes.append(Note("warning", done - 1, text))
    return run, entries[:done]
