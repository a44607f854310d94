-- What users ask for through the API. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE workspaces (
    name             TEXT PRIMARY KEY,
    rebuild_approval TEXT NOT NULL
);

INSERT INTO workspaces VALUES ('default', 'manual');

CREATE TABLE tokens (
    id          TEXT PRIMARY KEY,
    hash        TEXT NOT NULL UNIQUE,
    workspace   TEXT NOT NULL,
    name        TEXT NOT NULL,
    permissions TEXT NOT NULL,
    reader      TEXT NOT NULL,
    created_at  BIGINT NOT NULL
);

CREATE TABLE connections (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    name      TEXT NOT NULL,
    revision  BIGINT NOT NULL,
    planned   BIGINT NOT NULL,
    wanted    TEXT NOT NULL,
    serving   TEXT NOT NULL,
    refusal   TEXT NOT NULL,
    failure   TEXT NOT NULL,
    beats     BIGINT NOT NULL,
    UNIQUE (workspace, name)
);

CREATE TABLE load_numbers (
    tap_id TEXT PRIMARY KEY,
    last   BIGINT NOT NULL
);

CREATE TABLE retired_taps (
    id   TEXT PRIMARY KEY,
    body TEXT NOT NULL
);
