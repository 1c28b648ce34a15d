"""Dynamic batching and fair scheduling of the requests for one model."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

# Sizes are in characters. A batch cannot be interrupted, so its size bounds the queueing delay.
MAX_BATCH_SIZE = 6_000
MAX_SHORT_REQUEST_SIZE = 3_000
_ITEM_OVERHEAD = 10  # the fixed cost of an item, which is added to its length


@dataclass(eq=False)
class _PendingRequest:
    items: list[Any]
    sizes: list[int]
    future: asyncio.Future[list[Any]]  # is cancelled if the client disconnects
    next_index: int = 0  # of the first item that has not been added to a batch
    results: list[Any] = field(default_factory=list)


type _Batch = dict[_PendingRequest, list[Any]]


def _take_batch(queue: deque[_PendingRequest]) -> _Batch:
    """Take one item from each request in round-robin order, until the batch is full."""
    batch: _Batch = {}
    batch_size = 0
    while queue and batch_size < MAX_BATCH_SIZE:
        request = queue.popleft()
        if request.future.done():
            continue
        batch.setdefault(request, []).append(request.items[request.next_index])
        batch_size += request.sizes[request.next_index]
        request.next_index += 1
        if request.next_index < len(request.items):
            queue.append(request)
    return batch


class RequestBatcher[Item, Result]:
    """Processes the items of concurrent requests in shared batches, one batch at a time.

    A batch starts as soon as the previous one ends, so a single request is never delayed. Short
    and long requests have separate queues, which alternate.
    """

    def __init__(
        self,
        process_batch: Callable[[list[Item]], Awaitable[list[Result]]],
        get_length: Callable[[Item], int],
    ) -> None:
        """`process_batch` must return one result for each item, in order."""
        self._process_batch = process_batch
        self._get_length = get_length
        self._short_requests = deque[_PendingRequest]()
        self._long_requests = deque[_PendingRequest]()
        self._worker: asyncio.Task[None] | None = None

    async def process_items(self, items: list[Item]) -> list[Result]:
        """Return the result of each item."""
        if not items:
            return []
        sizes = [self._get_length(item) + _ITEM_OVERHEAD for item in items]
        request = _PendingRequest(items, sizes, asyncio.get_running_loop().create_future())
        if sum(sizes) <= MAX_SHORT_REQUEST_SIZE:
            self._short_requests.append(request)
        else:
            self._long_requests.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain_queues())
        return await request.future

    async def _drain_queues(self) -> None:
        while self._short_requests or self._long_requests:
            for queue in (self._short_requests, self._long_requests):
                batch = _take_batch(queue)
                if batch:
                    await self._complete_batch(batch)

    async def _complete_batch(self, batch: _Batch) -> None:
        all_items = [item for items in batch.values() for item in items]
        try:
            results = iter(await self._process_batch(all_items))
        except Exception as error:
            for request, items in batch.items():
                if request.future.done():
                    continue
                if len(batch) == 1:
                    request.future.set_exception(error)
                else:  # retry separately, so that an invalid request does not fail the others
                    await self._complete_batch({request: items})
            return

        for request, items in batch.items():
            request.results.extend(islice(results, len(items)))
            if len(request.results) == len(request.items) and not request.future.done():
                request.future.set_result(request.results)
