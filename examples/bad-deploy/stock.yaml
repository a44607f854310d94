slug: stock
taps:
  - name: products
    deletionSemantics: by_absence
    schema:
      type: object
      required: [sku]
      properties:
        sku: {type: string, x-transformDedupKey: true}
        price: {type: number}
