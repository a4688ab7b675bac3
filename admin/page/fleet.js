// A node is known all over the page by a letter and a colour, which it keeps while the page is open.

import { html, span } from "./dom.js";

const colours = 8;
const places = new Map();

export function enrol(nodes) {
  for (const node of nodes) {
    places.set(node.id, places.get(node.id) ?? places.size);
  }
}

const spell = (place) => (place >= 26 ? spell(Math.floor(place / 26) - 1) : "") + String.fromCharCode(65 + (place % 26));

export const letterOf = (id) => (places.has(id) ? spell(places.get(id)) : "?");
export const colourOf = (id) => `node-${(places.get(id) ?? 0) % colours}`;

// badge shows a copy's state by its shape: filled, outlined, dashed or struck out.
export function badge(id, state = "leading", title = `Node ${letterOf(id)}`) {
  return html("span", { class: `badge ${colourOf(id)} ${state.replace(" ", "-")}`, role: "img", title, "aria-label": title }, letterOf(id));
}

// leaderOf returns a node's id, or undefined. The leader of a shard whose copies are changing may be no holder.
export const leaderOf = (picture, shard) => picture.nodes.find((node) => node.address === shard.leader && node.leads.includes(shard.id))?.id;

const signs = { good: "✓", warn: "!", bad: "✕" };

export const sign = (mood) => html("span", { class: `sign ${mood}`, "aria-hidden": "true" }, signs[mood]);
export const flagged = (mood, text) => span(`flagged ${mood}`, sign(mood), text);
