"""Oracle's logs are found through the server, and followed while they are written."""

import time
from collections.abc import Callable
from pathlib import Path
from random import Random

import pytest

from tests.system.support.files import POSTGRES, TARGETS
from tests.system.support.lab import Lab
from tests.system.support.oracle.tables import Logging
from tests.system.support.oracle.threads import Facts
from tests.system.support.oracle.workload import TABLES
from tests.system.support.oracle_live.shop import Shop

BLOCK = 512


@pytest.fixture
def shop(lab: Lab) -> Shop:
    return Shop(lab)


def rename(shop: Shop, view: str, column: str, name: Callable[[str], str]) -> None:
    """The server gives its files other names than they have here."""

    def edit(rows: list[Facts]) -> list[Facts]:
        return [row | {column: row[column] and name(row[column])} for row in rows]

    shop.server.settings.edits[view] = edit


def flip(path: Path, block: int) -> None:
    with path.open("r+b") as file:
        file.seek(block * BLOCK + 100)
        byte = file.read(1)[0]
        file.seek(-1, 1)
        file.write(bytes([byte ^ 1]))


def test_online_logs_are_followed_through_switches(shop: Shop) -> None:
    shop.thread.archives_at_switch = False
    instance = shop.pipeline.stream()
    for _ in range(5):
        shop.run(30, finish=False)
        shop.wait_equal(instance)
        with shop.database.lock:
            shop.thread.switch()
    shop.run(10)
    shop.wait_equal(instance)
    shop.pipeline.assert_copied_once()
    assert '"error"' not in instance.log()


def test_a_log_that_is_overwritten_is_continued_from_its_archive(shop: Shop) -> None:
    instance = shop.pipeline.stream()
    shop.run(50, finish=False)
    shop.wait_equal(instance)
    with shop.frozen(instance):
        for _ in range(5):
            shop.run(50, finish=False)
            shop.thread.switch()
    shop.run(10)
    shop.wait_equal(instance)
    shop.pipeline.assert_copied_once()
    assert '"error"' not in instance.log()


