"""Packed batches: the tokens of all sentences are concatenated, so padding costs no computation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from onmt.constants import DefaultTokens
from torch import Tensor

from onmt_wr.kernels.matmul import ROW_MULTIPLE
from onmt_wr.regularize.sampling import NO_STRATEGY

MAX_POSITIONS = 5_000  # the size of OpenNMT-py's position encoding table

type Tables = tuple[np.ndarray, ...]  # host arrays that are derived from one side of a batch


class Example(NamedTuple):
    src: np.ndarray  # [source length] token ids
    tgt: np.ndarray  # [target length] token ids, including the start and end tokens
    strategy_index: int  # the index of the word regularization strategy, or NO_STRATEGY


class PaddingIds(NamedTuple):
    src: int
    tgt: int


class BatchShape(NamedTuple):
    sentence_count: int
    src_length: int
    tgt_length: int


def get_padding_ids(vocabs: dict[str, Any]) -> PaddingIds:
    """Return the id of the padding token in each vocabulary."""
    return PaddingIds(vocabs["src"][DefaultTokens.PAD], vocabs["tgt"][DefaultTokens.PAD])


def round_up_to_multiple(value: int, multiple: int) -> int:
    return value + -value % multiple


def _create_staging_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Return `array` as a host tensor, which is pinned if `device` is a GPU.

    A copy from pinned memory is asynchronous. A copy from pageable memory can block the host.
    """
    tensor = torch.from_numpy(array)
    return tensor.pin_memory() if device.type == "cuda" else tensor


def copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy `array` to `device` without blocking the host."""
    return _create_staging_tensor(array, device).to(device, non_blocking=True)


class _GatherRows(torch.autograd.Function):
    """`index_select` on dimension 0, with a gather as its backward pass."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, indices: Tensor, inverse_indices: Tensor, unused_rows: Tensor
    ) -> Tensor:
        ctx.save_for_backward(inverse_indices, unused_rows)
        return rows.index_select(0, indices)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        inverse_indices, unused_rows = ctx.saved_tensors
        input_gradient = output_gradient.index_select(0, inverse_indices)
        return input_gradient.index_fill_(0, unused_rows, 0), None, None, None


class Rearrangement(NamedTuple):
    """A one-to-one mapping from rows of an input matrix to rows of an output matrix.

    Unmapped output rows have arbitrary values and propagate no gradient. The backward pass is
    therefore a second gather, which is several times faster than autograd's scatter-add.
    """

    input_indices: Tensor  # [output rows] the input row of each output row
    output_indices: Tensor  # [input rows] the output row of each input row
    unmapped_output_rows: Tensor
    unmapped_input_rows: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        """Map [input rows, ...] to [output rows, ...]."""
        return _GatherRows.apply(
            rows, self.input_indices, self.output_indices, self.unmapped_input_rows
        )

    def apply_inverse(self, rows: Tensor) -> Tensor:
        """Map [output rows, ...] back to [input rows, ...]."""
        return _GatherRows.apply(
            rows, self.output_indices, self.input_indices, self.unmapped_output_rows
        )


