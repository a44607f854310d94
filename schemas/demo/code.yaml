slug: demo_code
description: A code host whose members keep their email private, for `taplake demo`.
visibilityModel: source_users
taps:
  - name: members
    identityDirectory: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: integer, x-transformDedupKey: true, x-transformAccountId: true, x-accessPrincipal: user}
        login: {type: string}
