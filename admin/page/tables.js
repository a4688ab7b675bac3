import { html, note, span, table } from "./dom.js";
import { badge, flagged, leaderOf, letterOf } from "./fleet.js";
import { bytes, clock, compact, counted, nanos, slotCount, sum, whole } from "./format.js";

const unknown = "–";

function gauge(used, limit, text) {
  return [text, limit > 0 && html("progress", { max: limit, value: used, title: `${bytes(used)} of ${bytes(limit)} used` })];
}

function nodeState(picture, node) {
  const states = picture.shards.flatMap((shard) => shard.holders).filter((holder) => holder.node === node.id).map((holder) => holder.state);
  const [, mood, text] = [
    [!node.reachable, "bad", "unreachable"],
    [states.includes("disk failing"), "bad", "disk failing"],
    [node.leaving, "warn", "leaving"],
    [states.includes("catching up"), "warn", "catching up"],
    [node.standing_aside, "warn", "standing aside"],
    [true, "good", "up"],
  ].find(([applies]) => applies);
  return flagged(mood, text);
}

export function nodeTable(picture) {
  const ifKnown = (cell) => (node) => (picture.work[node.id] ? cell(picture.work[node.id], node) : unknown);
  return table([
    ["Node", "", (node) => html("span", { class: "named", title: `${node.id} ${node.version}` },
      badge(node.id, node.reachable ? "leading" : "unreachable"), span("", node.address, node.zone && span("detail", ` ${node.zone}`)))],
    ["State", "", (node) => nodeState(picture, node)],
    ["Leads", "wraps", (node) => node.leads.join(", ") || unknown],
    ["Commands/s", "number optional", ifKnown((work) => compact(work.commands_per_second))],
    ["Clients", "number optional", ifKnown((work) => whole(work.clients))],
    ["Memory", "number optional", ifKnown((work, node) => gauge(node.used_bytes, work.memory_limit_bytes || node.memory_bytes, bytes(node.used_bytes)))],
    ["Disk", "number optional", ifKnown(({ disk }) => gauge(disk.size_bytes - disk.free_bytes, disk.size_bytes, `${bytes(disk.free_bytes)} free`))],
  ], picture.nodes);
}

export function shardTable(picture) {
  const ifLed = (cell) => (shard) => (shard.leader ? cell(shard) : unknown);
  const copies = (shard) => `${shard.copies} of ${shard.wanted_copies}`;
  return table([
    ["Shard", "", (shard) => shard.id],
    ["Leader", "", (shard) => (shard.leader ? badge(leaderOf(picture, shard)) : flagged("bad", "none"))],
    ["Copies", "", (shard) => span("named",
      span("badges", shard.holders.map(({ node, state }) => badge(node, state, `Node ${letterOf(node)}: ${state}`))),
      shard.leader && (shard.copies < shard.wanted_copies ? flagged("warn", copies(shard)) : span("detail", copies(shard))))],
    ["Slots", "number optional", (shard) => whole(slotCount(shard.slots))],
    ["Keys", "number", ifLed((shard) => compact(shard.keys))],
    ["Memory", "number optional", ifLed((shard) => bytes(shard.used_bytes))],
    ["Lag", "number optional", ifLed((shard) => bytes(shard.lag_bytes))],
    ["Term", "number optional", ifLed((shard) => shard.term)],
  ], picture.shards);
}

export function moveList(picture) {
  const total = picture.moved_slots + sum(picture.moves, (move) => slotCount(move.slots));
  const running = picture.moves.filter((move) => move.id);
  const waiting = picture.moves.length - running.length;
  const describe = (move) => `${move.from < 0 ? "unassigned" : `shard ${move.from}`} → shard ${move.to}, ${counted(slotCount(move.slots), "slot")}`;
  return [
    html("progress", { max: total, value: picture.moved_slots, "aria-label": "Slots moved" }),
    html("p", {}, html("strong", {}, `${whole(picture.moved_slots)} of ${counted(total, "slot")} moved`),
      running.map((move) => span("", describe(move))), waiting > 0 && span("detail", `${counted(waiting, "move")} waiting`)),
  ];
}

const forbidden = () => note("Your user is not permitted to see these.");

function keyTable(list, none, columns) {
  if (!list) {
    return forbidden();
  }
  const name = (key) => [key.db > 0 && span("detail", `db ${key.db} `), html("code", { title: key.name }, key.name)];
  return [
    list.keys.length > 0 ? table([["Key", "text", name], ["Shard", "number", (key) => key.shard], ...columns], list.keys) : note(none),
    list.incomplete && note("Some may be missing: not every node answered."),
  ];
}

export const hotKeys = (list) => keyTable(list, "No key reaches hotkey-threshold.", [["Requests/s", "number", (key) => compact(key.per_second)]]);

export const bigKeys = (list) => keyTable(list, "No key is above the bigkey thresholds.", [
  ["Type", "", (key) => html("span", { title: counted(key.elements, "element") }, key.type)],
  ["Size", "number", (key) => bytes(key.bytes)],
]);

export function slowCommands(calls) {
  if (!calls) {
    return forbidden();
  }
  return calls.length === 0 ? note("No command has reached slowlog-log-slower-than.") : table([
    ["Command", "text", (call) => html("code", { title: call.command }, call.command)],
    ["Node", "", (call) => badge(call.node)],
    ["At", "number", (call) => clock(call.at_unix_ms)],
    ["Took", "number", (call) => nanos(call.micros * 1000)],
  ], calls);
}
