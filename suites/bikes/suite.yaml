agent:
  instructions: suites/bikes/instructions.md
  model: scripted
  memory: true
  tools:
    count_bikes:
      description: How many bikes of a kind are free.
      readOnly: true
      inputSchema:
        type: object
        required: [kind]
        properties:
          kind: {type: string, enum: [city, cargo, tandem]}
    hire_bike:
      description: Hires out one bike.
      inputSchema:
        type: object
        required: [kind, days]
        properties:
          kind: {type: string, enum: [city, cargo, tandem]}
          days: {type: integer}

# No tool has a mock, so shop.py answers them all.
environment:
  factory: suites.bikes.shop:Shop
  args:
    bikes: {city: 5, cargo: 1, tandem: 0}
