slug: shop
taps:
  - name: orders
    schema:
      type: object
      required: [id]
      properties:
        id: {type: integer, x-transformDedupKey: true}
        updatedAt: {type: string, format: date-time, x-transformOrdering: true}
        customer:
          type: object
          properties:
            email: {type: string}
        lines:
          type: array
          items:
            type: object
            properties:
              sku: {type: string}
