-- What check knows of each tap's source topic.

-- +goose Up
CREATE TABLE sources (
    tap_id      TEXT NOT NULL,
    incarnation BIGINT NOT NULL,
    topic_id    TEXT NOT NULL,
    origins     TEXT NOT NULL,
    PRIMARY KEY (tap_id, incarnation)
);

CREATE TABLE plans_in_use (
    tap_id           TEXT NOT NULL,
    source_partition BIGINT NOT NULL,
    version          BIGINT NOT NULL,
    PRIMARY KEY (tap_id, source_partition)
);
