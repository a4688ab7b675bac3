import { charts, record } from "./charts.js";
import { html, show } from "./dom.js";
import { electionTimes, eventList, notice } from "./events.js";
import { enrol, sign } from "./fleet.js";
import { clock, counted, slotCount } from "./format.js";
import { ring } from "./ring.js";
import { bigKeys, hotKeys, moveList, nodeTable, shardTable, slowCommands } from "./tables.js";

const pollMs = 300;
// The node itself waits a second for the others.
const patienceMs = 3000;
// Without any login that the page's own address has, which fetch would refuse.
const statusURL = new URL("status.json", location.origin + location.pathname);

let lastSeenMs;

function showVerdict(mood, headline, detail) {
  document.title = `${headline} · Flotilla`;
  document.getElementById("verdict").className = mood;
  show("verdict", sign(mood), html("strong", {}, headline), html("span", { class: "detail", title: detail }, detail));
}

function judge({ nodes, shards, problems, healthy, moves }) {
  if (healthy) {
    return ["good", "Healthy", `${counted(nodes.length, "node")} and ${counted(shards.length, "shard")}, with every copy up to date`];
  }
  const leaderless = shards.filter((shard) => !shard.leader && slotCount(shard.slots) > 0).length;
  const unreachable = nodes.filter((node) => !node.reachable).length;
  const [, mood, headline] = [
    [nodes.length === 0, "warn", "Waiting for a cluster"],
    [leaderless > 0, "bad", `${counted(leaderless, "shard")} without a leader`],
    [unreachable > 0, "warn", `Serving, with ${counted(unreachable, "node")} unreachable`],
    [moves.length > 0, "warn", "Serving, and moving slots"],
    [true, "warn", "Not settled"],
  ].find(([applies]) => applies);
  return [mood, headline, problems.join("; ")];
}

function render({ picture, hot, big, slow }) {
  enrol(picture.nodes);
  record(picture);
  notice(picture);
  const self = picture.nodes.find((node) => node.id === picture.self);
  document.querySelector("main").hidden = picture.nodes.length === 0;
  document.querySelector(".moves").hidden = picture.moves.length === 0;
  showVerdict(...judge(picture));
  show("source", self && `Cluster ${picture.cluster.slice(0, 8)}, as seen from ${self.address} at ${clock(picture.at_unix_ms)}`);
  show("ring", ring(picture));
  show("charts", charts(electionTimes()));
  show("nodes", nodeTable(picture));
  show("moves", moveList(picture));
  show("shards", shardTable(picture));
  show("events", eventList());
  show("hot", hotKeys(hot));
  show("big", bigKeys(big));
  show("slow", slowCommands(slow));
}

// ask returns the page's content, or else why there is none.
async function ask() {
  try {
    const response = await fetch(statusURL, { signal: AbortSignal.timeout(patienceMs) });
    return response.ok ? { view: await response.json() } : { failure: `This node says: ${(await response.text()).trim()}` };
  } catch {
    return { failure: "This node does not answer" };
  }
}

async function poll() {
  const { view, failure } = await ask();
  document.body.classList.toggle("stale", !view);
  if (view) {
    lastSeenMs = view.picture.at_unix_ms;
    render(view);
  } else {
    showVerdict("bad", failure, `${lastSeenMs ? `What is shown is from ${clock(lastSeenMs)}. ` : ""}The rest of the cluster may be well; every node has this page.`);
  }
}

// A tab that is out of sight asks less often, but keeps its title true.
for (;;) {
  await poll().catch(reportError);
  await new Promise((resume) => setTimeout(resume, document.hidden ? 5 * pollMs : pollMs));
}
