"""A store of format version 1 becomes one of today's."""

import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from studio.store import schema
from studio.store.database import Database
from studio.store.history import History
from tests.support.project import REPOSITORY


@pytest.fixture
def store(project):
    shutil.copytree(REPOSITORY / "tests/samples/version-1", project.root, dirs_exist_ok=True)
    shutil.rmtree(project.root / "replies")
    return (project.root / "store").rename(project.root / ".studio") / "studio.db"


def dump(store):
    with closing(sqlite3.connect(store)) as connection:
        return [*connection.execute("PRAGMA user_version"), *connection.iterdump()]


def layout(database):
    names = database.query("SELECT name FROM sqlite_master ORDER BY name")
    return {name: database.query(f"PRAGMA table_info({name})") for (name,) in names}


def test_a_migrated_store_is_laid_out_as_a_new_one_and_keeps_its_baseline(project, store):
    with (
        closing(Database(str(project.root), pytest.fail)) as migrated,
        closing(Database(str(project.root / "other"), pytest.fail)) as new,
    ):
        assert layout(migrated) == layout(new)
        assert migrated.query("SELECT DISTINCT recorded_at, stood_in_for FROM replies") == [(None, None)]
        history = History(migrated)
        assert history.baseline() == history.latest() == history.in_run(1)
        assert history.baseline().keys() == {"s/chat", "s/responses"}


def test_two_that_both_saw_version_1_migrate_it_once(project, store, monkeypatch):
    both_saw_it = Barrier(2)
    migrate = Database._migrate

    def migrate_together(database):
        both_saw_it.wait(20)
        migrate(database)

    def open_store(_):
        with closing(Database(str(project.root), print)) as database:
            return database.trouble, len(History(database).baseline())

    monkeypatch.setattr(Database, "_migrate", migrate_together)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(open_store, range(2))) == [(None, 2), (None, 2)]


def test_a_migration_that_fails_changes_nothing(project, store, monkeypatch):
    before = dump(store)
    monkeypatch.setitem(schema.MIGRATIONS, 1, (*schema.MIGRATIONS[1], "SELECT * FROM missing"))
    with closing(Database(str(project.root), print)) as database:
        assert database.trouble
    assert dump(store) == before


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_store_of_version_1_replays_and_takes_no_pin(project, store):
    before = store.read_bytes()
    store.chmod(0o444)
    store.parent.chmod(0o555)
    report = project.run("--offline")
    listed = project.cli("history")
    unpinned = project.cli("history", "--unpin")
    store.parent.chmod(0o755)
    assert report["modelCalls"] == {"live": 0, "replayed": 9}
    assert "★ baseline" in listed.stdout
    assert unpinned.exit_code == 2
    assert store.read_bytes() == before
