slug: shop
taps:
  - name: orders
    shards: 2
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        version: {type: integer, x-transformOrdering: true}
        total: {type: integer, minimum: 0}
        notes: {type: array, items: {type: string}}
        # Three levels flatten, so the fourth is a struct.
        ship:
          type: object
          properties:
            to:
              type: object
              properties:
                address:
                  type: object
                  properties:
                    place:
                      type: object
                      properties:
                        city: {type: string}
                        floor: {type: integer}
        lines:
          type: array
          items:
            type: object
            properties:
              sku: {type: string}
              sizes: {type: array, items: {type: integer}}
  - name: visits
    dataKind: event
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        at: {type: string, format: date-time, x-semantic-role: event_time}
        page: {type: string}
