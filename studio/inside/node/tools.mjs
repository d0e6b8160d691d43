// What a replaced tool's body does: it asks the studio for its result. Every framework's adapter is built on this.

import { withoutBigInts } from "./link.mjs";
import { exportsOf, importFrom } from "./modules.mjs";
import { asReturned, asReturnedAtOnce } from "./schemas.mjs";

/** @typedef {import("./run.mjs").Run} Run */
/**
 * @typedef {object} Declaration The gateway withholds the call of any tool that it has not been told of.
 * @property {string[]} [replaced] Their bodies call `answer`.
 * @property {string[]} [handled] The framework carries them out itself, as it does a hand-off.
 * @property {string[]} [outputs] They only carry the agent's answer.
 * @property {string[]} [attached] They will be replaced, though no request may have offered them yet.
 * @property {boolean} [refusesUnknown] The framework runs nothing for a tool that the request did not offer.
 * @property {{name: string, id?: string}[]} [notRun] Calls that the framework was seen to refuse or pause.
 * @property {string} [stoppedAt] The limit that ended a loop which was still calling tools: "the app's limit of 3 steps".
 * @property {{message: string, file?: string, line?: number}} [refusal] Ends the conversation in an error.
 */

/** The run's next model request, and the end of its turn, wait until the studio knows. @param {Run} run @param {Declaration} declaration */
export function declare(run, declaration) {
  run.tell(run.ask("declare", declaration));
}

/** @param {Run} run @param {string} message @returns {never} */
export function refuse(run, message) {
  declare(run, { refusal: { message } });
  throw new Error(message);
}

/** What JSON can hold of a value. @param {unknown} value */
function plain(value) {
  try {
    return JSON.parse(JSON.stringify(value, withoutBigInts) ?? "null");
  } catch {
    return String(value);
  }
}

/** `type` is `FILE#EXPORT`, or a class such as `TypeError`. @param {Run} run @param {string} type */
function errorClass(run, type) {
  const [file, name] = type.split("#");
  try {
    return name ? exportsOf(run, `${run.root}/${file}`)[name] : Reflect.get(globalThis, type);
  } catch {
    return undefined;
  }
}

/** @param {Run} run @param {{error: string, type?: string}} given */
function mockedError(run, { error, type = "Error" }) {
  const found = errorClass(run, type);
  return typeof found === "function"
    ? new found(error)
    : refuse(run, `a mock's \`$error\` has the type \`${type}\`, which cannot be found`);
}

/** @param {Run} run @param {{passthrough: number}} answer @param {object} outcome */
function report(run, { passthrough }, outcome) {
  run.tell(run.ask("report", { passthrough, ...outcome }));
}

/** @param {Run} run @param {any} answer @param {() => any} real @param {(error: any) => boolean} [isPause] */
function runForReal(run, answer, real, isPause) {
  /** @param {unknown} result */
  const done = (result) => (report(run, answer, { result: plain(result) }), result);
  /** @param {unknown} error */
  const failed = (error) => {
    report(run, answer, isPause?.(error) ? { paused: true } : { error: String(error) });
    throw error;
  };
  try {
    const result = real();
    return typeof result?.then === "function" ? result.then(done, failed) : done(result);
  } catch (error) {
    return failed(error);
  }
}

/**
 * The mock's result. `real` is called only for a tool in `passthrough`.
 * With `delegates` the tool is another agent, so `real` is also called if the fixture has no mock for it.
 * `isPause` tells what `real` throws when it stops at a request for approval.
 * @param {Run} run @param {string} name @param {unknown} args @param {() => any} real
 * @param {{delegates?: boolean, isPause?: (error: any) => boolean}} [options]
 */
export async function answer(run, name, args, real, { delegates = false, isPause } = {}) {
  const given = await run.ask("call", name, plain(args ?? {}), delegates);
  if ("passthrough" in given) return runForReal(run, given, real, isPause);
  if (given.type?.includes("#")) {
    // The class's file may await at its top level.
    const path = `${run.root}/${given.type.split("#")[0]}`;
    await importFrom(run, path, path).catch(() => {});
  }
  if ("error" in given) throw mockedError(run, given);
  return asReturned(run, name, given.result);
}

/**
 * The body of a `function` that the suite names. One that takes a single object has the tool's arguments in that.
 * @param {Run} run @param {string} name @param {boolean} isAsync @param {Record<string, unknown>} parameters @param {() => any} real
 */
export function answerFunction(run, name, isAsync, parameters, real) {
  const [first] = Object.values(parameters);
  const isAnObject = first !== null && typeof first === "object" && Object.getPrototypeOf(first) === Object.prototype;
  const args = isAnObject && Object.keys(parameters).length === 1 ? first : parameters;
  if (isAsync) return answer(run, name, args, real);
  const given = run.askAndBlock("call", name, plain(args), false);
  if ("passthrough" in given) return runForReal(run, given, real);
  if ("error" in given) throw mockedError(run, given);
  return asReturnedAtOnce(run, name, given.result);
}
