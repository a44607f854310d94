x-shared:
  written: &written
    id: {type: integer, x-transformDedupKey: true}
    repository_id: {$ref: "repositories.yaml#/$defs/RepositoryId", x-injectedByParent: true, x-accessParent: {tap: repositories}}
    repository: {type: string, description: The repository's full name., x-injectedByParent: true}
    node_id: {type: string, description: The ID in the GraphQL API.}
    user: &account {$ref: "people.yaml#/$defs/Account"}
    author_association: {type: string, description: "What the author is to the repository, such as MEMBER or CONTRIBUTOR."}
    url: {type: string, description: Its address in the API.}
    html_url: {type: string}
    created_at: {$ref: "repositories.yaml#/$defs/Stamp"}
    updated_at: {$ref: "repositories.yaml#/$defs/Stamp", x-transformOrdering: true}
  tracked: &tracked
    <<: *written
    number: {type: integer, description: Unique in the repository. Issues and pull requests share the sequence.}
    title: {type: string, x-transformEmbed: true}
    body: {type: string, description: Markdown., x-transformEmbed: {context: [title]}}
    state: {type: string, description: open or closed.}
    draft: {type: boolean}
    locked: {type: boolean}
    active_lock_reason: {type: string}
    assignee: *account
    assignees: {type: array, items: *account}
    labels:
      type: array
      items:
        type: object
        properties: {id: {type: integer}, name: {type: string}, color: {type: string}, description: {type: string}}
    milestone:
      type: object
      properties: {id: {type: integer}, number: {type: integer}, title: {type: string}, due_on: &time {type: string, format: date-time}}
    closed_at: *time

$defs:
  Issue:
    type: object
    required: [id]
    properties:
      <<: *tracked
      state_reason: {type: string, description: "Why it was closed, or that it was reopened."}
      type: {type: object, properties: {id: {type: integer}, name: {type: string}}}
      comments: {type: integer, description: How many comments it has.}
      closed_by: *account
      pull_request:
        type: object
        description: Set if the issue is a pull request.
        properties: {url: {type: string}, merged_at: *time}
      reactions: {$ref: "#/$defs/Reactions"}

  PullRequest:
    type: object
    required: [id]
    properties:
      <<: *tracked
      merged_at: {<<: *time, x-purpose: "Null unless it was merged. Less `created_at`, it is the time that a change took to land."}
      merge_commit_sha: {type: string}
      head: {$ref: "#/$defs/Branch"}
      base: {$ref: "#/$defs/Branch"}
      requested_reviewers: {type: array, description: Those whose review is still awaited., items: *account}
      requested_teams:
        type: array
        items: {type: object, properties: {id: {type: integer}, slug: {type: string}}}
      auto_merge: {type: object, properties: {merge_method: {type: string}, enabled_by: *account}}

  Comment:
    type: object
    required: [id]
    properties:
      <<: *written
      issue_url: {type: string}
      body: {type: string, description: Markdown., x-transformEmbed: true}
      reactions: {$ref: "#/$defs/Reactions"}

  ReviewComment:
    type: object
    required: [id]
    properties:
      <<: *written
      pull_request_url: {type: string}
      pull_request_review_id: {type: integer}
      in_reply_to_id: {type: integer, x-transformForeignKey: {tap: review_comments}}
      body: {type: string, description: Markdown., x-transformEmbed: {context: [path]}}
      path: {type: string, description: The file that it is about.}
      commit_id: {type: string}
      diff_hunk: {type: string}
      start_line: {type: integer}
      line: {type: integer}
      side: {type: string, description: "LEFT for the old text, RIGHT for the new."}
      reactions: {$ref: "#/$defs/Reactions"}

  Branch:
    type: object
    properties:
      ref: {type: string}
      sha: {type: string}
      repo: {type: object, properties: {id: {type: integer}, full_name: {type: string}}}
  Reactions:
    type: object
    properties:
      total_count: {type: integer}
      "+1": {type: integer}
      "-1": {type: integer}
      laugh: {type: integer}
      hooray: {type: integer}
      confused: {type: integer}
      heart: {type: integer}
      rocket: {type: integer}
      eyes: {type: integer}
