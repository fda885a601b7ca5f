// Loaded by `scoregate exec` through NODE_OPTIONS. It tunnels through the gateway what would ignore
// HTTPS_PROXY: fetch in a Node that has no NODE_USE_ENV_PROXY, and the connections that the http,
// https and http2 modules make to upstreams. The AWS SDK uses those, with agents of its own.
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");

function isDirect(host) {
  const entries = (process.env.NO_PROXY || "").split(",").filter(Boolean);
  return entries.some((entry) => `.${host}`.endsWith(`.${entry.replace(/^[*.]+/, "")}`));
}

function tunnel(proxy, target, done) {
  const headers = { host: target };
  if (proxy.password) {
    const pair = decodeURIComponent(`${proxy.username}:${proxy.password}`);
    headers["proxy-authorization"] = `Basic ${Buffer.from(pair).toString("base64")}`;
  }
  const createConnection = () => require("net").connect(Number(proxy.port), proxy.hostname);
  require("http")
    .request({ createConnection, method: "CONNECT", path: target, headers })
    .once("error", done)
    .once("connect", ({ statusCode }, socket) => {
      if (statusCode === 200) return done(null, socket);
      socket.destroy();
      done(new Error(`Scoregate refused the tunnel with status ${statusCode}`));
    })
    .end();
}

function connect({ hostname, protocol, port, servername }, callback) {
  const secure = protocol === "https:";
  const address = { host: hostname, port: Number(port) || (secure ? 443 : 80) };

  function ready(socket, event) {
    socket.once("error", callback).once(event, () => {
      socket.off("error", callback);
      callback(null, socket);
    });
  }
  function opened(error, socket) {
    if (error) return callback(error);
    if (!secure) return callback(null, socket);
    const name = servername || (require("net").isIP(hostname) ? undefined : hostname);
    ready(require("tls").connect({ ...address, socket, servername: name }), "secureConnect");
  }

  if (!isDirect(hostname)) {
    const host = hostname.includes(":") ? `[${hostname}]` : hostname;
    tunnel(new URL(process.env.HTTPS_PROXY), `${host}:${address.port}`, opened);
  } else if (secure) {
    opened(null, undefined);
  } else {
    ready(require("net").connect(address), "connect");
  }
}

const UPSTREAMS = JSON.parse(process.env.SCOREGATE_EXEC_HOSTS || "[]").map((pattern) => {
  const escaped = pattern.replace(/[.+^${}()|\\]/g, "\\$&");
  return new RegExp(`^${escaped.replace(/\*/g, ".*").replace(/\?/g, ".")}$`, "i");
});

// The `host:port` to tunnel to, or undefined if that is not an upstream.
function upstreamAt(host, port) {
  const name = host.replace(/^\[|\]$|\.$/g, "");
  const canonical = /^(localhost|::1)$/i.test(name) ? "127.0.0.1" : name;
  if (!UPSTREAMS.some((pattern) => pattern.test(`${canonical}:${port}`))) return undefined;
  return `${name.includes(":") ? `[${name}]` : name}:${port}`;
}

function tunnelAgents(proxy, Agent, secure) {
  const direct = Agent.prototype.createConnection;
  Agent.prototype.createConnection = function (...given) {
    const [options, done] = given;
    // An agent with `proxyEnv` finds the gateway by itself.
    const ours = typeof done === "function" && options.host && !this.options?.proxyEnv;
    const target = ours && !options.socketPath && upstreamAt(options.host, options.port);
    if (!target || options.socket) return direct.apply(this, given);
    tunnel(proxy, target, (error, socket) => {
      if (error) return done(error);
      done(null, secure ? require("tls").connect({ ...options, socket }) : socket);
    });
    return undefined;
  };
}

// http2 wants its socket at once, so TLS runs over a stream that waits for the tunnel.
function tlsOverTunnel(proxy, target, options) {
  let raw;
  let keepsAlive = true;
  const waiting = new (require("stream").Duplex)({
    construct(done) {
      tunnel(proxy, target, (error, socket) => {
        if (error) return done(error);
        raw = keepsAlive ? socket : socket.unref();
        raw.on("data", (data) => this.push(data) || raw.pause());
        raw.on("end", () => this.push(null)).on("error", (failure) => this.destroy(failure));
        done();
      });
    },
    read: () => raw.resume(),
    write: (data, _, done) => raw.write(data, done),
    final: (done) => raw.end(done),
    destroy(error, done) {
      raw?.destroy();
      done(error);
    },
  });
  const socket = require("tls").connect({ ...options, socket: waiting });
  for (const method of ["ref", "unref"]) {
    socket[method] = () => {
      keepsAlive = method === "ref";
      raw?.[method]();
      return socket;
    };
  }
  return socket;
}

function tunnelHttp2(proxy, http2) {
  const direct = http2.connect;
  function connectThroughGateway(authority, ...rest) {
    const url = typeof authority === "string" ? new URL(authority) : authority;
    const options = (typeof rest[0] === "object" && rest[0]) || {};
    const ours = url.protocol === "https:" && url.hostname && !options.createConnection;
    const target = ours && upstreamAt(url.hostname, url.port || 443);
    if (!target) return direct(authority, ...rest);
    const host = url.hostname.replace(/^\[|\]$/g, "");
    const servername = require("net").isIP(host) ? undefined : host;
    const settings = { host, servername, ...options, ALPNProtocols: ["h2"] };
    const createConnection = () => tlsOverTunnel(proxy, target, settings);
    const listener = rest.find((each) => typeof each === "function");
    return direct(authority, { ...options, createConnection }, listener);
  }
  http2.connect = connectThroughGateway;
}

if (UPSTREAMS.length && URL.canParse?.(process.env.HTTPS_PROXY)) {
  const proxy = new URL(process.env.HTTPS_PROXY);
  tunnelAgents(proxy, require("http").Agent, false);
  tunnelAgents(proxy, require("https").Agent, true);
  tunnelHttp2(proxy, require("http2"));
  require("module").syncBuiltinESMExports();
}

const builtIn = process.allowedNodeEnvironmentFlags.has("--use-env-proxy");
if (!builtIn && process.env.HTTPS_PROXY && typeof Response === "function") {
  // Naming Response has loaded Node's own copy of undici, whose Agent is not exported.
  const Agent = globalThis[DISPATCHER]?.constructor;
  if (Agent?.name === "Agent") globalThis[DISPATCHER] = new Agent({ connect });
}
