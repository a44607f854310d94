-- What the sweeper remembers. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE table_locations (
    location TEXT PRIMARY KEY,
    clean_at TEXT NOT NULL DEFAULT ''
);

CREATE TABLE sweep_checkpoints (
    taken_at     BIGINT PRIMARY KEY,
    leased_until BIGINT NOT NULL DEFAULT 0,
    body         BYTEA NOT NULL
);
