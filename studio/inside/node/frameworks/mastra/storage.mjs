// Gives each run a storage and a vector store of its own, in memory, in place of the app's.

import { currentRun } from "../../run.mjs";
import { refuse } from "../../tools.mjs";

/** @typedef {import("../../run.mjs").Run} Run */

/** @param {number[]} a @param {number[]} b */
const dot = (a, b) => a.reduce((sum, each, index) => sum + each * b[index], 0);

/** As much of a vector store as Memory uses. */
class Vectors {
  id = "studio";
  indexSeparator = "_";
  /** @type {Map<string, {dimension: number, rows: Map<string, {vector: number[], metadata: any}>}>} */
  #indexes = new Map();
  #run = currentRun();

  /** An index of the app's own would seem empty. @param {string} name */
  #index(name) {
    const advice = "which evals never connect to. Mock the tool that searches it, or name that code as a `function`";
    return (
      this.#indexes.get(name) ?? refuse(this.#run, `the agent used \`${name}\` in the app's vector store, ${advice}`)
    );
  }

  /** @param {any} options */
  #matching({ indexName, filter = {} }) {
    const wanted = Object.entries(filter ?? {});
    return [...this.#index(indexName).rows].filter(([, row]) =>
      wanted.every(([key, is]) => row.metadata?.[key] === is),
    );
  }

  __setLogger() {}

  async disconnect() {}

  async listIndexes() {
    return [...this.#indexes.keys()];
  }

  /** @param {any} options */
  async createIndex({ indexName, dimension }) {
    if (!this.#indexes.has(indexName)) this.#indexes.set(indexName, { dimension, rows: new Map() });
  }

  /** @param {any} options */
  async describeIndex({ indexName }) {
    const { dimension, rows } = this.#index(indexName);
    return { dimension, count: rows.size, metric: "cosine" };
  }

  /** @param {{indexName: string, vectors: number[][], metadata?: unknown[], ids?: string[]}} options */
  async upsert({ indexName, vectors, metadata, ids }) {
    return vectors.map((vector, index) => {
      const id = ids?.[index] ?? crypto.randomUUID();
      this.#index(indexName).rows.set(id, { vector, metadata: metadata?.[index] });
      return id;
    });
  }

  /** @param {any} options */
  async query({ queryVector, topK = 10, ...where }) {
    const found = this.#matching(where).map(([id, { vector, metadata }]) => {
      const score = dot(vector, queryVector) / (Math.hypot(...vector) * Math.hypot(...queryVector));
      return { id, score, metadata };
    });
    return found.sort((a, b) => b.score - a.score).slice(0, topK);
  }

  /** @param {any} options */
  async deleteVectors(options) {
    for (const id of options.ids ?? this.#matching(options).map(([each]) => each)) {
      this.#index(options.indexName).rows.delete(id);
    }
  }
}

/** @type {WeakMap<Run, {storage: any, vector: Vectors}>} */
const stores = new WeakMap();

/** @param {any} InMemoryStore */
function storesOfTheRun(InMemoryStore) {
  const run = currentRun();
  const own = stores.get(run) ?? { storage: new InMemoryStore(), vector: new Vectors() };
  stores.set(run, own);
  run.cleanUps.add(() => stores.delete(run));
  return own;
}

/** @typedef {(own: ReturnType<typeof storesOfTheRun>, build: (config: any) => any, config: any, Class: any) => any} StandIn */

/** By the name of a class or its ancestor. A store's own constructor never runs, as it may connect. @type {Record<string, StandIn>} */
const STAND_INS = {
  MastraCompositeStore: (own) => own.storage,
  MastraStorage: (own) => own.storage,
  StorageDomain: (own, _build, _config, Class) =>
    Object.values(own.storage.stores).find((domain) => domain instanceof Object.getPrototypeOf(Class)) ?? {},
  MastraVector: (own) => own.vector,
  MastraMemory: (own, build, config) =>
    build({ ...config, storage: own.storage, vector: config?.vector && own.vector }),
  Mastra(own, build, config) {
    // Traces and events would leave for the app's own services.
    const mastra = build({ ...config, storage: own.storage, observability: undefined, pubsub: undefined });
    currentRun().cleanUps.add(() => mastra.__unregisterHooks?.());
    return mastra;
  },
};

/** @param {any} Class @returns {StandIn | undefined} */
function standInFor(Class) {
  if (typeof Class !== "function") return undefined;
  const name = Class.name.replace(/^_/, "");
  return Object.hasOwn(STAND_INS, name) ? STAND_INS[name] : standInFor(Object.getPrototypeOf(Class));
}

/** Those of a library's classes that hold data, made to use the run's own stores. @param {any} exports @param {(specifier: string) => any} load */
export function onOwnStorage(exports, load) {
  /** @type {Record<string, unknown>} */
  const classes = {};
  for (const [name, Class] of Object.entries(exports)) {
    const standIn = standInFor(Class);
    if (!standIn) continue;
    const { InMemoryStore } = load("@mastra/core/storage");
    classes[name] = new Proxy(Class, {
      construct: (_, [config], made) =>
        standIn(storesOfTheRun(InMemoryStore), (own) => Reflect.construct(Class, [own], made), config, Class),
    });
  }
  return classes;
}
