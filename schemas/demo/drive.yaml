slug: demo_drive
description: Shared files with owners, groups and folders, for `taplake demo`.
visibilityModel: record_acl
taps:
  - name: users
    identityDirectory: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-transformAccountId: true, x-accessPrincipal: user}
        email: {type: string, x-transformPersonEmail: true}
        name: {type: string, x-transformPersonName: true}
        groups: {type: array, items: {type: string}, x-accessMemberOf: group}
  - name: files
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        title: {type: string}
        owner: {type: string, x-accessOwner: true}
        folder: {type: string, x-accessParent: {tap: files}}
        groups: {type: array, items: {type: string, x-accessSubject: group}, x-accessGrants: true}
        sharing: {type: string, x-accessVisibility: {company: source_users}}
