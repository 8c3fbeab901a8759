"""`FOLDER/*` stands for the last run alone."""

import shutil
from pathlib import Path

import jitprof
from jitprof.analysis.notes import notes_on

RECORDING = Path(__file__).parents[1] / "fixtures" / "version-2.jitprof"


def test_a_kept_recording_is_not_summed_with_the_one_that_replaced_it(tmp_path):
    for name in "rank-0", "rank-0~", "rank-0~.12":
        shutil.copy(RECORDING, tmp_path / name)
    profile = jitprof.load(*sorted(tmp_path.iterdir()))
    assert profile.samples == jitprof.load(tmp_path / "rank-0~").samples
    assert notes_on(profile)[0].endswith("~ (and 1 more) is of the run before, and is left out")
