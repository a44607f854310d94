-- estimate is text, because one value that is no number would stop the sink.
create table providers.bench.issues (
  id varchar, number bigint, title varchar, body varchar, url varchar, state varchar, priority bigint, estimate varchar,
  archived boolean, createdat timestamp(6) with time zone, updatedat timestamp(6) with time zone,
  creator row(id varchar, name varchar, email varchar), assignee row(id varchar, name varchar, email varchar),
  team row(id varchar, name varchar), subscriberids array(varchar), labels array(row(id varchar, name varchar, color varchar))
) with (location = '$warehouse/issues')
