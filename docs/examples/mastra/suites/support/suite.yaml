agent:
  target: src/mastra/index.ts#mastra.supportAgent
  provider: scripted # Remove this line to ask the agent's own models.
