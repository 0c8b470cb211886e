// A Node preload. The reference server and the conformance runner listen on every interface;
// this keeps them on loopback.
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  const callbacks = rest.filter((argument) => typeof argument === "function");
  // Naming a host makes listening asynchronous, but the runner reads its port at once.
  const dns = require("node:dns");
  const lookup = dns.lookup;
  dns.lookup = (host, options, done) =>
    options?.all ? done(null, [{ address: host, family: 4 }]) : (done ?? options)(null, host, 4);
  try {
    return listen.call(this, Number(port?.port ?? port), "127.0.0.1", ...callbacks);
  } finally {
    dns.lookup = lookup;
  }
};
