"""Dynamic batching and fair scheduling of concurrent server requests."""

import asyncio

from onmt_wr.server.batching import MAX_BATCH_SIZE, RequestBatcher


class RecordingBatcher(RequestBatcher):
    """Divides 12 by each item, and records the batches."""

    def __init__(self, item_length):
        super().__init__(self.divide_items, lambda _: item_length)
        self.batches = []
        self.batch_started = asyncio.Event()

    async def divide_items(self, divisors):
        self.batches.append(sorted(divisors))
        self.batch_started.set()
        for _ in range(5):  # lets other tasks submit requests
            await asyncio.sleep(0)
        return [12 // divisor for divisor in divisors]

    def submit_items(self, items):
        return asyncio.create_task(self.process_items(items))


def run_requests(batcher, first_requests, later_requests):
    """Submit `later_requests` during the first batch, and return all results or exceptions."""

    async def submit_requests():
        tasks = [batcher.submit_items(items) for items in first_requests]
        await batcher.batch_started.wait()
        tasks += [batcher.submit_items(items) for items in later_requests]
        return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(submit_requests())


def test_queued_requests_share_batch_and_fail_independently():
    batcher = RecordingBatcher(item_length=1)
    first, second, invalid, last = run_requests(batcher, [[1]], [[2, 3], [0], [4]])
    assert batcher.batches[:2] == [[1], [0, 2, 3, 4]]
    assert (first, second, last) == ([12], [6, 4], [3])
    assert isinstance(invalid, ZeroDivisionError)


def test_short_request_waits_for_one_batch_of_any_number_of_long_requests():
    batcher = RecordingBatcher(item_length=MAX_BATCH_SIZE // 4)
    results = run_requests(batcher, [[1, 2, 3] * 4] * 8, [[6]])
    assert batcher.batches[:2] == [[1, 1, 1, 1], [6]]
    assert results == [[12, 6, 4] * 4] * 8 + [[2]]


def test_long_requests_share_batches_equally():
    batcher = RecordingBatcher(item_length=MAX_BATCH_SIZE // 4)
    run_requests(batcher, [[1] * 40], [[2] * 4])
    assert batcher.batches[:4] == [[1, 1, 1, 1], [1, 1, 2, 2], [1, 1, 2, 2], [1, 1, 1, 1]]


def test_cancelled_request_gets_no_further_batch():
    batcher = RecordingBatcher(item_length=MAX_BATCH_SIZE)

    async def cancel_first_request():
        task = batcher.submit_items([1] * 40)
        await batcher.batch_started.wait()
        task.cancel()
        return await batcher.process_items([2, 3])

    assert asyncio.run(cancel_first_request()) == [6, 4]
    assert batcher.batches == [[1], [2], [3]]
