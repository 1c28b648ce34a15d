"""Writing scalars to TensorBoard's event files."""

from tensorboard.compat.proto.event_pb2 import Event
from torch.utils.tensorboard import SummaryWriter


class TensorBoardWriter(SummaryWriter):
    """Reuses one protobuf message for each tag, whereas `add_scalar` allocates one for each call.

    protobuf trims the heap after a few thousand messages are freed, which cancels the effect of
    `configure_memory_allocator` for the rest of the run.
    """

    def __init__(self, log_directory: str, purge_step: int) -> None:
        """TensorBoard hides the existing events of `purge_step` and of all later steps."""
        super().__init__(log_directory, purge_step=purge_step)
        self.events_by_tag: dict[str, Event] = {}

    def write_scalars(self, group: str, scalars: dict[str, float], step: int) -> None:
        """Write each value under the tag `<group>/<name>`."""
        for name, value in scalars.items():
            tag = f"{group}/{name}"
            if tag not in self.events_by_tag:
                self.events_by_tag[tag] = Event(summary={"value": [{"tag": tag}]})
            event = self.events_by_tag[tag]
            event.summary.value[0].simple_value = value
            self._get_file_writer().add_event(event, step)
