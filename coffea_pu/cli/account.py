"""What every command that reads events says of them."""

from collections.abc import Mapping
from typing import Any

import click

_SHOWN_SKIPS = 10


def print_account(summary: Mapping[str, Any], listed_in: str = "summary.json") -> None:
    """The events that were processed, selected and left out, and any remarks."""
    from coffea_pu.scoring.tables import printable

    processed = summary["processed_events"]
    reused = f" ({summary['reused_events']} from an earlier run)" if summary.get("reused_events") else ""
    click.echo(f"Processed {processed} events{reused}.")
    if summary["selected_events"] != processed:
        click.echo(f"{summary['selected_events']} of them passed the selection.")
    if bad := summary["events_with_bad_candidates"]:
        click.echo(f"{bad} of them held a candidate that was no number, which got weight 0.")
    if any(summary.get("not_drawn", {}).values()):
        click.echo("--max-events left out {events} more, and {files} further files.".format(**summary["not_drawn"]))
    if processed and "track_labels" in summary:
        click.echo(f"Track labels from {'; '.join(summary['track_labels'])}. Ran on {', '.join(summary['devices'])}.")
    for note in summary.get("notes", {}):
        click.echo(printable(note))

    skipped = [item for each in (summary, *summary.get("other_inputs", {}).values()) for item in each["skipped"]]
    for item in skipped[:_SHOWN_SKIPS]:
        entries = "" if item["entry_stop"] is None else f", entries {item['entry_start']} to {item['entry_stop'] - 1}"
        reason = item["reason"].removeprefix(item["file"]).lstrip(":, ").splitlines()[0]
        click.echo(printable(f"Skipped {item['file']}{entries}: {reason}"))
    if len(skipped) > _SHOWN_SKIPS:
        click.echo(f"{listed_in} lists all {len(skipped)} skipped items.")
