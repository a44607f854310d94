-- The audit log. Its entries outlive what they are about.

-- +goose Up
CREATE TABLE audit_log (
    at            BIGINT NOT NULL,
    id            TEXT NOT NULL,
    workspace     TEXT NOT NULL,
    action        TEXT NOT NULL,
    subject       TEXT NOT NULL,
    detail        TEXT NOT NULL,
    token_id      TEXT NOT NULL,
    who           TEXT NOT NULL,
    address       TEXT NOT NULL,
    forwarded_for TEXT NOT NULL,
    PRIMARY KEY (at, id)
);
CREATE INDEX audit_of_workspace ON audit_log (workspace, action, at);
