// A hand-written loop: a function that takes the messages so far, and returns the answer.

import { Misuse } from "../run.mjs";

/** @type {import("./index.mjs").Framework} */
export default {
  drive(_run, { value, rest }) {
    const holder = rest.slice(0, -1).reduce((found, name) => found?.[name], value);
    const respond = rest.length ? holder?.[rest[rest.length - 1]] : value;
    if (typeof respond !== "function") return undefined;
    /** @type {{role: string, content: unknown}[]} */
    const messages = [];
    return {
      async turn({ text }) {
        messages.push({ role: "user", content: text });
        const output = await respond.call(holder, messages);
        if (output === undefined || output === null) throw new Misuse("returned nothing; it should return the answer");
        // It may have added its own messages, as a loop does.
        if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", content: output });
        return output;
      },
    };
  },
};
