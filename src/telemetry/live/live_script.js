// Draws /status, again and again. All text goes into text nodes, so nothing in the data can become markup.
"use strict";

const POLL_MS = 2000;
const PATIENCE_MS = 5000;
const SIGNS = { good: "✓", doubt: "!", bad: "✕", plain: "–" };
const METRICS = { ttft_ms: "First token", e2e_ms: "Whole reply", tpot_ms: "Per token", itl_ms: "Gap" };
const PERCENTILES = { p50: 50, p95: 95, p99: 99 };
const DECISION_TONES = { shift: "bad", return: "good", fallback: "doubt", deadline: "doubt", retry: "doubt" };

// `kind` is a tag and its classes, as in "p.note". Children that are false or null are left out.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length) node.className = classes.join(" ");
  node.append(...children.flat(2).filter((child) => child !== false && child !== null));
  return node;
}

function sized(node, side, share) {
  node.style[side] = `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(1)}%`;
  return node;
}

// Leaves alone what has not changed, so that a selection survives.
function update(parent, wanted) {
  wanted.forEach((node, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) update(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const count = (value) => value.toLocaleString("en-US");
const number = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
const brief = (value) => (value < 1e5 ? count(value) : value.toLocaleString("en-US", { notation: "compact" }));
const some = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const words = (name) => name.replaceAll("_", " ");
const failedOf = (outcomes) => outcomes.error + outcomes.timeout;
const pill = (tone, text) => make(`span.pill.${tone}`, `${SIGNS[tone]} ${text}`);

function percent(share) {
  return share < 1 && share >= 0.9995 ? ">99.9%" : `${number(100 * share)}%`;
}

function time(ms) {
  if (ms === null) return "–";
  if (ms > 0 && ms < 0.9995) return `${number(ms * 1000)} µs`;
  return ms >= 999.5 ? `${number(ms / 1000)} s` : `${number(ms)} ms`;
}

function span(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

// By the server's clock alone, since the viewer's may be wrong.
const ago = (status, instant) => `${span(Math.max(0, Date.parse(status.time) - Date.parse(instant)) / 1000)} ago`;
const routeName = (route) => (route === "*" ? "* (any model)" : route);
const placeOf = (item) => routeName(item.route) + (item.upstream ? ` › ${item.upstream}` : "");

function verdictOf(status) {
  const upstreams = status.routes.flatMap((route) => route.upstreams);
  const rules = [...status.routes, ...upstreams].flatMap((lane) => lane.rules);
  const unhealthy = upstreams.filter((upstream) => !upstream.healthy).length;
  const failed = status.routes.reduce((sum, route) => sum + failedOf(route.requests), 0);
  if (status.alerts.length) {
    const mild = status.alerts.every((alert) => ["warning", "info"].includes(alert.severity));
    return [mild ? "doubt" : "bad", `${some(status.alerts.length, "alert")} firing`];
  }
  if (unhealthy) return ["doubt", `${some(unhealthy, "upstream")} unhealthy`];
  if (rules.some((rule) => rule.holds === false)) return ["doubt", "Over budget, with no alert so far"];
  if (failed) return ["doubt", `${some(failed, "request")} failed`];
  if (rules.some((rule) => rule.holds)) return ["good", "Within budget"];
  return ["plain", status.routes.some((route) => route.requests.total) ? "No rule applies to this traffic" : "No traffic"];
}

function notices(status) {
  const listed = (counts) => Object.entries(counts).filter(([, n]) => n).map(([name, n]) => `${words(name)} ${count(n)}`);
  const [dropped, refused] = [listed(status.dropped), listed(status.refused)];
  const gaps = status.dropped.records ? " Dropped records are missing from these figures." : "";
  return [
    status.simulated && make("p.notice.simulated", make("b", "Simulated. "), "Some of these replies came from the simulator."),
    dropped.length > 0 && make("p.notice.doubt", make("b", "Telemetry dropped "), `since the start: ${dropped.join(", ")}.${gaps}`),
    refused.length > 0 && make("p.notice.plain", make("b", "Refused before routing "), `since the start: ${refused.join(", ")}.`),
  ];
}

function alertCard(status, alert) {
  const tone = ["warning", "info"].includes(alert.severity) ? "doubt" : "bad";
  const since = alert.since && make("small", `fired ${ago(status, alert.since)}`);
  return make(`.alert.${tone}`, make(".line", pill(tone, alert.severity), make("code", alert.rule), make("b", placeOf(alert)), since),
    alert.text && make("p", alert.text));
}

// The bound stands at two thirds of the track.
function ruleRow(rule) {
  const show = { ms: time, share: percent, per_s: (value) => `${number(value)}/s` }[rule.unit];
  const [tone, word] = rule.firing ? ["bad", "firing"] : rule.holds ? ["good", "holds"] : ["doubt", "breaks"];
  const [filled, bound] = rule.unit === "share" && rule.bound > 0.25 ? [rule.value, rule.bound]
    : [rule.value && (2 / 3) * (rule.value / rule.bound), 2 / 3];
  const tally = rule.misses === null ? some(rule.n, "request") : `${count(rule.misses)} of ${count(rule.n)} missed`;
  return make(`.rule.${tone}`,
    make(".line", make("code", rule.rule), make("b.value", rule.value === null ? "–" : show(rule.value))),
    make(".track", sized(make("i.fill"), "width", filled ?? 0), sized(make("i.bound"), "left", bound)),
    make(".line", make("small.word", `${SIGNS[tone]} ${word}`), make("small", tally)));
}

function budget(rules) {
  const judged = (rule) => rule.holds !== null || rule.firing;
  const idle = rules.filter((rule) => !judged(rule)).map((rule) => rule.rule);
  return make(".budget", rules.filter(judged).map(ruleRow), idle.length > 0 && make("small", `No sample: ${idle.join(", ")}`));
}

function timesTable(rows) {
  const measured = rows.filter(([, times]) => times.n);
  if (!measured.length) return make("p.empty", "No ok request in this window.");
  const cell = (times, [key, rank]) =>
    make("td", time(times[key]), make("span.few", times.n * (100 - rank) < 100 ? "*" : ""));
  return make("table",
    make("thead", make("tr", ["", ...Object.keys(PERCENTILES), "n"].map((name) => make("th", name)))),
    make("tbody", measured.map(([name, times]) => make("tr", make("th", name),
      Object.entries(PERCENTILES).map((column) => cell(times, column)), make("td.n", brief(times.n))))));
}

const metricsTable = (lane) => timesTable(Object.entries(METRICS).map(([key, name]) => [name, lane.metrics[key]]));

function history(status, route, title, unit, valueOf, badOf = () => 0) {
  const most = Math.max(...route.history.map((step) => valueOf(step) ?? 0));
  const steps = Math.round(status.window_s / status.step_s);
  const bars = route.history.map((step) => make("i", valueOf(step) > 0 &&
    sized(make("i.bar", sized(make("i.failed"), "height", badOf(step) / valueOf(step))), "height", valueOf(step) / most)));
  const before = Array.from({ length: Math.max(0, steps - bars.length) }, () => make("i.unseen"));
  return make("figure", make(".bars", before, bars), make("figcaption.line", make("span", title), make("span", most ? `top ${unit(most)}` : "")));
}

function trends(status, route) {
  const [key, name] = route.metrics.ttft_ms.n ? ["ttft_p95_ms", "First token"] : ["e2e_p95_ms", "Whole reply"];
  return make(".trends",
    history(status, route, `Requests per ${number(status.step_s)} s, failed in red`, count, (step) => step.requests, (step) => step.failed),
    history(status, route, `${name}, p95`, time, (step) => step[key]));
}

function tiles(route, isRouted) {
  const { requests, attempt_reasons: reasons } = route;
  const tile = (name, value, tone = "") => make(`.tile${tone}`, make("dt", name), make("dd", value));
  const failed = failedOf(requests);
  const priced = route.priced_requests < requests.ok ? ` (${count(route.priced_requests)} priced)` : "";
  return make("dl.tiles",
    tile("Requests", count(requests.total)),
    tile("Per second", route.requests_per_s === null ? "–" : number(route.requests_per_s)),
    tile("Failed", count(failed), failed ? ".bad" : ""),
    requests.cancelled > 0 && tile("Cancelled", count(requests.cancelled)),
    tile("In flight", count(route.in_flight)),
    isRouted && [tile("Fallbacks", count(reasons.fallback + reasons.deadline)), tile("Hedges", count(reasons.hedge))],
    route.cache_reports > 0 && tile("Cache hits", percent(route.cache_hits / route.cache_reports)),
    route.cost !== null && tile(`${route.cost_estimated ? "Estimated cost" : "Cost"}${priced}`, number(route.cost)));
}

const shareBar = (share, text) => make(".share", make(".track", sized(make("i.fill"), "width", share)), make("small", text));

function lastFailure(status, { last_failure: failure }) {
  return failure && make("small.failure", `Last failure${failure.time ? `, ${ago(status, failure.time)}` : ""}: ${failure.text}`);
}

const health = (upstream) => (upstream.healthy ? pill("good", "healthy") : pill("bad", "unhealthy"));

function upstreamRow(status, upstream, repeatsRoute) {
  const { attempts, requests } = upstream;
  const fates = Object.entries({ failed: failedOf(attempts), cancelled: attempts.cancelled, "in flight": upstream.in_flight })
    .map(([fate, n]) => n > 0 && `${count(n)} ${fate}`);
  const about = make(".about",
    make(".line.start", make("h3", upstream.upstream), health(upstream)),
    upstream.reason && make("p.reason", upstream.reason),
    shareBar(upstream.share ?? 0, upstream.share === null ? "No traffic" : `${percent(upstream.share)} of the traffic: ${some(requests.total, "request")}`),
    make("small", [attempts.total > 0 && some(attempts.total, "attempt"), ...fates].filter(Boolean).join(", ")),
    lastFailure(status, upstream));
  return make(".lane.upstream", about, !repeatsRoute && [metricsTable(upstream), budget(upstream.rules)]);
}

function recommenderRow({ served, stages_ms: stages }) {
  const total = served.reduce((sum, way) => sum + way.n, 0);
  const way = ({ by, why, n }) => shareBar(n / total, `${by}${why ? `, ${words(why)}` : ""}: ${percent(n / total)} (${count(n)})`);
  return total > 0 && make(".lane.recommender", make(".about", make("h3", "Ranked by"), served.map(way)), timesTable(Object.entries(stages)));
}

function routeTerms(route) {
  const { deadline_ms: whole, streamed_deadline_ms: streamed, probe_every_ms: every } = route;
  const long = (ms) => (ms >= 120000 && ms % 60000 === 0 ? span(ms / 1000) : time(ms));
  return [
    whole && `deadline ${long(whole)}`,
    streamed && streamed !== whole && `${long(streamed)} to a stream's first output`,
    every && `a probe every ${long(every)}`,
  ].filter(Boolean).join(", ");
}

function routeCard(status, route) {
  // Outside a gateway, a route is one endpoint.
  const [endpoint, upstreams] = status.command === "serve" ? [null, route.upstreams] : [route.upstreams[0] ?? null, []];
  const explained = upstreams.some((upstream) => upstream.last_failure?.time === route.last_failure?.time);
  return make("article.route",
    make(".top", make(".line.start", make("h2", routeName(route.route)), endpoint && health(endpoint), make("small", routeTerms(route))),
      endpoint?.reason ? make("p.reason", endpoint.reason) : null, tiles(route, upstreams.length > 0),
      !explained && lastFailure(status, route)),
    make(".lane.whole", trends(status, route), metricsTable(route), budget(route.rules)),
    route.recommender && recommenderRow(route.recommender),
    upstreams.map((upstream) => upstreamRow(status, upstream, upstreams.length === 1)));
}

function decisions(status) {
  const row = (decision) => make("li", make("small", ago(status, decision.time)),
    make("span", make(`span.pill.${DECISION_TONES[decision.kind] ?? "plain"}`, decision.kind)),
    make("b", routeName(decision.route)), make("p", decision.text));
  return make("section", make("h2", "Recent routing decisions"),
    status.decisions.length ? make("ul.decisions", status.decisions.map(row))
      : make("p.empty", "None: no request has needed a fallback, a hedge or a probe."));
}

function draw(status) {
  const [tone, headline] = verdictOf(status);
  document.title = `${status.simulated ? "SIMULATED · " : ""}${headline} · Tailgate`;
  const period = status.covered_s < 0.95 * status.window_s
    ? `The first ${span(status.covered_s)} of a window of ${span(status.window_s)}` : `In the last ${span(status.window_s)}`;
  const page = make("main",
    make("header.line", make("span", make("b", "Tailgate"), ` ${status.command}`), make("span", `up ${span(status.uptime_s)}`)),
    make(`.verdict.${tone}`, make("span.sign", SIGNS[tone]),
      make("", make("h1", headline), make("p", period))),
    make(".stack", notices(status), status.alerts.map((alert) => alertCard(status, alert))),
    make(".routes", status.routes.map((route) => routeCard(status, route))),
    status.command === "serve" && decisions(status),
    make("footer",
      make("p", "Percentiles are over the ok requests and within 0.8%; * marks one with no sample beyond it. ",
        "A route's times are its callers', and an upstream's are those of its own attempts. ",
        "Under a rule, a failed request is a miss."),
      make("p", `Tailgate ${status.version} · `, link("status"), " · ", link("metrics"))));
  update(document.querySelector("main"), [...page.childNodes]);
}

function link(path) {
  return Object.assign(make("a", path), { href: path });
}

let heardAt = null;

function showContact(problem) {
  const banner = document.getElementById("contact");
  banner.hidden = !problem;
  document.body.classList.toggle("stale", Boolean(problem));
  if (!problem) return;
  const age = heardAt ? ` These figures are from ${heardAt.toLocaleString()}.` : "";
  update(banner, [make("p", `Lost contact: ${problem}.${age} Trying again.`)]);
  document.title = "Lost contact · Tailgate";
}

async function fetchStatus() {
  // Not relative to the page's address, since fetch refuses one that holds a password.
  const address = new URL("status", location.origin + location.pathname);
  const reply = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
  if (!reply) throw new Error("Tailgate does not answer");
  if (reply.status === 401) throw new Error("the read-only key is not accepted");
  if (!reply.ok) throw new Error(`the answer has status ${reply.status}`);
  return reply.json();
}

async function poll() {
  try {
    draw(await fetchStatus());
    heardAt = new Date();
    showContact(null);
  } catch (error) {
    showContact(error.message);
  }
  setTimeout(poll, POLL_MS);
}

poll();
