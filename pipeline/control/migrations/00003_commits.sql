-- What moves in one transaction with the tables. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE writers (
    id         TEXT PRIMARY KEY,
    epoch      BIGINT NOT NULL,
    commits    BIGINT NOT NULL DEFAULT 0,
    file_floor BIGINT NOT NULL DEFAULT 0,
    state      BYTEA
);

CREATE TABLE shards (
    tap_id     TEXT NOT NULL,
    generation BIGINT NOT NULL,
    shard      BIGINT NOT NULL,
    progress   TEXT NOT NULL,
    PRIMARY KEY (tap_id, generation, shard)
);

CREATE TABLE shard_loads (
    tap_id       TEXT NOT NULL,
    generation   BIGINT NOT NULL,
    shard        BIGINT NOT NULL,
    load_id      BIGINT NOT NULL,
    state        TEXT NOT NULL,
    is_full      BOOLEAN NOT NULL,
    received     BIGINT NOT NULL,
    keyless      BIGINT NOT NULL,
    ended_at     BIGINT NOT NULL,
    confirmed_at BIGINT NOT NULL,
    n_new        BIGINT NOT NULL,
    changed      BIGINT NOT NULL,
    unchanged    BIGINT NOT NULL,
    stale        BIGINT NOT NULL,
    deleted      BIGINT NOT NULL,
    quarantined  BIGINT NOT NULL,
    commit_seq   BIGINT NOT NULL,
    PRIMARY KEY (tap_id, generation, load_id, shard)
);

CREATE TABLE load_confirmations (
    tap_id  TEXT NOT NULL,
    load_id BIGINT NOT NULL,
    PRIMARY KEY (tap_id, load_id)
);

CREATE TABLE commit_log (
    tap_id       TEXT NOT NULL,
    seq          BIGINT NOT NULL,
    generation   BIGINT NOT NULL,
    committed_at BIGINT NOT NULL,
    changes      BYTEA NOT NULL,
    PRIMARY KEY (tap_id, seq)
);

-- While seen_whole is false, the row only keeps later entries of the log for its follower.
CREATE TABLE log_cursors (
    follower   TEXT NOT NULL,
    tap_id     TEXT NOT NULL,
    generation BIGINT NOT NULL,
    seq        BIGINT NOT NULL,
    seen_whole BOOLEAN NOT NULL,
    PRIMARY KEY (tap_id, follower)
);
