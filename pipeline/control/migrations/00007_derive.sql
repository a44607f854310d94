-- The hash of the annotations that each connection's identity and access were last derived under.

-- +goose Up
CREATE TABLE derived_stamps (
    workspace  TEXT NOT NULL,
    connection TEXT NOT NULL,
    stamp      TEXT NOT NULL,
    PRIMARY KEY (workspace, connection)
);
