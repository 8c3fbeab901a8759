"""Reading the source text in recordings."""

from jitprof.recording.source import LEFT_OUT, changed_files


def text_of(excerpts):
    """The lines that were kept of one file, in order, with `...` for a part that was left out."""
    lines = {number: line for each in excerpts for number, line in each.lines().items()}
    return "".join(lines[number].replace(LEFT_OUT, "...") + "\n" for number in sorted(lines))


def texts(recording):
    """Of a run or of a recording's contents, by the file's last name."""
    return {
        file.replace("\\", "/").rpartition("/")[2]: text_of(excerpts)
        for file, excerpts in recording.sources.items()
        if file not in changed_files(recording.info)
    }
