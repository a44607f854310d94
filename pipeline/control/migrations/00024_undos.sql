-- Messages that a tap's tables leave out. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE undos (
    id         TEXT PRIMARY KEY,
    tap_id     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    rebuild_id TEXT NOT NULL,
    waiting    BOOLEAN NOT NULL,
    body       TEXT NOT NULL
);

CREATE INDEX undos_of_tap ON undos (tap_id, created_at);

-- How the loads ended that an undo has had a bearing on, so that a revert can have them end so again.
CREATE TABLE undone_loads (
    tap_id   TEXT NOT NULL,
    load_id  BIGINT NOT NULL,
    ended_at BIGINT NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (tap_id, load_id, ended_at)
);
