"""Many who wait, with this test in the workers' place."""

import asyncio

import pytest
from sqlalchemy import event

from jointfit_app.http.errors import ApiError
from jointfit_app.jobs.tables import JobRow
from jointfit_app.jobs.transitions import JobQueue
from jointfit_app.jobs.waiting import JobWatcher
from jointfit_app.storage.ids import new_id


@pytest.fixture
def queue(store, db):
    return JobQueue(store, db)


def add(queue):
    return queue.submit(JobRow(id=new_id(), kind="train", spec={"method": "auto"}))


async def never():
    await asyncio.Future()


async def followed(watcher, count):
    while watcher._followers != count:
        await asyncio.sleep(0.01)


def test_all_who_wait_share_one_query_and_hear_of_their_own_job(queue):
    jobs, statements = [add(queue) for _ in range(3)], []

    async def scenario():
        watcher = JobWatcher(queue.db, lambda: None)
        waits = [asyncio.create_task(watcher.wait(job, 100, never)) for job in jobs * 30]
        await followed(watcher, 90)
        event.listen(queue.db.engine, "before_cursor_execute", lambda *_: statements.append(1))
        started = asyncio.get_running_loop().time()
        await asyncio.sleep(0.3)
        assert 0 < len(statements) <= 1 + 50 * (asyncio.get_running_loop().time() - started)

        queue.cancel(jobs[0])
        assert {job.status for job in await asyncio.gather(*waits[::3])} == {"cancelled"}
        assert not any(wait.done() for wait in waits[1::3])
        watcher.stop()
        assert {job.status for job in await asyncio.gather(*waits[1::3])} == {"queued"}
        await followed(watcher, 0)

    asyncio.run(scenario())


def test_a_stream_tells_of_progress_and_outlasts_an_outage_that_ends_a_wait(queue, monkeypatch):
    job_id = add(queue)

    def down(_):
        raise OSError("down")

    async def scenario():
        watcher = JobWatcher(queue.db, lambda: None)
        events = watcher.events(await watcher.get(job_id))
        assert '"queued"' in await anext(events)
        following = asyncio.ensure_future(anext(events))
        monkeypatch.setattr(watcher, "_changed", down)
        with pytest.raises(ApiError, match="503"):
            await watcher.wait(job_id, 100, never)
        queue.renew(queue.claim(job_id), 0.5)
        monkeypatch.undo()
        assert '"progress":0.5' in await following
        assert (await watcher.wait(job_id, 100, lambda: asyncio.sleep(0))).progress == 0.5
        queue.cancel(job_id)
        assert ['"cancelled"' in text async for text in events] == [True]

    asyncio.run(scenario())
