# A provider that uses every access annotation.
slug: docs
visibilityModel: record_acl
defaultAudience: source_users
taps:
  - name: users
    identityDirectory: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-transformAccountId: true, x-accessPrincipal: user}
        email: {type: string, x-transformPersonEmail: true}
        alias: {type: string, x-accessPrincipalRef: true}
        boss: {type: string, x-accessManager: true}
        state: {type: string, x-accessInactiveWhen: [left, locked]}
        sort: {type: string, x-accessGuestWhen: guest}
        groups: {type: array, items: {type: string}, x-accessMemberOf: group}
  - name: groups
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-accessPrincipal: group}
        alias: {type: string, x-accessPrincipalRef: true}
        state: {type: string, x-accessInactiveWhen: [left, locked]}
        within: {type: string, x-accessMemberOf: group}
        people: {type: array, items: {type: string}, x-accessSubject: true}
  - name: members
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        group: {type: string, x-accessMemberOf: group}
        who: {type: string, x-accessSubject: true}
        kind: {type: string, x-accessKind: {u: user, g: group, d: domain, s: source_users}}
        until: {type: string, format: date-time, x-accessExpiresAt: true}
        state: {type: string, x-accessInactiveWhen: [left, locked]}
  - name: folders
    partitionBy: {field: owner, buckets: 2}
    schema:
      type: object
      required: [id]
      properties:
        id: {type: integer, x-transformDedupKey: true}
        acl: {type: array, x-accessGrants: true, items: {$ref: "#/definitions/grant"}}
        owner: {type: string, x-accessOwner: true}
        scope: {type: string, x-accessVisibility: {org: source_users, public: unrestricted}}
        parents: {type: array, items: {type: string}, x-accessParent: {tap: folders}}
        fallback: {type: string, x-accessParent: {tap: folders, inherit: unless_own_grants}}
      definitions:
        grant:
          type: object
          properties:
            who: {type: string, x-accessSubject: true}
            kind: {type: string, x-accessKind: {u: user, g: group, d: domain, s: source_users, a: anyone}}
            role: {type: string, x-accessLevel: {viewer: read, editor: write, blocked: none}}
            listed: {type: boolean, x-accessDiscoverable: true}
            until: {type: string, format: date-time, x-accessExpiresAt: true}
            state: {type: string, x-accessInactiveWhen: [left, locked]}
  - name: files
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        sharing:
          type: object
          properties:
            acl: {type: array, x-accessGrants: true, items: {$ref: "#/definitions/grant"}}
        viewers: {type: array, items: {type: string}, x-accessGrants: true}
        owner: {type: string, x-accessOwner: {managers: true}}
        scope: {type: string, x-accessVisibility: {org: source_users, public: unrestricted}}
        parents: {type: array, items: {type: string}, x-accessParent: {tap: folders}}
        fallback: {type: string, x-accessParent: {tap: folders, inherit: unless_own_grants}}
        notes: {type: array, items: {type: object, properties: {text: {type: string}}}}
      definitions:
        grant:
          type: object
          properties:
            who: {type: string, x-accessSubject: true}
            kind: {type: string, x-accessKind: {u: user, g: group, d: domain, s: source_users, a: anyone}}
            role: {type: string, x-accessLevel: {viewer: read, editor: write, blocked: none}}
            listed: {type: boolean, x-accessDiscoverable: true}
            until: {type: string, format: date-time, x-accessExpiresAt: true}
            state: {type: string, x-accessInactiveWhen: [left, locked]}
  - name: folder_shares
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        target: {type: string, x-accessResource: {tap: folders}}
        who: {type: string, x-accessSubject: true}
        kind: {type: string, x-accessKind: {u: user, g: group, d: domain, s: source_users, a: anyone}}
        role: {type: string, x-accessLevel: {viewer: read, editor: write, blocked: none}}
        listed: {type: boolean, x-accessDiscoverable: true}
        until: {type: string, format: date-time, x-accessExpiresAt: true}
        state: {type: string, x-accessInactiveWhen: [left, locked]}
  - name: file_shares
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        target: {type: string, x-accessResource: {tap: files}}
        who: {type: string, x-accessSubject: true}
        kind: {type: string, x-accessKind: {u: user, g: group, d: domain, s: source_users, a: anyone}}
        role: {type: string, x-accessLevel: {viewer: read, editor: write, blocked: none}}
        listed: {type: boolean, x-accessDiscoverable: true}
        until: {type: string, format: date-time, x-accessExpiresAt: true}
        state: {type: string, x-accessInactiveWhen: [left, locked]}
  - name: pages
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        acl: {type: array, x-accessGrants: true, items: {$ref: "#/definitions/grant"}}
        team: {type: string, x-accessGrants: true, x-accessSubject: group}
        owner: {type: string, x-accessOwner: true}
        scope: {type: string, x-accessVisibility: {org: source_users, public: unrestricted}}
        parents: {type: array, items: {type: string}, x-accessParent: {tap: pages}}
        fallback: {type: string, x-accessParent: {tap: pages, inherit: unless_own_grants}}
        under: {type: array, items: {type: string}, x-accessParent: {tap: pages, inherit: narrowed_by_own_grants}}
        home: {type: string, x-accessParent: {tap: folders, inherit: narrowed_by_own_grants}}
      definitions:
        grant:
          type: object
          properties:
            who: {type: string, x-accessSubject: true}
            also: {type: array, items: {type: string}, x-accessSubject: true}
            kind: {type: string, x-accessKind: {u: user, g: group, d: domain, s: source_users, a: anyone}}
            role: {type: string, x-accessLevel: {viewer: read, editor: write, blocked: none}}
            listed: {type: boolean, x-accessDiscoverable: true}
            until: {type: string, format: date-time, x-accessExpiresAt: true}
            state: {type: string, x-accessInactiveWhen: [left, locked]}
  - name: posts
    access: {openTo: [{kind: group, id: crew}, {kind: user, id: "u'0"}]}
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        acl: {type: array, x-accessGrants: true, items: {$ref: "#/definitions/grant"}}
        team: {type: string, x-accessGrants: true, x-accessSubject: group}
        owner: {type: string, x-accessOwner: true}
        scope: {type: string, x-accessVisibility: {org: source_users, public: unrestricted}}
        parents: {type: array, items: {type: string}, x-accessParent: {tap: posts}}
        fallback: {type: string, x-accessParent: {tap: pages, inherit: unless_own_grants}}
        under: {type: array, items: {type: string}, x-accessParent: {tap: posts, inherit: narrowed_by_own_grants}}
        home: {type: string, x-accessParent: {tap: pages, inherit: narrowed_by_own_grants}}
      definitions:
        grant:
          type: object
          properties:
            who: {type: string, x-accessSubject: true}
            also: {type: array, items: {type: string}, x-accessSubject: true}
            kind: {type: string, x-accessKind: {u: user, g: group, d: domain, s: source_users, a: anyone}}
            role: {type: string, x-accessLevel: {viewer: read, editor: write, blocked: none}}
            listed: {type: boolean, x-accessDiscoverable: true}
            until: {type: string, format: date-time, x-accessExpiresAt: true}
            state: {type: string, x-accessInactiveWhen: [left, locked]}
  - name: page_shares
    access: {openTo: [{kind: group, id: "g'1"}], defaultAudience: source_users}
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        target: {type: string, x-accessResource: {tap: pages}}
        who: {type: string, x-accessSubject: true}
        also: {type: array, items: {type: string}, x-accessSubject: true}
        kind: {type: string, x-accessKind: {u: user, g: group, d: domain, s: source_users, a: anyone}}
        role: {type: string, x-accessLevel: {viewer: read, editor: write, blocked: none}}
        listed: {type: boolean, x-accessDiscoverable: true}
        until: {type: string, format: date-time, x-accessExpiresAt: true}
        state: {type: string, x-accessInactiveWhen: [left, locked]}
