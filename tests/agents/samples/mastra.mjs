// A weather agent on Mastra.
import { Agent } from '@mastra/core/agent'
import { createTool } from '@mastra/core/tools'
import { citySchema, instructions, lookUp, model, serve, wrap } from './common.mjs'

const weather = createTool({ id: 'not-the-name', description: 'The weather.', inputSchema: citySchema, execute: lookUp })
// Mastra offers this key to the model as `get_weather`.
const agent = new Agent({ id: 'weather', name: 'Weather', instructions, model, tools: wrap({ 'get.weather': weather }) })
const messages = []

await serve(async (input) => {
  messages.push({ role: 'user', content: input })
  const result = await (await agent.stream(messages)).getFullOutput()
  messages.push(...result.response.messages)
  return result.text
})
