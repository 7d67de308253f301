// Loaded before Omniboard, which by itself listens on every interface, asks for no login, and
// lets any web page read, change and delete runs.
"use strict";
const crypto = require("crypto");
const http = require("http");

const token = process.env.ROLLBOOK_BOARD_TOKEN;
const address = process.env.ROLLBOOK_BOARD_INTERFACE || "127.0.0.1";
const columns = JSON.parse(process.env.ROLLBOOK_BOARD_COLUMNS || "null");
if (!token) throw new Error("ROLLBOOK_BOARD_TOKEN is not set.");
const LOCAL_HOST = /^(127\.0\.0\.1|localhost)(:\d+)?$/;
// No inline script runs, so neither can text from a record that Omniboard takes for markup.
const PAGE_POLICY =
  "default-src 'self' data: blob: 'unsafe-inline'; script-src 'self' 'unsafe-eval'; " +
  "frame-ancestors 'self'; form-action 'self'";
// An HTML or SVG artifact is shown in a frame, and must not act as the page does.
const DATA_POLICY = "sandbox; default-src data: 'unsafe-inline'; frame-ancestors 'self'";

function isToken(text) {
  const [given, wanted] = [text || "", token].map((x) => crypto.createHash("sha256").update(x).digest());
  return crypto.timingSafeEqual(given, wanted);
}

// A browser sends a cookie to every port, so a page from another local server has it too.
function isFromOurPage(headers) {
  const site = headers["sec-fetch-site"];
  const source = headers.origin || headers.referer;
  const ours = `http://${headers.host}`;
  const sourceIsOurs = !source || source === ours || source.startsWith(`${ours}/`);
  return sourceIsOurs && (!site || site === "same-origin" || site === "none");
}

// Omniboard keeps its choice of columns in the browser, so a first visit puts ours there.
function tableState() {
  const own = Object.keys(columns);
  const shown = ["_id", "status", ...own, "result", "start_time", "duration", "tags", "notes"];
  const others = {
    experiment_name: "experiment.name",
    hostname: "host.hostname",
    stop_time: "stop_time",
    heartbeat: "heartbeat",
    tags: "omniboard.tags",
    notes: "omniboard.notes",
  };
  const all = [...new Set([...shown, ...Object.keys(others)])];
  const widths = { _id: 70, algo: 80, seed: 80, steps: 110, result: 100, env: 190, start_time: 170 };
  return {
    columnOrder: shown,
    columnWidths: Object.fromEntries(all.map((name) => [name, widths[name] || 130])),
    columnNameMap: { ...columns, ...others },
    dropdownOptions: all.map((name) => ({ label: name, value: name, selected: shown.includes(name) })),
    metricAndCustomColumns: own.map((name) => ({ name, value: columns[name] })),
  };
}

function entryPage() {
  const state = JSON.stringify(columns && JSON.stringify(tableState()));
  return `<!doctype html><title>Omniboard</title><script>
    const key = "default|RunsTable|1", state = ${state};
    if (state && !localStorage.getItem(key)) localStorage.setItem(key, state);
    location.replace("/sacred");
  </script>`;
}

// Returns whether Omniboard may answer the request. Otherwise it has been answered here.
function admit(request, response) {
  const { headers } = request;
  const cookie = `rollbook_board_${request.socket.localPort}=`;
  const cookies = (headers.cookie || "").split(/; */).filter((each) => each.startsWith(cookie));
  const offered = new URLSearchParams(request.url.split("?")[1]).get("token");
  const isLocal = LOCAL_HOST.test(headers.host || "");
  const setHeader = response.setHeader;
  response.setHeader = (name, value) =>
    /^access-control-/i.test(name) ? response : setHeader.call(response, name, value);
  response.setHeader("Content-Security-Policy", /\/api\//i.test(request.url) ? DATA_POLICY : PAGE_POLICY);
  response.setHeader("Referrer-Policy", "same-origin");

  if (isLocal && isToken(offered)) {
    response.setHeader("Set-Cookie", `${cookie}${token}; HttpOnly; SameSite=Strict; Path=/`);
    if (!request.url.startsWith("/?")) return true;
    response.setHeader("Content-Security-Policy", "frame-ancestors 'none'");
    response.setHeader("Content-Type", "text/html; charset=utf-8");
    response.end(entryPage());
    return false;
  }
  if (isLocal && isFromOurPage(headers) && cookies.some((each) => isToken(each.slice(cookie.length)))) {
    return true;
  }
  response.writeHead(403, { "Content-Type": "text/plain" });
  response.end("Open the address that `board` printed, with its token.\n");
  return false;
}

const { emit, listen } = http.Server.prototype;
const writeOut = process.stdout.write.bind(process.stdout);
let port = null;
let connected = false;

http.Server.prototype.emit = function (event, request, response) {
  return event === "request" && !admit(request, response) ? true : emit.apply(this, arguments);
};

http.Server.prototype.listen = function (wanted) {
  return listen.call(this, Number(wanted), address, () => {
    port = this.address().port;
    announce();
  });
};

// Our standard output carries one line: the port, once the database is connected too.
function announce() {
  if (port && connected) writeOut(`${port}\n`);
}

process.stdout.write = (text) => {
  if (!connected && /^Connection to .* established/.test(text)) {
    connected = true;
    announce();
  } else if (!connected && /Error|Failed/.test(text)) {
    process.stderr.write(text);
  }
  return true;
};

// Omniboard throws when a file has gone, as a live run's last policy does when it is replaced.
process.on("uncaughtException", (error) => {
  console.error(`Omniboard: ${error.message}`);
  if (!connected) process.exit(1);
});

// Our standard input closes when `board` ends, however it ends.
process.stdin.on("end", () => process.exit(0)).resume();
