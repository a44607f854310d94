slug: desk
taps:
  - name: users
    identityDirectory: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-transformAccountId: true, x-accessPrincipal: user}
        email: {type: string, x-transformPersonEmail: true}
  - name: tickets
    schema:
      type: object
      required: [id]
      properties:
        id: {type: integer, x-transformDedupKey: true}
        requester: {type: string, x-accessOwner: true}
        text: {type: string, x-transformEmbed: true}
  - name: signups
    schema:
      type: object
      required: [id]
      properties:
        id: {type: integer, x-transformDedupKey: true}
        email: {type: string}
