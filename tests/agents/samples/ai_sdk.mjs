// A weather agent on the Vercel AI SDK.
import { generateText, hasToolCall, Output, stepCountIs, streamText, tool } from 'ai'
import { answerSchema, citySchema, has, instructions, isApproved, lookUp, model, redact, serve, wrap } from './common.mjs'

async function* lookUpSlowly(input) {
  yield 'looking'
  yield await lookUp(input)
}

const get_weather = tool({
  description: 'The weather in a city.',
  inputSchema: has('transform') ? citySchema.transform(({ city }) => ({ city: `${city}!` })) : citySchema,
  execute: has('generator') ? lookUpSlowly : lookUp,
  needsApproval: has('approval'),
  toModelOutput: has('redact') ? ({ output }) => redact(output) : undefined,
})
const options = { model, instructions, tools: wrap({ get_weather }), stopWhen: stepCountIs(5) }
if (has('limit')) options.stopWhen = stepCountIs(2)
if (has('stop-on-tool')) options.stopWhen = hasToolCall('get_weather')
if (has('structured')) options.output = Output.object({ schema: answerSchema })
if (has('guardrail')) options.toolApproval = { get_weather: ({ city }) => (city === 'Oslo' ? 'denied' : 'approved') }
if (has('route')) {
  options.prepareStep = ({ steps }) => {
    if (steps.at(-1)?.toolResults[0]?.output === 'snow') return { instructions: 'Warn of snow.' }
  }
}
const messages = []

async function run() {
  const result = await (has('stream') ? streamText : generateText)({ ...options, messages })
  if (has('forget')) messages.push({ role: 'assistant', content: await result.text })
  else messages.push(...(await result.responseMessages))
  return result
}

await serve(async (input) => {
  messages.push({ role: 'user', content: input })
  let result = await run()
  const request = (await result.content).find((part) => part.type === 'tool-approval-request')
  if (request && has('approval')) {
    const answer = { type: 'tool-approval-response', approvalId: request.approvalId, approved: isApproved }
    messages.push({ role: 'tool', content: [answer] })
    result = await run()
  }
  if (has('stop-on-tool')) return result.toolResults[0].output
  return has('structured') ? result.output.answer : result.text
})
