agent:
  instructions: suites/weather/instructions.md
  model: scripted # Try a real one: studio --model openai:gpt-5.4-mini
  memory: true
  tools:
    get_weather:
      description: The weather in a city, today or tomorrow.
      readOnly: true
      inputSchema:
        type: object
        required: [city]
        properties:
          city: {type: string}
          day: {type: string, enum: [today, tomorrow]}
      outputSchema:
        type: object
        required: [tempC, sky]
        properties:
          tempC: {type: number}
          sky: {type: string}

resources:
  commuter: suites/weather/commuter.md

mockTools:
  get_weather:
    patterns:
      - when: {day: tomorrow}
        response: {tempC: 14, sky: rain}
        label: tomorrow
    default: {tempC: 22, sky: sunny}

gates: [noLoops]
