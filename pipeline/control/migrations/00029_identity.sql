-- What a workspace says of identity: whether readers see it, and the emails that are nobody's, as a sorted JSON list.

-- +goose Up
ALTER TABLE workspaces ADD COLUMN reader_identity BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE workspaces ADD COLUMN ignored_emails TEXT NOT NULL DEFAULT '[]';
