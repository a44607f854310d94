-- Syncs that wait, run or have ended, and how far each tap has been read. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE syncs (
    tap_id       TEXT NOT NULL,
    number       BIGINT NOT NULL,
    state        TEXT NOT NULL,
    want_full    BOOLEAN NOT NULL,
    requested_at BIGINT NOT NULL,
    started_at   BIGINT NOT NULL DEFAULT 0,
    seen_at      BIGINT NOT NULL DEFAULT 0,
    load_id      BIGINT NOT NULL DEFAULT 0,
    is_full      BOOLEAN NOT NULL DEFAULT FALSE,
    records      BIGINT NOT NULL DEFAULT 0,
    requests     BIGINT NOT NULL DEFAULT 0,
    parents      BIGINT NOT NULL DEFAULT 0,
    skipped      BIGINT NOT NULL DEFAULT 0,
    warning      TEXT NOT NULL DEFAULT '',
    failure      TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (tap_id, number)
);

CREATE INDEX open_syncs ON syncs (requested_at) WHERE state IN ('queued', 'running');

CREATE TABLE sync_marks (
    tap_id TEXT PRIMARY KEY,
    body   TEXT NOT NULL
);
