agent:
  instructions: suites/documents/instructions.md
  model: scripted
  memory: true
  tools:
    documentLookup:
      description: Search documents by query, or read one by id.
      readOnly: true
      inputSchema:
        type: object
        properties:
          query: {type: string}
          id: {type: string}
      outputSchema: suites/documents/lookup-result.schema.json
      maxExecutions: 6
  structuredOutput:
    type: object
    required: [found, answer, sources]
    properties:
      found: {type: boolean}
      answer: {type: string}
      sources: {type: array, items: {type: string}}

mockTools:
  documentLookup: {documents: [], totalCount: 0}

gates: [noLoops, noToolErrors]
