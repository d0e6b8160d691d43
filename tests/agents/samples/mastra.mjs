// A weather agent on Mastra.
import { Agent } from '@mastra/core/agent'
import { Mastra } from '@mastra/core/mastra'
import { InMemoryStore } from '@mastra/core/storage'
import { createTool } from '@mastra/core/tools'
import { createStep, createWorkflow } from '@mastra/core/workflows'
import { z } from 'zod'
import { answerSchema, citySchema, has, instructions, isApproved, lookUp, model, redact, serve, wrap } from './common.mjs'

let outputSchema
if (has('bad-output')) outputSchema = z.number()
if (has('transform')) outputSchema = z.string().transform((sky) => `${sky}!`)

const weather = createTool({
  id: 'not-the-name',
  description: 'The weather in a city.',
  inputSchema: has('transform') ? z.object({ city: z.string().transform((city) => `${city}!`) }) : citySchema,
  outputSchema,
  execute: lookUp,
  requireApproval: has('approval'),
  toModelOutput: has('redact') ? redact : undefined,
})
// Mastra offers this key to the model as `get_weather`.
const config = { id: 'weather', name: 'Weather', instructions, model, tools: wrap({ 'get.weather': weather }) }
if (has('guardrail')) {
  config.hooks = {
    beforeToolCall: ({ input }) => (input.city === 'Oslo' ? { proceed: false, output: 'Not allowed.' } : undefined),
  }
}
if (has('sub-agent')) {
  config.agents = wrap({ expert: new Agent({ ...config, id: 'expert', description: 'Knows the weather.' }) })
  config.tools = {}
}
if (has('workflow')) {
  const shape = { inputSchema: citySchema, outputSchema: z.string() }
  const step = createStep({ id: 'look', ...shape, execute: ({ inputData }) => lookUp(inputData) })
  config.workflows = wrap({ survey: createWorkflow({ id: 'survey', ...shape }).then(step).commit() })
}
const agent = new Agent(config)
new Mastra({ agents: { agent }, storage: new InMemoryStore(), logger: false })

const options = {}
if (has('limit')) options.maxSteps = 2
if (has('stop-on-tool')) options.stopWhen = ({ steps }) => steps.at(-1).toolCalls.length > 0
if (has('structured')) options.structuredOutput = { schema: answerSchema }
if (has('route')) {
  options.prepareStep = ({ messages }) => {
    const isSnowing = JSON.stringify(messages.at(-1)).includes('snow')
    if (isSnowing) return { systemMessages: [{ role: 'system', content: 'Warn of snow.' }] }
  }
}
const messages = []

async function run() {
  if (has('stream')) return (await agent.stream(messages, options)).getFullOutput()
  return agent.generate(messages, options)
}

await serve(async (input) => {
  messages.push({ role: 'user', content: input })
  let result = await run()
  if (result.finishReason === 'suspended') {
    const call = { runId: result.runId, toolCallId: result.suspendPayload.toolCallId }
    result = await (isApproved ? agent.approveToolCallGenerate(call) : agent.declineToolCallGenerate(call))
  }
  if (has('forget')) messages.push({ role: 'assistant', content: result.text })
  else messages.push(...result.response.messages)
  if (has('stop-on-tool')) return result.toolResults[0].payload.result
  return has('structured') ? result.object.answer : result.text
})
