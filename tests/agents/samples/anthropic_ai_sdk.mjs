// A weather agent on the Vercel AI SDK's Anthropic provider.
import { createAnthropic } from '@ai-sdk/anthropic'
import { generateText, stepCountIs, streamText, tool } from 'ai'
import { citySchema, has, instructions, lookUp, serve, wrap } from './common.mjs'

const get_weather = tool({ description: 'The weather in a city.', inputSchema: citySchema, execute: lookUp })
const options = {
  model: createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` })('claude-sonnet-4-5'),
  instructions,
  tools: wrap({ get_weather }),
  stopWhen: stepCountIs(5),
  providerOptions: { anthropic: { thinking: { type: 'enabled', budgetTokens: 1024 } } },
}
const messages = []

await serve(async (input) => {
  messages.push({ role: 'user', content: input })
  const result = await (has('stream') ? streamText : generateText)({ ...options, messages })
  messages.push(...(await result.responseMessages))
  return result.text
})
