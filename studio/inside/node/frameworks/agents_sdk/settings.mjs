// What an app sets once for its process, such as the default client, holds for its own run only.

import { currentRun } from "../../run.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

/** Each setter that a provider heeds, with the value that it starts at. */
const DEFAULTS = { setDefaultOpenAIClient: undefined, setDefaultOpenAIKey: undefined, setOpenAIAPI: "responses" };
/** Traces go nowhere, and the gateway takes no WebSocket. */
const IGNORED = [
  "setTracingDisabled",
  "addTraceProcessor",
  "setTraceProcessors",
  "setDefaultOpenAITracingExporter",
  "setTracingExportApiKey",
  "setOpenAIResponsesTransport",
];
/** By the name of their setter. @type {WeakMap<Run, Record<string, any>>} */
const settings = new WeakMap();
/** @type {any} */
let OpenAIProvider;

function ownSettings() {
  const run = currentRun();
  const own = settings.get(run) ?? { ...DEFAULTS };
  settings.set(run, own);
  return own;
}

/** The SDK's default runner keeps the first provider that it finds, so this one stands for each run's own. */
export const defaultProvider = {
  /** @param {string} [name] */
  getModel(name) {
    const own = ownSettings();
    own.setDefaultModelProvider ??= new OpenAIProvider();
    return own.setDefaultModelProvider.getModel(name);
  },
};

/** A provider reads the settings as it is asked for a model, without a pause. @param {any} sdk */
export function adaptProvider(sdk) {
  ({ OpenAIProvider } = sdk);
  const { getModel } = OpenAIProvider.prototype;
  OpenAIProvider.prototype.getModel = function (/** @type {unknown[]} */ ...args) {
    for (const setter of Object.keys(DEFAULTS)) sdk[setter](ownSettings()[setter]);
    return getModel.apply(this, args);
  };
}

/** @type {Record<string, Function>} */
export const settingsExports = {
  ...Object.fromEntries(IGNORED.map((setter) => [setter, () => {}])),
  ...Object.fromEntries(
    [...Object.keys(DEFAULTS), "setDefaultModelProvider"].map((setter) => [
      setter,
      (/** @type {unknown} */ value) => void (ownSettings()[setter] = value),
    ]),
  ),
  getDefaultOpenAIClient: () => ownSettings().setDefaultOpenAIClient,
};
