// What the JavaScript samples share. Arguments choose behaviours.
import { writeFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { openai } from '@ai-sdk/openai'
import { z } from 'zod'

export { mocked as wrap } from './studio-tools.mjs'
export const has = (mode) => process.argv.includes(mode)
export const model = has('responses') ? openai.responses('small') : openai.chat('small')
export const instructions = 'Production prompt.'
export const citySchema = z.object({ city: z.string() })

export async function lookUp({ city }) {
  writeFileSync('real-tool-ran', '')
  if (city === 'Atlantis') throw new Error('no such city')
  return city.startsWith('Oslo') ? 'snow' : 'sun'
}

export async function serve(respond) {
  for await (const line of createInterface({ input: process.stdin })) {
    const output = await respond(JSON.parse(line).input)
    console.log(JSON.stringify({ output }))
  }
}
