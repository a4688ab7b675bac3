// The list of changes comes from comparing each picture with the one before.

import { html, note, span } from "./dom.js";
import { leaderOf, letterOf, sign } from "./fleet.js";
import { clock, counted, slotCount, sum } from "./format.js";

const maxEvents = 50;

let events = [];
let previous;

function* nodeChanges(picture, before) {
  for (const node of picture.nodes) {
    const was = before.nodes.find((other) => other.id === node.id);
    const name = `Node ${letterOf(node.id)}`;
    if (!was) {
      yield { mood: "good", text: `${name} joins`, detail: node.address };
    } else if (was.reachable !== node.reachable) {
      yield node.reachable ? { mood: "good", text: `${name} is back` } : { mood: "bad", text: `${name} is unreachable`, detail: node.address };
    }
  }
  for (const node of before.nodes.filter((was) => !picture.nodes.some((node) => node.id === was.id))) {
    yield { mood: "good", text: `Node ${letterOf(node.id)} has left`, detail: node.address };
  }
}

function* moveChanges(picture, before) {
  if (picture.moves.length > 0 && before.moves.length === 0) {
    yield { mood: "warn", text: `${counted(sum(picture.moves, (move) => slotCount(move.slots)), "slot")} to move` };
  } else if (picture.moves.length === 0 && before.moves.length > 0) {
    yield { mood: "good", text: "The slots have moved" };
  }
}

// A leader knows when and why it began, so the list starts with that even on a page that has just been opened.
function* leaderChanges(picture, before) {
  const lettered = (text) => text.split(" ").map((word) => {
    const node = picture.nodes.find((node) => node.address === word);
    return node ? letterOf(node.id) : word;
  }).join(" ");
  for (const shard of picture.shards) {
    const was = before?.shards.find((other) => other.id === shard.id);
    const leader = leaderOf(picture, shard);
    const accession = `${shard.id} ${shard.term}`;
    if (!leader && was?.leader) {
      yield { mood: "bad", text: `Shard ${shard.id} has no leader` };
    } else if (leader && (shard.term !== was?.term || !was.leader)) {
      // A leader that was only out of sight is back now, and not since its election.
      const isNew = !events.some((event) => event.accession === accession);
      yield {
        mood: "good", text: `${letterOf(leader)} leads shard ${shard.id}`, accession,
        ...(isNew && { detail: lettered(shard.cause), at: picture.at_unix_ms - shard.led_for_ms }),
      };
    }
  }
}

export function notice(picture) {
  const leaders = [...leaderChanges(picture, previous)].map((event) => ({ at: picture.at_unix_ms, ...event })).sort((a, b) => a.at - b.at);
  // One picture may show both a failure and the election that it caused. The failure came first.
  const at = leaders[0]?.at ?? picture.at_unix_ms;
  const others = previous ? [...nodeChanges(picture, previous), ...moveChanges(picture, previous)] : [];
  events = [...others.map((event) => ({ at, ...event })), ...leaders].reverse().concat(events).slice(0, maxEvents);
  previous = picture;
}

export const electionTimes = () => events.filter((event) => event.accession && event.detail).map((event) => event.at);

export function eventList() {
  if (events.length === 0) {
    return note("Nothing has changed since this page was opened.");
  }
  return html("ol", {}, events.map(({ at, mood, text, detail }) =>
    html("li", {}, span("time", clock(at)), sign(mood), span("", text, detail && span("detail", ` · ${detail}`)))));
}
