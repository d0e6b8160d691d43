// Keeps a conversation out of the app's checkpointers and stores. They are changed in place, since its code holds them too.

import { currentRun } from "../../run.mjs";

/** @type {WeakSet<object>} */
const diverted = new WeakSet();

/** Gives each run a value of its own. @template T @param {() => T} make @returns {() => T} */
function forEachRun(make) {
  const made = new WeakMap();
  return () => {
    const run = currentRun();
    if (!made.has(run)) made.set(run, make());
    return made.get(run);
  };
}

/** @param {any} langgraph @param {any} saver */
function divertSaver({ BaseCheckpointSaver, MemorySaver }, saver) {
  const own = forEachRun(() => new MemorySaver(saver.serde));
  const methods = [BaseCheckpointSaver, MemorySaver].flatMap(({ prototype }) => Object.getOwnPropertyNames(prototype));
  for (const method of methods.filter((name) => name !== "constructor")) {
    saver[method] = (/** @type {unknown[]} */ ...args) => own()[method](...args);
  }
}

/** @param {{namespace: string[], key: string}} item */
const placeOf = ({ namespace, key }) => JSON.stringify([namespace, key]);

/** A conversation reads what it has put there, and beneath that what the store holds. @param {any} langgraph @param {any} store */
function divertStore({ BaseStore, InMemoryStore }, store) {
  const writes = forEachRun(() => ({ own: new InMemoryStore(), written: new Set() }));
  const batch = store.batch.bind(store);
  /** @param {any} operation */
  async function carryOut(operation) {
    const { own, written } = writes();
    if ("value" in operation) written.add(placeOf(operation));
    if ("key" in operation)
      return (await (written.has(placeOf(operation)) ? own.batch([operation]) : batch([operation])))[0];
    const { offset = 0, limit = 10 } = operation;
    const widened = { ...operation, offset: 0, limit: offset + limit + written.size };
    const [[added], [held]] = await Promise.all([own.batch([widened]), batch([widened])]);
    const found =
      "namespacePrefix" in operation
        ? [...added.reverse(), ...held.filter((/** @type {any} */ item) => !written.has(placeOf(item)))]
        : [...new Map([...held, ...added].map((namespace) => [JSON.stringify(namespace), namespace])).values()];
    return found.slice(offset, offset + limit);
  }
  // The base class does all of these through `batch`, but a database's own may not.
  for (const method of ["get", "put", "delete", "search", "listNamespaces"])
    store[method] = BaseStore.prototype[method];
  store.batch = (/** @type {unknown[]} */ operations) => Promise.all(operations.map(carryOut));
}

/** Those in memory end with the run. @param {any} langgraph @param {any} holder A graph, or its options. */
export function divertStorage(langgraph, holder) {
  const { checkpointer, store } = holder ?? {};
  /** @param {any} storage @param {Function} inMemory */
  const isNew = (storage, inMemory) =>
    storage instanceof Object && storage.constructor !== inMemory && !diverted.has(storage) && diverted.add(storage);
  if (isNew(checkpointer, langgraph.MemorySaver)) divertSaver(langgraph, checkpointer);
  // A graph hands its nodes a wrapper around its store.
  const isAWrapper = store instanceof langgraph.AsyncBatchedStore;
  if (!isAWrapper && isNew(store, langgraph.InMemoryStore)) divertStore(langgraph, store);
}