class PackedTokens:
    """One side of a packed batch: the real tokens of all sentences, followed by padding rows.

    With a `static_length`, every tensor shape depends only on that length and on the number of
    sentences. All other data reaches the device as cached tables, so `copy_tables_from` can load
    another batch into the same device memory, as a CUDA graph requires.

    Attributes:
        lengths: [sentences] the length of each sentence.
        max_length: the maximum of `lengths`, or `static_length`.
        has_static_shape: whether the tensor shapes are static.
        token_count: the number of real tokens.
        row_count: the number of real tokens and padding rows.
        sentence_indices: [real tokens] the index of each token's sentence.
        positions: [real tokens] the index of each token in its sentence.
        columns: arrays with one value for each real token, by name.
    """

    def __init__(
        self,
        sentences: Sequence[np.ndarray],
        padding_id: int,
        device: torch.device,
        static_length: int | None = None,
    ) -> None:
        self.padding_id = padding_id
        self.device = device
        self.lengths = np.array([len(sentence) for sentence in sentences])
        self.token_count = int(self.lengths.sum())
        self.has_static_shape = static_length is not None
        if static_length is None:
            self.max_length = int(self.lengths.max())
            self.row_count = round_up_to_multiple(self.token_count, ROW_MULTIPLE)
        else:
            self.max_length = static_length
            self.row_count = len(sentences) * static_length
        self.sentence_indices = np.repeat(np.arange(len(sentences)), self.lengths)
        sentence_starts = self.lengths.cumsum() - self.lengths
        self.positions = np.arange(self.token_count) - sentence_starts[self.sentence_indices]
        self.columns = {"ids": np.concatenate(sentences), "position": self.positions}
        # The key is the function that builds the tables, followed by its arguments.
        self._device_tables: dict[tuple[Any, ...], list[Tensor]] = {}

    def get_device_tables(
        self, build_tables: Callable[..., Tables], *arguments: object
    ) -> list[Tensor]:
        """Return the arrays of `build_tables(self, *arguments)` on the device, and cache them."""
        key = (build_tables, *arguments)
        if key not in self._device_tables:
            host_tables = build_tables(self, *arguments)
            self._device_tables[key] = [copy_to_device(table, self.device) for table in host_tables]
        return self._device_tables[key]

    def copy_tables_from(self, other: "PackedTokens") -> None:
        """Overwrite every cached table in place with that of `other`, which has the same shape."""
        for (build_tables, *arguments), tensors in self._device_tables.items():
            for tensor, table in zip(tensors, build_tables(other, *arguments), strict=True):
                tensor.copy_(_create_staging_tensor(table, self.device), non_blocking=True)

    @property
    def ids(self) -> Tensor:
        """[rows] the token ids."""
        return self.get_column("ids", self.padding_id)

    def get_column(self, name: str, fill_value: int) -> Tensor:
        """Return the column `name` as [rows] on the device, with `fill_value` in padding rows."""
        return self.get_device_tables(PackedTokens._build_column, name, fill_value)[0]

    def _build_column(self, name: str, fill_value: int) -> Tables:
        column = np.full(self.row_count, fill_value, dtype=np.int64)
        column[: self.token_count] = self.columns[name]
        return (column,)

    def build_rearrangement_tables(
        self, destinations: np.ndarray, row_counts: tuple[int, int]
    ) -> Tables:
        """Build the fields of a `Rearrangement` that maps input row i to `destinations[i]`.

        `row_counts` is the number of input rows and the number of output rows.
        """
        input_row_count, output_row_count = row_counts
        output_indices = np.full(input_row_count, -1)
        output_indices[: len(destinations)] = destinations
        input_indices = np.full(output_row_count, -1)
        input_indices[destinations] = np.arange(len(destinations))
        unmapped_output_rows = np.flatnonzero(input_indices < 0)
        unmapped_input_rows = np.flatnonzero(output_indices < 0)
        if self.has_static_shape:  # repeat the indices to reach a static size
            unmapped_output_rows = np.resize(unmapped_output_rows, output_row_count)
            unmapped_input_rows = np.resize(unmapped_input_rows, input_row_count)
        return (
            input_indices.clip(0),
            output_indices.clip(0),
            unmapped_output_rows,
            unmapped_input_rows,
        )

    def get_padded_layout(self) -> Rearrangement:
        """Return the mapping from the packed [rows] to the padded [sentences × max length]."""
        return Rearrangement(*self.get_device_tables(PackedTokens._build_padded_layout))

    def _build_padded_layout(self) -> Tables:
        destinations = self.sentence_indices * self.max_length + self.positions
        return self.build_rearrangement_tables(
            destinations, (self.row_count, len(self.lengths) * self.max_length)
        )

    def get_attention_bias(self, heads: int = 1) -> Tensor:
        """Return [sentences × heads, 1, max length]: 0 at a token and -inf at padding."""
        return self.get_device_tables(PackedTokens._build_attention_bias, heads)[0]

    def _build_attention_bias(self, heads: int) -> Tables:
        is_padding = np.arange(self.max_length) >= self.lengths.repeat(heads)[:, None, None]
        return (np.where(is_padding, -np.inf, 0).astype(np.float32),)


@dataclass
class Batch:
    src: PackedTokens  # has the additional column "strategy"
    tgt: PackedTokens  # the decoder's input; has the additional columns "strategy" and "labels"
    sizes: dict[str, int]  # the numbers of batches (1), sentences, src_tokens and tgt_tokens
    loss_scale: Tensor | None = None  # the factor on the loss, which the fp16 loss kernel needs

    @classmethod
    def from_examples(
        cls,
        examples: Sequence[Example],
        padding_ids: PaddingIds,
        device: torch.device,
        static_shape: BatchShape | None = None,
    ) -> "Batch":
        """Pack `examples`, and add filler sentences up to `static_shape` if it is given.

        A `static_shape` must have room for at least one filler, and lengths of at least 2.
        """
        # With the longest target first, a recurrent decoder removes finished sentences from the
        # end of the batch.
        examples = sorted(examples, key=lambda example: -len(example.tgt))
        filler_count = 0
        src_length = None
        tgt_length = None
        if static_shape is not None:
            filler_count = max(0, static_shape.sentence_count - len(examples))
            filler = Example(
                np.array([padding_ids.src]), np.array([padding_ids.tgt] * 2), NO_STRATEGY
            )
            examples += [filler] * filler_count
            src_length = static_shape.src_length
            tgt_length = static_shape.tgt_length

        src = PackedTokens(
            [example.src for example in examples], padding_ids.src, device, src_length
        )
        decoder_inputs = [example.tgt[:-1] for example in examples]
        tgt = PackedTokens(decoder_inputs, padding_ids.tgt, device, tgt_length)
        tgt.columns["labels"] = np.concatenate([example.tgt[1:] for example in examples])
        strategy_indices = np.array([example.strategy_index for example in examples])
        for tokens in (src, tgt):
            tokens.columns["strategy"] = strategy_indices[tokens.sentence_indices]
        # Each filler has one token on each side.
        sizes = {
            "batches": 1,
            "sentences": len(examples) - filler_count,
            "src_tokens": src.token_count - filler_count,
            "tgt_tokens": tgt.token_count - filler_count,
        }
        return cls(src, tgt, sizes)

    @property
    def labels(self) -> Tensor:
        """[target rows] the id of the next token at each decoder position."""
        return self.tgt.get_column("labels", self.tgt.padding_id)
