// A weather agent on the Vercel AI SDK.
import { generateText, stepCountIs, streamText, tool } from 'ai'
import { citySchema, has, instructions, lookUp, model, serve, wrap } from './common.mjs'

const get_weather = tool({ description: 'The weather in a city.', inputSchema: citySchema, execute: lookUp })
const options = { model, instructions, tools: wrap({ get_weather }), stopWhen: stepCountIs(5) }
const messages = []

await serve(async (input) => {
  messages.push({ role: 'user', content: input })
  const result = await (has('stream') ? streamText : generateText)({ ...options, messages })
  messages.push(...(await result.responseMessages))
  return result.text
})
