$defs:
  Activity:
    type: object
    required: [activity_key]
    properties:
      activity_key: {type: string, x-transformDedupKey: true}
      id:
        type: object
        properties:
          time: {type: string, format: date-time, x-semantic-role: event_time, x-transformPartitionDate: true}
          uniqueQualifier: {type: string, description: Tells apart activities of the same instant.}
          applicationName: {type: string}
          customerId: {type: string}
      actor:
        type: object
        properties:
          email: {type: string, x-transformForeignKey: {tap: users, idField: primaryEmail}}
          profileId: {type: string, description: "The user's ID, or a placeholder for someone outside."}
          callerType: {type: string}
          key: {type: string, description: Names the program when no user acted.}
      ipAddress: {type: string}
      ownerDomain: {type: string}
      events:
        type: array
        items:
          type: object
          properties:
            type: {type: string}
            name: {type: string, description: "What happened, such as login_failure or download."}
            parameters:
              type: array
              x-purpose: The details, as a list of objects with a `name` and one of `value`, `intValue`, `boolValue` or `multiValue`.
              x-json: true
