// Reads the text of a tool's function, to tell a hand-off and a gate from an ordinary body.

import fs from "node:fs";

const TEXT_AND_COMMENTS = /"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|\$(?!\{)|[^`\\$])*`|\/\/.*|\/\*[^]*?\*\//g;
const PARTS_OF_A_HAND_OFF =
  /\bnew\s+(Command|Send|ToolMessage|AIMessage)\s*\(|\b(getCurrentTaskInput|async|if|return|function\s*\w*)\s*\(|\.(concat|at|slice)\(|\b(const|let)\s[^=;()]+=|=>|[=!]==?/g;
/** A line that begins at the margin, with those that go on from it. */
const DECLARATION =
  /^(?:export\s+)?(?:default\s+)?(?:async\s+)?(?:function\*?|const|let|var|class)\s+([\w$]+).*(?:\n(?![\w@]).*)*/gm;

/** @param {unknown} source */
const codeOf = (source) => String(source).replace(TEXT_AND_COMMENTS, '""');

/** @param {import("../../run.mjs").Run} run */
function projectsCode(run) {
  const paths = [...run.modules.keys()].filter((path) => /\.[cm]?[jt]sx?$/.test(path));
  return paths.map((path) => codeOf(fs.readFileSync(path, "utf8"))).join("\n");
}

/** Whether the project can reach the function without its tool. @param {import("../../run.mjs").Run} run @param {Function | undefined} body */
export function isUsedElsewhere(run, body) {
  const name = body?.name.match(/^\w+$/)?.[0];
  if (!name || name === "func") return false;
  const harmless = new RegExp(
    `\\b(import|export)\\s*\\{[^}]*\\}|\\b(function|const|let|tool\\(|func:)\\s*${name}\\b`,
    "g",
  );
  return new RegExp(`\\b${name}\\b(?!\\s*:)`).test(projectsCode(run).replace(harmless, ""));
}

/** Whether it builds a `Command` with a `goto`, and neither calls nor changes anything else. @param {Function} body */
export function onlyHandsOff(body) {
  const code = codeOf(body);
  const rest = code.replace(/^\s*\(/, "").replace(PARTS_OF_A_HAND_OFF, " ");
  return (
    /\bnew\s+Command\b[^]*\bgoto\b/.test(code) && !/[(=]|[\w)\]]`|[\w)\]]""|\+\+|--|\b(new|delete|await)\b/.test(rest)
  );
}

/** Whether it calls `interrupt()`, itself or through the project's functions. @param {import("../../run.mjs").Run} run @param {Function} body */
export function holdsAGate(run, body) {
  const project = projectsCode(run);
  const aliases = Array.from(project.matchAll(/\binterrupt\s+as\s+(\w+)/g), ([, alias]) => alias);
  const gate = new RegExp(`\\b(${["interrupt", "NodeInterrupt", ...aliases].join("|")})\\s*(\\?\\.)?[(<]`);
  const declarations = [...project.matchAll(DECLARATION)];
  const reached = new Set([codeOf(body)]);
  for (const code of reached) {
    if (gate.test(code)) return true;
    const called = new Set(code.match(/[\w$]+(?=\s*\()/g));
    for (const [text, name] of declarations) if (called.has(name)) reached.add(text);
  }
  return false;
}
