slug: wiki
taps:
  - name: users
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-accessPrincipal: user}
        email: {type: string, x-accessPrincipalRef: true}
        groups: {type: array, items: {type: string}, x-accessMemberOf: group}
  - name: pages
    schema:
      type: object
      description: The pages of the company's wiki
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        body: {type: string, x-transformEmbed: true}
        sharedWith: {type: array, items: {type: string}, x-accessGrants: true, x-accessSubject: group}
