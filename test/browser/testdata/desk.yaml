slug: desk
defaultAudience: unrestricted
taps:
  - name: agents
    identityDirectory: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-transformAccountId: true}
        email: {type: string, x-transformPersonEmail: true}
        name: {type: string, x-transformPersonName: true}
  - name: tickets
    deletionSemantics: by_absence
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        subject: {type: string, description: What the customer asked, x-transformEmbed: true}
        priority: {type: integer}
        agent: {type: string, x-transformForeignKey: {tap: agents}}
        replies:
          type: array
          items:
            type: object
            properties:
              author: {type: string, x-transformForeignKey: {tap: agents}}
              text: {type: string}
