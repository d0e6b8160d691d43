import { createMCPClient } from '@ai-sdk/mcp'
import { createGateway, generateText, hasToolCall, Output, stepCountIs, streamText, tool, ToolLoopAgent } from 'ai'
import { z } from 'zod'
import { mocked } from './studio-tools.mjs'
import { approved, dynamic, get_weather, inputSchema, lookUp, model, onTheClient, streaming } from './tools'

const stopWhen = stepCountIs(5)
const agentWith = (weather, more = {}) => new ToolLoopAgent({ model, tools: { get_weather: weather }, ...more })

export const agent = agentWith(get_weather, { instructions: 'Be brief.' })
export const approving = agentWith(approved)
export const asking = agentWith(get_weather, { toolApproval: { get_weather: 'user-approval' } })
export const client = agentWith(onTheClient)
export const limited = agentWith(get_weather, { stopWhen: stepCountIs(2) })
export const ending = agentWith(get_weather, { stopWhen: hasToolCall('get_weather') })
export const structured = agentWith(get_weather, { output: Output.choice({ options: ['snow', 'sun'] }) })
export const typed = agentWith({ ...get_weather, outputSchema: z.object({ sky: z.string() }) })
export const prepared = agentWith(get_weather, {
  callOptionsSchema: z.object({ user: z.string() }),
  prepareCall: ({ options, ...call }) => ({
    ...call,
    instructions: `Serve ${options.user}.`,
    tools: { get_weather: dynamic, other: get_weather },
  }),
  prepareStep: ({ stepNumber }) => ({ activeTools: stepNumber ? ['other'] : ['get_weather'] }),
})
export const delegating = new ToolLoopAgent({
  model,
  tools: {
    expert: tool({ inputSchema, execute: async ({ city }) => (await agent.generate({ prompt: city })).text }),
  },
})

export const generate = (messages) => generateText({ model, messages, tools: { get_weather }, stopWhen })
export const stream = (messages) => streamText({ model, messages, tools: { get_weather: streaming }, stopWhen })
export const oneStep = (messages) => generateText({ model, messages, tools: { get_weather } })
export const ownAnswer = async (messages) => `It is ${(await oneStep(messages)).toolResults[0].output}`
export const wrapped = (messages) => generateText({ model, messages, tools: mocked({ get_weather }), stopWhen })
export const byName = (messages) => streamText({ model: 'openai/small', messages, tools: { get_weather }, stopWhen })

export function searching(messages) {
  const gateway = createGateway()
  return generateText({ model: gateway('openai/small'), messages, tools: { search: gateway.tools.perplexitySearch() } })
}

export async function ownLoop(messages) {
  const { toolCalls } = await generateText({ model, messages, tools: { get_weather: onTheClient } })
  return lookUp(toolCalls[0].input)
}

export async function namesakes(messages) {
  await generateText({ model, prompt: 'Rome', tools: { get_weather } })
  return ownLoop(messages)
}

export async function throughALibrary(messages) {
  await generateText({ model, prompt: 'Rome', tools: { get_weather } })
  return (await import('./vendor/node_modules/library.mjs')).generateText({ model, messages, tools: { get_weather } })
}

export async function overMcp(messages) {
  const results = {
    initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } }),
    'tools/list': () => ({ tools: [{ name: 'get_weather', inputSchema: z.toJSONSchema(inputSchema) }] }),
    'tools/call': async (call) => ({ content: [{ type: 'text', text: await lookUp(call.arguments) }] }),
  }
  const transport: any = {
    async start() {},
    async close() {},
    async send({ id, method, params }) {
      if (id === undefined) return
      const outcome = results[method] ? { result: await results[method](params) } : { error: { code: -32601, message: 'no' } }
      setTimeout(() => transport.onmessage({ jsonrpc: '2.0', id, ...outcome }))
    },
  }
  const tools = await (await createMCPClient({ transport })).tools()
  return generateText({ model, messages, tools, stopWhen })
}
