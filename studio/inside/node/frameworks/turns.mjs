// The course of a turn, for an agent that can stop at a request for approval.

import { Misuse } from "../run.mjs";

/** @typedef {import("./index.mjs").Turn} Turn */
/**
 * @typedef {object} Conversation
 * @property {(turn: Turn) => Promise<void>} send Runs the agent until it answers or asks for approval.
 * @property {(approve: boolean) => Promise<void>} answer Answers all open requests, and lets the agent go on.
 * @property {() => boolean} isWaiting
 * @property {(approve: boolean) => boolean} [takes] Whether the open request can be given this answer.
 * @property {() => unknown} output
 */

const MOST_ANSWERS = 50;

/** A request of an earlier turn is answered first. @param {Conversation} conversation @returns {import("./index.mjs").Driver} */
export function driverOf(conversation) {
  /** @param {boolean | null} approve */
  async function answerAll(approve) {
    if (approve === null) return;
    for (let answers = 0; conversation.isWaiting() && (conversation.takes?.(approve) ?? true); answers++) {
      if (answers === MOST_ANSWERS) {
        throw new Misuse(`still asks after ${MOST_ANSWERS} answers. If it wants more than yes or no, name a function`);
      }
      await conversation.answer(approve);
    }
  }
  return {
    async turn(turn) {
      await answerAll(turn.approve);
      if (turn.text || turn.files.length) {
        await conversation.send(turn);
        await answerAll(turn.approve);
      }
      return conversation.isWaiting() ? null : (conversation.output() ?? "");
    },
  };
}

/** The fixture's `metadata`, without what only the studio reads. @param {import("../run.mjs").Run} run */
export function contextOf(run) {
  return Object.fromEntries(Object.entries(run.metadata).filter(([key]) => !["maxSteps", "modelTier"].includes(key)));
}
