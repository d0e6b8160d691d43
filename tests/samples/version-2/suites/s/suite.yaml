agent:
  instructions: agent.md
  model:
  - model: lab:small
    maxRetries: 0
  memory: true
  tools:
    get_weather:
      description: The weather.
      inputSchema:
        type: object
        properties:
          city:
            type: string
          day:
            type: string
        required:
        - city
