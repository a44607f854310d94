slug: demo_chat
description: A chat tool whose users can link their account on the code host, for `taplake demo`.
visibilityModel: source_users
taps:
  - name: users
    identityDirectory: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-transformAccountId: true, x-accessPrincipal: user}
        email: {type: string, x-transformPersonEmail: true}
        codeId: {type: integer, x-transformExternalUserId: {system: demo_code, by: id}}
