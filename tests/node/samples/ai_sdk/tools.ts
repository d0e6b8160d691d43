import { writeFileSync } from 'node:fs'
import { createOpenAI } from '@ai-sdk/openai'
import { dynamicTool, tool } from 'ai'
import { z } from 'zod'

export const model = createOpenAI().chat('small')
export const inputSchema = z.object({ city: z.string() })

export async function lookUp({ city }: any) {
  writeFileSync('real-tool-ran', '')
  if (city === 'Atlantis') throw new Error('no such city')
  return city === 'Oslo' ? 'snow' : 'sun'
}

export const get_weather = tool({ description: 'The weather.', inputSchema, execute: lookUp })
export const approved = tool({ inputSchema, needsApproval: true, execute: lookUp })
export const onTheClient = tool({ inputSchema })
export const dynamic = dynamicTool({ inputSchema, execute: lookUp })
export const streaming = tool({
  inputSchema,
  async *execute(input) {
    yield 'looking'
    yield await lookUp(input)
  },
  toModelOutput: ({ output }) => ({ type: 'text', value: `${output}!` }),
})
