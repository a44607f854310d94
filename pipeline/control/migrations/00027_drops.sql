-- What is left to do after a drop, and what a drop needs to know. Times are Unix milliseconds.

-- +goose Up
CREATE TABLE drops (
    id         TEXT PRIMARY KEY,
    dropped_at BIGINT NOT NULL,
    tidied_at  BIGINT NOT NULL,
    swept      BOOLEAN NOT NULL,
    topics     TEXT NOT NULL,
    body       TEXT NOT NULL
);

-- A tap that was dropped while its plugin declares it. The other taps of its connection still go by what it was.
CREATE TABLE absent_taps (
    workspace     TEXT NOT NULL,
    connection    TEXT NOT NULL,
    name          TEXT NOT NULL,
    connection_id TEXT NOT NULL,
    bearing       TEXT NOT NULL,
    plan          TEXT NOT NULL,
    PRIMARY KEY (workspace, connection, name)
);

-- The connections that sign in with each OAuth grant.
CREATE TABLE grant_users (
    connection_id TEXT NOT NULL,
    grant_id      TEXT NOT NULL,
    PRIMARY KEY (connection_id, grant_id)
);

-- Nothing says whose the earlier grants are, so each stays while any connection is left that may have made it.
INSERT INTO grant_users SELECT c.id, g.id FROM connections c, oauth_grants g WHERE c.serving LIKE '%refreshToken%';
