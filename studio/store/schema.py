"""The layout of the SQLite store. A change to it needs a new VERSION and a migration."""

VERSION = 1

TABLES = """
-- Pieces of requests. A request is a head (all but its messages) and a chain of messages, each part's id being the
-- hash of its parent's id and its body. Requests that share a start share rows, so size grows linearly.
CREATE TABLE IF NOT EXISTS parts (id TEXT NOT NULL UNIQUE, parent TEXT, body BLOB NOT NULL);

CREATE TABLE IF NOT EXISTS replies (
    key TEXT NOT NULL UNIQUE,  -- hash of the endpoint, the head, the last message and the trial
    head TEXT NOT NULL,
    tail TEXT NOT NULL,
    body BLOB NOT NULL,        -- as the provider sent it
    latency_ms INTEGER NOT NULL,
    cost REAL
);

CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    started REAL NOT NULL,
    label TEXT NOT NULL,
    pinned INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS results (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    fixture TEXT NOT NULL,
    verdict TEXT NOT NULL,
    score REAL,
    model TEXT,
    body BLOB NOT NULL         -- the FixtureResult with every trial's events, as JSON under zlib
);
CREATE INDEX IF NOT EXISTS results_by_run ON results (run);
CREATE INDEX IF NOT EXISTS results_by_fixture ON results (fixture, id);

CREATE TABLE IF NOT EXISTS scores (
    result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    trial INTEGER NOT NULL,
    thread_id TEXT NOT NULL,
    turn_index INTEGER,        -- null for a top-level check
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    score REAL NOT NULL,
    passed INTEGER NOT NULL,
    first_event INTEGER,       -- what it saw, as indexes into that trial's events; null for a turn never reached
    last_event INTEGER
);
CREATE INDEX IF NOT EXISTS scores_by_result ON scores (result);
"""
