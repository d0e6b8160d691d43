// LangChain's providers, graphs and tools are classes that any package may extend.

/**
 * Hears of each object that is made of `Base`, before its own fields are set. `super()` asks a class for its parent anew
 * each time, so this also reaches subclasses that the project never imports.
 * @param {any} Base @param {(made: any, fields: any) => void} hear
 */
export function onConstruction(Base, hear) {
  const Parent = new Proxy(Object.getPrototypeOf(Base), {
    construct(target, args, newTarget) {
      const made = Reflect.construct(target, args, newTarget);
      hear(made, args[0]);
      return made;
    },
  });
  Object.setPrototypeOf(Base, Parent);
}

/** @type {WeakSet<Function>} */
const watched = new WeakSet();

/** Hears of each call of a method, once however often this is asked. @param {any} holder @param {string} method @param {(self: any, ...args: any[]) => void} hear */
export function beforeEachCall(holder, method, hear) {
  const real = holder[method];
  if (!real || watched.has(real)) return;
  // LangGraph's supervisor reads the `length` of `bindTools`, which a proxy keeps.
  holder[method] = new Proxy(real, {
    apply(_, self, args) {
      hear(self, ...args);
      return Reflect.apply(real, self, args);
    },
  });
  watched.add(holder[method]);
}
