"""The lock and the metrics file of a run."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import toy

from onmt_wr.errors import UserError
from onmt_wr.runs.run_directory import RunDirectory

RUN = RunDirectory("run/model")


def acquire_and_release_lock():
    with RUN.lock():
        pass


def test_lock_is_reentrant_and_excludes_other_writers():
    with ThreadPoolExecutor(1) as executor:
        with RUN.lock():
            acquire_and_release_lock()
            with pytest.raises(UserError, match="another run is writing to save_model run/model"):
                executor.submit(acquire_and_release_lock).result()
        executor.submit(acquire_and_release_lock).result()


def test_run_without_metrics_has_no_progress():
    assert RUN.read_metrics() == []
    assert RUN.read_progress() == (0, 0)
    assert RUN.read_training_seconds() == 0


@pytest.mark.parametrize("validation_count", [1, 500])
def test_metrics_skip_a_truncated_line(validation_count):
    records = [{"kind": "train", "step": 10, "last_step": 40, "seconds": 2.5}]
    records.extend([{"kind": "valid", "step": 10, "seconds": 9}] * validation_count)
    toy.write_lines(RUN.metrics_path, [*map(json.dumps, records), '{"kind": "train"'])
    assert RUN.read_metrics() == records
    assert RUN.read_progress() == (10, 40)
    assert RUN.read_training_seconds() == 2.5
