// Has each conversation without the studio. A route is spoken to by the SDK's own chat client.
import { AbstractChat, DefaultChatTransport, isToolUIPart } from 'ai'
import * as agents from './agents'
import { POST } from './app/api/chat/route'
import { lookUp } from './tools'

class Chat extends AbstractChat<any> {}

async function post({ inputs, metadata, approve }) {
  const state: any = {
    status: 'ready',
    messages: [],
    pushMessage: (message) => state.messages.push(message),
    replaceMessage: (index, message) => (state.messages[index] = message),
    snapshot: (value) => structuredClone(value),
  }
  const fetch = (url, options) => POST(new Request(`http://localhost${url}`, options))
  const chat = new Chat({ state, transport: new DefaultChatTransport({ fetch, body: metadata }) })
  for (const text of inputs) {
    await chat.sendMessage({ text })
    const part: any = chat.lastMessage.parts.findLast(isToolUIPart)
    if (part.state === 'approval-requested') await chat.addToolApprovalResponse({ id: part.approval.id, approved: approve })
    else if (part.state !== 'input-available') continue
    else await chat.addToolOutput({ tool: 'get_weather', toolCallId: part.toolCallId, output: await lookUp(part.input) })
    await chat.sendMessage()
  }
}

async function converse(target, { inputs, metadata, approve }) {
  const messages = []
  async function ask(message) {
    messages.push(message)
    const result = await (target.generate ? target.generate({ messages, options: metadata }) : target(messages))
    messages.push(...((await result.responseMessages) ?? (await result.response).messages))
    return (await result.content).find((part) => part.type === 'tool-approval-request')
  }
  for (const content of inputs) {
    const approvalId = (await ask({ role: 'user', content }))?.approvalId
    if (approvalId) await ask({ role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved: approve }] })
  }
}

async function main() {
  for (const [name, fixture] of JSON.parse(process.argv[2])) {
    await (name === 'POST' ? post(fixture) : converse(agents[name], fixture))
  }
}
main()