def test_a_write_that_is_torn_or_out_of_order_is_waited_for(shop: Shop) -> None:
    instance = shop.pipeline.stream()
    write = shop.thread.write_blocks

    def slowly(first_block: int, data: bytes) -> None:
        write(first_block + 1, data[BLOCK:])
        time.sleep(0.1)
        write(first_block, data[: BLOCK // 4])
        time.sleep(0.1)
        write(first_block, data)

    shop.thread.write_blocks = slowly
    shop.run(40)
    with shop.database.lock:
        shop.thread.switch()
    shop.run(10)
    shop.thread.write_blocks = write
    shop.wait_equal(instance)
    shop.pipeline.assert_copied_once()
    assert '"error"' not in instance.log()


def test_a_damaged_member_is_read_from_the_other_and_two_are_an_error(lab: Lab) -> None:
    shop = Shop(lab, members=2)
    shop.catch_up()
    members = shop.thread.current.members
    for member in members:
        block = shop.thread.next_block
        shop.run(20)
        flip(member, block)
    shop.catch_up()

    block, sequence = shop.thread.next_block, shop.thread.log.sequence
    shop.run(40)
    for member in members:
        flip(member, block)
    shop.thread.switch()
    shop.pipeline.once().assert_refused(f"block {block}", str(sequence), "checksum")


@pytest.mark.parametrize("loss", ["deleted", "forgotten", "first", "cut"])
def test_a_lost_archive_stops_the_run(shop: Shop, full: bool, loss: str) -> None:
    if not full and loss != "deleted":
        pytest.skip("runs only under --full")
    shop.catch_up()
    for _ in range(2):
        shop.run(40)
        shop.thread.switch()
    shop.thread.overwrite()
    lost = shop.thread.archived[0 if loss == "first" else 1]
    if loss == "cut":
        lost.path.write_bytes(lost.path.read_bytes()[:-BLOCK])
        shop.pipeline.once().assert_refused(lost.path.name)
        return
    lost.path.unlink()
    if loss != "deleted":
        shop.thread.archived.remove(lost)
    shop.pipeline.once().assert_refused("thread 1", "resync")
    shop.pipeline.command("resync", "--all").assert_done()
    shop.catch_up()


def test_path_map_takes_the_longest_prefix_of_whole_folders(shop: Shop) -> None:
    here = str(shop.database.directory)
    rename(shop, "V$LOGFILE", "MEMBER", lambda name: name.replace(f"{here}/online", "/u01/redo"))
    rename(shop, "V$ARCHIVED_LOG", "NAME", lambda name: name.replace(here, "D:").replace("/", "\\"))
    shop.thread.switch()
    shop.pipeline.command("check").assert_refused(
        "/u01/redo/redo1", "D:\\archive\\thread1", "source.path_map"
    )
    shop.source["path_map"] = {
        "/u01": "/wrong",
        "/u01/redo": f"{here}/online/",
        "/u01/redo/red": "/wrong",
        "D:\\archive": f"{here}/archive",
    }
    shop.catch_up()
    shop.run(40)
    shop.thread.overwrite()
    shop.catch_up()


def test_logs_only_in_asm_are_refused_unless_it_is_mounted(shop: Shop) -> None:
    shop.catch_up()
    here = str(shop.database.directory)
    rename(shop, "V$LOGFILE", "MEMBER", lambda name: name.replace(here, "+DATA"))
    rename(shop, "V$ARCHIVED_LOG", "NAME", lambda name: name.replace(here, "+DATA"))
    shop.run(20)
    shop.pipeline.command("check").assert_refused("+DATA/online/redo1", "ASM")
    shop.pipeline.once().assert_refused("+DATA/online/redo1", "ASM")
    shop.source["path_map"] = {"+DATA": here}
    shop.catch_up()


def test_members_in_asm_or_not_yet_in_use_are_passed_over(shop: Shop) -> None:
    stray = shop.database.directory / "new.log"
    stray.write_bytes(b"\1" * 4096)
    others = ({"MEMBER": "+DATA/group.1"}, {"MEMBER": str(stray), "STATUS": "INVALID"}, {})
    shop.server.settings.edits["V$LOGFILE"] = lambda rows: [row | other for row in rows for other in others]
    shop.catch_up()
    shop.run(20)
    shop.catch_up()


def test_an_idle_thread_holds_commits_back_until_it_writes_or_closes(lab: Lab) -> None:
    shop = Shop(lab, threads=2)
    idle, accounts = shop.database.threads[2], shop.database.tables["ACCOUNTS"]
    with shop.beating():
        instance = shop.pipeline.stream()
    for number, release in enumerate((idle.heartbeat, idle.close), 1):
        with shop.database.lock:
            # The lower commit is still in the log buffer of the other instance.
            first, second = shop.database.begin(2), shop.database.begin(1)
            rowid = first.insert(accounts, {"ID": number, "NAME": "first"})
            first.commit(flush=False)
            second.update(accounts, rowid, {"NAME": "second"})
            second.commit()
            # A write of several parts does not tell where the next starts, so this thread must go on too.
            shop.thread.heartbeat()
        time.sleep(1)
        assert len(shop.rows("ACCOUNTS")) == number - 1
        with shop.database.lock:
            release()
        shop.wait_equal(instance)
    shop.pipeline.assert_copied_once()


def test_the_last_commit_of_a_thread_that_closes_is_not_overtaken(lab: Lab) -> None:
    shop = Shop(lab, threads=2, is_untidy=False)
    database, events = shop.database, shop.database.tables["EVENTS"]
    with shop.beating():
        instance = shop.pipeline.stream()
    with shop.frozen(instance):
        for thread in database.threads.values():
            thread.heartbeat()
    time.sleep(1)  # the second thread is read up to its end, and the first holds it back
    with database.lock:
        for thread in (2, 1):
            work = database.begin(thread)
            work.insert(events, {"KIND": thread})
            work.commit(flush=False)
        database.threads[2].close()
    time.sleep(1)  # the server tells that it is closed
    with database.lock:
        database.flush()
    with shop.beating():
        shop.wait_equal(instance)


def test_a_load_that_is_read_again_without_its_begin_causes_no_copy(shop: Shop) -> None:
    shop.catch_up()
    events = shop.database.tables["EVENTS"]
    loader, long = shop.database.begin(), shop.database.begin()
    for transaction in (loader, long):
        transaction.insert(events, {"KIND": 1})
        shop.thread.flush()
    loader.load(events, [{"KIND": 2}])
    loader.commit()
    shop.catch_up()
    long.commit()
    shop.catch_up()
    shop.pipeline.assert_copied_once()


def test_a_commit_that_comes_too_late_stops_every_start_until_a_resync(shop: Shop) -> None:
    shop.catch_up()
    database, events = shop.database, shop.database.tables["EVENTS"]
    late, early = database.begin(), database.begin()
    late.insert(events, {"KIND": 1})
    database.flush()
    scn = database.clock.tick()
    early.insert(events, {"KIND": 2})
    early.commit()
    shop.catch_up()
    late.commit(scn=scn)
    shop.pipeline.once().assert_refused("has been passed")
    shop.pipeline.command("resync", "--all").assert_done()
    shop.catch_up()
    shop.run(10)
    shop.catch_up()


def disturb(shop: Shop, pick: Random, most_threads: int) -> None:
    database = shop.database
    thread = pick.choice(list(database.threads.values()))
    action = pick.choice(("switch", "overwrite", "close", "disable", "add"))
    if action == "add" and len(database.threads) < most_threads:
        shop.add_thread()
    elif not thread.is_open:
        thread.reopen()
    elif action in ("close", "disable") and thread.number > 1:
        shop.work.finish(thread.number)
        thread.close(disable=action == "disable")
    elif action == "overwrite":
        thread.overwrite()
    else:
        thread.switch()


@pytest.mark.parametrize("logging", [Logging.ALL, Logging.KEY])
@pytest.mark.parametrize("threads", [1, 2, 3, 4])
@pytest.mark.parametrize("target", TARGETS)
def test_random_work_with_kills_leaves_the_target_equal(
    lab: Lab, full: bool, target: str, threads: int, logging: Logging
) -> None:
    brief = [(POSTGRES, 4, Logging.ALL), (TARGETS[1], 2, Logging.KEY), (TARGETS[2], 1, Logging.KEY)]
    if not full and (target, threads, logging) not in brief:
        pytest.skip("runs only under --full")
    seed = 100 * TARGETS.index(target) + 10 * threads + (logging is Logging.KEY)
    pick = Random(seed)
    shop = Shop(lab, target, TABLES, logging, threads=(threads + 1) // 2, seed=seed, log_bytes=512 << 10)
    shop.run(100, finish=False)
    with shop.beating():
        instance = shop.pipeline.stream()
        for _ in range(25 if full else 5):
            with shop.busy():
                for _ in range(4):
                    time.sleep(pick.uniform(0, 0.2))
                    with shop.database.lock:
                        disturb(shop, pick, threads)
            instance.assert_alive()
            instance.kill()
            shop.run(pick.randrange(60), finish=False)
            instance = shop.pipeline.start()
        shop.run(20)
        shop.wait_equal(instance)
        instance.stop()
        shop.catch_up()
    shop.pipeline.assert_copied_once()
