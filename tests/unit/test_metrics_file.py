"""Truncating and appending to the metrics file."""

from onmt_wr.runs.run_directory import RunDirectory
from onmt_wr.training.metrics_file import open_metrics_writer


def test_resuming_discards_later_steps_the_average_and_an_incomplete_line(tmp_path):
    directory = RunDirectory.from_directory(tmp_path)
    with open_metrics_writer(directory, last_kept_step=-1) as writer:
        writer.append_record("train", 1, {"xent": 1 / 3})
        writer.append_record("valid", 1, {"ppl": 5})
        writer.append_record("average", 1, {"ppl": 4})
        writer.append_record("train", 2, {"xent": 9})
    with directory.metrics_path.open("a") as file:
        file.write('{"kind": "tra')

    with open_metrics_writer(directory, last_kept_step=1) as writer:
        writer.append_record("train", 2, {"xent": 0.25})

    assert directory.read_metrics() == [
        {"kind": "train", "step": 1, "xent": 0.333333},
        {"kind": "valid", "step": 1, "ppl": 5},
        {"kind": "train", "step": 2, "xent": 0.25},
    ]
