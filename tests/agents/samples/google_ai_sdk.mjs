// A weather agent on the Vercel AI SDK, with Gemini as its model.
import { createGoogleGenerativeAI } from '@ai-sdk/google'
import { generateText, stepCountIs, streamText, tool } from 'ai'
import { citySchema, has, instructions, lookUp, serve, wrap } from './common.mjs'

const address = process.env.GOOGLE_GEMINI_BASE_URL
const google = createGoogleGenerativeAI({ baseURL: `${address}/v1` })
const get_weather = tool({ description: 'The weather in a city.', inputSchema: citySchema, execute: lookUp })
const options = { model: google('gemini-3-flash-preview'), instructions, tools: wrap({ get_weather }), stopWhen: stepCountIs(5) }
const messages = []

await serve(async (input) => {
  messages.push({ role: 'user', content: input })
  const result = await (has('stream') ? streamText : generateText)({ ...options, messages })
  messages.push(...(await result.responseMessages))
  return result.text
})
