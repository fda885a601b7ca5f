// Loaded by `scoregate exec` through NODE_OPTIONS. In a Node that has no NODE_USE_ENV_PROXY,
// fetch ignores HTTPS_PROXY, so this gives it a dispatcher that tunnels through the gateway.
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
  require("http")
    .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path: target, headers })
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

const builtIn = process.allowedNodeEnvironmentFlags.has("--use-env-proxy");
if (!builtIn && process.env.HTTPS_PROXY && typeof Response === "function") {
  // Naming Response has loaded Node's own copy of undici, whose Agent is not exported.
  const Agent = globalThis[DISPATCHER]?.constructor;
  if (Agent?.name === "Agent") globalThis[DISPATCHER] = new Agent({ connect });
}
