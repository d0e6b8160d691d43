// A weather agent on Mastra. With the argument `structured`, it answers in JSON.
import { writeFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { openai } from '@ai-sdk/openai'
import { Agent } from '@mastra/core/agent'
import { createTool } from '@mastra/core/tools'
import { z } from 'zod'

const get_weather = createTool({
  id: 'get_weather',
  description: 'The weather in a city.',
  inputSchema: z.object({ city: z.string() }),
  execute: async () => {
    writeFileSync('real-tool-ran', '')
    return 'real'
  },
})
const agent = new Agent({
  id: 'weather',
  name: 'Weather',
  instructions: 'Production prompt.',
  model: openai('small'),
  tools: { get_weather },
})
const options = process.argv.includes('structured') ? { structuredOutput: { schema: z.object({ answer: z.string() }) } } : {}
const history: any[] = []

for await (const line of createInterface({ input: process.stdin })) {
  history.push({ role: 'user', content: JSON.parse(line).input })
  const result = await agent.generate(history, options)
  history.push({ role: 'assistant', content: result.text })
  console.log(JSON.stringify({ output: result.object ?? result.text }))
}
