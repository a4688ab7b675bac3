// The ring: slot 0 is at the top. The wide band is a shard's leader, the thin ones its other copies.

import { html, span, svg } from "./dom.js";
import { colourOf, leaderOf, letterOf } from "./fleet.js";
import { bytes, compact, counted, slotCount, sum } from "./format.js";

const slots = 16384;
const gapSlots = 36;
const minLabelledSlots = 750;
const maxCopyBands = 4;
const leaderBand = { radius: 160, width: 38 };
const moveBand = { radius: 190, width: 8 };
const copyBand = (index) => ({ radius: 132 - 11 * index, width: 7 });

function arcs(ranges, { radius, width }, classes, title) {
  return (ranges ?? []).map((range) => {
    const length = slotCount([range]);
    const gap = length === slots ? 0 : Math.min(gapSlots, length / 3);
    return svg("circle", {
      class: `arc ${classes}`, r: radius, "stroke-width": width, transform: "rotate(-90)",
      pathLength: slots, "stroke-dasharray": `${length - gap} ${slots}`, "stroke-dashoffset": -range.first - gap / 2,
    }, svg("title", {}, `${title}: slots ${range.first}–${range.last}`));
  });
}

function label(range, text, classes) {
  const angle = ((range.first + range.last + 1) / slots) * Math.PI;
  const [x, y] = [leaderBand.radius * Math.sin(angle), -leaderBand.radius * Math.cos(angle)];
  const degrees = (angle * 180) / Math.PI + (y > 0 ? 180 : 0);
  return svg("text", { class: classes, transform: `translate(${x} ${y}) rotate(${degrees})` }, text);
}

function shardArcs(picture, shard) {
  const leader = leaderOf(picture, shard);
  const who = leader ? letterOf(leader) : "no leader";
  const copies = shard.holders.filter((holder) => holder.node !== leader).slice(0, maxCopyBands);
  const labelled = (shard.slots ?? []).filter((range) => slotCount([range]) >= minLabelledSlots);
  return svg("g", {},
    svg("g", {}, arcs(shard.slots, leaderBand, leader ? colourOf(leader) : "lost", `Shard ${shard.id}, ${leader ? "led by " : ""}${who}`)),
    svg("g", {}, copies.map(({ node, state }, index) => {
      const look = { following: "", electing: "", "catching up": "faint" }[state] ?? "lost";
      return arcs(shard.slots, copyBand(index), `${colourOf(node)} ${look}`, `Shard ${shard.id} on ${letterOf(node)}, ${state}`);
    })),
    labelled.map((range) => label(range, `${leader && slotCount([range]) > slots / 8 ? "shard " : ""}${shard.id} · ${who}`, leader ? "label" : "label lost")));
}

function moveArcs(picture, move) {
  const target = picture.shards.find((shard) => shard.id === move.to);
  return arcs(move.slots, moveBand, `${colourOf(target?.holders[0].node)} ${move.id ? "" : "faint"}`, `${move.id ? "Moving" : "Waiting to move"} to shard ${move.to}`);
}

export function ring(picture) {
  const led = picture.shards.filter((shard) => shard.leader);
  const isWhole = led.length === picture.shards.length;
  const description = `${counted(sum(led, (shard) => slotCount(shard.slots)), "slot")} of ${slots} have a leader`;
  return [
    svg("svg", { viewBox: "-196 -196 392 392", role: "img", "aria-label": description },
      svg("pattern", { id: "hatch", width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
        svg("rect", { width: 2, height: 6 })),
      svg("circle", { class: "track", r: leaderBand.radius, "stroke-width": leaderBand.width }),
      svg("g", {}, picture.shards.map((shard) => shardArcs(picture, shard))),
      svg("g", {}, picture.moves.map((move) => moveArcs(picture, move))),
      svg("text", { class: "total", y: -12 }, compact(sum(led, (shard) => shard.keys))),
      svg("text", { class: "caption", y: 22 }, isWhole ? `keys in ${bytes(sum(led, (shard) => shard.used_bytes))}` : "keys within reach")),
    html("p", { class: "legend" },
      span("swatch wide", "leader"), span("swatch thin", "copy"), span("swatch hatched", "lost"), picture.moves.length > 0 && span("", "outside: moving")),
  ];
}
