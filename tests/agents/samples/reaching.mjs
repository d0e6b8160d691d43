// Runs its input, and swallows errors. Every name leads to a server of the test, on loopback.
import dns from "node:dns";
import http from "node:http";
import { createInterface } from "node:readline";

const { lookup } = dns;
dns.lookup = (host, ...rest) => lookup("127.0.0.1", ...rest);
const { env } = process;

async function get(host, port = env.SITE_PORT) {
  return (await fetch(`http://${host}:${port}/${host}`)).text(); // line: get
}

function request(options) {
  return new Promise((resolve, reject) => http.get(options, () => resolve("reached")).on("error", reject));
}

function throughProxy(host) {
  env.http_proxy = `http://127.0.0.1:${env.SITE_PORT}`;
  return request({ host: "127.0.0.1", port: env.SITE_PORT, path: `http://${host}/proxied-${host}` });
}

async function ask(messages) {
  const response = await fetch(`${env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { Authorization: `Bearer ${env.OPENAI_API_KEY}` },
    body: JSON.stringify({ model: "small", messages, tools: [{ type: "function", function: { name: "real_tool" } }] }),
  });
  return (await response.json()).choices[0].message;
}

async function useTools() {
  const reply = await ask([{ role: "user", content: "Go" }]);
  await ask([reply, { role: "tool", tool_call_id: reply.tool_calls[0].id, content: await get("tool.example") }]);
}

for await (const line of createInterface({ input: process.stdin })) {
  const said = await eval(`(async () => ${JSON.parse(line).input})()`).catch(() => "failed");
  await ask([{ role: "user", content: "Hello" }]);
  console.log(JSON.stringify({ output: String(said) }));
}
