CREATE TABLE jobs (
  key INTEGER PRIMARY KEY AUTOINCREMENT,
  id TEXT NOT NULL,
  session TEXT NOT NULL,
  instance TEXT NOT NULL,
  name TEXT,
  running INTEGER NOT NULL,
  started_at INTEGER NOT NULL,
  fingerprint TEXT NOT NULL,
  root TEXT,
  record TEXT NOT NULL
);
CREATE INDEX jobs_by_session ON jobs (session, instance);
CREATE INDEX jobs_by_id ON jobs (id, session);
CREATE INDEX jobs_by_name ON jobs (name) WHERE name IS NOT NULL;
CREATE INDEX running_jobs ON jobs (instance, fingerprint) WHERE running;
CREATE INDEX tasks ON jobs (root, running) WHERE root IS NOT NULL;

CREATE TABLE notices (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  session TEXT NOT NULL,
  owner TEXT NOT NULL,
  job INTEGER,
  kind TEXT NOT NULL,
  wake INTEGER NOT NULL,
  text TEXT NOT NULL
);
CREATE INDEX notices_by_session ON notices (session, job);
-- Keepers remember keys and hosts the ids of notices, so a new store must not give an old one's again.
INSERT INTO sqlite_sequence
  SELECT column1, CAST(unixepoch('subsec') * 1000 AS INTEGER) FROM (VALUES ('jobs'), ('notices'));

CREATE TABLE sessions (
  id TEXT PRIMARY KEY,
  last_number INTEGER NOT NULL DEFAULT 0,
  forced_mode TEXT
) WITHOUT ROWID;

CREATE TABLE openings (
  session TEXT NOT NULL,
  instance TEXT NOT NULL,
  opened_at INTEGER NOT NULL,
  record TEXT NOT NULL,
  PRIMARY KEY (session, instance)
) WITHOUT ROWID;
