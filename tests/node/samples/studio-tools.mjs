// Written by `studio js-tools`. Wrap the tools of a Vercel AI SDK or Mastra agent:
//
//   tools: mocked({ get_weather, refund })
//
// Under the eval studio, each tool's body is then replaced by the fixture's mock. Anywhere else, nothing changes.

const environment = globalThis.process?.env ?? {}
const toolsUrl = environment.STUDIO_TOOLS_URL

const MASTRA_TOOL = Symbol.for('mastra.core.tool.Tool')
const DECLARE = `
  const request = require('node:http').request(process.env.STUDIO_TOOLS_URL, { method: 'PUT', agent: false })
  request.on('response', (response) => process.exit(response.statusCode === 200 ? 0 : 1))
  process.stdin.pipe(request)
`
const sentDeclarations = new Set()
/** The real `execute` behind each replacement, so that a tool can be wrapped twice. */
const realBodies = new WeakMap()

if (environment.STUDIO_NOW) pinDate(Date.parse(environment.STUDIO_NOW))

export function mocked(tools) {
  if (!toolsUrl) return tools
  if (Object.prototype.toString.call(tools) !== '[object Object]') {
    throw new TypeError('mocked() takes an object of tools by name, as in mocked({ get_weather })')
  }
  const wrapped = { ...tools }
  const replaced = []
  const handled = []
  // The studio withholds the calls of whatever is not declared here: a workflow, or a tool without `execute`.
  for (const [key, tool] of Object.entries(tools)) {
    if (tool?.component === 'AGENT') {
      handled.push(mastraName(`agent-${key}`))
    } else if (tool?.renderOnly && tool[MASTRA_TOOL]) {
      handled.push(mastraName(key))
    } else if (typeof tool?.execute === 'function' && tool.component !== 'WORKFLOW') {
      const name = tool[MASTRA_TOOL] ? mastraName(key) : key
      wrapped[key] = replaceBody(name, tool)
      replaced.push(name)
    }
  }
  declare({ replaced, handled })
  return wrapped
}

/** The name under which Mastra offers a tool to the model. */
function mastraName(key) {
  const name = key.replace(/[^\w-]/g, '_')
  return name.replace(/^(?=[\d-])/, '_').slice(0, 63)
}

/** Blocks until the studio knows, so that no reply can overtake it. Node has no request that blocks, but a child does. */
function declare(declaration) {
  const input = JSON.stringify(declaration)
  if (sentDeclarations.has(input)) return
  // A static import would break this file in production on runtimes other than Node.
  const { spawnSync } = process.getBuiltinModule('node:child_process')
  const env = { ...environment, NODE_OPTIONS: '', NODE_USE_ENV_PROXY: '', STUDIO_TOOLS_URL: toolsUrl }
  if (spawnSync(process.execPath, ['-e', DECLARE], { input, env }).status !== 0) {
    throw new Error('the eval studio does not answer at STUDIO_TOOLS_URL')
  }
  sentDeclarations.add(input)
}

function replaceBody(name, tool) {
  const real = realBodies.get(tool.execute) ?? tool.execute
  const execute = replacementFor(name, tool, real)
  realBodies.set(execute, real)
  // The studio now lets calls of this name through, also to an agent that was given the same tool unwrapped.
  if (tool.execute === real) Reflect.set(tool, 'execute', execute)
  // A copy, since one tool may go by several names.
  return Object.assign(Object.create(Object.getPrototypeOf(tool)), tool, { execute })
}

function replacementFor(name, tool, real) {
  const Tool = mastraClassOf(tool)
  if (Tool) return mastraReplacement(name, tool, real, Tool)
  if (real[Symbol.toStringTag] === 'AsyncGeneratorFunction') {
    return async function* (input, ...rest) {
      yield* outputs(name, input, () => real.call(tool, input, ...rest))
    }
  }
  return (input, ...rest) => lastOf(outputs(name, input, () => real.call(tool, input, ...rest)))
}

/** Mastra's own class, and never a subclass, whose constructor could bring the real body back. */
function mastraClassOf(tool) {
  if (!tool[MASTRA_TOOL] || tool.constructor === Object) return undefined
  let Tool = tool.constructor
  while (Object.getPrototypeOf(Tool) !== Function.prototype) Tool = Object.getPrototypeOf(Tool)
  return Tool
}

/** Mastra hides the body inside its validation, so a twin of the tool puts that validation around the mock. */
function mastraReplacement(name, tool, real, Tool) {
  return (rawInput, rawContext) => {
    const twin = new Tool({
      ...tool,
      execute: (input, context) => lastOf(outputs(name, input, () => runReal(input, context))),
    })

    // A schema may transform a value, so each is applied once: the input's by the twin, the output's by the tool.
    function runReal(input, context) {
      const { inputSchema, requestContextSchema } = tool
      twin.outputSchema = undefined
      Object.assign(tool, { inputSchema: undefined, requestContextSchema: undefined })
      try {
        return real.call(tool, input, context)
      } finally {
        Object.assign(tool, { inputSchema, requestContextSchema })
      }
    }

    return twin.execute(rawInput, rawContext)
  }
}

/** Yields the mock's result. Only for a tool in `passthrough`, yields whatever the real body gives. */
async function* outputs(name, input, runReal) {
  const answer = await send('POST', name, input ?? {})
  if (!('passthrough' in answer)) {
    if ('error' in answer) throw new Error(answer.error)
    yield answer.result
    return
  }
  const outcome = { passthrough: answer.passthrough }
  try {
    const returned = await runReal()
    const isStream = returned?.[Symbol.asyncIterator] !== undefined
    for await (const output of isStream ? returned : [returned]) {
      outcome.result = reportable(output)
      yield output
    }
  } catch (error) {
    outcome.error = String(error)
    throw error
  } finally {
    await send('PUT', name, outcome)
  }
}

async function lastOf(stream) {
  let last
  for await (const output of stream) last = output
  return last
}

function asJson(value) {
  return JSON.stringify(value, (key, each) => (typeof each === 'bigint' ? Number(each) : each))
}

/** A result that JSON cannot hold must not make the tool fail. */
function reportable(value) {
  try {
    asJson(value)
    return value
  } catch {
    return String(value)
  }
}

async function send(method, name, body) {
  const response = await fetch(`${toolsUrl}/${encodeURIComponent(name)}`, { method, body: asJson(body) })
  return response.json()
}

/** Stops the clock of `Date`. Timers still run. */
function pinDate(now) {
  const RealDate = Date
  RealDate.now = () => now
  globalThis.Date = new Proxy(RealDate, {
    apply: () => new RealDate(now).toString(),
    construct: (target, args, newTarget) => Reflect.construct(target, args.length ? args : [now], newTarget),
  })
  RealDate.prototype.constructor = globalThis.Date
}
