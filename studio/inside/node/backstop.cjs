// Decides whether an agent in Node may reach a host, as `backstop.py` does for Python.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const dgram = require("node:dgram");
const { existsSync } = require("node:fs");
const net = require("node:net");
const { hostname } = require("node:os");
const { placesIn, runs } = require("./current.cjs");

const LOOPBACK = /^((::ffff:)?127(\.\d+){3}|0\.0\.0\.0|::1?|(.+\.)?localhost|)$/;
const ASKING_A_PROXY = /^(?:CONNECT (\S+)|[A-Z]+ \w+:\/\/([^/\s]+))/;
const PROXY_VARIABLES = ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
const DOING_WITHOUT = /node_modules[\\/]@opentelemetry[\\/](otlp-)?exporter-/;
/** The stack of the call of `fetch`, which connects later. */
const fetching = new AsyncLocalStorage();

/** @param {unknown} host */
const nameOf = (host) =>
  String(host ?? "")
    .toLowerCase()
    .replace(/^\[|\]$|\.$/g, "");
/** @param {string} host */
const isThisMachine = (host) => LOOPBACK.test(host) || host === hostname().toLowerCase();

function wholeStack() {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 100;
  const error = new Error();
  Error.stackTraceLimit = stackTraceLimit;
  return error;
}

/** @param {string} host @param {unknown} port */
function proxyAt(host, port) {
  for (const value of PROXY_VARIABLES.map((name) => process.env[name] ?? "").filter(Boolean)) {
    const address = value.includes("://") ? value : `http://${value}`;
    if (!URL.canParse(address)) continue;
    const url = new URL(address);
    const name = nameOf(url.hostname);
    const isSameHost = name === host || (isThisMachine(name) && isThisMachine(host));
    if (isSameHost && Number(url.port || 80) === Number(port)) return url;
  }
  return null;
}

/** A `.env` that is loaded over the gateway's variables leaves them as they are. @param {string[]} names */
function keepVariables(names) {
  process.env = new Proxy(process.env, {
    set(variables, name, value) {
      if (!names.includes(String(name)) || !(name in variables)) variables[String(name)] = value;
      return true;
    },
  });
}

/**
 * @param {any} settings
 * @param {(kind: string, subject: string, stamp: string) => void} note
 * @param {(given: unknown) => string | null} ownPath
 */
exports.start = function (settings, note, ownPath) {
  const { backstop: rules, offline } = settings;
  /** @param {string} rule @param {string} host */
  const is = (rule, host) => new RegExp(`^(${rules[rule]})$`).test(host);

  /** @param {string} stack */
  function ownPlace(stack) {
    for (const [file, line] of placesIn(stack)) {
      const path = ownPath(file);
      if (path && existsSync(path)) return `${path}:${line}`;
    }
    return "";
  }

  /** The error, for a host that the agent may not reach. @param {string} given @param {unknown} port */
  function refusal(given, port) {
    const isLocal = isThisMachine(given);
    const host = isLocal ? `localhost:${port}` : given;
    const isProvider = is("providers", host);
    if (isLocal && !isProvider) return null;
    if (!offline && (is("allowed", host) || (is("wildcards", host) && !isProvider))) return null;
    const stack = `${fetching.getStore()?.stack ?? ""}\n${wholeStack().stack}`;
    // It has no `code`, so that exporters do not try again.
    const error = new Error(`the studio refused a connection to ${host}`);
    if (DOING_WITHOUT.test(stack)) return error;
    if (!offline && existsSync(`${runs.getStore()?.journal ?? settings.journal}.passthrough`)) return null;
    note(is("telemetry", host) && !isProvider ? "telemetry" : "refused", host, ownPlace(stack));
    return error;
  }

  /** What counts is where the proxy leads. @param {any} socket */
  function checkRequests(socket) {
    const { write } = socket;
    /** @param {string | Buffer} data @param {unknown[]} rest */
    socket.write = function (data, ...rest) {
      const request = ASKING_A_PROXY.exec(String(data.slice(0, 2000)));
      const url = request && new URL(`http://${request[1] ?? request[2]}`);
      const error = url && refusal(nameOf(url.hostname), url.port || 80);
      if (!error) return write.call(this, data, ...rest);
      this.destroy(error);
      return false;
    };
  }

  const sockets = /** @type {any} */ (net.Socket.prototype);
  const { connect } = sockets;
  /** @param {any[]} args */
  sockets.connect = function (...args) {
    const [first, second] = args.flat();
    const options = typeof first === "object" ? first : { port: first, host: typeof second === "string" ? second : "" };
    if (!options || options.path || Number.isNaN(Number(options.port))) return connect.apply(this, args);
    const host = nameOf(options.host);
    const proxy = !offline || isThisMachine(host) ? proxyAt(host, options.port) : null;
    if (proxy?.protocol === "http:") {
      connect.apply(this, args);
      checkRequests(this);
      return this;
    }
    const error = refusal(proxy ? "proxy" : host, options.port);
    if (!error) return connect.apply(this, args);
    // As any failed connection, it ends in an event. Writes wait until then.
    this.connecting = true;
    setImmediate(() => this.destroy(error));
    return this;
  };

  const datagrams = /** @type {any} */ (dgram.Socket.prototype);
  const { send } = datagrams;
  /** @param {unknown} data @param {any[]} rest */
  datagrams.send = function (data, ...rest) {
    let address = rest.find((each) => typeof each === "string");
    try {
      address ??= this.remoteAddress().address;
    } catch {
      // It is not connected, so it sends to this machine.
    }
    const error = refusal(nameOf(address), "udp");
    if (!error) return send.call(this, data, ...rest);
    process.nextTick(rest.find((each) => typeof each === "function") ?? (() => {}), error);
  };

  const { fetch } = globalThis;
  if (fetch) globalThis.fetch = (...args) => fetching.run(wholeStack(), fetch, ...args);
  keepVariables(rules.kept);
};
