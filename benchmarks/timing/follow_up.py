"""What a prior scan adds to the time of a command."""

from benchmarks.timing.costs import command_cost, table


def follow_up(inputs):
    """The scan is its own prior, since no step takes longer or shorter for a deeper breath."""
    study, rows = inputs.chest.usual, []
    for task in ("nodules", "bones"):
        alone = command_cost(task, study.path, inputs.out())
        followed = command_cost(task, study.path, inputs.out(), "--prior", study.path, "--days", "365")
        rows.append([f"`tomolens {task}`", alone, followed])
    return table([study, "One scan", "With `--prior`"], rows)
