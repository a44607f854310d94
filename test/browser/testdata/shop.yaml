# Its names are long, or read from right to left, and no table is spelled as the second tap is.
slug: shop
taps:
  - name: staff
    identityDirectory: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true, x-transformAccountId: true, x-accessPrincipal: user}
        email: {type: string, x-transformPersonEmail: true}
        name: {type: string, x-transformPersonName: true}
        groups: {type: array, items: {type: string}, x-accessMemberOf: group}
        suspended: {type: boolean, x-accessInactiveWhen: true}
  - name: conversationsWithTheCustomersOfEveryRegionAndEveryProductLineSinceTheShopOpened
    description: What customers wrote to us
    deletionSemantics: by_absence
    history: true
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        body: {type: string, x-transformEmbed: true}
        groups: {type: array, items: {type: string, x-accessSubject: group}, x-accessGrants: true}
        sharing: {type: string, x-accessVisibility: {public: unrestricted}}
        דחיפות: {type: integer, description: "כמה דחופה הפנייה, מ-1 עד 5."}
        theAgentWhoWasTheLastToAnswerBeforeTheConversationWasClosedOrHandedOn: {type: string, x-transformForeignKey: {tap: staff}}
        shipTo:
          type: object
          title: Destination
          description: Where the parcel goes
          properties:
            city: {type: string, description: "As the courier <b>spells</b> it"}
            zip: {type: string}
        messages:
          type: array
          description: Each turn of a conversation
          items:
            type: object
            properties:
              text: {type: string}
              files: {type: array, items: {type: object, properties: {size: {type: integer, description: In kibibytes}}}}
  - name: visits
    dataKind: event
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        by: {type: string, x-accessOwner: true}
        pages: {type: array, items: {type: object, properties: {url: {type: string}}}}
  - name: הזמנות
    schema:
      type: object
      required: [id]
      properties:
        id: {type: string, x-transformDedupKey: true}
        מוכר: {type: string, x-transformForeignKey: {tap: staff}, x-accessOwner: true}
