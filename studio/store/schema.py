"""The layout of the SQLite store. A change to it needs a new VERSION and a migration."""

VERSION = 2

_PINS = """
-- The baseline: at most one result for each fixture.
CREATE TABLE IF NOT EXISTS pins (
    fixture TEXT PRIMARY KEY,
    result INTEGER NOT NULL UNIQUE REFERENCES results ON DELETE CASCADE
)"""

_USES = """
-- The replies that each fixture used when it last ran, for each project and git branch that shares the store.
CREATE TABLE IF NOT EXISTS uses (
    root TEXT NOT NULL,
    branch TEXT NOT NULL,
    fixture TEXT NOT NULL,
    file TEXT NOT NULL,
    keys TEXT NOT NULL,        -- between spaces
    PRIMARY KEY (root, branch, fixture)
)"""

_AGENTS = """
-- Each version of an agent that a result came from.
CREATE TABLE IF NOT EXISTS agents (
    id TEXT PRIMARY KEY,
    model TEXT,                -- the one in use in place of the suite's
    spec TEXT NOT NULL         -- a digest of what suite.yaml said of it
)"""

_AGENT_FILES = """
CREATE TABLE IF NOT EXISTS agent_files (
    agent TEXT NOT NULL,
    name TEXT NOT NULL,        -- from the project's root
    digest INTEGER,            -- null for a file that was missing
    PRIMARY KEY (agent, name)
) WITHOUT ROWID"""

_CONTENTS = """
-- What those files held, under zlib, unless they were large or might hold a secret.
CREATE TABLE IF NOT EXISTS contents (digest INTEGER PRIMARY KEY, body BLOB NOT NULL)"""

TABLES = f"""
-- Pieces of requests. A request is a head (all but its messages) and a chain of messages, each part's id being the
-- hash of its parent's id and its body. Requests that share a start share rows, so size grows linearly.
CREATE TABLE IF NOT EXISTS parts (id TEXT NOT NULL UNIQUE, parent TEXT, body BLOB NOT NULL);

CREATE TABLE IF NOT EXISTS replies (
    key TEXT NOT NULL UNIQUE,  -- hash of the endpoint, the head, the last message and the trial
    head TEXT NOT NULL,
    tail TEXT NOT NULL,
    body BLOB NOT NULL,        -- as the provider sent it
    latency_ms INTEGER NOT NULL,
    cost REAL,
    recorded_at REAL,          -- when the provider gave it; null if version 1 stored it
    fixture TEXT,              -- the one that asked for it; null in version 1
    stood_in_for TEXT          -- keys of the failed requests to earlier models, between spaces; null in version 1
);

CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    started REAL NOT NULL,
    label TEXT NOT NULL,
    is_snapshot INTEGER NOT NULL DEFAULT 0,  -- copies of results, made to be pinned; nothing ran
    bytes INTEGER NOT NULL DEFAULT 0,
    is_trimmed INTEGER NOT NULL DEFAULT 0    -- pruning took some of its results
);

CREATE TABLE IF NOT EXISTS results (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    fixture TEXT NOT NULL,
    verdict TEXT NOT NULL,
    score REAL,
    model TEXT,
    body BLOB NOT NULL,        -- the FixtureResult with every trial's events, as JSON under zlib
    agent TEXT                 -- null in version 1, and for a fixture that did not load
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
{_PINS};
{_USES};
{_AGENTS};
{_AGENT_FILES};
{_CONTENTS};
"""

MIGRATIONS = {
    1: (
        "ALTER TABLE replies ADD COLUMN recorded_at REAL",
        "ALTER TABLE replies ADD COLUMN fixture TEXT",
        "ALTER TABLE replies ADD COLUMN stood_in_for TEXT",
        "ALTER TABLE results ADD COLUMN agent TEXT",
        _AGENTS,
        _AGENT_FILES,
        _CONTENTS,
        _USES,
        _PINS,
        "INSERT INTO pins SELECT fixture, max(results.id) FROM results JOIN runs ON runs.id = run "
        "WHERE pinned GROUP BY fixture",
        # Dropping a column needs a newer SQLite than some supported systems have.
        "ALTER TABLE runs RENAME COLUMN pinned TO is_snapshot",
        "UPDATE runs SET is_snapshot = (label = 'pinned in the studio')",
        "ALTER TABLE runs ADD COLUMN is_trimmed INTEGER NOT NULL DEFAULT 0",
    ),
}
"""For each earlier version, the statements that lead to the next."""
