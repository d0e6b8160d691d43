// A function that takes the messages so far. It returns the answer, or a result of the AI SDK.

import { driveChat, ModelChat } from "./ai_sdk/chats.mjs";
import { contextOf } from "./turns.mjs";

/** @type {import("./index.mjs").Framework} */
export default {
  drive(run, { value, rest, found: respond }) {
    const holder = rest.slice(0, -1).reduce((found, name) => found?.[name], value);
    if (typeof respond !== "function") return undefined;
    const more = respond.length > 1 ? [contextOf(run)] : [];
    return driveChat(run, new ModelChat(run, (messages) => respond.call(holder, messages, ...more)));
  },
};
