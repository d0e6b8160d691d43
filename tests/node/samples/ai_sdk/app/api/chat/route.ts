import { convertToModelMessages, createAgentUIStreamResponse, createUIMessageStream } from 'ai'
import { createUIMessageStreamResponse, stepCountIs, streamText } from 'ai'
import { agent } from '../../../agents'
import * as tools from '../../../tools'

export async function POST(request: Request) {
  const { messages, tool = 'get_weather', reply } = await request.json()
  if (reply === 'denied') return new Response('Sign in first', { status: 401 })
  if (reply === 'agent') return createAgentUIStreamResponse({ agent, uiMessages: messages })
  const result = streamText({
    model: tools.model,
    system: `At ${new URL(request.url).pathname}`,
    messages: await convertToModelMessages(messages),
    tools: { get_weather: tools[tool] },
    stopWhen: stepCountIs(5),
  })
  if (reply === 'text') return result.toTextStreamResponse()
  if (reply === 'json') return Response.json({ answer: await result.text })
  if (reply === 'broken') {
    const execute = () => Promise.reject(new Error('no database'))
    return createUIMessageStreamResponse({ stream: createUIMessageStream({ execute, onError: String }) })
  }
  if (reply === 'own') {
    const execute = async () => void (await tools.lookUp((await result.toolCalls)[0].input))
    return createUIMessageStreamResponse({ stream: createUIMessageStream({ execute }) })
  }
  return result.toUIMessageStreamResponse()
}
