slug: demo
description: A small issue tracker, for `taplake demo`.
defaultAudience: unrestricted
taps:
  - name: issues
    docs: {title: Issues, purpose: The current state of each issue.}
    dataKind: changelog
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        title: {type: string}
        state: {enum: [open, closed]}
        points: {type: integer, minimum: 0}
        updatedAt: {type: string, format: date-time, x-transformOrdering: true}
        assignee:
          type: object
          properties:
            email: {type: string, format: email}
        labels:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
