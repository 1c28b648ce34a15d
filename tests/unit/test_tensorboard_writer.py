"""The contents of TensorBoard's event files."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from onmt_wr.training.tensorboard import TensorBoardWriter


def test_reused_events_keep_the_value_of_each_step(tmp_path):
    with TensorBoardWriter(str(tmp_path), purge_step=1) as writer:
        writer.write_scalars("progress", {"xent": 4.5, "lr": 0.25}, 1)
        writer.write_scalars("progress", {"xent": 3.0}, 2)
        writer.write_scalars("valid", {"xent": 5.0}, 2)
        writer.write_scalars("progress", {"xent": 2.0, "lr": 0}, 3)

    accumulator = EventAccumulator(str(tmp_path)).Reload()
    points_by_tag = {}
    for tag in accumulator.Tags()["scalars"]:
        points_by_tag[tag] = [(event.step, event.value) for event in accumulator.Scalars(tag)]
    assert points_by_tag == {
        "progress/xent": [(1, 4.5), (2, 3.0), (3, 2.0)],
        "progress/lr": [(1, 0.25), (3, 0)],
        "valid/xent": [(2, 5.0)],
    }
