# Every fixture here fails on purpose. Select one, read the diagnosis at the top, and mend it.
agent:
  instructions: suites/tour-of-failures/instructions.md
  model: scripted
  memory: true
  tools:
    get_order:
      description: One order, by its id.
      inputSchema:
        type: object
        required: [id]
        properties:
          id: {type: integer}
      outputSchema:
        type: object
        required: [status, deliveredAt]
        properties:
          status: {enum: [shipped, pending, unknown]}
          deliveredAt: {type: [string, "null"]}
  structuredOutput:
    type: object
    required: [answer]
    properties:
      answer: {type: string}
